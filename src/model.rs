//! Kubernetes networking as plain values. Nothing here does I/O or knows a wire format.

pub mod acl;
pub mod address;
pub mod annotation;
pub mod calico;
pub mod certainty;
pub mod control_plane;
pub mod expression;
pub mod ip_block;
pub mod kind;
pub mod labels;
pub mod monitor;
pub mod network;
pub mod object;
pub mod operator;
pub mod peer;
pub mod platform;
pub mod plugin;
pub mod ports;
pub mod providers;
pub mod route;
pub mod routing;
pub mod selector;
pub mod service;
pub mod table;
pub mod workload;
