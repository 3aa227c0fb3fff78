//! Which connections stay open.
//!
//! When our node dies, every connection that an API server has pooled to us costs one write its
//! whole timeout. Closing them all is worse: each write then dials anew, and half of the dials go
//! to the dead endpoint until it is removed. So each peer keeps a few.
//!
//! Several API servers can share an address, and one that gets no place is in the worse case. A
//! client dials only when none of its own connections is idle, so a kept one that has lain idle must
//! be someone else's, and is not counted against the newcomer.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

/// No review takes longer, so a connection that has been quiet this long is idle.
const IN_USE: Duration = Duration::from_secs(3);
const MOST_CLIENTS_PER_ADDRESS: usize = 8;

type LastUsed = Arc<Mutex<Instant>>;

pub struct KeepAlive {
    per_peer: usize,
    kept: Mutex<HashMap<IpAddr, Vec<LastUsed>>>,
    draining: AtomicBool,
    gauge: Gauge,
}

/// One connection's right to stay open. Dropping it frees the place.
pub(super) struct Slot {
    policy: Arc<KeepAlive>,
    peer: IpAddr,
    last_used: LastUsed,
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

    /// Whether the connection that holds `slot` stays open after the reply to a request made at `asked`.
    pub(super) fn keeps(
        self: &Arc<Self>,
        peer: IpAddr,
        slot: &mut Option<Slot>,
        asked: Instant,
    ) -> bool {
        if self.draining.load(Ordering::Relaxed) {
            return false;
        }
        if slot.is_none() && self.per_peer > 0 {
            let mut kept = self.kept.lock();
            let places = kept.entry(peer).or_default();
            let in_use =
                places.iter().filter(|at| asked.duration_since(*at.lock()) < IN_USE).count();
            if in_use < self.per_peer && places.len() / MOST_CLIENTS_PER_ADDRESS < self.per_peer {
                let last_used = Arc::new(Mutex::new(asked));
                places.push(Arc::clone(&last_used));
                self.gauge.inc();
                *slot = Some(Slot { policy: Arc::clone(self), peer, last_used });
            }
        }
        slot.is_some()
    }
}

impl Slot {
    pub(super) fn used(&self, now: Instant) {
        *self.last_used.lock() = now;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut kept = self.policy.kept.lock();
        let mut places = kept.remove(&self.peer).unwrap_or_default();
        places.retain(|other| !Arc::ptr_eq(other, &self.last_used));
        if !places.is_empty() {
            kept.insert(self.peer, places);
        }
        self.policy.gauge.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_connections_in_use_count_against_a_newcomer_up_to_a_bound() {
        let (policy, start) = (KeepAlive::new(2, Gauge::default()), Instant::now());
        let mut slots = Vec::new();
        let mut burst = |peer: [u8; 4], at: Instant| {
            let granted = (0..5).filter_map(|_| {
                let mut slot = None;
                policy.keeps(peer.into(), &mut slot, at);
                slot
            });
            let before = slots.len();
            slots.extend(granted);
            slots.len() - before
        };
        assert_eq!(
            [burst([1; 4], start), burst([1; 4], start + IN_USE / 2), burst([2; 4], start)],
            [2, 0, 2]
        );
        let later: Vec<_> = (1..10).map(|turn| burst([1; 4], start + IN_USE * turn)).collect();
        assert_eq!(later, [2, 2, 2, 2, 2, 2, 2, 0, 0]);
        slots.clear();
        assert!(policy.kept.lock().is_empty() && policy.gauge.get() == 0);
    }
}
