//! Calls to the API server, each under a deadline.
//!
//! A balancer can keep a connection open after the server behind it has gone, and the client
//! library would then wait for ever. After any such failure the whole pool is thrown away.

pub mod board;
pub mod cache;
mod clock;
mod credentials;
pub mod discovery;
mod error;
pub mod installed;
mod kubeconfig;
pub mod ledger;
pub mod live;
mod login;
pub mod network;
mod paging;
pub mod pods;
mod proxy;
mod resource;
pub mod survey;
pub mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Bytes;
use hyper::header::{ACCEPT_ENCODING, CONTENT_TYPE, DATE};
use hyper::{Method, Request, Response, StatusCode};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::clock::{Clock, today};
pub use self::error::{ApiError, causes};
use self::login::Login;
use self::paging::Paging;
pub use self::resource::{Resource, with_query};

const CALL_DEADLINE: Duration = Duration::from_secs(10);

pub struct ApiServer {
    login: Login,
    pub clock: Arc<Clock>,
}

#[derive(Clone, Copy)]
pub enum Verb {
    Create,
    Replace,
    Apply,
    StrategicMerge,
    Delete,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: kube::core::ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl ApiServer {
    /// Finds the cluster as kubectl does, or from inside a pod.
    pub async fn find(
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
    ) -> Result<Self, ApiError> {
        let config = kubeconfig::load(kubeconfig, context)
            .map_err(|cause| ApiError::NoCluster(causes(&*cause)))?;
        Ok(Self { login: Login::new(config).await?, clock: Arc::default() })
    }

    pub fn client(&self) -> kube::Client {
        self.login.client()
    }

    /// `None` if there is no such object.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.call(Request::get(path).body(Body::empty())).await {
            // As text, so that it shares its decoders with the lists.
            Ok(response) => {
                Ok(Some(serde_json::from_str(&String::from_utf8_lossy(response.body()))?))
            }
            Err(cause) if cause.is(StatusCode::NOT_FOUND) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    pub async fn write(
        &self,
        verb: Verb,
        path: &str,
        object: &impl Serialize,
    ) -> Result<Response<Bytes>, ApiError> {
        let (method, content_type) = match verb {
            Verb::Create => (Method::POST, "application/json"),
            Verb::Delete => (Method::DELETE, "application/json"),
            Verb::Replace => (Method::PUT, "application/json"),
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::StrategicMerge => (Method::PATCH, "application/strategic-merge-patch+json"),
        };
        let uri = with_query(path, &[("fieldManager", "kube-tether")]);
        let request = Request::builder().method(method).uri(uri).header(CONTENT_TYPE, content_type);
        self.call(request.body(serde_json::to_vec(object)?.into())).await
    }

    /// Hands over each item as JSON, a page at a time, and returns the list's resource version.
    /// The caller decodes the items, so that one bad object cannot break the list.
    pub async fn list(&self, path: &str, mut each: impl FnMut(&str)) -> Result<String, ApiError> {
        let (mut next, mut paging) = (String::new(), Paging::new());
        loop {
            let uri =
                with_query(path, &[("limit", &paging.limit.to_string()), ("continue", &next)]);
            let Some(body) = self.get_at_most(&uri, paging.most_bytes()).await? else {
                paging.gave_up();
                continue;
            };
            let page: Page = serde_json::from_slice(&body)?;
            let items = page.items.unwrap_or_default();
            for item in &items {
                each(item.get());
            }
            let remaining = page.metadata.remaining_item_count.unwrap_or_default();
            paging.read(items.len(), body.len(), remaining.try_into().unwrap_or_default());
            next = page.metadata.continue_.unwrap_or_default();
            if next.is_empty() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// The items that decode.
    pub async fn list_as<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ApiError> {
        let mut items = Vec::new();
        self.list(path, |json| items.extend(serde_json::from_str(json).ok())).await?;
        Ok(items)
    }

    /// Hands over each line of a watch until the server ends it, which must be within `deadline`.
    pub async fn stream(
        &self,
        uri: &str,
        deadline: Duration,
        mut each: impl FnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        self.within(deadline, async {
            // A compressed watch is one gzip member for each event, and the library reads only one.
            let request = Request::get(uri).header(ACCEPT_ENCODING, "identity");
            let open = self.send(request.body(Body::empty()));
            let mut body = self.within(CALL_DEADLINE, open).await?.into_body();
            let mut line = Vec::new();
            while let Some(frame) = body.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                for piece in data.split_inclusive(|byte| *byte == b'\n') {
                    line.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        each(&std::mem::take(&mut line))?;
                    }
                }
            }
            Ok(())
        })
        .await
    }

    pub async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let outcome = tokio::time::timeout(deadline, work).await.unwrap_or(Err(ApiError::Deadline));
        if outcome.as_ref().is_err_and(ApiError::is_path_failure) {
            self.login.reconnect();
        }
        outcome
    }

    /// `None` as soon as the decoded body is longer than `most` bytes.
    async fn get_at_most(&self, uri: &str, most: usize) -> Result<Option<Vec<u8>>, ApiError> {
        self.within(CALL_DEADLINE, async {
            let mut body = self.send(Request::get(uri).body(Body::empty())).await?.into_body();
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                if bytes.len() + data.len() > most {
                    return Ok(None);
                }
                bytes.extend_from_slice(&data);
            }
            Ok(Some(bytes))
        })
        .await
    }

    async fn call(
        &self,
        request: hyper::http::Result<Request<Body>>,
    ) -> Result<Response<Bytes>, ApiError> {
        self.within(CALL_DEADLINE, async {
            let (head, body) = self.send(request).await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        })
        .await
    }

    async fn send(
        &self,
        request: hyper::http::Result<Request<Body>>,
    ) -> Result<Response<Body>, ApiError> {
        let request = request.map_err(|cause| ApiError::Unreadable(cause.to_string()))?;
        let response = self.login.send(request).await?;
        if let Some(date) = response.headers().get(DATE) {
            self.clock.compare_with(date.as_bytes());
        }
        let code = response.status();
        if code.is_success() {
            return Ok(response);
        }
        Err(ApiError::refusal(code, &response.into_body().collect().await?.to_bytes()))
    }
}
