//! The time of the last acknowledged push, by which waiting pushes tell a slow disk from a stalled one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::Instant;

/// When something last happened, coarsely, so that threads seldom write to the cache line that they share.
pub(super) struct Heartbeat {
    origin: Instant,
    beats: AtomicU64,
}

impl Heartbeat {
    const BEAT_MS: u64 = 16;

    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), beats: AtomicU64::new(0) }
    }

    pub(super) fn beat(&self) {
        let beats = self.origin.elapsed().as_millis() as u64 / Self::BEAT_MS;
        if self.beats.load(Relaxed) < beats {
            self.beats.fetch_max(beats, Relaxed);
        }
    }

    pub(super) fn last(&self) -> Instant {
        self.origin + Duration::from_millis(self.beats.load(Relaxed) * Self::BEAT_MS)
    }
}
