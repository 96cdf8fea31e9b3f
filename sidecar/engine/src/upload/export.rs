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
    let mut writer = store.catalog.writer()?;
    let inputs = add_symbols(store, &upload.inputs, &query, &mut writer)?;

    let start = |block: &Arc<Block>| Cursor::start(store, block, &query);
    let mut inputs: Vec<Cursor<'_>> = inputs.into_iter().map(start).collect();
    let mut arrived: Vec<Cursor<'_>> = upload.arrived.iter().map(start).collect();
    let (mut labels, mut series) = (LabelSet::default(), SeriesScratch::default());
    while let Some((lowest, block, id)) = inputs.iter().filter_map(Cursor::current).min_by_key(|current| current.0) {
        store.check_running()?;
        labels.clone_from(lowest);
        series.new.clear();
        series.old.clear();
        inputs.iter_mut().for_each(|input| input.take(&labels, &mut series.merger, &mut series.new));
        arrived.iter_mut().for_each(|input| input.take(&labels, &mut series.merger, &mut series.old));
        match series.merge(query.range) {
            Ok(chunks) => writer.add_series(&labels, chunks)?,
            Err(error) => store.reports.report(block.series_damage(id, error)),
        }
    }
    let Some(folder) = writer.finish(Meta::fresh(upload.id, 0))? else { return Ok(None) };
    Ok(Some(Export { block: Block::open(&*store.fs, folder.path())?, _folder: folder }))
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
    series: Option<u32>,
    labels: LabelSet,
}

impl<'a> Cursor<'a> {
    fn start(store: &'a Store, block: &Arc<Block>, query: &'a Query) -> Self {
        let (mut all, mut labels) = (BlockSeries::new(Arc::clone(block), query, &store.reports), LabelSet::default());
        let series = all.next(query, &store.reports, &mut labels);
        Self { store, query, block: Arc::clone(block), all, series, labels }
    }

    fn current(&self) -> Option<(&LabelSet, Arc<Block>, u32)> {
        self.series.map(|series| (&self.labels, Arc::clone(&self.block), series))
    }

    /// Moves past `labels`, and appends the chunks of the series that have them. Added labels can make that several.
    fn take(&mut self, labels: &LabelSet, merger: &mut Merger, out: &mut ChunkList) {
        let reports = &self.store.reports;
        while let Some(series) = self.series.filter(|_| self.labels <= *labels) {
            if self.labels == *labels {
                self.block.chunks(series, self.query.range, merger, out, &mut |damage| reports.report(damage));
            }
            self.series = self.all.next(self.query, reports, &mut self.labels);
        }
    }
}

#[derive(Default)]
struct SeriesScratch {
    merger: Merger,
    /// The chunks to upload.
    new: ChunkList,
    /// The chunks that have been uploaded.
    old: ChunkList,
    taken: Vec<TimeRange>,
    remaining: ChunkList,
    merged: ChunkList,
}

impl SeriesScratch {
    /// The samples of `new` in `range`, but for those at the times of `old`. A crash can bring flushed samples back into
    /// the head, and a late sample may have lost to one that has gone up.
    fn merge(&mut self, range: TimeRange) -> Result<&ChunkList, DecodeError> {
        let Self { merger, new, old, taken, remaining, merged } = self;
        if !old.is_empty() {
            taken.clear();
            merger.for_each(old, range, |sample| taken.push(TimeRange::new(sample.time_ms, sample.time_ms)))?;
            remaining.clear();
            for chunk in new.iter() {
                let from = taken.partition_point(|time| time.min_ms < chunk.range.min_ms);
                let count = taken[from..].partition_point(|time| time.min_ms <= chunk.range.max_ms);
                merger.push_without(chunk, &taken[from..from + count], remaining)?;
            }
            std::mem::swap(new, remaining);
        }
        merger.merge(new, MergeOptions { range, trim: true, floats: FloatEncoding::Xor }, merged)?;
        Ok(merged)
    }
}

/// The range of the block's first sample in `range`. It lets uploads step over a gap of any length.
pub(super) fn first_window(store: &Store, block: &Block, mut range: TimeRange) -> Result<Option<Window>, StorageError> {
    if !block.range().overlaps(range) {
        return Ok(None);
    }
    let (mut merger, mut chunks, mut first) = (Merger::default(), ChunkList::default(), None);
    for series in matching(block, &Query::new(Vec::new(), range), &store.reports) {
        store.check_running()?;
        chunks.clear();
        block.chunks(series, range, &mut merger, &mut chunks, &mut |damage| store.reports.report(damage));
        let mut own = None;
        if let Err(error) = merger.for_each(&chunks, range, |sample| _ = own.get_or_insert(sample.time_ms)) {
            store.reports.report(block.series_damage(series, error));
        }
        if let Some(window) = own.map(Window::of) {
            first = Some(window);
            if window.range().min_ms <= range.min_ms {
                break;
            }
            range.max_ms = window.range().min_ms - 1;
        }
    }
    Ok(first)
}
