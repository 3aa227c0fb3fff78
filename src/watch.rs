//! What the server knows of the cluster, and how it stays current.

pub mod cache;
pub mod exposure;
pub mod follow;
pub mod live;
pub mod scan;
pub mod survey;
