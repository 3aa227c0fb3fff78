//! Reading a request's body under a size limit, a deadline and a shared memory budget.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// An object and its old version, after Go has escaped each `<` to six bytes, stay under this.
const MOST_BYTES: usize = 32 << 20;
/// Two of the largest reviews.
const BUDGET: usize = 2 * MOST_BYTES;
/// A parsed policy and its analysis take several times the room of its text. Bodies that are vast
/// are so by long strings, and are refused if they hold too many values.
const EXPANSION: usize = 8;
/// Ordinary reviews fit in this and never touch the budget, so large ones cannot starve them.
pub const FREE_BYTES: usize = 32 << 10;
const READ_DEADLINE: Duration = Duration::from_secs(10);
const BUDGET_WAIT: Duration = Duration::from_secs(1);

pub struct Bodies(Semaphore);

pub struct Held<'a> {
    pub bytes: Bytes,
    _share: Option<SemaphorePermit<'a>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body is larger than 32 MiB")]
    TooLarge,
    #[error("the body did not arrive within 10 s")]
    TooSlow,
    #[error("the body is cut off: {0}")]
    CutOff(hyper::Error),
    #[error("too many large reviews at once")]
    Overloaded,
}

impl Default for Bodies {
    fn default() -> Self {
        Self(Semaphore::new(BUDGET))
    }
}

impl Bodies {
    pub async fn read(
        &self,
        body: impl Body<Data = Bytes, Error = hyper::Error> + Unpin,
    ) -> Result<Held<'_>, BodyError> {
        timeout(READ_DEADLINE, self.collect(body)).await.map_err(|_| BodyError::TooSlow)?
    }

    async fn collect(
        &self,
        mut body: impl Body<Data = Bytes, Error = hyper::Error> + Unpin,
    ) -> Result<Held<'_>, BodyError> {
        let declared = body.size_hint().exact().map(|n| n.try_into().unwrap_or(usize::MAX));
        let most = declared.unwrap_or(MOST_BYTES);
        if most > MOST_BYTES {
            return Err(BodyError::TooLarge);
        }
        let (mut bytes, mut share) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(BodyError::CutOff)?.into_data().unwrap_or_default();
            if declared == Some(data.len()) && data.len() <= FREE_BYTES {
                return Ok(Held { bytes: data, _share: None });
            }
            let size = bytes.len() + data.len();
            if size > MOST_BYTES {
                return Err(BodyError::TooLarge);
            }
            // A client that only declares a large body, and sends none, takes nothing.
            if size > FREE_BYTES && share.is_none() {
                share = Some(self.reserve((most * EXPANSION).min(MOST_BYTES)).await?);
                bytes.reserve_exact(most - bytes.len());
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Held { bytes: bytes.into(), _share: share })
    }

    async fn reserve(&self, bytes: usize) -> Result<SemaphorePermit<'_>, BodyError> {
        let share = self.0.acquire_many(bytes.try_into().map_err(|_| BodyError::TooLarge)?);
        timeout(BUDGET_WAIT, share).await.ok().and_then(Result::ok).ok_or(BodyError::Overloaded)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use hyper::body::Frame;
    use tokio::time::Instant;

    use super::*;

    /// Declares no length, sends enough to need the largest share, and then nothing.
    struct Stalled(Option<Bytes>);

    impl Body for Stalled {
        type Data = Bytes;
        type Error = hyper::Error;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context,
        ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
            self.0.take().map_or(Poll::Pending, |data| Poll::Ready(Some(Ok(Frame::data(data)))))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_bodies_hold_the_budget_for_10_s_and_others_wait_1_s_for_it() {
        let (bodies, start) = (Bodies::default(), Instant::now());
        let stall = async || {
            let body = Stalled(Some(vec![b' '; FREE_BYTES + 1].into()));
            (bodies.read(body).await.err(), start.elapsed().as_secs())
        };
        let (first, second, third) = tokio::join!(biased; stall(), stall(), stall());
        for holder in [first, second] {
            assert!(matches!(holder, (Some(BodyError::TooSlow), 10)), "{holder:?}");
        }
        assert!(matches!(third, (Some(BodyError::Overloaded), 1)), "{third:?}");
        assert_eq!(bodies.0.available_permits(), BUDGET);
    }
}
