//! The floor: the same HTTP and TLS stack, reading the body and answering a constant. At [`SKIMMING`]
//! it also has `serde_json` pass over the body, which is the least that any reader built on it must do.

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde::de::IgnoredAny;

use crate::support::http::server_config;
use crate::support::pki::Pair;

pub const SKIMMING: &str = "/skim";

const REPLY: &str = r#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"0","allowed":true}}"#;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
pub async fn serve(port: u16, certificate: &str, key: &str) {
    let [certificate, key] = [certificate, key].map(|path| std::fs::read_to_string(path).unwrap());
    let acceptor =
        tokio_rustls::TlsAcceptor::from(server_config(&Pair { certificate, key }, &["http/1.1"]));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let accept = async move {
        while let Ok((socket, _)) = listener.accept().await {
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                socket.set_nodelay(true).ok()?;
                let stream =
                    TokioIo::new(acceptor.accept(tokio::io::BufReader::new(socket)).await.ok()?);
                hyper::server::conn::http1::Builder::new()
                    .writev(false)
                    .auto_date_header(false)
                    .serve_connection(stream, service_fn(answer))
                    .await
                    .ok()
            });
        }
    };
    tokio::spawn(accept).await.unwrap();
}

async fn answer(request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
    let skims = request.uri().path() == SKIMMING;
    let body = request.into_body().collect().await?.to_bytes();
    if skims {
        serde_json::from_slice::<IgnoredAny>(&body).unwrap();
    }
    Ok(Response::new(REPLY.into()))
}
