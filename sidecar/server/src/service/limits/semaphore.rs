//! Bounds how much blocking work runs at once.

use crate::service::{Error, Result};
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;

/// With `n` slots, each takes `PERMITS / n` of tokio's permits, so `n` can change while slots are taken or awaited.
/// This is above the square of any `n`, so the remainder never makes another slot.
const PERMITS: usize = 1 << 20;

/// A semaphore whose number of slots can change at any time.
#[derive(Clone)]
pub(in crate::service) struct Semaphore {
    permits: Arc<tokio::sync::Semaphore>,
    slots: Arc<dyn Fn() -> usize + Send + Sync>,
    /// Where its work runs, if not on the blocking threads of the caller's runtime.
    threads: Option<Handle>,
}

impl Semaphore {
    pub(in crate::service) fn new(slots: impl Fn() -> usize + Send + Sync + 'static) -> Self {
        Self { permits: Arc::new(tokio::sync::Semaphore::new(PERMITS)), slots: Arc::new(slots), threads: None }
    }

    pub(in crate::service) fn on(self, threads: Handle) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Waits for a slot, which is held until the result is dropped.
    pub(in crate::service) async fn acquire(&self) -> Result<OwnedSemaphorePermit> {
        let permits = PERMITS / (self.slots)().max(1);
        self.permits.clone().acquire_many_owned(permits as u32).await.map_err(Error::internal)
    }

    /// Waits for a slot, and runs `work` on a thread that may block. The work keeps the slot even if its client leaves.
    pub(in crate::service) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.acquire().await?;
        let running = self.threads.clone().unwrap_or_else(Handle::current).spawn_blocking(move || {
            let _slot = slot;
            work()
        });
        running.await.map_err(Error::internal)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::sync::atomic::{AtomicUsize, Ordering};

    #[test]
    fn exactly_as_many_slots_are_given_as_the_limit_says_now() {
        let limit = Arc::new(AtomicUsize::new(0));
        let seen = limit.clone();
        let semaphore = Semaphore::new(move || seen.load(Ordering::Relaxed));
        for at_once in 1..=256 {
            limit.store(at_once, Ordering::Relaxed);
            let taken: Vec<_> = std::iter::from_fn(|| semaphore.acquire().now_or_never()).collect();
            assert_eq!(taken.len(), at_once);
        }
    }
}
