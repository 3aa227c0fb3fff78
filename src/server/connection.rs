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
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tower_service::Service;

use super::keep_alive::Slot;
use super::listener::Endpoint;

const HANDSHAKE: Duration = Duration::from_secs(5);
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// The API server closes an idle connection at 90 s. If we closed first, we would race its next call.
const IDLE: Duration = Duration::from_mins(2);
/// Longer than a real review takes, even one that waits for its siblings.
const STALLED: Duration = Duration::from_secs(3);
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

    pub async fn serve(self: Arc<Self>, mut socket: TcpStream) {
        _ = socket.set_nodelay(true);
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

    async fn talk(&self, socket: &mut TcpStream) {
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

    async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<axum::response::Response, Infallible> {
        let asked = Instant::now();
        self.state.lock().begin_request(asked);
        let mut response = self.endpoint.router.clone().call(request).await?;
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
