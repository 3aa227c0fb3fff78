//! The servers under test, all with the same certificate.

use std::ffi::OsStr;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use crate::load::SERVER_CORE;
use crate::support::pki::TestCa;
use crate::support::process::{Process, Scratch, free_port};
use crate::support::webhook::SERVICE_NAME;
use crate::support::{eventually, programs, project};

pub struct Peers {
    pub ca: String,
    scratch: Scratch,
    pinned: bool,
    /// Where callgrind, if it runs the servers, writes its counts.
    counts: Option<String>,
}

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    pub path: &'static str,
    /// A floor admits everything.
    pub judges: bool,
}

pub fn on_server_core(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", SERVER_CORE]).arg(program);
    command
}

impl Peers {
    pub fn new(pinned: bool) -> Self {
        let (ca, scratch) = (TestCa::new(), Scratch::new());
        let pair = ca.sign(&[SERVICE_NAME]);
        scratch.write("tls.crt", pair.certificate);
        scratch.write("tls.key", pair.key);
        std::fs::copy(project("tests/bench/admission.rego"), scratch.path("admission.rego"))
            .unwrap();
        Self { ca: ca.pem(), scratch, pinned, counts: None }
    }

    pub fn under_callgrind(counts: String) -> Self {
        Self { counts: Some(counts), ..Self::new(true) }
    }

    pub fn tether(&self, connections: usize) -> Server {
        self.tether_at(&programs::ours(), connections)
    }

    pub fn last_release(&self, connections: usize) -> Option<Server> {
        let folder = std::env::var("KUBE_TETHER_RELEASED").ok()?;
        Some(self.tether_at(&format!("{folder}/kube-tether"), connections))
    }

    fn tether_at(&self, program: &str, connections: usize) -> Server {
        let flags = format!(
            "serve --standalone --listen=PORT --admin-listen=0 --tls-cert-file=tls.crt --tls-key-file=tls.key \
             --keep-alive-per-peer={connections}"
        );
        self.start(program, &flags, "/validate")
    }

    pub fn opa(&self) -> Server {
        let flags = "run --server --skip-version-check --log-level=error --addr=https://127.0.0.1:PORT \
                     --tls-cert-file=tls.crt --tls-private-key-file=tls.key admission.rego";
        self.start(programs::find("opa"), flags, "/")
    }

    pub fn floor(&self, path: &'static str) -> Server {
        let server =
            self.start(std::env::current_exe().unwrap(), "floor PORT tls.crt tls.key", path);
        Server { judges: false, ..server }
    }

    fn start(&self, program: impl AsRef<OsStr>, flags: &str, path: &'static str) -> Server {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let mut command = match &self.counts {
            Some(file) => {
                let mut command = on_server_core(programs::find("valgrind"));
                command
                    .args(["--tool=callgrind", &format!("--callgrind-out-file={file}")])
                    .arg(program);
                command
            }
            None if self.pinned => on_server_core(program),
            None => Command::new(program),
        };
        command
            .current_dir(self.scratch.root())
            .args(flags.replace("PORT", &address.port().to_string()).split(' '));
        let mut process =
            Process::start(&mut command, self.scratch.root().join(address.port().to_string()));
        eventually("a server to listen", 30, || {
            process.assert_running();
            TcpStream::connect(address).is_ok()
        });
        Server { process, address, path, judges: true }
    }
}
