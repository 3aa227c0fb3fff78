//! A closed loop of reviews over TLS from one core, for a fixed time. Every reply is checked.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::quantile;
use crate::support::http;
use crate::support::webhook::SERVICE_NAME;

pub const SERVER_CORE: &str = "0";
const LOAD_CORE: usize = 1;

#[derive(Clone)]
pub struct Load {
    pub address: SocketAddr,
    pub ca: String,
    pub path: &'static str,
    pub body: String,
    pub allowed: bool,
    pub connections: usize,
    pub new_handshakes: bool,
}

pub struct Sample {
    pub reviews: usize,
    pub rate: f64,
    /// In milliseconds.
    pub p50: f64,
    pub p99: f64,
}

impl Load {
    pub fn run(&self, duration: Duration) -> Sample {
        let load = Arc::new(self.clone());
        let pinned = std::thread::spawn(move || {
            pin();
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
                async {
                    // Never sleeping spares every server the cost of waking this core, which a client
                    // on another machine would not add.
                    tokio::spawn(async {
                        loop {
                            tokio::task::yield_now().await;
                        }
                    });
                    let began = Instant::now();
                    let callers = (0..load.connections)
                        .map(|_| Arc::clone(&load).call_until(began + duration));
                    let latencies =
                        callers.collect::<tokio::task::JoinSet<_>>().join_all().await.concat();
                    let [p50, p99] =
                        [50, 99].map(|percent| quantile(latencies.iter().copied(), percent));
                    Sample {
                        reviews: latencies.len(),
                        rate: latencies.len() as f64 / began.elapsed().as_secs_f64(),
                        p50,
                        p99,
                    }
                },
            )
        });
        pinned.join().unwrap()
    }

    async fn call_until(self: Arc<Self>, end: Instant) -> Vec<f64> {
        let close = if self.new_handshakes { "Connection: close\r\n" } else { "" };
        let headers = format!("Content-Type: application/json\r\n{close}");
        let request = http::request("POST", self.path, &headers, self.body.as_bytes());
        let connector = TlsConnector::from(http::client_config(&self.ca, &["http/1.1"], None));
        let verdict = format!("\"allowed\":{}", self.allowed);
        let (mut latencies, mut kept, mut reply) = (Vec::new(), None, Vec::with_capacity(1 << 16));
        while Instant::now() < end {
            let began = Instant::now();
            let mut stream = if let Some(stream) = kept.take() {
                stream
            } else {
                let socket = TcpStream::connect(self.address).await.unwrap();
                socket.set_nodelay(true).unwrap();
                connector.connect(SERVICE_NAME.try_into().unwrap(), socket).await.unwrap()
            };
            stream.write_all(&request).await.unwrap();
            reply.clear();
            while !reply.trim_ascii_end().ends_with(b"}}") {
                assert!(
                    stream.read_buf(&mut reply).await.unwrap() > 0,
                    "{}",
                    String::from_utf8_lossy(&reply)
                );
            }
            latencies.push(began.elapsed().as_secs_f64() * 1000.0);
            assert!(
                reply.starts_with(b"HTTP/1.1 200")
                    && str::from_utf8(&reply).unwrap().contains(&verdict)
            );
            kept = (!self.new_handshakes).then_some(stream);
        }
        latencies
    }
}

fn pin() {
    #[cfg(target_os = "linux")]
    {
        let mut cores = rustix::thread::CpuSet::new();
        cores.set(LOAD_CORE);
        rustix::thread::sched_setaffinity(None, &cores).expect("the benchmark needs two cores");
    }
}
