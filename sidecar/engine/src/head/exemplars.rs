//! The most recently arrived exemplars of all series.

use super::footprint::allocation;
use crate::Settings;
use crate::change::{ExemplarView, SeriesId};
use foldhash::HashMap;
use std::collections::VecDeque;

/// How many of a series' exemplars are searched for a repeat. Reads drop the repeats that this misses.
const REPEAT_SEARCH_DEPTH: usize = 64;

/// An exemplar's place in the order of arrival.
type Arrival = u64;

#[derive(Debug)]
struct Stored {
    series: SeriesId,
    time_ms: i64,
    value_bits: u64,
    labels: Vec<u8>,
    /// The exemplar of the same series that arrived before it.
    previous: Option<Arrival>,
}

impl Stored {
    fn view(&self) -> ExemplarView<'_> {
        ExemplarView { time_ms: self.time_ms, value_bits: self.value_bits, labels: &self.labels }
    }
}

#[derive(Debug, Clone, Copy)]
struct Latest {
    arrival: Arrival,
    newest_ms: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExemplarVerdict {
    Stored,
    Repeat,
    TooOld,
}

/// How many exemplars are kept, and in how much memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ExemplarLimit {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
}

impl ExemplarLimit {
    pub(crate) fn of(settings: &Settings) -> Self {
        Self { count: settings.max_exemplars, bytes: settings.memory.exemplar_bytes() }
    }
}

/// The ring may be half empty, and each exemplar may be the only one of its series.
fn cost(label_bytes: usize) -> usize {
    2 * size_of::<Stored>() + 48 + allocation(label_bytes)
}

#[derive(Debug, Default)]
pub(crate) struct ExemplarStore {
    ring: VecDeque<Stored>,
    /// The arrival of the ring's front.
    first: Arrival,
    by_series: HashMap<SeriesId, Latest>,
    bytes: usize,
}

impl ExemplarStore {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn has(&self, series: SeriesId) -> bool {
        self.by_series.contains_key(&series)
    }

    pub(crate) fn series(&self) -> impl Iterator<Item = SeriesId> {
        self.by_series.keys().copied()
    }

    /// The exemplars of a series, the last to arrive first.
    pub(crate) fn of(&self, series: SeriesId) -> impl Iterator<Item = ExemplarView<'_>> {
        let get = |arrival: Arrival| self.ring.get(usize::try_from(arrival.checked_sub(self.first)?).ok()?);
        let last = self.by_series.get(&series).and_then(|latest| get(latest.arrival));
        std::iter::successors(last, move |stored| get(stored.previous?)).map(Stored::view)
    }

    /// All exemplars in order of arrival.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (SeriesId, ExemplarView<'_>)> {
        self.ring.iter().map(|stored| (stored.series, stored.view()))
    }

    /// Stores an exemplar unless it is a repeat, or `window_ms` or more behind the newest of its series.
    pub(crate) fn add(
        &mut self,
        series: SeriesId,
        exemplar: ExemplarView<'_>,
        window_ms: i64,
        capacity: ExemplarLimit,
    ) -> ExemplarVerdict {
        if let Some(latest) = self.by_series.get(&series).filter(|latest| exemplar.time_ms <= latest.newest_ms) {
            if self.of(series).take(REPEAT_SEARCH_DEPTH).any(|stored| stored == exemplar) {
                return ExemplarVerdict::Repeat;
            }
            if latest.newest_ms.abs_diff(exemplar.time_ms) >= window_ms.max(1) as u64 {
                return ExemplarVerdict::TooOld;
            }
        }
        self.store(series, exemplar, capacity);
        ExemplarVerdict::Stored
    }

    /// Stores an exemplar that has been validated.
    pub(crate) fn store(&mut self, series: SeriesId, exemplar: ExemplarView<'_>, capacity: ExemplarLimit) {
        let (ExemplarLimit { count, bytes }, own_bytes) = (capacity, cost(exemplar.labels.len()));
        let mut labels =
            self.shrink_to(ExemplarLimit { count: count.saturating_sub(1), bytes: bytes.saturating_sub(own_bytes) });
        if count > 0 {
            if labels.capacity() != allocation(exemplar.labels.len()) {
                labels = Vec::with_capacity(allocation(exemplar.labels.len()));
            }
            self.bytes += own_bytes;
            labels.clear();
            labels.extend_from_slice(exemplar.labels);
            let (arrival, ExemplarView { time_ms, value_bits, .. }) = (self.first + self.ring.len() as u64, exemplar);
            let before = self.by_series.get(&series).copied();
            let newest_ms = before.map_or(time_ms, |before| before.newest_ms.max(time_ms));
            self.by_series.insert(series, Latest { arrival, newest_ms });
            let previous = before.map(|before| before.arrival);
            self.ring.push_back(Stored { series, time_ms, value_bits, labels, previous });
        }
    }

    pub(crate) fn exceeds(&self, capacity: ExemplarLimit) -> bool {
        self.ring.len() > capacity.count || self.bytes > capacity.bytes
    }

    /// Drops the first arrivals until the rest fit, and returns a buffer that one of them used.
    pub(crate) fn shrink_to(&mut self, capacity: ExemplarLimit) -> Vec<u8> {
        let mut buffer = Vec::new();
        while self.exceeds(capacity)
            && let Some(dropped) = self.ring.pop_front()
        {
            self.bytes -= cost(dropped.labels.len());
            if self.by_series.get(&dropped.series).is_some_and(|latest| latest.arrival == self.first) {
                self.by_series.remove(&dropped.series);
            }
            self.first += 1;
            buffer = dropped.labels;
        }
        buffer
    }

    /// Keeps the exemplars whose series and time `keep` accepts. Returns whether it dropped any.
    pub(crate) fn retain(&mut self, keep: impl Fn(SeriesId, i64) -> bool) -> bool {
        let is_kept = |stored: &Stored| keep(stored.series, stored.time_ms);
        let drops_any = !self.ring.iter().all(is_kept);
        if drops_any {
            for stored in std::mem::take(self).ring.into_iter().filter(is_kept) {
                self.store(stored.series, stored.view(), ExemplarLimit { count: usize::MAX, bytes: usize::MAX });
            }
        }
        drops_any
    }
}
