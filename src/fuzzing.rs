//! The readers of untrusted bytes, for the targets in `tests/fuzz`. Each may refuse its input, but
//! must not panic, hang or run out of memory.

use crate::config::Config;
use crate::formats::manifest::{Inventory, Source, read_text};
use crate::formats::review::{Review, without_bookkeeping};

pub fn review(bytes: &[u8]) {
    for body in [bytes, &without_bookkeeping(bytes)] {
        _ = Review::parse(body).map_err(|cause| cause.to_string());
    }
}

pub fn manifest(bytes: &[u8]) {
    if let Ok(text) = read_text(bytes) {
        Inventory::default()
            .read(&Source::new("fuzz.yaml".to_owned(), None, text).into(), "default");
    }
}

pub fn selector(text: &str) {
    _ = crate::formats::objects::calico::selector::parse(text)
        .map(|own| own.holds(&|_| Some("value").into()));
}

pub fn config(text: &str) {
    _ = text.parse::<Config>().map_err(|cause| cause.to_string());
}
