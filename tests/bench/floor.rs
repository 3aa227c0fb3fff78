//! The floor: the same HTTP and TLS stack, reading the body and answering a constant.

use axum::body::Bytes;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tower_service::Service;

use crate::support::http::server_config;
use crate::support::pki::Pair;

const REPLY: &str = r#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"0","allowed":true}}"#;

#[tokio::main]
pub async fn serve(port: u16, certificate: &str, key: &str) {
    let [certificate, key] = [certificate, key].map(|path| std::fs::read_to_string(path).unwrap());
    let acceptor =
        tokio_rustls::TlsAcceptor::from(server_config(&Pair { certificate, key }, &["http/1.1"]));
    let router = axum::Router::new()
        .route("/validate", axum::routing::post(async |_: Bytes| REPLY))
        .with_state(());
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let accept = async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (acceptor, router): (_, axum::Router) = (acceptor.clone(), router.clone());
            tokio::spawn(async move {
                socket.set_nodelay(true).ok()?;
                let stream =
                    TokioIo::new(acceptor.accept(tokio::io::BufReader::new(socket)).await.ok()?);
                let service = service_fn(|request| router.clone().call(request));
                hyper::server::conn::http1::Builder::new()
                    .writev(false)
                    .serve_connection(stream, service)
                    .await
                    .ok()
            });
        }
    };
    tokio::spawn(accept).await.unwrap();
}
