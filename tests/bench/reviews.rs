//! Reviews a second, latency and memory, with server and load on separate cores.

use std::time::Duration;

use crate::bodies::{BODIES, Body, CONNECTIONS};
use crate::load::{Load, Sample};
use crate::peers::Peers;
use crate::{at_least, at_most, quantile, table};

const ROUNDS: usize = 9;

/// The medians of one server's rounds, and its peak memory in MiB.
struct Figures {
    rate: f64,
    p50: f64,
    p99: f64,
    memory: f64,
}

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
            results.map(|body| (body, compare(&peers, body, new_handshakes))).collect();
        println!();
        for (Body { name, least_rate, .. }, servers) in
            results.into_iter().filter(|_| !new_handshakes)
        {
            let (ours, opa) = (&servers[0], &servers[1]);
            at_least(&format!("{name}, rate over OPA's"), ours.rate / opa.rate, least_rate);
            at_most(&format!("{name}, p99 over OPA's"), ours.p99 / opa.p99, 0.2);
            at_most(&format!("{name}, memory over OPA's"), ours.memory / opa.memory, 0.333);
        }
    }
}

fn compare(peers: &Peers, body: Body, new_handshakes: bool) -> Vec<Figures> {
    let mut servers = vec![
        ("kube-tether", body.ours(peers)),
        ("OPA", peers.opa()),
        ("floor", peers.floor("/")),
        ("floor, skimming the JSON", peers.floor(crate::floor::SKIMMING)),
    ];
    // The last release had no hook for connections.
    if body.hook == "/validate" {
        servers.extend(peers.last_release(CONNECTIONS).map(|server| ("last release", server)));
    }
    let loads = servers.iter().map(|(_, own)| Load { new_handshakes, ..body.load(peers, own) });
    let loads: Vec<_> = loads.collect();
    // The servers take turns, so that a noisy moment falls on all of them. The first round warms up.
    let round =
        |_| loads.iter().map(|load| load.run(Duration::from_millis(1500))).collect::<Vec<_>>();
    let rounds: Vec<_> = (0..=ROUNDS).map(round).collect();
    let results = servers.iter().enumerate().map(|(index, (_, server))| {
        let median = |field: fn(&Sample) -> f64| {
            quantile(rounds[1..].iter().map(|round| field(&round[index])), 50)
        };
        Figures {
            rate: median(|s| s.rate),
            p50: median(|s| s.p50),
            p99: median(|s| s.p99),
            memory: f64::from(server.process.memory("VmHWM")) / 1024.0,
        }
    });
    let results: Vec<_> = results.collect();
    for ((server, _), Figures { rate, p50, p99, memory }) in servers.iter().zip(&results) {
        println!(
            "| {} | {server} | {rate:.0} | {:.1} | {p50:.2} | {p99:.2} | {memory:.1} |",
            body.name,
            rate / results[1].rate
        );
    }
    results
}
