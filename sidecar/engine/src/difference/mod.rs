//! Writes the samples that some blocks have and others lack, as a stream, one series at a time.
//!
//! An upload leaves out what has gone up already, and an import what the store holds.

mod cursor;
mod rename;

pub(crate) use rename::Rename;

use crate::block::{Block, BlockWriter, SeriesMerger};
use crate::catalog::Catalog;
use crate::query::block_series::{matching, or_report};
use crate::query::stored::StoredSeries;
use crate::{LabelSet, Query, StorageError};
use cursor::Cursor;
use roaring::RoaringBitmap;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, FloatEncoding, MergeOptions, TimeRange};

/// The volume is measured again after about so much has been written.
const MEASURE_EVERY_BYTES: usize = 256 << 10;

/// Blocks in order of rank, with labels that are added to each series that lacks the name.
#[derive(Clone, Copy)]
pub(crate) struct Labelled<'a> {
    pub(crate) blocks: &'a [Arc<Block>],
    pub(crate) labels: &'a LabelSet,
    pub(crate) rename: Option<Rename<'a>>,
}

/// The samples of `inputs` in `range`, except where `known` has one of the same series and time. What is damaged is
/// reported and left out, as in a read.
pub(crate) struct Difference<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) inputs: Labelled<'a>,
    pub(crate) known: Labelled<'a>,
    pub(crate) range: TimeRange,
    pub(crate) floats: FloatEncoding,
    /// It is asked often, and may end the work.
    pub(crate) go_on: &'a dyn Fn() -> Result<(), StorageError>,
}

/// What a pass over the series hands out.
enum Step<'a, 'b> {
    Chunks(&'a ChunkList),
    /// The end of a series that had chunks, with the cursors of the inputs that stand on it.
    Series(&'a LabelSet, &'a [Cursor<'b>]),
}

impl Difference<'_> {
    pub(crate) fn is_empty(&self) -> Result<bool, StorageError> {
        Ok(self.contributing_series()?.iter().all(RoaringBitmap::is_empty))
    }

    /// Returns the unfinished block, unless there is nothing to write. `action` names the work if room runs out.
    pub(crate) fn write(&self, action: &'static str) -> Result<Option<BlockWriter>, StorageError> {
        let (catalog, reports) = (self.catalog, self.catalog.reports());
        let series = self.contributing_series()?;
        if series.iter().all(RoaringBitmap::is_empty) {
            return Ok(None);
        }
        let mut added: Vec<&str> = self.inputs.labels.iter().flat_map(|(name, value)| [name, value]).collect();
        let rename = self.inputs.rename.filter(|rename| self.inputs.blocks.iter().any(|block| rename.changes(block)));
        added.extend(rename.map(|rename| rename.to));
        added.sort_unstable();
        added.dedup();
        let mut tables: Vec<Box<dyn Iterator<Item = &str> + '_>> = vec![Box::new(added.into_iter())];
        let mut readable = Vec::new();
        for (block, series) in self.inputs.blocks.iter().zip(&series) {
            if let Some(symbols) = or_report(block.symbols_of(series), reports) {
                tables.push(Box::new(symbols));
                readable.push(Arc::clone(block));
            }
        }
        let (mut writer, mut unmeasured_bytes) = (catalog.writer()?, 0);
        writer.add_symbol_tables(tables, self.go_on)?;
        self.walk(&readable, &mut |step| match step {
            Step::Chunks(chunks) => {
                unmeasured_bytes += chunks.iter().map(|chunk| chunk.data.len()).sum::<usize>();
                if unmeasured_bytes >= MEASURE_EVERY_BYTES {
                    let bytes = writer.finishing_bytes() + std::mem::take(&mut unmeasured_bytes) as u64;
                    catalog.ensure_room(action, catalog.data_dir(), bytes)?;
                }
                writer.add_chunks(chunks)
            }
            Step::Series(labels, _) => writer.end_series(labels),
        })?;
        Ok(Some(writer))
    }

    /// For each input, the series that give a sample. Only their strings may be written: a later deletion would not
    /// find any others.
    fn contributing_series(&self) -> Result<Vec<RoaringBitmap>, StorageError> {
        let (inputs, reports) = (self.inputs.blocks, self.catalog.reports());
        let mut series = vec![RoaringBitmap::new(); inputs.len()];
        if self.known.blocks.is_empty() && inputs.iter().all(|block| block.tombstones().is_empty()) {
            let query = Query::new(Vec::new(), self.range);
            for (block, series) in inputs.iter().zip(&mut series) {
                (self.go_on)()?;
                let is_in_range = |&id: &u32| or_report(block.overlaps(id, self.range), reports) == Some(true);
                series.extend(matching(block, &query, reports).into_iter().filter(is_in_range));
            }
        } else {
            self.walk(inputs, &mut |step| {
                if let Step::Series(_, cursors) = step {
                    series.iter_mut().zip(cursors).for_each(|(series, cursor)| series.extend(&cursor.passed));
                }
                Ok(())
            })?;
        }
        Ok(series)
    }

    fn walk(
        &self,
        inputs: &[Arc<Block>],
        visit: &mut dyn FnMut(Step<'_, '_>) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let [of_inputs, of_known] = [self.inputs.labels, self.known.labels].map(|labels| {
            let mut query = Query::new(Vec::new(), self.range);
            query.external_labels = labels.clone();
            query
        });
        let reports = self.catalog.reports();
        let mut inputs =
            Vec::from_iter(inputs.iter().map(|block| Cursor::start(block, &of_inputs, self.inputs.rename, reports)));
        let mut known = Vec::from_iter(
            self.known.blocks.iter().map(|block| Cursor::start(block, &of_known, self.known.rename, reports)),
        );
        let (mut labels, mut stored, mut merger) =
            (LabelSet::default(), StoredSeries::default(), SeriesMerger::default());
        let options = MergeOptions { range: self.range, trim: true, floats: self.floats };
        while let Some(lowest) = inputs.iter().filter_map(Cursor::labels).min() {
            labels.clone_from(lowest);
            inputs.iter_mut().chain(&mut known).for_each(|cursor| cursor.pass(&labels));
            stored.clear();
            for Cursor { block, passed, .. } in &known {
                passed.iter().for_each(|&series| stored.add_mask(block, series, self.range));
            }
            for Cursor { block, passed, .. } in &inputs {
                passed.iter().for_each(|&series| stored.add_block(block, series, self.range));
            }
            stored.rewind();
            let mut has_chunks = false;
            let undecodable = merger.merge(&mut stored, options, |part| {
                has_chunks |= !part.is_empty();
                (self.go_on)().and_then(|()| visit(Step::Chunks(part)))
            })?;
            stored.take_damage(undecodable).into_iter().for_each(|damage| reports.report(damage));
            if has_chunks {
                visit(Step::Series(&labels, &inputs))?;
            }
        }
        Ok(())
    }
}
