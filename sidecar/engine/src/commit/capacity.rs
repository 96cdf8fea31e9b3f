//! The memory that a batch may add to the series.
//!
//! What a series really costs is known only once it is in the head. So a push shares a batch with earlier ones only
//! if it fits whatever they and it turn out to cost. Any other opens a batch, and meets the head that it would have
//! met in a commit of its own. That keeps the answers independent of the batching.

use crate::MemoryShortage;
use crate::head::Footprint;
use crate::push::Contents;
use crate::settings::Settings;
use crate::store::Store;

/// The series' share counts as full when less than one part in this many is left.
const FULL_WITHIN: usize = 64;

/// Whether a push should be sent again when the process has memory for its new series. Where their own limit is
/// reached, waiting would not help, and would only hold up the known series in the push.
#[inline]
pub(super) fn should_wait(store: &Store, contents: &Contents) -> bool {
    if contents.unknown.is_empty() || store.memory_shortage() != MemoryShortage::Passing {
        return false;
    }
    let settings = store.settings();
    SeriesCapacity::of(store, &settings).for_new_series > settings.memory.series_bytes() / FULL_WITHIN
        && settings.max_series.is_none_or(|limit| store.head.index.read().series_count() < limit)
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SeriesCapacity {
    for_new_series: usize,
    /// For larger histograms in known series.
    for_growth: usize,
}

impl SeriesCapacity {
    pub(super) fn of(store: &Store, settings: &Settings) -> Self {
        let Footprint { series, .. } = store.head.footprint();
        let (budget, is_short) = (settings.memory, store.memory_shortage() == MemoryShortage::Lasting);
        Self {
            for_new_series: if is_short { 0 } else { budget.series_bytes().saturating_sub(series) },
            for_growth: budget.grown_series_bytes().saturating_sub(series),
        }
    }

    /// Whether nothing of a push can be refused for memory, if it and those before it add at most `bytes`.
    pub(super) fn surely_holds(self, contents: &Contents, bytes: usize) -> bool {
        bytes <= if contents.unknown.is_empty() { self.for_growth } else { self.for_new_series }
    }

    /// Takes space for a new series. After one that does not fit, no other is tried.
    pub(super) fn admit_series(&mut self, cost: impl FnOnce() -> usize) -> bool {
        let fitting = (self.for_new_series > 0).then(cost).filter(|&bytes| bytes <= self.for_new_series);
        match fitting {
            Some(bytes) => self.take(bytes),
            None => self.for_new_series = 0,
        }
        fitting.is_some()
    }

    pub(super) fn admit_growth(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.for_growth;
        if fits {
            self.take(bytes);
        }
        fits
    }

    fn take(&mut self, bytes: usize) {
        self.for_new_series = self.for_new_series.saturating_sub(bytes);
        self.for_growth = self.for_growth.saturating_sub(bytes);
    }
}
