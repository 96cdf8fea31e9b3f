//! Makes room for new series when the head is nearly full.
//!
//! A round flushes the whole head, waits, and then lets the series go that have had no sample since. So silence is
//! measured by arrival and not by timestamps, which protects a sender that is catching up, and it costs no memory per
//! series.

use crate::change::SeriesId;
use crate::head::{Data, Head, Yielding};
use crate::store::Store;
use roaring::RoaringBitmap;

/// PromQL too takes a series for gone after this long.
const SILENCE_MS: u64 = 5 * 60_000;
/// The pause after a round that freed little. A head that is full of live series would only make small blocks.
const FRUITLESS_PAUSE_MS: u64 = 60 * 60_000;
/// How often the timestamps are checked for a reason to end that pause.
const SURVEY_INTERVAL_MS: u64 = 60_000;
/// A round is worth its flush if one series in this many goes.
const WORTHWHILE: u64 = 16;

#[derive(Debug, Default)]
pub(super) enum Pressure {
    #[default]
    Ready,
    /// The head was flushed at `since_ms`, and the `silent` series are not known to have had a sample since.
    Watching {
        since_ms: i64,
        silent: RoaringBitmap,
    },
    Pausing {
        since_ms: i64,
        surveyed_ms: i64,
    },
}

/// Those of `series` that pass `test`. Commits go on meanwhile.
pub(super) fn sift(head: &Head, series: &RoaringBitmap, test: impl Fn(&Data, SeriesId) -> bool) -> RoaringBitmap {
    let mut data = Yielding::new(&head.data);
    let passes = |&id: &u32| {
        data.step();
        test(&data, SeriesId(id))
    };
    series.iter().filter(passes).collect()
}

impl Pressure {
    /// Whether a round should begin.
    pub(super) fn wants_flush(&mut self, store: &Store) -> bool {
        let now_ms = store.clock.now_ms();
        if let Self::Pausing { since_ms, surveyed_ms } = self
            && now_ms.abs_diff(*surveyed_ms) >= SURVEY_INTERVAL_MS
        {
            *surveyed_ms = now_ms;
            let (all, recent_ms) = (store.head.index.read().all().clone(), now_ms.saturating_sub_unsigned(SILENCE_MS));
            let stale = sift(&store.head, &all, |data, id| data.newest_ms_of(id) < Some(recent_ms));
            if now_ms.abs_diff(*since_ms) >= FRUITLESS_PAUSE_MS || stale.len() * WORTHWHILE >= all.len() {
                *self = Self::Ready;
            }
        }
        matches!(self, Self::Ready) && store.is_nearly_full()
    }

    /// Call it when all of the head has been flushed.
    pub(super) fn begin_watch(&mut self, store: &Store) {
        *self = Self::Watching { since_ms: store.clock.now_ms(), silent: store.head.index.read().all().clone() };
    }

    /// Call it before any flush, which would make a live series look silent.
    pub(super) fn note_arrivals(&mut self, head: &Head) {
        if let Self::Watching { silent, .. } = self {
            *silent = sift(head, silent, |data, id| !data.has_samples(id));
        }
    }

    /// Ends a watch whose time is up. Returns the series that may go, and takes away their exemplars.
    pub(super) fn end_watch(&mut self, store: &Store) -> Option<RoaringBitmap> {
        let (head, now_ms) = (&store.head, store.clock.now_ms());
        if !matches!(self, Self::Watching { since_ms, .. } if now_ms.abs_diff(*since_ms) >= SILENCE_MS) {
            return None;
        }
        self.note_arrivals(head);
        let Self::Watching { silent, .. } = std::mem::take(self) else { return None };
        if !store.is_nearly_full() {
            return None;
        }
        if silent.len() * WORTHWHILE < head.index.read().series_count() as u64 {
            *self = Self::Pausing { since_ms: now_ms, surveyed_ms: now_ms };
        }
        head.data.write().exemplars.retain(|id, _| !silent.contains(id.0));
        Some(silent)
    }

    /// Call it after an eviction. One that made room was worth it, however few series went.
    pub(super) fn note_eviction(&mut self, store: &Store) {
        if matches!(self, Self::Pausing { .. }) && !store.is_nearly_full() {
            *self = Self::Ready;
        }
    }
}
