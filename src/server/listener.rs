//! Accepting connections, and bounding how many may be open without having asked anything.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::connection::Connection;
use super::keep_alive::KeepAlive;
use super::routes::Routes;

/// Past this many that have had no reply yet, the oldest make way for the newest.
const MOST_NEWCOMERS: usize = 1536;
const PAUSE: Duration = Duration::from_millis(10);

pub struct Endpoint {
    pub routes: Routes,
    pub tls: Option<TlsAcceptor>,
    pub keep_alive: Arc<KeepAlive>,
    pub open: Gauge,
}

pub async fn accept(listener: TcpListener, endpoint: Endpoint) {
    let endpoint = Arc::new(endpoint);
    let mut newcomers = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                _ = socket.set_nodelay(true);
                let connection = Connection::new(Arc::clone(&endpoint), peer.ip().to_canonical());
                newcomers.push_back(Arc::downgrade(&connection));
                tokio::spawn(connection.serve(socket));
                if newcomers.len() > MOST_NEWCOMERS {
                    while make_room(&mut newcomers, MOST_NEWCOMERS * 7 / 8) {
                        tokio::time::sleep(PAUSE).await;
                    }
                }
            }
            // Usually there are no descriptors left, and the same remedy applies.
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection");
                make_room(&mut newcomers, 0);
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// Evicts the oldest of those that have had their chance. Returns whether there are still too many.
fn make_room(newcomers: &mut VecDeque<Weak<Connection>>, most: usize) -> bool {
    newcomers.retain(|weak| weak.upgrade().is_some_and(|connection| !connection.was_answered()));
    while newcomers.len() > most {
        if newcomers
            .front()
            .and_then(Weak::upgrade)
            .is_some_and(|oldest| !oldest.evict_if_stalled())
        {
            return true;
        }
        newcomers.pop_front();
    }
    false
}
