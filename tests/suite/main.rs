//! Tests of the built binary. One program, to link once.
//!
//! `offline` needs only cargo. `api` starts a real API server for each test. `node` needs root.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

#[allow(dead_code, reason = "the demo and the benchmark use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod cases;

mod offline {
    mod certificates;
    mod connections;
    mod reviews;
    mod start_up;
}

mod api {
    mod cache;
    mod load_balancers;
    mod match_conditions;
    mod policies;
    mod rotation;
}
