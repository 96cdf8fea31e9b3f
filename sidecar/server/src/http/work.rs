//! Runs work that blocks, off the async threads and a bounded number at a time.

use super::failure::Failure;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::Semaphore;

/// A turn takes its fraction of this many permits, so the number of turns can change while some are taken or awaited.
/// It is above the square of any such number, so the remainder never makes another turn.
const PERMITS: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Turns {
    permits: Arc<Semaphore>,
    at_once: Arc<dyn Fn() -> usize + Send + Sync>,
}

impl Turns {
    pub(super) fn new(at_once: impl Fn() -> usize + Send + Sync + 'static) -> Self {
        Self { permits: Arc::new(Semaphore::new(PERMITS)), at_once: Arc::new(at_once) }
    }

    /// Waits for a turn, which lasts until the result is dropped.
    pub(super) async fn take(&self) -> Result<impl Send + 'static + use<>, Failure> {
        let fraction = PERMITS / (self.at_once)().max(1);
        self.permits.clone().acquire_many_owned(fraction as u32).await.map_err(Failure::internal)
    }

    /// Waits for a turn, and then is [`blocking`]. The work keeps the turn even if its client leaves.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Interest) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let turn = self.take().await?;
        blocking(move |interest| {
            let _turn = turn;
            work(interest)
        })
        .await
    }
}

/// Tells long work whether anyone still waits for it.
#[derive(Clone, Default)]
pub(super) struct Interest {
    lost: Arc<AtomicBool>,
}

impl Interest {
    pub(super) fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.is_lost() { Err(Failure::unavailable("the client has left")) } else { Ok(()) }
    }
}

/// Either end going away ends the interest.
impl Drop for Interest {
    fn drop(&mut self) {
        self.lost.store(true, Ordering::Relaxed);
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Interest) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let interest = Interest::default();
    let theirs = interest.clone();
    tokio::task::spawn_blocking(move || work(&theirs)).await.map_err(Failure::internal)?
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::sync::atomic::AtomicUsize;

    #[test]
    fn exactly_as_many_turns_are_given_as_the_limit_says_now() {
        let limit = Arc::new(AtomicUsize::new(0));
        let seen = limit.clone();
        let turns = Turns::new(move || seen.load(Ordering::Relaxed));
        for at_once in 1..=256 {
            limit.store(at_once, Ordering::Relaxed);
            let taken: Vec<_> = std::iter::from_fn(|| turns.take().now_or_never()).collect();
            assert_eq!(taken.len(), at_once);
        }
    }
}
