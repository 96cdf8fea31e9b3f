//! The series that a query matches, one at a time.
//!
//! A selection pins nothing in the head, however slow its reader. When a flush or an eviction takes something out of
//! the head, the selection notices, plans again with the blocks of that moment, and goes on after the last series that
//! it returned.

use super::Query;
use super::memory::Reservation;
use super::plan::{Halt, Plan};
use super::scratch::ReadScratch;
use crate::LabelSet;
use crate::block::PART_BYTES;
use crate::damage::{Damage, StorageError};
use crate::store::Store;
use std::fmt;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, DecodeError, FloatEncoding, MergeOptions, Merged, Sample, Undecodable};

/// The series that a query matches. It holds no lock between calls, and no buffer for merging.
///
/// Each series has at least the samples that were acknowledged before the first call to [`next`](Self::next). What is
/// damaged is left out, and reported in [`Engine::problems`](crate::Engine::problems).
pub struct Selection {
    store: Arc<Store>,
    query: Query,
    plan: Option<Plan>,
    /// That of the plan.
    memory: Reservation,
    last: Option<LabelSet>,
    next: LabelSet,
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection").field("query", &self.query).field("last", &self.last).finish_non_exhaustive()
    }
}

impl Selection {
    pub(crate) fn new(store: Arc<Store>, query: Query) -> Self {
        Self { memory: Reservation::new(&store), store, query, plan: None, last: None, next: LabelSet::default() }
    }

    /// The next series in order of final labels. It may wait for the disk.
    ///
    /// The first call fails if the list of matches does not fit the memory for reads, and a later one if other reads
    /// hold the memory for merging a [long](Series::is_long) series. The call may then be repeated.
    pub fn next<'s>(&'s mut self, scratch: &'s mut ReadScratch) -> Result<Option<Series<'s>>, StorageError> {
        let Self { store, query, plan, memory, last, next } = self;
        loop {
            let found = match plan {
                Some(plan) => plan.next(store, query, next, scratch),
                None => match Plan::new(store, query, last.as_ref(), memory) {
                    Ok(new) => {
                        *plan = Some(new);
                        memory.assure();
                        continue;
                    }
                    Err(halt) => Err(halt),
                },
            };
            match found {
                Ok(true) => break,
                Ok(false) => {
                    scratch.release();
                    return memory.resize(0).map(|()| None);
                }
                Err(Halt::Outdated) => *plan = None,
                Err(Halt::Failed(error)) => {
                    *plan = None;
                    scratch.release();
                    return memory.resize(0).and(Err(*error));
                }
            }
        }
        let labels = last.get_or_insert_default();
        std::mem::swap(labels, next);
        Ok(Some(Series { store, query, labels, scratch }))
    }

    /// The series that [`next`](Self::next) returned last, given the same scratch. It lets a reader pause between the
    /// parts of a long series.
    pub fn current<'s>(&'s self, scratch: &'s mut ReadScratch) -> Option<Series<'s>> {
        Some(Series { store: &self.store, query: &self.query, labels: self.last.as_ref()?, scratch })
    }
}

/// One series of a [`Selection`]. Where timestamps clash, it has the sample that was stored first.
pub struct Series<'s> {
    store: &'s Store,
    query: &'s Query,
    labels: &'s LabelSet,
    scratch: &'s mut ReadScratch,
}

impl fmt::Debug for Series<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Series").field(self.labels).finish()
    }
}

impl Series<'_> {
    /// The stored labels together with the external ones.
    pub fn labels(&self) -> &LabelSet {
        self.labels
    }

    /// Whether its chunks may be too large to hold at once. They then come in [parts](Self::begin_parts).
    pub fn is_long(&self) -> bool {
        self.scratch.copied.has_overflowed()
    }

    /// The labels, and chunks in time order that do not overlap and that lie within the query's range. With
    /// [`FloatEncoding::Xor`], none is XOR2. It fails if those of a long series do not fit the memory for reads.
    pub fn chunks(&mut self, floats: FloatEncoding) -> Result<(&LabelSet, &ChunkList), StorageError> {
        if self.is_long() {
            self.gather_parts(floats)?;
        } else {
            let (options, ReadScratch { merger, copied, merged, .. }) = (self.options(floats), &mut *self.scratch);
            merger.merge(copied, options, merged).map_err(|problem| undecodable(self.store, problem))?;
        }
        Ok((self.labels, &self.scratch.merged))
    }

    #[cold]
    fn gather_parts(&mut self, floats: FloatEncoding) -> Result<(), StorageError> {
        self.begin_parts(floats);
        while self.append_part()? == Merged::Part {
            let ReadScratch { memory, merged, .. } = &mut *self.scratch;
            let grow = |memory: &mut Reservation| memory.resize(memory.bytes().max(2 * merged.bytes()));
            memory.as_mut().map_or(Ok(()), grow)?;
        }
        Ok(())
    }

    /// Goes to the first part of a long series. Each time, the parts have the same bytes.
    pub fn begin_parts(&mut self, floats: FloatEncoding) {
        let (options, ReadScratch { merger, long, merged, .. }) = (self.options(floats), &mut *self.scratch);
        merged.clear();
        long.rewind();
        merger.begin(long, options);
    }

    /// The next of the [`chunks`](Self::chunks) of a long series, or `None` after the last.
    pub fn next_part(&mut self) -> Result<Option<&ChunkList>, StorageError> {
        self.scratch.merged.clear();
        self.append_part()?;
        Ok(Some(&self.scratch.merged).filter(|part| !part.is_empty()))
    }

    fn append_part(&mut self) -> Result<Merged, StorageError> {
        let ReadScratch { merger, long, merged, .. } = &mut *self.scratch;
        let progress = merger.resume(long, merged.bytes() + PART_BYTES, merged);
        self.report_damage(progress)
    }

    /// Visits the samples in the query's range, in time order. There may be none.
    pub fn for_each(&mut self, visit: impl FnMut(Sample<'_>)) -> Result<(), StorageError> {
        let ReadScratch { merger, copied, long, .. } = &mut *self.scratch;
        if !copied.has_overflowed() {
            return merger
                .for_each(copied, self.query.range, visit)
                .map_err(|problem| undecodable(self.store, problem));
        }
        long.rewind();
        let visited = merger.for_each_in(long, self.query.range, visit);
        self.report_damage(visited)
    }

    fn options(&self, floats: FloatEncoding) -> MergeOptions {
        MergeOptions { range: self.query.range, trim: true, floats }
    }

    /// Reports what a step through a long series has left out.
    fn report_damage<T>(&mut self, step: Result<T, Undecodable>) -> Result<T, StorageError> {
        self.scratch.long.take_damage(None).into_iter().for_each(|damage| self.store.reports.report(damage));
        step.map_err(|error| undecodable(self.store, error.cause))
    }
}

/// A chunk passed its checksum and is malformed all the same, so whatever wrote it was wrong.
fn undecodable(store: &Store, problem: DecodeError) -> StorageError {
    let damage = Damage::new(&store.dir, 0, format_args!("a chunk cannot be decoded: {problem}"));
    store.reports.report(damage.clone());
    damage.into()
}
