//! AdmissionReview v1, from bytes to values and back.

mod message;
mod patch;
mod response;
mod review;
mod shape;

pub use self::response::{Hook, respond};
pub use self::review::{Malformed, Review, Write};
