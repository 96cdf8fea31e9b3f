//! The memory that running reads share.

use crate::StorageError;
use crate::store::Store;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A read's part of [`MemoryBudget::read_bytes`](crate::MemoryBudget::read_bytes), until it is dropped.
#[derive(Debug)]
pub(super) struct Reservation {
    all_reads: Arc<AtomicUsize>,
    limit_bytes: usize,
    bytes: usize,
    is_assured: bool,
}

impl Reservation {
    pub(super) fn new(store: &Store) -> Self {
        Self {
            all_reads: store.read_bytes.clone(),
            limit_bytes: store.settings().memory.read_bytes,
            bytes: 0,
            is_assured: false,
        }
    }

    /// One that no limit applies to, for background work.
    pub(super) fn unlimited() -> Self {
        Self { all_reads: Arc::default(), limit_bytes: usize::MAX, bytes: 0, is_assured: true }
    }

    /// Lets it grow from now on whatever the others hold, for a read that has begun its answer.
    pub(super) fn assure(&mut self) {
        self.is_assured = true;
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes it at least `bytes`, for work that is bounded and must be possible under any limit. So it asks for no more
    /// than three quarters of what the read's `other_bytes` leave.
    pub(super) fn grow_within_reach(&mut self, bytes: usize, other_bytes: usize) -> Result<(), StorageError> {
        let reach = self.limit_bytes.saturating_sub(other_bytes) / 4 * 3;
        self.resize(bytes.min(reach).max(self.bytes))
    }

    /// Makes it `bytes`, if there is room. The error says whether there would be without the other reads.
    pub(super) fn resize(&mut self, bytes: usize) -> Result<(), StorageError> {
        let Self { limit_bytes, bytes: before, .. } = *self;
        let needs_no_room = self.is_assured || bytes <= before;
        if bytes > limit_bytes && !needs_no_room {
            return Err(StorageError::ReadTooLarge { limit_bytes });
        }
        let resized = |all: usize| Some(all - before + bytes).filter(|&all| all <= limit_bytes || needs_no_room);
        self.all_reads.fetch_update(Ordering::Relaxed, Ordering::Relaxed, resized).or(Err(StorageError::ReadsBusy))?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.all_reads.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
