//! Collects the chunks of one series from the heap and the chunk files.

use super::HeadView;
use super::chunk_file::ChunkFiles;
use super::chunk_record::{HeadChunkRef, Link, Record};
use super::data::Data;
use super::prefetch::{GROUP_SERIES, Upcoming, prefetch};
use super::series::Series;
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::window::TimeBounds;
use parking_lot::RwLockReadGuard;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, Histogram, TimeRange};

/// The most that each buffer takes. A series with more is read through [`HeadChunks`](super::HeadChunks).
const MAX_COPIED_BYTES: usize = 128 << 10;

/// Buffers for one series at a time.
#[derive(Debug, Default)]
pub(crate) struct Gatherer {
    /// The wanted records of a chain, newest first.
    records: Vec<(HeadChunkRef, Record)>,
    on_heap: ChunkList,
    histogram: Histogram,
}

/// The chains of a group of series that are about to be gathered.
pub(crate) struct UpcomingChains {
    files: Arc<ChunkFiles>,
    next: [Option<HeadChunkRef>; GROUP_SERIES],
}

impl UpcomingChains {
    /// More would leave the cache before they are used.
    const MAX_DEPTH: usize = 16;

    /// Walks all chains in step, so that their waits for memory overlap. It may wait for the disk.
    pub(crate) fn prefetch(mut self) {
        for _ in 0..Self::MAX_DEPTH {
            for next in &mut self.next {
                *next = next.and_then(|at| Link::of(self.files.bytes_at(at))?.previous(at));
                next.iter().for_each(|&at| prefetch(self.files.bytes_at(at)));
            }
            if self.next.iter().all(Option::is_none) {
                return;
            }
        }
    }
}

impl Data {
    /// The chains that a read of `range` is about to walk.
    pub(crate) fn upcoming_chains(&self, upcoming: Upcoming<'_>, range: TimeRange) -> UpcomingChains {
        let chain_of = |id: &SeriesId| {
            let TimeBounds { min_ms, max_ms } = self.bounds[id.slot()];
            self.series[id.slot()].chain.filter(|_| range.overlaps(TimeRange::new(min_ms, max_ms)))
        };
        let next = std::array::from_fn(|position| upcoming.near.get(position).and_then(chain_of));
        UpcomingChains { files: Arc::clone(self.write_queue.chunk_files()), next }
    }

    /// Prepares for series to be gathered in turn. In order of labels, they lie all over the heap.
    pub(crate) fn prefetch(&self, upcoming: Upcoming<'_>) {
        for id in upcoming.far {
            prefetch(&self.series[id.slot()]);
            prefetch(&self.bounds[id.slot()]);
        }
        for series in upcoming.near.iter().map(|id| &self.series[id.slot()]) {
            series.extra.as_deref().into_iter().for_each(prefetch);
            series.open().into_iter().for_each(|chunk| prefetch(chunk.xor_memory()));
            if let Some(at) = series.chain {
                let queue = &self.write_queue;
                prefetch(queue.heap_bytes_at(at).unwrap_or_else(|| queue.chunk_files().bytes_at(at)));
            }
        }
    }

    /// Visits the full chunks of a series that are still on the heap, and returns where the chain goes on.
    pub(super) fn walk_heap(&self, id: SeriesId, mut visit: impl FnMut(HeadChunkRef, Record)) -> Option<HeadChunkRef> {
        let mut next = self.series[id.slot()].chain;
        while let Some(at) = next
            && let Some(record) =
                self.write_queue.heap_bytes_at(at).and_then(|bytes| Record::read(bytes, |own| own == id))
        {
            visit(at, record);
            next = record.link.previous(at);
        }
        next
    }
}

impl Gatherer {
    /// Appends the chunks of a series that overlap `range`, in order of precedence, until `out` overflows. The lock is
    /// released before any mapped page is touched.
    pub(crate) fn copy(
        &mut self,
        data: RwLockReadGuard<'_, Data>,
        view: &HeadView,
        id: SeriesId,
        range: TimeRange,
        reports: &dyn DamageSink,
        out: &mut ChunkList,
    ) {
        self.records.clear();
        self.on_heap.clear();
        self.on_heap.set_limit(MAX_COPIED_BYTES);
        // Most reads of recent samples need only the open chunk.
        let bounds = data.bounds[id.slot()];
        let needs_chain = !view.is_current() || range.overlaps(TimeRange::new(bounds.min_ms, bounds.max_ms));
        let mapped = needs_chain.then(|| data.walk_heap(id, |at, record| self.note(at, record, range, out))).flatten();
        let target = if mapped.is_some() { &mut self.on_heap } else { &mut *out };
        for (at, record) in self.records.iter().rev() {
            target.push(record.view(data.write_queue.heap_bytes_at(*at).unwrap_or_default()));
        }
        let series = &data.series[id.slot()];
        // Only a series with histograms or late samples can hold much, or what is costly to decode.
        if series.extra.is_some() && series.open_bytes() > MAX_COPIED_BYTES {
            target.mark_overflowed();
        } else {
            let full_chunks = target.len();
            push_unfinished(series, range, &mut self.histogram, target);
            let is_costly = |index| target.get(index).decoder_bytes() > MAX_COPIED_BYTES;
            if series.extra.is_some() && (full_chunks..target.len()).any(is_costly) {
                target.mark_overflowed();
            }
        }
        if mapped.is_none() {
            return;
        }
        let chunk_files = view.files(&data);
        drop(data);
        if self.on_heap.has_overflowed() {
            return out.mark_overflowed();
        }
        self.records.clear();
        chunk_files.walk(id, mapped, reports, |at, record| self.note(at, record, range, out));
        self.records.iter().rev().for_each(|(at, record)| out.push(record.view(chunk_files.bytes_at(*at))));
        self.on_heap.iter().for_each(|chunk| out.push(chunk));
    }

    /// Keeps a record that overlaps `range`. One too many makes `out` overflow.
    #[inline]
    fn note(&mut self, at: HeadChunkRef, record: Record, range: TimeRange, out: &mut ChunkList) {
        if !record.range.overlaps(range) {
            return;
        }
        if size_of_val(&self.records[..]) < MAX_COPIED_BYTES {
            self.records.push((at, record));
        } else {
            out.mark_overflowed();
        }
    }
}

/// Appends the open chunk and the late samples of a series, if they reach into `range`.
#[inline]
pub(super) fn push_unfinished(series: &Series, range: TimeRange, scratch: &mut Histogram, out: &mut ChunkList) {
    if let Some(chunk) = series.open().filter(|chunk| chunk.range().overlaps(range)) {
        out.push_open(chunk);
    }
    if series.late_times().any(|time_ms| range.contains(time_ms)) {
        series.late_chunks(scratch, out);
    }
}

/// What the full chunks of a series covered at one moment.
#[derive(Debug)]
pub(super) struct Survey {
    id: SeriesId,
    chain: Option<HeadChunkRef>,
    bounds: TimeBounds,
}

impl Survey {
    pub(super) fn take(data: RwLockReadGuard<'_, Data>, id: SeriesId, reports: &dyn DamageSink) -> Self {
        let (chain, mut bounds) = (data.series[id.slot()].chain, TimeBounds::default());
        let mapped = data.walk_heap(id, |_, record| bounds.add_range(record.range));
        let chunk_files = Arc::clone(data.write_queue.chunk_files());
        drop(data);
        chunk_files.walk(id, mapped, reports, |_, record| bounds.add_range(record.range));
        Self { id, chain, bounds }
    }

    /// Narrows the series' time bounds to what it still has. One that has filled a chunk meanwhile waits for the next flush.
    pub(super) fn apply(self, data: &mut Data) {
        let is_chain_needed = !self.bounds.is_empty() || data.generations.has_older_views();
        let (series, mut bounds) = (&mut data.series[self.id.slot()], self.bounds);
        if series.chain == self.chain {
            series.chain.take_if(|_| !is_chain_needed);
            series.open().into_iter().for_each(|chunk| bounds.add_range(chunk.range()));
            series.late_times().for_each(|time_ms| bounds.add(time_ms));
            data.bounds[self.id.slot()] = bounds;
        }
    }
}
