//! The two listeners: the webhook over TLS, and probes and metrics in plain HTTP.

pub mod admin;
mod body;
mod connection;
pub mod in_flight;
pub mod judge;
pub mod keep_alive;
pub mod listener;
pub mod record;
pub mod refusals;
pub mod routes;
pub mod slow_lane;
mod waiting;
pub mod webhook;
