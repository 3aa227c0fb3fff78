//! Accepting connections, and bounding how many may be open without having asked anything.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::connection::Connection;
use super::keep_alive::KeepAlive;

/// Past this many that have had no reply yet, the oldest make way for the newest.
const MOST_NEWCOMERS: usize = 1536;
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

pub struct Endpoint {
    pub router: Router,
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
                let connection = Connection::new(Arc::clone(&endpoint), peer.ip().to_canonical());
                newcomers.push_back(Arc::downgrade(&connection));
                if newcomers.len() > MOST_NEWCOMERS + MOST_NEWCOMERS / 8 {
                    evict_down_to(&mut newcomers, MOST_NEWCOMERS);
                }
                tokio::spawn(connection.serve(socket));
            }
            // Usually there are no descriptors left, and the same remedy applies.
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection");
                evict_down_to(&mut newcomers, usize::MAX);
                let most = newcomers.len() * 3 / 4;
                evict_down_to(&mut newcomers, most);
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

fn evict_down_to(newcomers: &mut VecDeque<Weak<Connection>>, most: usize) {
    newcomers.retain(|weak| weak.upgrade().is_some_and(|connection| !connection.was_answered()));
    let excess = newcomers.len().saturating_sub(most);
    newcomers.drain(..excess).filter_map(|weak| weak.upgrade()).for_each(|oldest| oldest.evict());
}
