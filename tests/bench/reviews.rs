//! Reviews a second, latency and memory, with server and load on separate cores.

use std::time::Duration;

use crate::load::{Load, Sample};
use crate::peers::Peers;
use crate::support::fixture;
use crate::{at_least, at_most, quantile, table};

pub const CONNECTIONS: usize = 8;
const ROUNDS: usize = 9;
pub const BODIES: [(&str, &str, bool); 3] = [
    ("admitted policy", "networkpolicy-create-zookeeper-fixed", true),
    ("denied Service", "service-update-strimzi-like-replace-drops-id", false),
    ("admitted Deployment", "deployment-update", true),
];

pub fn run() {
    let peers = Peers::new(true);
    for new_handshakes in [false, true] {
        let how = if new_handshakes { "a new handshake for each call" } else { "kept alive" };
        table(
            &format!(
                "Reviews: {CONNECTIONS} connections, {how} (--keep-alive-per-peer={CONNECTIONS}), median of {ROUNDS} rounds"
            ),
            "Body | Server | Reviews/s | x OPA | p50 ms | p99 ms | Peak MiB",
        );
        let results = BODIES.into_iter().take(if new_handshakes { 1 } else { BODIES.len() });
        let results: Vec<_> =
            results.map(|body| (body.0, compare(&peers, body, new_handshakes))).collect();
        println!();
        for (name, servers) in results.into_iter().filter(|_| !new_handshakes) {
            let ((ours, our_memory), (opa, opa_memory)) = (&servers[0], &servers[1]);
            at_least(
                &format!("{name}, rate over OPA's"),
                ours.rate / opa.rate,
                if name == BODIES[0].0 { 22.0 } else { 16.0 },
            );
            at_most(&format!("{name}, p99 over OPA's"), ours.p99 / opa.p99, 0.2);
            at_most(&format!("{name}, memory over OPA's"), our_memory / opa_memory, 0.333);
        }
    }
}

fn compare(
    peers: &Peers,
    (name, file, allowed): (&str, &str, bool),
    new_handshakes: bool,
) -> Vec<(Sample, f64)> {
    let mut servers = vec![
        ("kube-tether", peers.tether(CONNECTIONS), allowed),
        ("OPA", peers.opa(), allowed),
        ("floor", peers.floor("/"), true),
        ("floor, skimming the JSON", peers.floor(crate::floor::SKIMMING), true),
    ];
    servers.extend(peers.last_release(CONNECTIONS).map(|server| ("last release", server, allowed)));
    // A workload goes to the hook for connections, which the last release did not have.
    if file.starts_with("deployment") {
        servers.truncate(4);
        servers[0].1.path = "/connections";
    }
    let loads = servers.iter().map(|(_, server, allowed)| Load {
        address: server.address,
        ca: peers.ca.clone(),
        path: server.path,
        body: fixture(&format!("reviews/{file}.json")),
        allowed: *allowed,
        connections: CONNECTIONS,
        new_handshakes,
    });
    let loads: Vec<_> = loads.collect();
    // The servers take turns, so that a noisy moment falls on all of them. The first round warms up.
    let round =
        |_| loads.iter().map(|load| load.run(Duration::from_millis(1500))).collect::<Vec<_>>();
    let rounds: Vec<_> = (0..=ROUNDS).map(round).collect();
    let results = (0..servers.len()).map(|index| {
        let median = |field: fn(&Sample) -> f64| {
            quantile(rounds[1..].iter().map(|round| field(&round[index])), 50)
        };
        let sample = Sample {
            reviews: rounds[1..].iter().map(|round| round[index].reviews).sum(),
            rate: median(|s| s.rate),
            p50: median(|s| s.p50),
            p99: median(|s| s.p99),
        };
        (sample, f64::from(servers[index].1.process.memory("VmHWM")) / 1024.0)
    });
    let results: Vec<_> = results.collect();
    for ((server, ..), (Sample { rate, p50, p99, .. }, memory)) in servers.iter().zip(&results) {
        println!(
            "| {name} | {server} | {rate:.0} | {:.1} | {p50:.2} | {p99:.2} | {memory:.1} |",
            rate / results[1].0.rate
        );
    }
    results
}
