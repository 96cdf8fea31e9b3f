//! Writes the block of an upload as a stream, one series at a time.

use super::Upload;
use crate::block::{Block, BlockWriter, Meta, Staging};
use crate::head::Window;
use crate::query::block_series::{BlockSeries, matching, or_report};
use crate::store::Store;
use crate::{LabelSet, Query, StorageError};
use bytes::Bytes;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, DecodeError, FloatEncoding, MergeOptions, Merger, TimeRange};

/// About the most of a series that is in memory at once. Its times may take 30 times as much.
const PART_BYTES: usize = 128 << 10;

/// The volume is measured again after about so much has been written.
const MEASURE_EVERY_BYTES: usize = 256 << 10;

/// A finished block of level 1, in a temporary folder that is removed when this is dropped.
#[derive(Debug)]
pub struct Export {
    block: Block,
    _folder: Staging,
}

impl Export {
    /// The chunk segments and then the index, each with its path in the block. They are mapped, and take no heap.
    pub fn files(&self) -> Vec<(String, Bytes)> {
        self.block.large_files().collect()
    }

    /// Prometheus's fields of `meta.json`.
    pub fn meta(&self) -> serde_json::Map<String, serde_json::Value> {
        self.block.meta().prometheus_fields()
    }
}

pub(super) fn write(upload: &Upload, labels: &LabelSet) -> Result<Option<Export>, StorageError> {
    let store = &*upload.uploads.store;
    store.check_running()?;
    let mut query = Query::new(Vec::new(), upload.range());
    query.external_labels = labels.clone();
    // The whole of a long block may never fit, so its share is estimated, and checked while it is written.
    let share = |block: &Arc<Block>| {
        let TimeRange { min_ms, max_ms } = block.range();
        block.rewrite_bytes() / (Window::of(max_ms).0.abs_diff(Window::of(min_ms).0) + 1)
    };
    ensure_room(store, upload.inputs.iter().map(share).sum())?;
    let mut writer = store.catalog.writer()?;
    let inputs = add_symbols(store, &upload.inputs, &query, &mut writer)?;

    let start = |block: &Arc<Block>| Cursor::start(store, block, &query);
    let mut inputs: Vec<Cursor<'_>> = inputs.into_iter().map(start).collect();
    let mut arrived: Vec<Cursor<'_>> = upload.arrived.iter().map(start).collect();
    let (mut labels, mut series) = (LabelSet::default(), SeriesWriter::default());
    while let Some(lowest) = inputs.iter().filter_map(Cursor::labels).min() {
        labels.clone_from(lowest);
        inputs.iter_mut().chain(&mut arrived).for_each(|cursor| cursor.pass(&labels));
        series.write(store, (&inputs, &arrived), query.range, &mut writer)?;
        writer.end_series(&labels)?;
    }
    let Some(folder) = writer.finish(Meta::fresh(upload.id, 0))? else { return Ok(None) };
    Ok(Some(Export { block: Block::open(&*store.fs, folder.path())?, _folder: folder }))
}

/// An upload must fail before it takes the room that the log needs.
fn ensure_room(store: &Store, bytes: u64) -> Result<(), StorageError> {
    store.catalog.ensure_room("write a block for upload in", &store.dir, bytes)
}

/// Gives the writer the strings of the series in the range, and returns the blocks whose strings could be read.
fn add_symbols<'b>(
    store: &Store,
    blocks: &'b [Arc<Block>],
    query: &Query,
    writer: &mut BlockWriter,
) -> Result<Vec<&'b Arc<Block>>, StorageError> {
    let mut added: Vec<&str> = query.external_labels.iter().flat_map(|(name, value)| [name, value]).collect();
    added.sort_unstable();
    added.dedup();
    let mut tables: Vec<Box<dyn Iterator<Item = &str> + '_>> = vec![Box::new(added.into_iter())];
    let mut readable = Vec::new();
    for block in blocks {
        store.check_running()?;
        let is_in_range = |&id: &u32| or_report(block.overlaps(id, query.range), &store.reports) == Some(true);
        let series = matching(block, query, &store.reports).into_iter().filter(is_in_range).collect();
        if let Some(symbols) = or_report(block.symbols_of(&series), &store.reports) {
            tables.push(Box::new(symbols));
            readable.push(block);
        }
    }
    writer.add_symbol_tables(tables, || store.check_running()).map(|()| readable)
}

/// Walks the series of one block in the order of their final labels.
struct Cursor<'a> {
    store: &'a Store,
    query: &'a Query,
    block: Arc<Block>,
    all: BlockSeries,
    next: Option<u32>,
    next_labels: LabelSet,
    /// The series with the labels that were passed last. Added labels can make that several.
    passed: Vec<u32>,
}

impl<'a> Cursor<'a> {
    fn start(store: &'a Store, block: &Arc<Block>, query: &'a Query) -> Self {
        let (mut all, mut next_labels) =
            (BlockSeries::new(Arc::clone(block), query, &store.reports), LabelSet::default());
        let next = all.next(query, &store.reports, &mut next_labels);
        Self { store, query, block: Arc::clone(block), all, next, next_labels, passed: Vec::new() }
    }

    fn labels(&self) -> Option<&LabelSet> {
        self.next.map(|_| &self.next_labels)
    }

    fn pass(&mut self, labels: &LabelSet) {
        self.passed.clear();
        while let Some(series) = self.next.filter(|_| self.next_labels <= *labels) {
            if self.next_labels == *labels {
                self.passed.push(series);
            }
            self.next = self.all.next(self.query, &self.store.reports, &mut self.next_labels);
        }
    }
}

/// Replaces `out` with the chunks in `range` of the series that the cursors have passed, and returns whether they fit.
fn gather(cursors: &[Cursor<'_>], range: TimeRange, merger: &mut Merger, out: &mut ChunkList) -> bool {
    out.clear();
    out.set_limit(if range.min_ms < range.max_ms { PART_BYTES } else { usize::MAX });
    for Cursor { store, block, passed, .. } in cursors {
        let report = &mut |damage| store.reports.report(damage);
        passed.iter().for_each(|&series| block.chunks(series, range, merger, out, report));
    }
    out.overflow().is_none()
}

/// Buffers for one series at a time.
#[derive(Default)]
struct SeriesWriter {
    merger: Merger,
    /// The times that are still to be written, the earliest last.
    parts: Vec<TimeRange>,
    /// The chunks to upload.
    new: ChunkList,
    /// The chunks that have been uploaded.
    old: ChunkList,
    taken: Vec<TimeRange>,
    remaining: ChunkList,
    merged: ChunkList,
    unmeasured_bytes: usize,
}

impl SeriesWriter {
    /// Adds the chunks of one series, halving its range until each part fits the buffers.
    fn write(
        &mut self,
        store: &Store,
        (inputs, arrived): (&[Cursor<'_>], &[Cursor<'_>]),
        whole: TimeRange,
        writer: &mut BlockWriter,
    ) -> Result<(), StorageError> {
        self.parts.push(whole);
        while let Some(part) = self.parts.pop() {
            store.check_running()?;
            let Self { merger, new, old, parts, .. } = self;
            if !(gather(inputs, part, merger, new) && gather(arrived, part, merger, old)) {
                let middle_ms = part.min_ms + (part.max_ms - part.min_ms) / 2;
                parts.extend([TimeRange::new(middle_ms + 1, part.max_ms), TimeRange::new(part.min_ms, middle_ms)]);
            } else if let Err(error) = self.merge(part) {
                if let Some((block, series)) =
                    inputs.iter().find_map(|input| Some((&input.block, *input.passed.first()?)))
                {
                    store.reports.report(block.series_damage(series, error));
                }
            } else {
                self.unmeasured_bytes += self.merged.iter().map(|chunk| chunk.data.len()).sum::<usize>();
                if self.unmeasured_bytes >= MEASURE_EVERY_BYTES {
                    ensure_room(store, writer.finishing_bytes() + std::mem::take(&mut self.unmeasured_bytes) as u64)?;
                }
                writer.add_chunks(&self.merged)?;
            }
        }
        Ok(())
    }

    /// Merges the samples of `new` in `range`, but for those at the times of `old`. A crash can bring flushed samples
    /// back into the head, and a late sample may have lost to one that has gone up.
    fn merge(&mut self, range: TimeRange) -> Result<(), DecodeError> {
        let Self { merger, new, old, taken, remaining, merged, .. } = self;
        let options = MergeOptions { range, trim: true, floats: FloatEncoding::Xor };
        if old.is_empty() {
            return merger.merge(new, options, merged);
        }
        taken.clear();
        merger.for_each(old, range, |sample| taken.push(TimeRange::new(sample.time_ms, sample.time_ms)))?;
        remaining.clear();
        for chunk in new.iter() {
            let from = taken.partition_point(|time| time.min_ms < chunk.range.min_ms);
            let count = taken[from..].partition_point(|time| time.min_ms <= chunk.range.max_ms);
            merger.push_without(chunk, &taken[from..from + count], remaining)?;
        }
        merger.merge(remaining, options, merged)
    }
}

/// The first two-hour range from `from_ms` on in which the block may have a sample. It lets uploads step over any gap.
pub(super) fn first_window(store: &Store, block: &Block, from_ms: i64) -> Result<Option<Window>, StorageError> {
    let (rest, reports) = (TimeRange::new(from_ms, i64::MAX), &*store.reports);
    if !block.range().overlaps(rest) {
        return Ok(None);
    }
    let (mut merger, mut crossing, mut first) = (Merger::default(), ChunkList::default(), None);
    for series in matching(block, &Query::new(Vec::new(), rest), reports) {
        store.check_running()?;
        let mut note = |time_ms: i64| first = first.into_iter().chain([Window::of(time_ms)]).min();
        or_report(block.first_chunk_start(series, rest), reports).flatten().into_iter().for_each(&mut note);
        crossing.clear();
        block.chunks(series, TimeRange::new(from_ms, from_ms), &mut merger, &mut crossing, &mut |damage| {
            reports.report(damage)
        });
        if let Err(error) = merger.for_each(&crossing, rest, |sample| note(sample.time_ms)) {
            reports.report(block.series_damage(series, error));
        }
        if first == Some(Window::of(from_ms)) {
            break;
        }
    }
    Ok(first)
}
