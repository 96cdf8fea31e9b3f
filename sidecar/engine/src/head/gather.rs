//! Collects the chunks of one series from the heap and the chunk files.

use super::chunk_file::{ChunkRef, Record};
use super::data::Data;
use super::prefetch::{FAR, NEAR, prefetch};
use super::series::Series;
use super::window::Hull;
use crate::change::SeriesId;
use crate::damage::DamageLog;
use parking_lot::RwLockReadGuard;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, Histogram, TimeRange};

/// The most that each buffer takes. A series with more is read through [`HeadChunks`](super::HeadChunks).
const MAX_COPIED_BYTES: usize = 128 << 10;

/// Buffers for one series at a time.
#[derive(Debug, Default)]
pub(crate) struct Gatherer {
    /// The wanted records of a chain, newest first.
    records: Vec<(ChunkRef, Record)>,
    on_heap: ChunkList,
    histogram: Histogram,
}

impl Data {
    /// Prepares for the `coming` series to be gathered in turn. In order of labels, they lie all over the heap.
    #[inline]
    pub(crate) fn prefetch(&self, coming: &[SeriesId]) {
        let Some(far) = coming.get(FAR).map(|id| &self.series[id.slot()]) else { return };
        prefetch(&far.tip);
        prefetch(&far.chain);
        prefetch(&far.extra);
        let near = &self.series[coming[NEAR].slot()];
        near.extra.as_deref().into_iter().for_each(prefetch);
        if let Some(at) = near.chain {
            let record = self.spool.heap_bytes_at(at).unwrap_or_else(|| self.spool.shelf().bytes_at(at));
            record.chunks(64).take(3).for_each(prefetch);
        }
    }

    /// Visits the full chunks of a series that are still on the heap, and returns where the chain goes on.
    pub(super) fn walk_heap(&self, id: SeriesId, mut visit: impl FnMut(ChunkRef, Record)) -> Option<ChunkRef> {
        let mut next = self.series[id.slot()].chain;
        while let Some(at) = next
            && let Some(record) = self.spool.heap_bytes_at(at).and_then(|bytes| Record::read(bytes, |own| own == id))
        {
            visit(at, record);
            next = record.previous.filter(|&previous| previous < at);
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
        (id, range): (SeriesId, TimeRange),
        reports: &DamageLog,
        out: &mut ChunkList,
    ) {
        self.records.clear();
        self.on_heap.clear();
        self.on_heap.set_limit(MAX_COPIED_BYTES);
        let mapped = data.walk_heap(id, |at, record| self.note(at, record, range, out));
        let target = if mapped.is_some() { &mut self.on_heap } else { &mut *out };
        for (at, record) in self.records.iter().rev() {
            target.push(record.view(data.spool.heap_bytes_at(*at).unwrap_or_default()));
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
        let shelf = data.spool.shelf().clone();
        drop(data);
        if self.on_heap.has_overflowed() {
            return out.mark_overflowed();
        }
        self.records.clear();
        shelf.walk(id, mapped, reports, |at, record| self.note(at, record, range, out));
        self.records.iter().rev().for_each(|(at, record)| out.push(record.view(shelf.bytes_at(*at))));
        self.on_heap.iter().for_each(|chunk| out.push(chunk));
    }

    /// Keeps a record that overlaps `range`. One too many makes `out` overflow.
    #[inline]
    fn note(&mut self, at: ChunkRef, record: Record, range: TimeRange, out: &mut ChunkList) {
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
    chain: Option<ChunkRef>,
    hull: Hull,
}

impl Survey {
    pub(super) fn take(data: RwLockReadGuard<'_, Data>, id: SeriesId, reports: &DamageLog) -> Self {
        let (chain, mut hull) = (data.series[id.slot()].chain, Hull::default());
        let mapped = data.walk_heap(id, |_, record| hull.add_range(record.range));
        let shelf = Arc::clone(data.spool.shelf());
        drop(data);
        shelf.walk(id, mapped, reports, |_, record| hull.add_range(record.range));
        Self { id, chain, hull }
    }

    /// Narrows the series' hull to what it still has. One that has filled a chunk meanwhile waits for the next flush.
    pub(super) fn apply(self, data: &mut Data) {
        let (series, mut hull) = (&mut data.series[self.id.slot()], self.hull);
        if series.chain == self.chain {
            series.chain.take_if(|_| hull.is_empty());
            series.open().into_iter().for_each(|chunk| hull.add_range(chunk.range()));
            series.late_times().for_each(|time_ms| hull.add(time_ms));
            data.hulls[self.id.slot()] = hull;
        }
    }
}
