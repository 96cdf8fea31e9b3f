//! One view of the blocks and the head, for all the selectors of a query.

use super::ReadContext;
use crate::block::Block;
use crate::change::SeriesId;
use crate::damage::{DamageSink, or_report};
use crate::error::{Damage, StorageError};
use crate::head::{Data, Eviction, HeadView, Index};
use crate::labels::LabelSet;
use crate::memory_pool::Reservation;
use crate::merge::{BlockCursor, SeriesPart};
use crate::query::Query;
use crate::store::Store;
use parking_lot::RwLockReadGuard;
use std::fmt;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;

/// The samples that were acknowledged when it was taken, within a range of time. Later ones may be seen too.
///
/// It keeps files mapped and holds no lock, so it delays no commit, flush, compaction or retention. Series that a flush
/// has emptied stay in memory for it for five minutes, or until that memory is needed. After that its reads fail with
/// [`StorageError::SnapshotExpired`].
pub struct Snapshot {
    pub(super) store: Arc<Store>,
    pub(super) context: ReadContext,
    pub(super) head: HeadView,
    /// In order of precedence. The head comes after them all.
    pub(super) blocks: Vec<Arc<Block>>,
    range: TimeRange,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("range", &self.range).finish_non_exhaustive()
    }
}

/// Damage that is acknowledged, or that lies at other times, leaves an answer whole.
impl DamageSink for Snapshot {
    fn report(&self, damage: Damage) {
        let reports = &self.store.reports;
        reports.report(damage.clone());
        let is_in_range =
            damage.range.map_or(!reports.is_in_flushed_chunks(&damage), |range| range.overlaps(self.range));
        if is_in_range && !reports.is_acknowledged(&damage) {
            self.context.add_damage(damage);
        }
    }
}

impl Snapshot {
    pub(crate) fn new(
        store: Arc<Store>,
        range: TimeRange,
        context: &ReadContext,
        eviction: Eviction,
    ) -> Result<Self, StorageError> {
        // A flush publishes its block before it empties the head, so whatever this view misses is in the blocks.
        let head = store.head.view(eviction);
        let blocks = store.catalog.blocks().iter().filter(|block| block.range().overlaps(range)).cloned().collect();
        store.reports.losses_in(range).into_iter().for_each(|damage| context.add_damage(damage));
        context.check().map(|()| Self { store, context: context.clone(), head, blocks, range })
    }

    /// Whether a series of the head, or of a block that overlaps the range, matches. Its samples may lie at any time.
    pub fn has_series(&self, query: &Query) -> Result<bool, StorageError> {
        let held = self.store.head.hold_series();
        if !self.store.head.matching(query).is_empty() {
            return Ok(true);
        }
        drop(held);
        let has_match = |block: &Block| {
            or_report(block.matching(query, &mut |_| true), self).is_some_and(|series| !series.is_empty())
        };
        let found = self.blocks_in(query)?.any(has_match);
        self.context.check().map(|()| found)
    }

    pub(super) fn reservation(&self) -> Reservation {
        self.context.reservation(&self.store.read_memory)
    }

    pub(super) fn blocks_in(&self, query: &Query) -> Result<impl Iterator<Item = &Block>, StorageError> {
        self.check_range(query)?;
        Ok(self.blocks.iter().map(|block| &**block).filter(|block| query.range.overlaps(block.range())))
    }

    fn check_range(&self, query: &Query) -> Result<(), StorageError> {
        let TimeRange { min_ms, max_ms } = query.range;
        assert!(
            min_ms > max_ms || (self.range.contains(min_ms) && self.range.contains(max_ms)),
            "a query must lie within its snapshot"
        );
        self.context.check()
    }

    /// A cursor for each block, in the order of [`Self::blocks`].
    pub(super) fn block_cursors(
        &self,
        query: &Query,
        memory: &mut Reservation,
    ) -> Result<Vec<BlockCursor<'static>>, StorageError> {
        let cursor = |block| self.check_range(query).and_then(|()| BlockCursor::new(block, query, None, self, memory));
        self.blocks.iter().map(cursor).collect()
    }

    /// The matching series of the head that may have samples in the query's range, in order of their final labels if
    /// `sorted`. It adds the size of the list to `memory`.
    pub(super) fn head_series(
        &self,
        query: &Query,
        sorted: bool,
        memory: &mut Reservation,
    ) -> Result<Vec<SeriesId>, StorageError> {
        let (head, before) = (&self.store.head, memory.bytes());
        let _held = head.hold_series();
        self.check_range(query).and(self.check_head())?;
        let mut series = head.select(&self.head, query, memory)?;
        if sorted {
            head.sort(&mut series, query.order());
        }
        series.shrink_to_fit();
        memory.resize(before + size_of_val(&series[..])).map(|()| series)
    }

    pub(super) fn head_part(&self, series: SeriesId) -> SeriesPart {
        SeriesPart { source: self.blocks.len() as u32, series: series.0 }
    }

    /// The block that has a part, unless it is the head's.
    pub(super) fn block_of(&self, part: SeriesPart) -> Option<&Block> {
        self.blocks.get(part.source as usize).map(|block| &**block)
    }

    pub(super) fn check_head(&self) -> Result<(), StorageError> {
        if self.head.has_expired() { Err(StorageError::SnapshotExpired) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn head_index(&self) -> Result<RwLockReadGuard<'_, Index>, StorageError> {
        let index = self.store.head.index.read();
        self.check_head().map(|()| index)
    }

    #[inline]
    pub(super) fn head_data(&self) -> Result<RwLockReadGuard<'_, Data>, StorageError> {
        let data = self.store.head.data.read();
        self.check_head().map(|()| data)
    }

    /// Replaces `labels` by the final labels of a series of the head.
    pub(super) fn head_labels(
        &self,
        series: SeriesId,
        query: &Query,
        labels: &mut LabelSet,
    ) -> Result<(), StorageError> {
        self.head_index().map(|index| query.order().write_final(index.labels(series), labels))
    }
}
