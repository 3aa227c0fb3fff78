//! A running `kube-tether serve`.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;

use super::eventually;
use super::http::{self, Connection, Reply};
use super::process::{Process, Scratch};

pub const SERVICE_NAME: &str = "kube-tether.kube-tether.svc";

pub struct Webhook {
    pub process: Process,
    pub address: SocketAddr,
    pub admin: SocketAddr,
    /// What `connect` trusts. By default, the standalone server's own CA.
    pub ca: Option<String>,
    pub scratch: Scratch,
}

/// Never finds the user's own cluster.
pub fn binary() -> Command {
    let mut command = Command::new(super::programs::ours());
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

impl Webhook {
    pub fn standalone(flags: &str) -> Self {
        Self::spawn(binary(), 0, &format!("--standalone {flags}")).ready()
    }

    /// Listening, but perhaps not ready. The flags are split at white space.
    pub fn spawn(mut command: Command, port: u16, flags: &str) -> Self {
        let scratch = Scratch::new();
        command.current_dir(scratch.root()).arg("serve").args(flags.split_whitespace());
        command.args([&format!("--listen=127.0.0.1:{port}"), "--admin-listen=127.0.0.1:0"]);
        let mut process = Process::start(&mut command, scratch.root().join("log"));
        let mut listening = None;
        eventually("the webhook to listen", 30, || {
            process.assert_running();
            listening = entries(&process).into_iter().find(|entry| entry["message"] == "listening");
            listening.is_some()
        });
        let [address, admin] = ["listen", "admin_listen"]
            .map(|field| listening.as_ref().unwrap()[field].as_str().unwrap().parse().unwrap());
        Self { process, address, admin, ca: None, scratch }
    }

    pub fn ready(mut self) -> Self {
        eventually("the webhook to be ready", 120, || {
            self.process.assert_running();
            self.probe("/readyz").status == 200
        });
        self
    }

    pub fn probe(&self, path: &str) -> Reply {
        http::get(self.admin, path).unwrap()
    }

    /// The sum of the series that start with this text, after the `kube_tether_` prefix.
    pub fn metric(&self, start: &str) -> f64 {
        let (text, start) = (self.probe("/metrics").body, format!("kube_tether_{start}"));
        let series = text.lines().filter(|line| line.starts_with(&start));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is a count")]
    pub fn count(&self, start: &str) -> usize {
        self.metric(start) as usize
    }

    pub fn log(&self) -> Vec<Value> {
        entries(&self.process)
    }

    #[track_caller]
    pub fn await_log(&self, parts: &[&str]) {
        eventually(&format!("a log line with {parts:?}"), 30, || {
            self.process.log().lines().any(|line| parts.iter().all(|part| line.contains(part)))
        });
    }

    pub fn trusted_ca(&self) -> String {
        self.ca
            .clone()
            .unwrap_or_else(|| std::fs::read_to_string(self.scratch.path("certs/ca.crt")).unwrap())
    }

    pub fn connect(&self) -> Connection {
        let config = http::client_config(&self.trusted_ca(), &["http/1.1"], None);
        Connection::open(self.address, SERVICE_NAME, config).unwrap()
    }

    /// The `response` to a review, on a connection of its own.
    pub fn review(&self, path: &str, body: &str) -> Value {
        self.connect().send("POST", path, "", body.as_bytes()).unwrap().ok().json()["response"]
            .take()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            let last: Vec<_> = log.lines().rev().take(5).collect();
            eprintln!("the webhook's log, newest first:\n{}", last.join("\n"));
        }
    }
}

fn entries(process: &Process) -> Vec<Value> {
    process.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
