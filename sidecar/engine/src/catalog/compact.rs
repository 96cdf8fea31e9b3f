//! Merges blocks as a stream, one series at a time.

use super::plan::{self, Candidate, Limits};
use super::{Catalog, State};
use crate::block::{Block, BlockWriter, Meta, RunWriter, SeriesMerger};
use crate::query::stored::{LOSSLESS, StoredSeries};
use crate::{Damage, LabelSet, StorageError};
use std::sync::Arc;
use std::time::Duration;
use tenantstore_chunks::TimeRange;

/// Retention removes whole blocks, so one block may hold at most this share of what the size limit allows.
const MIN_BLOCKS_IN_LIMIT: u64 = 4;
/// Keeps a block well within what the index format can address.
const MAX_MERGED_BYTES: u64 = 32 << 30;
/// A block is rewritten unasked once it has a tombstone for every so many series.
const SERIES_PER_TOMBSTONE: u64 = 20;

impl Catalog {
    /// Does one merge, and returns false if none is due or fits the volume. An input that turns out to be damaged is
    /// reported and left as it is.
    pub(crate) fn compact_once(&self, retention: Duration) -> Result<bool, StorageError> {
        let mut state = self.begin()?;
        let (blocks, ledger) = (self.blocks(), self.ledger());
        let describe = |block: &Arc<Block>| Candidate {
            range: block.range(),
            bytes: block.bytes(),
            rewrite_bytes: block.rewrite_bytes(),
            class: ledger.class_of(block).filter(|_| !state.unmergeable.contains(&block.meta().id())),
            has_many_tombstones: block.tombstones().len() > block.meta().stats().num_series / SERIES_PER_TOMBSTONE,
        };
        let limits = Limits {
            now_ms: self.clock.now_ms(),
            retention,
            room_bytes: self.room()?,
            max_merged_bytes: (state.max_block_bytes / MIN_BLOCKS_IN_LIMIT).min(MAX_MERGED_BYTES),
        };
        let candidates: Vec<Candidate> = blocks.iter().map(describe).collect();
        let Some(group) = plan::next_merge(&candidates, limits) else { return Ok(false) };
        let inputs: Vec<&Block> = group.into_iter().map(|at| &*blocks[at]).collect();
        self.rewrite(&mut state, &inputs).map(|_| true)
    }

    /// Replaces `inputs`, which are in order of rank, by one block without tombstones. If one is damaged, all stay as
    /// they are and the damage is returned.
    pub(super) fn rewrite(&self, state: &mut State, inputs: &[&Block]) -> Result<Option<Damage>, StorageError> {
        let mut writer = self.writer()?;
        match self.merge_symbols(inputs, &mut writer).and_then(|()| self.merge_series(inputs, &mut writer)) {
            Err(StorageError::Damaged(damage)) => {
                let culprit = inputs.iter().find(|input| damage.path.starts_with(input.dir()));
                state.unmergeable.push(culprit.ok_or_else(|| damage.clone())?.meta().id());
                self.reports.report(damage.clone());
                return Ok(Some(damage));
            }
            merged => merged?,
        }
        let id = self.new_id();
        let parents: Vec<&Meta> = inputs.iter().map(|input| input.meta()).collect();
        match writer.finish(Meta::merged(id, &parents))? {
            Some(staging) => self.install(state, staging, id)?,
            // Every sample is deleted, so it does not matter which inputs a crash leaves.
            None => self.remove(state, &Vec::from_iter(parents.iter().map(|parent| parent.id())))?,
        }
        self.folder.settle(&mut state.unsettled).map(|()| None)
    }

    /// Starts a scratch file for the first pass of a merge. A start removes any that a crash left.
    pub(crate) fn run_writer(&self) -> Result<RunWriter, StorageError> {
        self.ensure_writable()?;
        RunWriter::create(self.folder.staging(self.new_id()))
    }

    fn merge_symbols(&self, inputs: &[&Block], writer: &mut BlockWriter) -> Result<(), StorageError> {
        let tables = inputs.iter().map(|input| input.live_symbols()).collect::<Result<_, _>>()?;
        writer.add_symbol_tables(tables, || self.ensure_running())
    }

    fn merge_series(&self, inputs: &[&Block], writer: &mut BlockWriter) -> Result<(), StorageError> {
        let cursors = inputs.iter().map(|input| Cursor::start(input, input.series_ids()));
        let mut cursors = cursors.collect::<Result<Vec<_>, _>>()?;
        let (mut labels, mut holders) = (LabelSet::default(), Vec::new());
        let (mut stored, mut merger) = (StoredSeries::default(), SeriesMerger::default());
        while let Some(lowest) = cursors.iter().filter_map(Cursor::labels).min() {
            self.ensure_running()?;
            labels.clear();
            lowest.iter().for_each(|(name, value)| labels.push(name, value));
            holders.clear();
            holders.extend((0..cursors.len()).filter(|&at| cursors[at].labels() == Some(lowest)));

            stored.clear();
            for cursor in holders.iter().map(|&at| &cursors[at]) {
                cursor.series.into_iter().for_each(|series| stored.add_block(cursor.block, series, TimeRange::ALL));
            }
            stored.rewind();
            let undecodable = merger
                .merge(&mut stored, LOSSLESS, |part| self.ensure_running().and_then(|()| writer.add_chunks(part)))?;
            if let Some(damage) = stored.take_damage(undecodable) {
                return Err(damage.into());
            }
            writer.end_series(&labels)?;
            holders.iter().try_for_each(|&at| cursors[at].advance())?;
        }
        Ok(())
    }
}

type Labels<'b> = Vec<(&'b str, &'b str)>;

/// Walks the series of one input.
struct Cursor<'b, I> {
    block: &'b Block,
    ids: I,
    series: Option<u32>,
    labels: Labels<'b>,
    previous: Labels<'b>,
}

impl<'b, I: Iterator<Item = Result<u32, Damage>>> Cursor<'b, I> {
    fn start(block: &'b Block, ids: I) -> Result<Self, Damage> {
        let mut cursor = Self { block, ids, series: None, labels: Vec::new(), previous: Vec::new() };
        cursor.advance()?;
        Ok(cursor)
    }

    fn labels(&self) -> Option<&Labels<'b>> {
        self.series.map(|_| &self.labels)
    }

    fn advance(&mut self) -> Result<(), Damage> {
        let is_first = self.series.is_none();
        self.series = self.ids.next().transpose()?;
        let Some(series) = self.series else { return Ok(()) };
        std::mem::swap(&mut self.labels, &mut self.previous);
        self.labels.clear();
        self.block.labels(series, |name, value| self.labels.push((name, value)))?;
        if is_first || self.labels > self.previous { Ok(()) } else { Err(self.damage("a series is out of order")) }
    }

    fn damage(&self, problem: impl ToString) -> Damage {
        self.block.series_damage(self.series.unwrap_or(0), problem)
    }
}
