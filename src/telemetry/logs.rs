//! Structured logs on standard error, written off the request's path: a log pipe that nobody reads
//! must not stall the cluster's writes.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use super::json_lines::JsonLines;

const MOST_BUFFERED: usize = 4 << 20;
/// Lines gather for this long between writes, so that a busy server makes few system calls.
const BATCH: Duration = Duration::from_millis(5);
const FLUSH_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

/// Writes out what is left when dropped.
pub struct Logs(Arc<Queue>);

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    dropped: u64,
    writing: bool,
}

impl Logs {
    pub fn start(format: Format) -> io::Result<Self> {
        let queue = Arc::<Queue>::default();
        let writer = Arc::clone(&queue);
        let lines = match format {
            Format::Json => JsonLines(writer).boxed(),
            Format::Text => {
                tracing_subscriber::fmt::layer().with_target(false).with_writer(writer).boxed()
            }
        };
        tracing_subscriber::registry()
            .with(lines)
            .with(LevelFilter::INFO)
            .try_init()
            .map_err(io::Error::other)?;
        let writer = Arc::clone(&queue);
        std::thread::Builder::new().name("logs".into()).spawn(move || writer.drain())?;
        Ok(Self(queue))
    }
}

impl Queue {
    fn drain(&self) {
        let mut batch = Vec::new();
        loop {
            let mut state = self.state.lock();
            state.writing = false;
            self.changed.notify_all();
            self.changed.wait_while(&mut state, |state| state.lines.is_empty());
            std::mem::swap(&mut batch, &mut state.lines);
            state.writing = true;
            let dropped = std::mem::take(&mut state.dropped);
            drop(state);
            _ = io::stderr().write_all(&batch);
            batch.clear();
            if dropped > 0 {
                tracing::warn!(dropped, "log lines were dropped while standard error was blocked");
            }
            std::thread::sleep(BATCH);
        }
    }
}

impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        if state.lines.len() < MOST_BUFFERED {
            state.lines.extend_from_slice(line);
            self.changed.notify_all();
        } else {
            state.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        let unwritten = |state: &mut State| state.writing || !state.lines.is_empty();
        self.0.changed.wait_while_for(&mut self.0.state.lock(), unwritten, FLUSH_DEADLINE);
    }
}
