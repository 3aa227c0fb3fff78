//! The instructions of one review, which no neighbour on the machine can change.

use std::time::Duration;

use crate::bodies::{BODIES, Body};
use crate::peers::{Peers, Server};
use crate::support::eventually;
use crate::support::process::Scratch;
use crate::{at_most, floor, table};

pub fn run() {
    table(
        "Instructions of one review, by callgrind",
        "Body | kube-tether | Floor | Floor, skimming the JSON",
    );
    let counts = BODIES.map(|body| {
        let ours = count(body, |peers| body.ours(peers));
        let [bare, skimming] =
            ["/", floor::SKIMMING].map(|path| count(body, |peers| peers.floor(path)));
        println!("| {} | {ours:.0} | {bare:.0} | {skimming:.0} |", body.name);
        ours
    });
    println!();
    for (Body { name, most_instructions, .. }, ours) in BODIES.into_iter().zip(counts) {
        if let Some(most) = most_instructions {
            at_most(&format!("{name}, instructions"), ours, most);
        }
    }
}

/// A short run is taken from a long one, which leaves out start-up and the handshakes.
fn count(body: Body, start: impl Fn(&Peers) -> Server) -> f64 {
    let scratch = Scratch::new();
    let peers = Peers::under_callgrind(scratch.path("counts"));
    let [short, long] = [1, 3].map(|seconds| {
        let mut server = start(&peers);
        let reviews = body.load(&peers, &server).run(Duration::from_secs(seconds)).reviews;
        server.process.signal("INT");
        eventually("callgrind to write its counts", 30, || server.process.exited().is_some());
        let counts = std::fs::read_to_string(scratch.path("counts")).unwrap();
        let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        [total.parse::<f64>().unwrap(), reviews as f64]
    });
    (long[0] - short[0]) / (long[1] - short[1])
}
