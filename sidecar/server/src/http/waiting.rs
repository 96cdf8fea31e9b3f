//! Reads that find no room wait their turn.
//!
//! Prometheus answers a query whose remote read was refused with success and a warning, so a refusal is the last
//! resort. A read learns what it needs only as it runs. One that finds no room therefore gives back all that it holds,
//! and starts again when it is first in line. Those that wait thus never block each other.

use super::failure::Failure;
use crate::admission::{Limit, LimitCounts};
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

/// The first in line pauses for this long, and for as long again as its last attempt took.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Line {
    /// Held by the first in line. The others get it in the order in which they came.
    front: Mutex<()>,
    patience: Duration,
}

impl Line {
    pub(super) fn new(patience: Duration) -> Self {
        Self { front: Mutex::new(()), patience }
    }

    /// Repeats `attempt` while it fails for lack of room that others hold. A new read tries at once, so that a small
    /// one passes the large ones that wait.
    pub(super) async fn serve<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        refusals: &LimitCounts,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let refusal = match attempt().await {
            Err(failure) if may_pass(&failure) => failure,
            outcome => return outcome,
        };
        let mut waiter = Waiter { refusals, limit: refusal.limit };
        let outcome = self.repeat(refusal, attempt).await;
        waiter.limit = None;
        outcome
    }

    async fn repeat<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        refusal: Failure,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + self.patience;
        let _front = timeout_at(deadline, self.front.lock()).await.map_err(|_| refusal)?;
        loop {
            let began = Instant::now();
            match attempt().await {
                Err(failure) if may_pass(&failure) && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            sleep(PAUSE + began.elapsed()).await;
        }
    }
}

fn may_pass(failure: &Failure) -> bool {
    matches!(failure.limit, Some(Limit::ReadsBusy | Limit::MemoryPressure))
}

/// Counts a read as refused if its client gives up while it waits.
struct Waiter<'a> {
    refusals: &'a LimitCounts,
    /// `None` once the read has an answer, which is counted like any other.
    limit: Option<Limit>,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(limit) = self.limit {
            self.refusals.count(limit);
        }
    }
}
