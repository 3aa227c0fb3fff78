//! One connection, from handshake to close. Every phase has a limit.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Request, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::keep_alive::Slot;
use super::listener::Endpoint;
use super::routes::Reply;

const HANDSHAKE: Duration = Duration::from_secs(5);
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// The API server closes an idle connection at 90 s. If we closed first, we would race its next call.
const IDLE: Duration = Duration::from_mins(2);
/// Longer than a real review takes, even one that waits for its siblings.
const STALLED: Duration = Duration::from_secs(5);
const LINGER: Duration = Duration::from_secs(2);
const MOST_BUFFERED: usize = 64 << 10;

pub struct Connection {
    endpoint: Arc<Endpoint>,
    peer: IpAddr,
    opened: Instant,
    state: Mutex<State>,
    evicted: Notify,
}

struct State {
    deadline: Instant,
    answered: bool,
    /// The last reply was a refusal, so the peer may still be sending its body.
    refused: bool,
    slot: Option<Slot>,
}

impl Connection {
    pub fn new(endpoint: Arc<Endpoint>, peer: IpAddr) -> Arc<Self> {
        endpoint.open.inc();
        let opened = Instant::now();
        let deadline = opened + FIRST_REQUEST;
        let state = Mutex::new(State { deadline, answered: false, refused: false, slot: None });
        Arc::new(Self { endpoint, peer, opened, state, evicted: Notify::new() })
    }

    pub fn was_answered(&self) -> bool {
        self.state.lock().answered
    }

    pub fn evict_if_stalled(&self) -> bool {
        let is_stalled = self.opened.elapsed() > STALLED;
        if is_stalled {
            self.evicted.notify_one();
        }
        is_stalled
    }

    pub async fn serve(self: Arc<Self>, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
        let (talk, watchdog) = (self.talk(&mut socket), self.overdue());
        tokio::select! {
            biased;
            () = talk => {}
            () = watchdog => return,
        }
        // Closing with unread input sends a reset, which could overtake the refusal.
        if self.state.lock().refused {
            _ = socket.shutdown().await;
            _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
        }
    }

    async fn talk(&self, socket: impl AsyncRead + AsyncWrite + Unpin) {
        let Some(tls) = &self.endpoint.tls else { return self.speak_http(socket).await };
        // rustls reads 4 KiB at a time, which is just short of an ordinary review.
        let buffered = BufReader::new(socket);
        // Health checks connect and close, so a failed handshake is not worth a line.
        if let Ok(Ok(stream)) = timeout(HANDSHAKE, tls.accept(buffered)).await {
            self.speak_http(stream).await;
        }
    }

    async fn speak_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| self.answer(request));
        let mut http = http1::Builder::new();
        http.max_buf_size(MOST_BUFFERED).header_read_timeout(None).auto_date_header(false);
        // One buffer makes one TLS record.
        http.writev(false);
        // A client that stops sending half way is still told what was wrong.
        http.half_close(true);
        _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Reply, Infallible> {
        let asked = Instant::now();
        self.state.lock().begin_request(asked);
        let mut response = self.endpoint.routes.answer(request).await;
        let mut state = self.state.lock();
        state.answered = true;
        state.refused = !response.status().is_success();
        if state.refused || !self.endpoint.keep_alive.keeps(self.peer, &mut state.slot, asked) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    /// One timer for the whole connection, moved only when it fires, and not one for each request.
    async fn overdue(&self) {
        loop {
            let deadline = self.state.lock().deadline;
            if deadline <= Instant::now()
                || tokio::time::timeout_at(deadline, self.evicted.notified()).await.is_ok()
            {
                return;
            }
        }
    }
}

impl State {
    fn begin_request(&mut self, now: Instant) {
        self.deadline = now + IDLE;
        if let Some(slot) = &self.slot {
            slot.used(now);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.endpoint.open.dec();
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use prometheus_client::metrics::gauge::Gauge;
    use tokio::io::{AsyncReadExt, DuplexStream};
    use tokio::time::sleep;
    use tokio_rustls::TlsConnector;
    use tokio_rustls::client::TlsStream;

    use super::*;
    use crate::certs::serving::{Serving, acceptor};
    use crate::certs::{Authority, Lifetimes, ServiceName, crypto};
    use crate::server::admin::Admin;
    use crate::server::keep_alive::KeepAlive;
    use crate::server::routes::Routes;
    use crate::telemetry::Telemetry;

    /// In memory, because the paused clock would jump ahead while a real socket has bytes in flight.
    struct Server {
        endpoint: Arc<Endpoint>,
        connector: TlsConnector,
    }

    impl Server {
        fn new() -> Self {
            let [ca, leaf, wait] = [9, 3, 1].map(Duration::from_hours);
            let (now, lifetimes) = (Timestamp::now(), Lifetimes::new(ca, leaf, wait).unwrap());
            let [service, namespace, cluster_domain] = ["hook", "ns", "local"].map(String::from);
            let name = ServiceName { service, namespace, cluster_domain };
            let authority = Authority::issue(now, lifetimes).unwrap();
            let leaf = authority.sign(&name, now, lifetimes).unwrap();
            let serving = Arc::<Serving>::default();
            serving.swap(leaf.key, leaf.not_after, &Telemetry::default());
            let endpoint = Endpoint {
                routes: Routes::Admin(Admin { telemetry: Arc::default(), cache: None }),
                tls: Some(acceptor(serving, None).unwrap()),
                keep_alive: KeepAlive::new(1, Gauge::default()),
                open: Gauge::default(),
            };
            let mut roots = rustls::RootCertStore::empty();
            roots.add(authority.certificate).unwrap();
            let client = rustls::ClientConfig::builder_with_provider(Arc::new(crypto()))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
            Self { endpoint: Arc::new(endpoint), connector: Arc::new(client).into() }
        }

        fn dial(&self) -> DuplexStream {
            let (client, server) = tokio::io::duplex(MOST_BUFFERED);
            let connection = Connection::new(Arc::clone(&self.endpoint), [127, 0, 0, 1].into());
            tokio::spawn(connection.serve(server));
            client
        }

        async fn connect(&self) -> TlsStream<DuplexStream> {
            self.connector.connect("hook".try_into().unwrap(), self.dial()).await.unwrap()
        }

        async fn seconds_until_it_closes(&self, mut client: impl AsyncRead + Unpin) -> u64 {
            let start = Instant::now();
            // An error is the end of the stream without TLS's farewell.
            _ = timeout(Duration::from_hours(1), client.read_to_end(&mut Vec::new())).await;
            assert_eq!(self.endpoint.open.get(), 0);
            start.elapsed().as_secs()
        }
    }

    async fn assert_answered_and_kept(client: &mut TlsStream<DuplexStream>) {
        client.write_all(b"GET /healthz HTTP/1.1\r\nHost: hook\r\n\r\n").await.unwrap();
        let mut reply = String::new();
        while !reply.ends_with("\r\n\r\nok\n") {
            reply.push(client.read_u8().await.unwrap().into());
        }
        assert!(reply.starts_with("HTTP/1.1 200") && !reply.contains("close"), "{reply}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_kept_connection_outlasts_the_api_servers_idle_limit_but_not_our_own() {
        let server = Server::new();
        let mut client = server.connect().await;
        assert_answered_and_kept(&mut client).await;
        for _ in 0..2 {
            sleep(Duration::from_secs(91)).await;
            assert_answered_and_kept(&mut client).await;
        }
        assert_eq!(server.seconds_until_it_closes(client).await, 120);
    }

    #[tokio::test(start_paused = true)]
    async fn a_handshake_gets_5_s() {
        let server = Server::new();
        assert_eq!(server.seconds_until_it_closes(server.dial()).await, 5);
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_request_gets_10_s_however_its_head_trickles_in() {
        let server = Server::new();
        assert_eq!(server.seconds_until_it_closes(server.connect().await).await, 10);

        let mut client = server.connect().await;
        sleep(Duration::from_secs(9)).await;
        client.write_all(b"GET / HTTP/1.1\r\nHo").await.unwrap();
        assert_eq!(server.seconds_until_it_closes(client).await, 1);
    }
}
