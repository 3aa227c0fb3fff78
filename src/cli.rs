//! Arguments and printing.

pub mod serve;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::config::Config;
use crate::model::text::plain;

/// Keeps pods tied to their peers, and Services tied to their cloud load balancers.
#[derive(Debug, Parser)]
#[command(name = "kube-tether", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::Serve>),
}

#[derive(Debug, clap::Args)]
pub struct ConfigArg {
    /// The configuration file
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
}

/// How a command ended. A worse outcome wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Clean = 0,
    Findings = 1,
    Failure = 2,
}

pub fn run() -> ExitCode {
    let outcome = execute(Cli::parse().command).unwrap_or_else(|failure| {
        complain(&format!("{failure:#}"));
        Outcome::Failure
    });
    ExitCode::from(outcome as u8)
}

fn execute(command: Command) -> anyhow::Result<Outcome> {
    _ = crate::pki::crypto().install_default();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(flags) => crate::app::serve(&flags).await.map(|()| Outcome::Clean),
        }
    });
    runtime.shutdown_background();
    outcome
}

fn complain(problem: &str) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "kube-tether: {}", plain(problem, 2000));
}

impl ConfigArg {
    pub fn load(&self) -> anyhow::Result<Config> {
        let Some(path) = &self.file else { return Ok("".parse()?) };
        let read = || anyhow::Ok(decode(&std::fs::read(path)?).parse()?);
        read().with_context(|| path.display().to_string())
    }
}

/// UTF-8, or UTF-16 with a byte order mark, as kubectl reads files.
fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
