//! The instructions of one review, which no neighbour on the machine can change.

use std::time::Duration;

use crate::load::Load;
use crate::peers::{Peers, Server};
use crate::reviews::{BODIES, CONNECTIONS};
use crate::support::process::Scratch;
use crate::support::{eventually, fixture};
use crate::{at_most, floor, table};

const TARGETS: [f64; 2] = [85_000.0, 120_000.0];

pub fn run() {
    table(
        "Instructions of one review, by callgrind",
        "Body | kube-tether | Floor | Floor, skimming the JSON",
    );
    let counts = BODIES.map(|(name, file, allowed)| {
        let path = if file.starts_with("deployment") { "/connections" } else { "/validate" };
        let ours = count(file, allowed, |peers| Server { path, ..peers.tether(CONNECTIONS) });
        let [bare, skimming] =
            ["/", floor::SKIMMING].map(|path| count(file, true, |peers| peers.floor(path)));
        println!("| {name} | {ours:.0} | {bare:.0} | {skimming:.0} |");
        (name, ours)
    });
    println!();
    for ((name, ours), target) in counts.into_iter().zip(TARGETS) {
        at_most(&format!("{name}, instructions"), ours, target);
    }
}

/// A short run is taken from a long one, which leaves out start-up and the handshakes.
fn count(file: &str, allowed: bool, start: impl Fn(&Peers) -> Server) -> f64 {
    let scratch = Scratch::new();
    let peers = Peers::under_callgrind(scratch.path("counts"));
    let [short, long] = [1, 3].map(|seconds| {
        let mut server = start(&peers);
        let load = Load {
            address: server.address,
            ca: peers.ca.clone(),
            path: server.path,
            body: fixture(&format!("reviews/{file}.json")),
            allowed,
            connections: CONNECTIONS,
            new_handshakes: false,
        };
        let reviews = load.run(Duration::from_secs(seconds)).reviews;
        server.process.signal("INT");
        eventually("callgrind to write its counts", 30, || server.process.exited().is_some());
        let counts = std::fs::read_to_string(scratch.path("counts")).unwrap();
        let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        [total.parse::<f64>().unwrap(), reviews as f64]
    });
    (long[0] - short[0]) / (long[1] - short[1])
}
