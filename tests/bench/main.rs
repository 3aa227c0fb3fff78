//! `make bench`: our cost beside our peers', in one run. Name parts to run only those.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]
#![allow(clippy::cast_precision_loss)]

#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod bodies;
mod files;
mod floor;
mod growth;
mod instructions;
mod load;
mod peers;
mod reviews;
mod scale;
mod workloads;
mod writes;

fn main() {
    let wanted: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    if let [role, port, certificate, key] = wanted.as_slice()
        && role == "floor"
    {
        return floor::serve(port.parse().unwrap(), certificate, key);
    }
    let cpu = std::fs::read_to_string("/proc/cpuinfo").expect("the benchmark needs Linux");
    let model = cpu.lines().find_map(|line| line.strip_prefix("model name")).unwrap_or_default();
    println!("{} cores{}", std::thread::available_parallelism().unwrap(), model.trim_start());
    let parts: [(&str, fn()); 13] = [
        ("reviews", reviews::run),
        ("instructions", instructions::run),
        ("writes", writes::run),
        ("namespace", scale::within_one_namespace),
        ("calls", scale::among_workloads),
        ("scale", scale::run),
        ("templates", scale::templates),
        ("files", files::run),
        ("growth", growth::run),
        ("repository", files::among_unrelated_files),
        ("gitops", files::of_flux),
        ("flows", workloads::in_files),
        ("audit", workloads::in_a_cluster),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|part| part == name) {
            run();
        }
    }
}

fn quantile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) * percent / 100]
}

fn table(title: &str, columns: &str) {
    println!("\n{title}\n\n| {columns} |\n{}|", "|---".repeat(columns.split('|').count()));
}

fn at_most(what: &str, measured: f64, limit: f64) {
    println!(
        "- {what}: {measured:.2}, target at most {limit}: {}",
        if measured <= limit { "met" } else { "MISSED" }
    );
}

fn at_least(what: &str, measured: f64, limit: f64) {
    println!(
        "- {what}: {measured:.2}, target at least {limit}: {}",
        if measured >= limit { "met" } else { "MISSED" }
    );
}
