//! Which connections stay open.
//!
//! When our node dies, every connection that an API server has pooled to us costs one write its
//! whole timeout. Closing them all is worse: each write then dials anew, and half of the dials go
//! to the dead endpoint until it is removed. So each peer keeps a few.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

pub struct KeepAlive {
    per_peer: usize,
    kept: Mutex<HashMap<IpAddr, usize>>,
    draining: AtomicBool,
    gauge: Gauge,
}

/// One connection's right to stay open. Dropping it frees the place.
pub(super) struct Slot {
    policy: Arc<KeepAlive>,
    peer: IpAddr,
}

impl KeepAlive {
    pub fn new(per_peer: usize, gauge: Gauge) -> Arc<Self> {
        Arc::new(Self { per_peer, kept: Mutex::default(), draining: AtomicBool::new(false), gauge })
    }

    /// From now on every reply closes its connection. Idle ones are left alone, because closing one
    /// races the next call, and the API server does not retry.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Whether the connection that holds `slot` stays open after this reply.
    pub(super) fn keeps(self: &Arc<Self>, peer: IpAddr, slot: &mut Option<Slot>) -> bool {
        if self.draining.load(Ordering::Relaxed) {
            return false;
        }
        if slot.is_none() {
            let mut kept = self.kept.lock();
            if kept.get(&peer).copied().unwrap_or(0) < self.per_peer {
                *kept.entry(peer).or_default() += 1;
                self.gauge.inc();
                *slot = Some(Slot { policy: Arc::clone(self), peer });
            }
        }
        slot.is_some()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut kept = self.policy.kept.lock();
        if let Some(count) = kept.remove(&self.peer).filter(|count| *count > 1) {
            kept.insert(self.peer, count - 1);
        }
        self.policy.gauge.dec();
    }
}
