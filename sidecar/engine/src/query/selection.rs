//! Merges the series of the blocks and the head, one at a time.
//!
//! A selection pins nothing in the head, however slow its reader. When a flush or an eviction takes something out of
//! the head, the selection notices, plans again with the blocks of that moment, and goes on after the last series that
//! it returned.

use super::block_series::BlockSeries;
use super::memory::Reservation;
use super::{Query, head_series, sorting};
use crate::LabelSet;
use crate::change::SeriesId;
use crate::damage::{Damage, StorageError};
use crate::head::{Gatherer, Generation};
use crate::store::Store;
use std::fmt;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, DecodeError, FloatEncoding, MergeOptions, Merger, Sample};

/// The chunks that a series may have without a reservation. Nearly all have fewer.
const FREE_SERIES_BYTES: usize = 128 << 10;

/// All buffers for decoding and merging. A running read lends them to one series at a time.
#[derive(Default)]
pub struct ReadScratch {
    gatherer: Gatherer,
    merger: Merger,
    /// The chunks of the current series from all sources, in order of precedence.
    stored: ChunkList,
    merged: ChunkList,
    /// For the two lists, from the first large series to the end of the selection.
    memory: Option<Reservation>,
}

impl ReadScratch {
    /// Prepares for the next series.
    fn clear(&mut self) {
        self.stored.clear();
        self.stored.set_limit(self.memory.as_ref().map_or(0, |memory| memory.bytes() / 2).max(FREE_SERIES_BYTES));
    }

    /// Gives back what large series took.
    fn release(&mut self) {
        if self.memory.is_some() {
            *self = Self::default();
        }
    }

    #[cold]
    fn make_room(&mut self, store: &Store, bytes: usize) -> Result<(), StorageError> {
        // The spare part saves loading again for each further source.
        let bytes = bytes + bytes / 4;
        self.memory.get_or_insert_with(|| Reservation::new(store)).resize(2 * bytes)?;
        self.stored.set_limit(bytes);
        Ok(())
    }
}

impl fmt::Debug for ReadScratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadScratch").finish_non_exhaustive()
    }
}

/// Why a plan cannot go on.
enum Halt {
    /// The head has changed under it.
    Outdated,
    Failed(Box<StorageError>),
}

impl From<StorageError> for Halt {
    fn from(error: StorageError) -> Self {
        Self::Failed(Box::new(error))
    }
}

enum Origin {
    Block(BlockSeries),
    Head(std::vec::IntoIter<SeriesId>),
}

/// A block or the head, at one of its series.
struct Source {
    origin: Origin,
    /// The number of that series in its origin, or `None` past the last.
    series: Option<u32>,
    labels: LabelSet,
}

/// What every step of a plan needs.
#[derive(Clone, Copy)]
struct Context<'a> {
    store: &'a Store,
    query: &'a Query,
    generation: Generation,
}

impl Context<'_> {
    /// Call it while holding the lock on what is about to be read.
    fn check(self) -> Result<(), Halt> {
        if self.store.head.generation() == self.generation { Ok(()) } else { Err(Halt::Outdated) }
    }
}

impl Source {
    fn advance(&mut self, context: Context<'_>) -> Result<(), Halt> {
        let Context { store, query, .. } = context;
        self.series = match &mut self.origin {
            Origin::Block(block) => block.next(query, &store.reports, &mut self.labels),
            Origin::Head(remaining) => match remaining.next() {
                Some(id) => {
                    let index = store.head.index.read();
                    context.check()?;
                    index.prefetch(remaining.as_slice());
                    query.order().write_final(index.labels(id), &mut self.labels);
                    Some(id.0)
                }
                None => None,
            },
        };
        Ok(())
    }

    /// Adds the chunks of `series` to the scratch. Returns true if it is known to have some without loading them.
    fn load(&self, series: u32, context: Context<'_>, scratch: &mut ReadScratch) -> Result<bool, Halt> {
        let earlier_chunks = scratch.stored.len();
        loop {
            let exists = self.load_what_fits(series, context, scratch)?;
            let Some(bytes) = scratch.stored.overflow() else { return Ok(exists) };
            if context.query.series_only {
                return Ok(true);
            }
            scratch.stored.rewind(earlier_chunks);
            scratch.make_room(context.store, bytes)?;
        }
    }

    fn load_what_fits(&self, series: u32, context: Context<'_>, scratch: &mut ReadScratch) -> Result<bool, Halt> {
        let (Context { store, query, .. }, ReadScratch { gatherer, merger, stored, .. }) = (context, scratch);
        match &self.origin {
            Origin::Block(_) if query.series_only => return Ok(true),
            Origin::Block(BlockSeries { block, .. }) => {
                block.chunks(series, query.range, merger, stored, &mut |damage| store.reports.report(damage));
            }
            Origin::Head(remaining) => {
                let (id, data) = (SeriesId(series), store.head.data.read());
                context.check()?;
                data.prefetch(remaining.as_slice());
                if query.series_only && data.surely_overlaps(id, query.range) {
                    return Ok(true);
                }
                gatherer.all(data, (id, query.range), &store.reports, stored);
            }
        }
        Ok(false)
    }
}

struct Plan {
    generation: Generation,
    /// In order of precedence, so the head is last.
    sources: Vec<Source>,
}

impl Plan {
    fn new(store: &Store, query: &Query, after: Option<&LabelSet>, memory: &mut Reservation) -> Result<Self, Halt> {
        // A flush publishes its block before it raises the generation. So whatever the head has lost by this
        // generation is in the blocks that are listed next.
        let held = store.head.hold_series();
        let context = Context { store, query, generation: store.head.generation() };
        let blocks = store.catalog.blocks();
        let mut ids = head_series::select(&store.head, query, memory)?;
        context.check()?;
        sorting::sort(&store.head, &mut ids, query.order());
        drop(held);
        ids.shrink_to_fit();
        memory.resize(size_of_val(&ids[..]))?;
        let blocks = blocks.iter().filter(|block| query.overlaps(block.range()));
        let blocks = blocks.map(|block| Origin::Block(BlockSeries::new(block.clone(), query, &store.reports)));
        let was_returned =
            |labels: &LabelSet| after.is_some_and(|last| query.order().compare_final(labels, last).is_le());
        let mut sources = Vec::new();
        for origin in blocks.chain([Origin::Head(ids.into_iter())]) {
            if let Origin::Block(block) = &origin {
                memory.resize(memory.bytes() + block.bytes)?;
            }
            let mut source = Source { origin, series: None, labels: LabelSet::default() };
            source.advance(context)?;
            while source.series.is_some() && was_returned(&source.labels) {
                source.advance(context)?;
            }
            sources.push(source);
        }
        Ok(Self { generation: context.generation, sources })
    }

    /// Puts the next series in `labels` and the scratch. Returns false at the end.
    fn next(
        &mut self,
        store: &Store,
        query: &Query,
        labels: &mut LabelSet,
        scratch: &mut ReadScratch,
    ) -> Result<bool, Halt> {
        let (context, order) = (Context { store, query, generation: self.generation }, query.order());
        loop {
            self.sources.retain(|source| source.series.is_some());
            let sources = self.sources.iter().enumerate();
            let Some((first, _)) = sources.min_by(|a, b| order.compare_final(&a.1.labels, &b.1.labels)) else {
                return Ok(false);
            };
            std::mem::swap(labels, &mut self.sources[first].labels);
            scratch.clear();
            let (mut exists, mut is_first) = (false, true);
            for source in &mut self.sources[first..] {
                // External labels can make two series of one source equal.
                while let Some(series) = source.series
                    && (std::mem::take(&mut is_first) || source.labels == *labels)
                {
                    exists |= source.load(series, context, scratch)?;
                    source.advance(context)?;
                }
            }
            if exists || !scratch.stored.is_empty() {
                return Ok(true);
            }
        }
    }
}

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
    /// The first call fails if the list of matches does not fit the memory for reads, and a later one if the chunks of
    /// its series do not. The call may then be repeated.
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
        if query.series_only {
            scratch.stored.clear();
        }
        let labels = last.get_or_insert_default();
        std::mem::swap(labels, next);
        Ok(Some(Series { store, query, labels, scratch }))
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

    /// The labels, and chunks in time order that do not overlap. Those that reach past the query's range are trimmed.
    /// With [`FloatEncoding::Xor`], none is XOR2.
    pub fn chunks(&mut self, floats: FloatEncoding) -> Result<(&LabelSet, &ChunkList), StorageError> {
        let ReadScratch { merger, stored, merged, .. } = self.scratch;
        let options = MergeOptions { range: self.query.range, trim: true, floats };
        merger.merge(stored, options, merged).map_err(|problem| undecodable(self.store, problem))?;
        Ok((self.labels, merged))
    }

    /// Visits the samples in the query's range, in time order. There may be none.
    pub fn for_each(&mut self, visit: impl FnMut(Sample<'_>)) -> Result<(), StorageError> {
        let ReadScratch { merger, stored, .. } = self.scratch;
        merger.for_each(stored, self.query.range, visit).map_err(|problem| undecodable(self.store, problem))
    }
}

/// A chunk passed its checksum and is malformed all the same, so whatever wrote it was wrong.
fn undecodable(store: &Store, problem: DecodeError) -> StorageError {
    let damage = Damage::new(&store.dir, 0, format_args!("a chunk cannot be decoded: {problem}"));
    store.reports.report(damage.clone());
    damage.into()
}
