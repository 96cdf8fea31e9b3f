//! Tells when the disk holds up a call that pushes wait for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A call that has taken this long is a stall. It is shorter than the wait after which a push is told to retry, so
/// whoever gets that answer finds the cause among the problems.
pub(crate) const STALL_AFTER: Duration = Duration::from_secs(5);

/// Times one call after another. Any thread may ask, without a lock, how long the present one has run.
#[derive(Debug)]
pub(crate) struct CallTimer {
    origin: Instant,
    /// The start of the running call, in milliseconds after `origin`.
    started_ms: AtomicU64,
}

impl Default for CallTimer {
    fn default() -> Self {
        Self { origin: Instant::now(), started_ms: AtomicU64::new(Self::IDLE) }
    }
}

impl CallTimer {
    const IDLE: u64 = u64::MAX;

    fn now_ms(&self) -> u64 {
        self.origin.elapsed().as_millis() as u64
    }

    /// Runs `call`. The caller holds a lock that keeps others from using this timer meanwhile.
    pub(crate) fn time<T>(&self, call: impl FnOnce() -> T) -> T {
        self.started_ms.store(self.now_ms(), Ordering::Relaxed);
        let result = call();
        self.started_ms.store(Self::IDLE, Ordering::Relaxed);
        result
    }

    pub(crate) fn is_stalled(&self) -> bool {
        Duration::from_millis(self.now_ms().saturating_sub(self.started_ms.load(Ordering::Relaxed))) >= STALL_AFTER
    }
}
