//! `POST /validate`, `/mutate` and `/connections`.

use std::time::Duration;

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{HeaderValue, RETRY_AFTER};
use tokio::time::Instant;

use super::body::{Bodies, BodyError, FREE_BYTES};
use super::judge::Judge;
use super::record::{Answered, Outlets};
use super::routes::{Reply, text};
use super::slow_lane::Overloaded;
use crate::formats::review::{Malformed, Review, Write, without_bookkeeping};
use crate::render::admission::{self, Hook};
use crate::text::plain;

const PARSE_WAIT: Duration = Duration::from_secs(2);

pub struct Webhook {
    judge: Judge,
    bodies: Bodies,
    outlets: Outlets,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    Overloaded(#[from] Overloaded),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("cannot write the reply: {0}")]
    Reply(#[from] serde_json::Error),
}

impl Webhook {
    pub fn new(judge: Judge, outlets: Outlets) -> Self {
        Self { judge, bodies: Bodies::default(), outlets }
    }

    pub async fn review(&self, hook: Hook, body: Incoming) -> Result<Vec<u8>, Refusal> {
        let began = Instant::now();
        let held = self.bodies.read(body).await?;
        let parse = |json| match hook {
            Hook::Connections => Review::parse_for_connections(json),
            _ => Review::parse(json),
        };
        // A large body is not copied, since the budget for memory counts it once.
        let small = (held.bytes.len() <= FREE_BYTES).then(|| without_bookkeeping(&held.bytes));
        let review = match small.as_deref().map(parse) {
            Some(Ok(review)) if !matches!(review.write, Write::Unreadable(_)) => review,
            // An error gives its place in what was sent.
            Some(_) => parse(&held.bytes)?,
            None => {
                self.judge
                    .slow_lane
                    .run(Instant::now() + PARSE_WAIT, || parse(&held.bytes))
                    .await??
            }
        };
        let verdict = self.judge.verdict(hook, &review, &self.outlets.refusals, began).await?;
        let response = admission::respond(hook, &review, &verdict, &self.judge.config)?;
        let metrics = &self.judge.telemetry.metrics;
        Answered { hook, review: &review, verdict: &verdict }.record(metrics, &self.outlets).await;
        metrics.review_duration.observe(began.elapsed().as_secs_f64());
        Ok(response)
    }

    #[cold]
    pub fn refuse(&self, refusal: &Refusal) -> Reply {
        let (status, reason) = match refusal {
            Refusal::Body(BodyError::TooLarge) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Refusal::Body(BodyError::TooSlow) => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
            Refusal::Body(BodyError::Overloaded) | Refusal::Overloaded(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, "overloaded")
            }
            Refusal::Body(BodyError::CutOff(_)) | Refusal::Malformed(_) => {
                (StatusCode::BAD_REQUEST, "malformed")
            }
            Refusal::Reply(_) => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        self.judge.telemetry.metrics.refused_requests.get_or_create(&[("reason", reason)]).inc();
        let cause = plain(&refusal.to_string(), 300).into_owned();
        tracing::warn!(cause, "refused a request");
        let mut reply = text(status, cause + "\n");
        if status == StatusCode::SERVICE_UNAVAILABLE {
            // With this header the API server tries again, perhaps on another replica.
            reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("0"));
        }
        reply
    }
}
