//! Merges the series of the blocks and the head by their labels.

use super::block_series::BlockSeries;
use super::memory::Reservation;
use super::scratch::ReadScratch;
use super::stored::StoredSeries;
use super::{Order, Query, head_series, sorting};
use crate::LabelSet;
use crate::block::PART_BYTES;
use crate::change::SeriesId;
use crate::damage::StorageError;
use crate::head::{Generation, HeadChunks};
use crate::store::Store;
use tenantstore_chunks::{ChunkHandle, ChunkSource, ChunkView, MergeSize};

/// Each series is compared with every source that is not waiting. Up to this many that lack it may stay so.
const MAX_IDLE_SOURCES: usize = 16;

/// Why a plan cannot go on.
pub(super) enum Halt {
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
    /// Its place in the order of precedence, in which the head is last.
    rank: usize,
    /// The number of that series in its origin, or `None` past the last.
    series: Option<u32>,
    labels: LabelSet,
}

/// A source's part of the current series.
#[derive(Clone, Copy)]
struct Holder {
    /// A position in [`Plan::sources`].
    source: usize,
    series: u32,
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

    /// Copies the chunks of `series` to the scratch, as far as they fit. Returns true if it is known to have some
    /// without copying them.
    fn load(&self, series: u32, context: Context<'_>, scratch: &mut ReadScratch) -> Result<bool, Halt> {
        let (Context { store, query, .. }, ReadScratch { gatherer, merger, copied, .. }) = (context, scratch);
        match &self.origin {
            _ if copied.has_overflowed() => {}
            Origin::Block(_) if query.series_only => return Ok(true),
            Origin::Block(BlockSeries { block, .. }) => {
                block.chunks(series, query.range, merger, copied, &mut |damage| store.reports.report(damage));
            }
            Origin::Head(remaining) => {
                let (id, data) = (SeriesId(series), store.head.data.read());
                context.check()?;
                data.prefetch(remaining.as_slice());
                if query.series_only && data.surely_overlaps(id, query.range) {
                    return Ok(true);
                }
                gatherer.copy(data, (id, query.range), &store.reports, copied);
            }
        }
        Ok(copied.has_overflowed())
    }
}

pub(super) struct Plan {
    generation: Generation,
    /// In order of precedence.
    sources: Vec<Source>,
    /// Sources that are at a later series, the one with the lowest labels last. They spare a read of many blocks with
    /// different series from comparing each series with each block.
    #[expect(clippy::vec_box, reason = "each insertion moves the others")]
    waiting: Vec<Box<Source>>,
    holders: Vec<Holder>,
    /// What the sources have reserved.
    reserved_bytes: usize,
}

impl Plan {
    /// Plans for the series after `after`, and makes `memory` enough for that.
    pub(super) fn new(
        store: &Store,
        query: &Query,
        after: Option<&LabelSet>,
        memory: &mut Reservation,
    ) -> Result<Self, Halt> {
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
        let was_returned =
            |labels: &LabelSet| after.is_some_and(|last| query.order().compare_final(labels, last).is_le());
        let mut sources = Vec::new();
        let mut add = |origin| {
            let mut source = Source { origin, rank: sources.len(), series: None, labels: LabelSet::default() };
            source.advance(context)?;
            while source.series.is_some() && was_returned(&source.labels) {
                source.advance(context)?;
            }
            sources.extend(Some(source).filter(|source| source.series.is_some()));
            Ok::<_, Halt>(())
        };
        for block in blocks.iter().filter(|block| query.overlaps(block.range())) {
            add(Origin::Block(BlockSeries::within(block.clone(), query, &store.reports, memory)?))?;
        }
        add(Origin::Head(ids.into_iter()))?;
        let (waiting, holders) = Default::default();
        Ok(Self { generation: context.generation, sources, waiting, holders, reserved_bytes: memory.bytes() })
    }

    /// Puts the next series in `labels` and the scratch. Returns false at the end.
    pub(super) fn next(
        &mut self,
        store: &Store,
        query: &Query,
        labels: &mut LabelSet,
        scratch: &mut ReadScratch,
    ) -> Result<bool, Halt> {
        let context = Context { store, query, generation: self.generation };
        loop {
            scratch.clear();
            let Some(first) = self.lowest(query.order()) else { return Ok(false) };
            std::mem::swap(labels, &mut self.sources[first].labels);
            self.holders.clear();
            let mut exists = false;
            for (position, source) in self.sources.iter_mut().enumerate().skip(first) {
                // External labels can make two series of one source equal.
                while let Some(series) = source.series
                    && (self.holders.is_empty() || source.labels == *labels)
                {
                    self.holders.push(Holder { source: position, series });
                    exists |= source.load(series, context, scratch)?;
                    source.advance(context)?;
                }
            }
            if query.series_only {
                exists |= !scratch.copied.is_empty();
                scratch.clear();
            } else if scratch.copied.has_overflowed() {
                self.open_long(context, scratch)?;
            } else {
                scratch.release();
            }
            if exists || !scratch.copied.is_empty() {
                return Ok(true);
            }
        }
    }

    /// The position of the first source that has the lowest labels. No waiting source has those.
    fn lowest(&mut self, order: Order<'_>) -> Option<usize> {
        if self.sources.len() > self.holders.len() + MAX_IDLE_SOURCES {
            self.set_idle_aside(order);
        }
        self.sources.retain(|source| source.series.is_some());
        let compare = |a: &Source, b: &Source| order.compare_final(&a.labels, &b.labels);
        loop {
            let lowest = self.sources.iter().enumerate().min_by(|a, b| compare(a.1, b.1));
            match self.waiting.last() {
                Some(next) if lowest.is_none_or(|(_, lowest)| compare(next, lowest).is_le()) => {
                    let first_due = self.waiting.partition_point(|source| compare(source, next).is_gt());
                    self.sources.extend(self.waiting.drain(first_due..).map(|source| *source));
                    self.sources.sort_by_key(|source| source.rank);
                }
                _ => return lowest.map(|(position, _)| position),
            }
        }
    }

    /// Lets the sources wait that did not have the last series.
    #[cold]
    fn set_idle_aside(&mut self, order: Order<'_>) {
        for (position, source) in std::mem::take(&mut self.sources).into_iter().enumerate() {
            if self.holders.binary_search_by_key(&position, |holder| holder.source).is_ok() {
                self.sources.push(source);
            } else {
                let is_later = |other: &Source| order.compare_final(&other.labels, &source.labels).is_ge();
                self.waiting.insert(self.waiting.partition_point(|other| is_later(other)), Box::new(source));
            }
        }
    }

    /// Makes the scratch refer to the chunks of a series that is too long to copy, and reserves what merging them takes.
    #[cold]
    fn open_long(&self, context: Context<'_>, scratch: &mut ReadScratch) -> Result<(), Halt> {
        let Context { store, query, .. } = context;
        let (long, memory) = (&mut scratch.long, scratch.memory.get_or_insert_with(|| Reservation::new(store)));
        let (mut size, mut held_bytes) = (MergeSize::default(), 0);
        let mut reserve = |size: MergeSize, held_bytes: usize| {
            memory.grow_within_reach(held_bytes + size.bytes(PART_BYTES), self.reserved_bytes)
        };
        let mut in_head = Vec::new();
        for &Holder { source, series } in &self.holders {
            match &self.sources[source].origin {
                Origin::Block(BlockSeries { block, .. }) => {
                    long.add_block(block, series, query.range);
                    size.overlapping += 1;
                    held_bytes += StoredSeries::SOURCE_BYTES;
                }
                Origin::Head(_) => in_head.push(SeriesId(series)),
            }
        }
        long.rewind();
        while let Some(chunk) = long.next_chunk() {
            size.add(long.view(&chunk));
        }
        reserve(size, held_bytes)?;

        for id in in_head {
            let data = store.head.data.read();
            context.check()?;
            let chunks = HeadChunks::all(data, id, query.range, |copied_bytes| {
                held_bytes += copied_bytes;
                reserve(size, held_bytes)
            })?;
            let (mut count, mut data_bytes) = (0, 0);
            chunks.walk_backwards(&store.reports, |chunk| {
                size.add(ChunkView { encoding: chunk.encoding, range: chunk.range, data: chunks.data(&chunk) });
                (count, data_bytes) = (count + 1, data_bytes + u64::from(chunk.len));
            });
            let sorted = store.settings().memory.sorted_chunks().min(count);
            size.overlapping += sorted;
            held_bytes += 2 * sorted * size_of::<ChunkHandle>();
            reserve(size, held_bytes)?;
            if sorted < count {
                // A read must not take the room that the log needs.
                store.catalog.ensure_room("merge the chunks of a series in", &store.dir, 2 * data_bytes)?;
            }
            long.add_head(store, chunks)?;
        }
        Ok(())
    }
}
