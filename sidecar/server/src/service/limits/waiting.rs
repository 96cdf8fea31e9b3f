//! The queue of reads that wait for memory.
//!
//! Prometheus answers a query whose remote read was refused with success and a warning, so a refusal is the last
//! resort. A read learns how much memory it needs only as it runs. One that finds too little therefore frees all that
//! it holds, and starts again when it is first in the queue. So waiting reads never block each other.

use crate::admission::LimitCounts;
use crate::service::{Error, Result};
use scopeguard::ScopeGuard;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

/// The first read in the queue pauses for this long, and for as long again as its last attempt took.
const PAUSE: Duration = Duration::from_millis(10);

pub(in crate::service) struct WaitQueue {
    /// Held by the first read in the queue. The others get it in the order in which they came.
    front: Mutex<()>,
    timeout: Duration,
}

impl WaitQueue {
    pub(in crate::service) fn new(timeout: Duration) -> Self {
        Self { front: Mutex::new(()), timeout }
    }

    /// Repeats `attempt` while it fails because other reads hold the memory. A new read tries at once, so that a small
    /// one passes the large ones that wait.
    pub(in crate::service) async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        refusals: &LimitCounts,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let refusal = match attempt().await {
            Err(error) if error.is_temporary() => error,
            outcome => return outcome,
        };
        // A read whose client gives up while it waits counts as refused. One that gets an answer is counted with that.
        let if_abandoned = refusal.limit.map(|limit| scopeguard::guard(limit, |limit| refusals.count(limit)));
        let outcome = self.repeat(refusal, attempt).await;
        if_abandoned.map(ScopeGuard::into_inner);
        outcome
    }

    async fn repeat<T, F: Future<Output = Result<T>>>(&self, refusal: Error, attempt: impl Fn() -> F) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        let _front = timeout_at(deadline, self.front.lock()).await.map_err(|_| refusal)?;
        loop {
            let began = Instant::now();
            match attempt().await {
                Err(error) if error.is_temporary() && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            sleep(PAUSE + began.elapsed()).await;
        }
    }
}
