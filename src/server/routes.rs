//! What a listener answers. A router's boxed layers would cost more than our six paths are worth.

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use super::admin::{Admin, Page};
use super::webhook::Webhook;
use crate::render::admission::Hook;

pub type Reply = Response<Full<Bytes>>;

pub enum Routes {
    Webhook(Box<Webhook>),
    Admin(Admin),
}

impl Routes {
    pub async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        let name = head.uri.path().strip_prefix('/').unwrap_or_default();
        match self {
            Self::Webhook(webhook) => match name.parse::<Hook>() {
                Ok(hook) if head.method == Method::POST => match webhook.review(hook, body).await {
                    Ok(response) => json(head.headers, response),
                    Err(refusal) => webhook.refuse(&refusal),
                },
                Ok(_) => only("POST"),
                Err(_) => text(StatusCode::NOT_FOUND, ""),
            },
            Self::Admin(admin) => match name.parse::<Page>() {
                Ok(page) if matches!(head.method, Method::GET | Method::HEAD) => admin.answer(page),
                Ok(_) => only("GET,HEAD"),
                Err(_) => text(StatusCode::NOT_FOUND, ""),
            },
        }
    }
}

pub fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Reply {
    let mut reply = reply("text/plain; charset=utf-8", body);
    *reply.status_mut() = status;
    reply
}

/// hyper reads the next request into a reply's map, so with the request's own nothing is allocated.
fn json(mut headers: HeaderMap, body: Vec<u8>) -> Reply {
    headers.clear();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let mut reply = Response::new(Full::new(body.into()));
    *reply.headers_mut() = headers;
    reply
}

fn only(methods: &'static str) -> Reply {
    let mut reply = text(StatusCode::METHOD_NOT_ALLOWED, "");
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(methods));
    reply
}
