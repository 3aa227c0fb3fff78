//! One JSON object for each log event.
//!
//! The JSON format of `tracing-subscriber` takes three times the instructions, and every denial is logged.

use std::fmt::Debug;
use std::io::Write;

use jiff::fmt::temporal::DateTimePrinter;
use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::{Context, Layer};

use crate::text::write_json_string;

/// Shorter text is written sooner byte by byte.
const LONG: usize = 32;

pub struct JsonLines<W>(pub W);

struct Line(Vec<u8>);

impl<S: Subscriber, W: for<'a> MakeWriter<'a> + 'static> Layer<S> for JsonLines<W> {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = Line(Vec::with_capacity(768));
        line.name("timestamp");
        line.0.push(b'"');
        _ = DateTimePrinter::new().print_timestamp(&jiff::Timestamp::now(), &mut line.0);
        line.0.push(b'"');
        line.put("level", event.metadata().level().as_str());
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        _ = self.0.make_writer().write_all(&line.0);
    }
}

impl Line {
    fn put(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.name(name);
        _ = serde_json::to_writer(&mut self.0, value);
    }

    /// Names come from source code, so they need no escaping.
    fn name(&mut self, name: &str) {
        self.0.extend_from_slice(if self.0.is_empty() { b"{\"" } else { b",\"" });
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.name(field.name());
        if value.len() < LONG {
            _ = serde_json::to_writer(&mut self.0, value);
        } else {
            write_json_string(&mut self.0, value);
        }
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field.name(), &value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field.name(), &value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field.name(), &value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.put(field.name(), &format_args!("{value:?}"));
    }
}
