//! Child processes and scratch folders that go away with us, even if we are killed.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

pub struct Process {
    child: Child,
    log: PathBuf,
    guard: Option<Guard>,
}

pub struct Scratch {
    folder: tempfile::TempDir,
    _guard: Guard,
}

/// A shell that runs a command once our end of its input closes, unless it is dropped first.
struct Guard(Child);

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let guard = Guard::new(r#"kill -KILL "$0""#, &child.id().to_string());
        Self { child, log, guard: Some(guard) }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]), "").ok();
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap()?;
        self.guard = None;
        Some(status)
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.exited().is_none(), "a process ended early:\n{}", self.log());
    }

    /// A field of `/proc/PID/status` in KiB: `VmRSS` now, or `VmHWM` at the peak.
    pub fn memory(&self, field: &str) -> u32 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn kill(&mut self) {
        self.guard = None;
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("kube-tether-").tempdir().unwrap();
        let guard = Guard::new(r#"sleep 1; rm -rf "$0""#, folder.path().to_str().unwrap());
        Self { folder, _guard: guard }
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> String {
        self.root().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }
}

impl Guard {
    fn new(action: &str, argument: &str) -> Self {
        let script = format!("trap '' INT TERM HUP; read -r _; {action}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, argument]).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.stdin(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn run(command: &mut Command, input: &str) -> Ran {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Succeeded with no warning.
    #[track_caller]
    pub fn silent(self) -> Self {
        assert_eq!(self.stderr, "");
        self.ok()
    }

    #[track_caller]
    pub fn warned(self, rule: &str) -> String {
        super::assert_contains(&self.stderr, &[&format!("Warning: {rule}: ")]);
        self.ok().stderr
    }

    /// The webhook's message.
    #[track_caller]
    pub fn denied(self, rule: &str) -> String {
        assert_ne!(self.code, Some(0), "admitted: {}\n{}", self.stdout, self.stderr);
        let (_, message) = self.stderr.split_once("denied the request: ").expect(&self.stderr);
        assert!(message.starts_with(&format!("{rule}: ")), "{message}");
        assert!(!message.to_lowercase().contains("immutable"), "{message}");
        message.to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it before it is bound.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || (std::process::id() * 499 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 15_000 + 12_000;
    let ports = std::iter::repeat_with(next).take(15_000).map(|port| u16::try_from(port).unwrap());
    ports.into_iter().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
