//! Collects the chunks of one series from the heap and the chunk files.

use super::chunk_file::{ChunkRef, Record, Shelf};
use super::data::Data;
use super::prefetch::{FAR, NEAR, prefetch};
use super::window::Hull;
use crate::change::SeriesId;
use crate::damage::DamageLog;
use parking_lot::RwLockReadGuard;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, Histogram, TimeRange};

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
    /// Appends the chunks of a series that overlap `range`, in order of precedence. The lock is released before any
    /// mapped page is touched.
    pub(crate) fn all(
        &mut self,
        data: RwLockReadGuard<'_, Data>,
        (id, range): (SeriesId, TimeRange),
        reports: &DamageLog,
        out: &mut ChunkList,
    ) {
        self.records.clear();
        self.on_heap.clear();
        let mapped = data.walk_heap(id, |at, record| self.records.push((at, record)));
        let target = if mapped.is_some() { &mut self.on_heap } else { &mut *out };
        for (at, record) in self.records.iter().rev().filter(|(_, record)| record.range.overlaps(range)) {
            target.push(record.view(data.spool.heap_bytes_at(*at).unwrap_or_default()));
        }
        let series = &data.series[id.slot()];
        if let Some(chunk) = series.open().filter(|chunk| chunk.range().overlaps(range)) {
            target.push_open(chunk);
        }
        if series.late_times().any(|time_ms| range.contains(time_ms)) {
            series.late_chunks(&mut self.histogram, target);
        }
        if mapped.is_some() {
            let shelf = data.spool.shelf().clone();
            drop(data);
            self.push_mapped(&shelf, (id, mapped), reports, |_, record| record.range.overlaps(range), out);
            self.on_heap.iter().for_each(|chunk| out.push(chunk));
        }
    }

    /// Like [`Self::all`], but takes only the chunks in files before `end`, all of which must have been written.
    pub(crate) fn before_file(
        &mut self,
        data: RwLockReadGuard<'_, Data>,
        (id, range): (SeriesId, TimeRange),
        end: u32,
        reports: &DamageLog,
        out: &mut ChunkList,
    ) {
        let (mapped, shelf) = (data.walk_heap(id, |_, _| ()), data.spool.shelf().clone());
        drop(data);
        let wanted = |at: ChunkRef, record: &Record| at.file() < end && record.range.overlaps(range);
        self.push_mapped(&shelf, (id, mapped), reports, wanted, out);
    }

    /// Appends those that overlap `range` of the chunks that [`Self::before_file`] last found, without walking again.
    pub(crate) fn again(&self, data: RwLockReadGuard<'_, Data>, range: TimeRange, out: &mut ChunkList) {
        let shelf = data.spool.shelf().clone();
        drop(data);
        let wanted = self.records.iter().rev().filter(|(_, record)| record.range.overlaps(range));
        wanted.for_each(|(at, record)| out.push(record.view(shelf.bytes_at(*at))));
    }

    fn push_mapped(
        &mut self,
        shelf: &Shelf,
        (id, chain): (SeriesId, Option<ChunkRef>),
        reports: &DamageLog,
        wanted: impl Fn(ChunkRef, &Record) -> bool,
        out: &mut ChunkList,
    ) {
        self.records.clear();
        shelf.walk(id, chain, reports, |at, record| {
            if wanted(at, &record) {
                self.records.push((at, record));
            }
        });
        self.records.iter().rev().for_each(|(at, record)| out.push(record.view(shelf.bytes_at(*at))));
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
