//! The series that a query matches, streamed in order of their final labels.

use super::{ReadContext, ReadScratch, Samples, Snapshot};
use crate::change::SeriesId;
use crate::error::StorageError;
use crate::head::{Eviction, Upcoming};
use crate::labels::LabelSet;
use crate::memory_pool::Reservation;
use crate::merge::{BlockCursor, SeriesMerge};
use crate::query::Query;
use crate::store::Store;
use std::fmt;
use std::sync::Arc;

/// It takes a few bits for each series of a block, and holds no lock and no buffer for chunks between calls.
///
/// Its reader may be as slow as it likes. After a flush it takes a new snapshot, and goes on after the last series
/// that it returned. So each series has at least the samples that were acknowledged before the first call.
pub struct SortedSeries {
    store: Arc<Store>,
    query: Query,
    context: ReadContext,
    pass: Option<Pass>,
    last: Option<LabelSet>,
}

/// One series of a [`SortedSeries`].
#[derive(Debug)]
pub struct Series<'s> {
    /// The stored labels together with the external ones.
    pub labels: &'s LabelSet,
    /// There are none if the query wants only labels.
    pub samples: Samples<'s>,
}

/// The way through one snapshot.
struct Pass {
    snapshot: Snapshot,
    blocks: Vec<BlockCursor<'static>>,
    head: std::vec::IntoIter<SeriesId>,
    merge: SeriesMerge,
    /// What the lists of matches take.
    memory: Reservation,
    /// Whether it has yet to get past the series that an earlier pass returned.
    is_catching_up: bool,
}

impl fmt::Debug for SortedSeries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SortedSeries").field("query", &self.query).field("last", &self.last).finish_non_exhaustive()
    }
}

impl SortedSeries {
    pub(crate) fn new(store: Arc<Store>, query: Query, context: &ReadContext) -> Self {
        Self { store, query, context: context.clone(), pass: None, last: None }
    }

    /// The next series. It may wait for the disk.
    ///
    /// The first call fails if the list of matches does not fit the memory for reads, and a later one if other reads
    /// hold the memory for merging a [long](Samples::is_long) series. It then holds no memory, and may be called again.
    pub fn next<'s>(&'s mut self, scratch: &'s mut ReadScratch) -> Result<Option<Series<'s>>, StorageError> {
        loop {
            match self.step(scratch) {
                Ok(true) => return Ok(self.current(scratch)),
                Err(StorageError::SnapshotExpired) => self.pass = None,
                ended => {
                    scratch.release();
                    match &mut self.pass {
                        Some(pass) if ended.is_ok() => pass.memory.resize(0)?,
                        pass => *pass = None,
                    }
                    return ended.map(|_| None);
                }
            }
        }
    }

    /// The series that [`next`](Self::next) returned last, given the same scratch. It lets a reader pause between the
    /// parts of a long series.
    pub fn current<'s>(&'s self, scratch: &'s mut ReadScratch) -> Option<Series<'s>> {
        let samples = Samples::loaded(&self.pass.as_ref()?.snapshot, self.query.range, scratch);
        Some(Series { labels: self.last.as_ref()?, samples })
    }

    fn begin_pass(&self) -> Result<Pass, StorageError> {
        let (snapshot, mut memory) = (
            Snapshot::new(self.store.clone(), self.query.range, &self.context, Eviction::Proceeds)?,
            self.context.reservation(&self.store.read_memory),
        );
        if self.last.is_some() {
            memory.assure();
        }
        let head = snapshot.head_series(&self.query, true, &mut memory)?.into_iter();
        let blocks = snapshot.block_cursors(&self.query, &mut memory)?;
        let merge = SeriesMerge::new(blocks.len() + 1);
        Ok(Pass { snapshot, blocks, head, merge, memory, is_catching_up: self.last.is_some() })
    }

    /// Puts the next series in `self.last` and the scratch. Returns false at the end.
    fn step(&mut self, scratch: &mut ReadScratch) -> Result<bool, StorageError> {
        // A snapshot from before a flush keeps the space of the flushed chunk files.
        if self.pass.as_ref().is_none_or(|pass| !pass.snapshot.head.is_current()) {
            self.pass = None;
            self.pass = Some(self.begin_pass()?);
        }
        let Self { query, pass: Some(Pass { snapshot, blocks, head, merge, is_catching_up, .. }), last, .. } = self
        else {
            return Ok(false);
        };
        let (snapshot, query) = (&*snapshot, &*query);
        let mut advance = |source: usize, labels: &mut LabelSet| match blocks.get_mut(source) {
            Some(block) => Ok(block.next(query, snapshot, labels)),
            None => {
                let Some(id) = head.next() else { return Ok(None) };
                if let Some(upcoming) = Upcoming::of(head.as_slice()) {
                    snapshot.head_index()?.prefetch(upcoming);
                    let data = snapshot.head_data()?;
                    data.prefetch(upcoming);
                    let chains = (!query.series_only).then(|| data.upcoming_chains(upcoming, query.range));
                    drop(data);
                    chains.into_iter().for_each(|chains| chains.prefetch());
                }
                snapshot.head_labels(id, query, labels).map(|()| Some(id.0))
            }
        };
        while let Some(series) = merge.next(query.order(), &mut advance)? {
            snapshot.context.check()?;
            *is_catching_up = *is_catching_up
                && last.as_ref().is_some_and(|last| query.order().compare_final(&series.labels, last).is_le());
            let exists = match (*is_catching_up, query.series_only) {
                (true, _) => false,
                (false, true) => Samples::exist(snapshot, &series.parts, query.range, scratch)?,
                (false, false) => Samples::load(snapshot, &series.parts, query.range, scratch)?.has_chunks(),
            };
            if exists {
                std::mem::swap(last.get_or_insert_default(), &mut series.labels);
                return Ok(true);
            }
        }
        snapshot.context.check().map(|()| false)
    }
}
