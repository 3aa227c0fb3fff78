//! A Kubernetes admission webhook that keeps pods tied to their peers, and Services tied to their
//! cloud load balancers. The interface is the command line; see the README.

mod admission;
mod apiserver;
mod app;
mod cli;
mod cluster;
mod config;
mod doctor;
mod engine;
mod manifest;
mod model;
mod objects;
mod pki;
mod report;
mod rules;
mod server;
mod telemetry;
mod tls;
mod watch;

/// Runs the command line with the process's arguments.
#[must_use]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
