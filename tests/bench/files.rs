//! How `check` scales.

use std::time::Instant;

use crate::scale::numbered_policy;
use crate::support::process::{self, Scratch};
use crate::support::webhook::binary;
use crate::{at_most, quantile, table};

pub fn run() {
    table(
        "check: one file, one namespace, a label common to all, half of the policies denied",
        "Policies | Seconds",
    );
    let scratch = Scratch::new();
    let times = [1000, 10_000].map(|size| {
        let policy = |number| {
            let text =
                numbered_policy(number).replace("matchLabels: {", "matchLabels: {app: shop, ");
            if number % 2 == 0 { text.replace("32768, endPort: 60999", "1") } else { text }
        };
        let file =
            scratch.write("policies.yaml", (0..size).map(policy).collect::<Vec<_>>().join("---\n"));
        let time = |_| {
            let began = Instant::now();
            let ran = process::run(binary().args(["check", &file]), "").exits(1);
            assert!(ran.stdout.contains(&format!(": {} denied", size / 2)));
            began.elapsed().as_secs_f64()
        };
        let seconds = quantile((0..5).map(time), 50);
        println!("| {size} | {seconds:.2} |");
        seconds
    });
    println!();
    at_most("10,000 over 1,000", times[1] / times[0], 12.0);
}
