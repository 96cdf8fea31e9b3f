//! The buffers of a running read.

use super::memory::Reservation;
use super::stored::StoredSeries;
use crate::head::Gatherer;
use std::fmt;
use tenantstore_chunks::{ChunkList, Merger};

/// A series with more than this in a read's range, or with histograms that take more to decode, is long. Nearly all are
/// short: their chunks are copied, and need no reservation.
const SHORT_SERIES_BYTES: usize = 128 << 10;

/// All buffers for decoding and merging. A running read lends them to one series at a time.
#[derive(Default)]
pub struct ReadScratch {
    pub(super) gatherer: Gatherer,
    pub(super) merger: Merger,
    /// The chunks of the current series from all sources, in order of precedence. A long series overflows it.
    pub(super) copied: ChunkList,
    /// The chunks of a long series.
    pub(super) long: StoredSeries,
    pub(super) merged: ChunkList,
    /// Held while long series follow each other.
    pub(super) memory: Option<Reservation>,
}

impl ReadScratch {
    /// Prepares for the next series.
    #[inline]
    pub(super) fn clear(&mut self) {
        if self.copied.has_overflowed() {
            self.long.clear();
        }
        self.copied.clear();
        self.copied.set_limit(SHORT_SERIES_BYTES);
    }

    /// Gives back what long series took, and keeps the chunks of a short one.
    #[inline]
    pub(super) fn release(&mut self) {
        if self.memory.is_some() {
            *self = Self { copied: std::mem::take(&mut self.copied), ..Self::default() };
        }
    }
}

impl fmt::Debug for ReadScratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadScratch").finish_non_exhaustive()
    }
}
