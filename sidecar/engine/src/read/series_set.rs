//! The series that a query matches, as references.

use super::{ReadScratch, Samples, Snapshot};
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::error::StorageError;
use crate::head::SLICE_SERIES;
use crate::labels::{Label, LabelSet, Labels};
use crate::memory_pool::Reservation;
use crate::merge::{SeriesMerge, SeriesPart};
use crate::query::{Query, with_external};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::ops::Range;
use tenantstore_chunks::{Columns, TimeRange};

/// What a series of the head takes while it waits to be joined with those of the blocks.
const JOINING_BYTES: usize = 12;

/// Each matching series once, named by its position. It holds neither labels nor chunks, and any number of threads may
/// read it at once. A series may turn out to have no sample in the query's range.
#[derive(Debug)]
pub struct SeriesSet<'s> {
    snapshot: &'s Snapshot,
    range: TimeRange,
    external_labels: LabelSet,
    /// The parts of one series after another. Series that only the head has come last.
    parts: Vec<SeriesPart>,
    /// Where the parts of each series end.
    ends: Vec<u32>,
    memory: Reservation,
}

impl Snapshot {
    /// The series that a query matches. It reads no chunk, and sorts nothing.
    ///
    /// # Panics
    ///
    /// If the query's range reaches outside the snapshot's.
    pub fn select(&self, query: &Query) -> Result<SeriesSet<'_>, StorageError> {
        let mut planning = self.reservation();
        let (in_head, mut cursors) =
            (self.head_series(query, false, &mut planning)?, self.block_cursors(query, &mut planning)?);
        let mut set = self.empty_set(query);
        if cursors.is_empty() && query.external_labels.is_empty() {
            in_head.into_iter().try_for_each(|series| set.push(&[self.head_part(series)]))?;
            return Ok(set);
        }
        planning.grow(in_head.len() * JOINING_BYTES)?;
        let (mut head, mut merge) = (HeadJoin::new(self, query, &in_head)?, SeriesMerge::new(cursors.len()));
        let mut advance =
            |source: usize, labels: &mut LabelSet| Ok::<_, StorageError>(cursors[source].next(query, self, labels));
        while let Some(series) = merge.next(query.order(), &mut advance)? {
            head.take(&series.labels, &mut series.parts)?;
            set.push(&series.parts)?;
        }
        let (mut labels, mut parts) = (LabelSet::default(), Vec::new());
        for series in in_head {
            if !head.is_empty() {
                self.head_labels(series, query, &mut labels)?;
                parts.clear();
                head.take(&labels, &mut parts)?;
                set.push(&parts)?;
            }
        }
        self.context.check().map(|()| set)
    }

    /// Like [`Self::select`], in order of the final labels.
    pub fn select_sorted(&self, query: &Query) -> Result<SeriesSet<'_>, StorageError> {
        let mut planning = self.reservation();
        let mut in_head = self.head_series(query, true, &mut planning)?.into_iter();
        let mut cursors = self.block_cursors(query, &mut planning)?;
        let (mut set, mut merge) = (self.empty_set(query), SeriesMerge::new(cursors.len() + 1));
        let mut advance = |source: usize, labels: &mut LabelSet| match cursors.get_mut(source) {
            Some(cursor) => Ok(cursor.next(query, self, labels)),
            None => in_head.next().map(|id| self.head_labels(id, query, labels).map(|()| id.0)).transpose(),
        };
        while let Some(series) = merge.next(query.order(), &mut advance)? {
            set.push(&series.parts)?;
        }
        self.context.check().map(|()| set)
    }

    fn empty_set(&self, query: &Query) -> SeriesSet<'_> {
        let (external_labels, memory) = (query.external_labels.clone(), self.reservation());
        SeriesSet { snapshot: self, range: query.range, external_labels, parts: Vec::new(), ends: Vec::new(), memory }
    }
}

/// Finds series of the head by their final labels.
struct HeadJoin<'a> {
    snapshot: &'a Snapshot,
    query: &'a Query,
    remaining: HashTable<SeriesId>,
    hasher: RandomState,
    candidate: LabelSet,
}

impl<'a> HeadJoin<'a> {
    fn new(snapshot: &'a Snapshot, query: &'a Query, series: &[SeriesId]) -> Result<Self, StorageError> {
        let (mut remaining, hasher, mut candidate) =
            (HashTable::with_capacity(series.len()), RandomState::default(), LabelSet::default());
        for &id in series {
            snapshot.context.check().and_then(|()| snapshot.head_labels(id, query, &mut candidate))?;
            remaining.insert_unique(hasher.hash_one(&candidate), id, |_| {
                unreachable!("the table has a slot for each series")
            });
        }
        Ok(Self { snapshot, query, remaining, hasher, candidate })
    }

    fn is_empty(&self) -> bool {
        self.remaining.is_empty()
    }

    /// Moves the remaining series that have `labels` to the end of `parts`.
    fn take(&mut self, labels: &LabelSet, parts: &mut Vec<SeriesPart>) -> Result<(), StorageError> {
        let (hash, known) = (self.hasher.hash_one(labels), parts.len());
        for &id in self.remaining.iter_hash(hash) {
            self.snapshot.head_labels(id, self.query, &mut self.candidate)?;
            if self.candidate == *labels {
                parts.push(self.snapshot.head_part(id));
            }
        }
        parts[known..].sort_unstable();
        for part in &parts[known..] {
            _ = self.remaining.find_entry(hash, |id| id.0 == part.series).map(|entry| entry.remove());
        }
        Ok(())
    }
}

impl SeriesSet<'_> {
    /// Adds a series, unless it has no parts.
    fn push(&mut self, parts: &[SeriesPart]) -> Result<(), StorageError> {
        let bytes = size_of_val(&self.parts[..]) + size_of_val(parts) + size_of_val(&self.ends[..]);
        // Lists double as they grow.
        if 2 * bytes > self.memory.bytes() {
            self.memory.resize(2 * bytes + bytes / 8)?;
        }
        if !parts.is_empty() {
            self.parts.extend_from_slice(parts);
            self.ends.push(self.parts.len() as u32);
        }
        self.snapshot.context.check()
    }

    /// The number of series.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether no series matches.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Divides the positions into at most `count` stretches of about one length, in order.
    pub fn split(&self, count: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, step) = (self.len(), self.len().div_ceil(count.max(1)).max(1));
        (0..len).step_by(step).map(move |start| start..len.min(start + step))
    }

    fn parts_of(&self, position: usize) -> &[SeriesPart] {
        let start = position.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.parts[start as usize..self.ends[position] as usize]
    }

    /// Visits the final labels of the series at `positions`, in turn. `visit` may run under a lock that the creation of
    /// series takes, so it must not wait for anything.
    pub fn for_each_labels(
        &self,
        positions: Range<usize>,
        mut visit: impl FnMut(usize, Labels<'_>),
    ) -> Result<(), StorageError> {
        for start in positions.clone().step_by(SLICE_SERIES) {
            self.snapshot.context.check()?;
            let mut slice = (start..positions.end.min(start + SLICE_SERIES))
                .map(|position| (position, self.parts_of(position)[0]))
                .peekable();
            let (mut stored, mut merged) = (Vec::<Label<'_>>::with_capacity(16), Vec::new());
            // The pages of a block may have to come from the disk, so its series are read without the lock.
            while let Some((position, part, block)) =
                slice.peek().and_then(|&(position, part)| Some((position, part, self.snapshot.block_of(part)?)))
            {
                stored.clear();
                // The place was intact when the set was made. A series cannot be left out of it any more.
                block.labels(part.series, |name, value| stored.push((name, value))).map_err(|damage| {
                    self.snapshot.report(damage.clone());
                    StorageError::Incomplete(damage)
                })?;
                visit(position, self.final_labels(&stored, &mut merged));
                slice.next();
            }
            let index = slice.peek().map(|_| self.snapshot.head_index()).transpose()?;
            for (index, (position, part)) in index.iter().cycle().zip(slice) {
                stored.clear();
                stored.extend(index.labels(SeriesId(part.series)));
                visit(position, self.final_labels(&stored, &mut merged));
            }
        }
        Ok(())
    }

    fn final_labels<'l: 'v, 'v>(&'l self, stored: &'v [Label<'l>], merged: &'v mut Vec<Label<'l>>) -> Labels<'v> {
        if self.external_labels.is_empty() {
            return Labels(stored);
        }
        merged.clear();
        merged.extend(with_external(stored.iter().copied(), self.external_labels.iter()));
        Labels(merged)
    }

    /// The samples of the series at `position` in the query's range. Each thread needs a scratch of its own.
    pub fn samples<'a>(&'a self, position: usize, scratch: &'a mut ReadScratch) -> Result<Samples<'a>, StorageError> {
        Samples::load(self.snapshot, self.parts_of(position), self.range, scratch)
    }

    /// Those of them that lie in `range`.
    pub fn samples_in<'a>(
        &'a self,
        position: usize,
        range: TimeRange,
        scratch: &'a mut ReadScratch,
    ) -> Result<Samples<'a>, StorageError> {
        Samples::load(self.snapshot, self.parts_of(position), self.narrowed(range), scratch)
    }

    fn narrowed(&self, range: TimeRange) -> TimeRange {
        TimeRange::new(range.min_ms.max(self.range.min_ms), range.max_ms.min(self.range.max_ms))
    }

    /// Replaces `out` by the last sample of a series within `range` and the query's, if it has one. It decodes no chunk
    /// that ends before that sample.
    pub fn last_sample(
        &self,
        position: usize,
        range: TimeRange,
        scratch: &mut ReadScratch,
        out: &mut Columns,
    ) -> Result<(), StorageError> {
        let (mut range, parts) = (self.narrowed(range), self.parts_of(position));
        for part in parts.iter().filter(|&&part| self.snapshot.block_of(part).is_none()) {
            let known_ms = self.snapshot.head_data()?.open_sample_before(SeriesId(part.series), range.max_ms);
            range.min_ms = range.min_ms.max(known_ms.unwrap_or(i64::MIN));
        }
        Samples::load(self.snapshot, parts, range, scratch)?.decode_last(out)
    }
}
