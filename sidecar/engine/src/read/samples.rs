//! The samples of one series, from the blocks and the head that have parts of it.

use super::Snapshot;
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::error::{Damage, StorageError};
use crate::head::{Gatherer, HeadChunks};
use crate::memory_pool::Reservation;
use crate::merge::{SeriesChunks, SeriesPart};
use std::fmt;
use tenantstore_chunks::{
    ChunkCutter, ChunkHandle, ChunkList, ChunkSource, ChunkView, Columns, DecodeError, EncodingSet, MergeOptions,
    MergeSize, Merged, Merger, Sample, TimeRange, Undecodable,
};

/// A series with more than this in a read's range, or with histograms that take more to decode, is long. Nearly all are
/// short: their chunks are copied, and need no reservation.
const SHORT_SERIES_BYTES: usize = 128 << 10;

/// All buffers for decoding and merging. A thread of a read lends them to one series at a time. What they reserve
/// counts for that read, so the next one takes a new scratch.
#[derive(Default)]
pub struct ReadScratch {
    gatherer: Gatherer,
    merger: Merger,
    /// The chunks of the current series from all sources, in order of precedence. A long series overflows it.
    copied: ChunkList,
    /// The chunks of a long series, where they are mapped.
    long: SeriesChunks,
    merged: ChunkList,
    /// Held while long series follow each other.
    merge_memory: Option<Reservation>,
    /// For the largest columns that have been decoded, since the caller keeps their buffers.
    column_memory: Option<Reservation>,
}

impl ReadScratch {
    #[inline]
    fn clear(&mut self) {
        if self.copied.has_overflowed() {
            self.long.clear();
        }
        self.copied.clear();
        self.copied.set_limit(SHORT_SERIES_BYTES);
    }

    /// Gives back what long series took, and keeps the chunks of a short one.
    #[inline]
    pub(super) fn release(&mut self) {
        if self.merge_memory.is_some() {
            *self = Self {
                copied: std::mem::take(&mut self.copied),
                column_memory: self.column_memory.take(),
                ..Self::default()
            };
        }
    }

    /// Copies the chunks of `parts` that reach into `range`, as far as they fit.
    fn copy(&mut self, snapshot: &Snapshot, parts: &[SeriesPart], range: TimeRange) -> Result<(), StorageError> {
        self.clear();
        for &part in parts {
            match snapshot.block_of(part) {
                _ if self.copied.has_overflowed() => break,
                Some(block) => block.chunks(part.series, range, &mut self.merger, &mut self.copied, snapshot),
                None => self.gatherer.copy(
                    snapshot.head_data()?,
                    &snapshot.head,
                    SeriesId(part.series),
                    range,
                    snapshot,
                    &mut self.copied,
                ),
            }
        }
        snapshot.context.check()
    }

    /// Refers to the chunks of a series that is too long to copy, and reserves what merging them takes.
    #[cold]
    fn open_long(&mut self, snapshot: &Snapshot, parts: &[SeriesPart], range: TimeRange) -> Result<(), StorageError> {
        let store = &snapshot.store;
        let (long, memory) = (&mut self.long, self.merge_memory.get_or_insert_with(|| snapshot.reservation()));
        let (mut size, mut held_bytes) = (MergeSize::default(), 0);
        let mut reserve = |size: MergeSize, held_bytes: usize| {
            memory.grow_within_reach(held_bytes + size.bytes(store.catalog.sizes.part_bytes))
        };
        let mut in_head = Vec::new();
        for &part in parts {
            let Some(block) = snapshot.block_of(part) else {
                in_head.push(SeriesId(part.series));
                continue;
            };
            long.add_block(block, part.series, range);
            size.overlapping += 1;
            held_bytes += SeriesChunks::SOURCE_BYTES;
        }
        long.rewind();
        while let Some(chunk) = long.next_chunk() {
            size.add(long.view(&chunk));
        }
        held_bytes += long.heap_bytes();
        reserve(size, held_bytes)?;
        for id in in_head {
            let chunks = HeadChunks::all(snapshot.head_data()?, &snapshot.head, id, range, |copied_bytes| {
                held_bytes += copied_bytes;
                reserve(size, held_bytes)
            })?;
            let (mut count, mut data_bytes) = (0, 0);
            chunks.walk_backwards(snapshot, |chunk| {
                size.add(ChunkView { encoding: chunk.encoding, range: chunk.range, data: chunks.data(&chunk) });
                (count, data_bytes) = (count + 1, data_bytes + u64::from(chunk.len));
            });
            let sorted = store.settings().memory.sorted_chunks().min(count);
            size.overlapping += sorted;
            held_bytes += 2 * sorted * size_of::<ChunkHandle>();
            reserve(size, held_bytes)?;
            if sorted < count {
                // A read must not take the free space that the write-ahead log needs.
                store.catalog.ensure_space("merge the chunks of a series in", &store.dir, 2 * data_bytes)?;
            }
            store.add_head_chunks(long, chunks, snapshot)?;
        }
        // The walk through the blocks has shown their damage, before any of the series is handed out.
        long.take_damage(None).into_iter().for_each(|damage| snapshot.report(damage));
        snapshot.context.check()
    }
}

impl fmt::Debug for ReadScratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadScratch").finish_non_exhaustive()
    }
}

/// The samples of one series in a range, in time order. Where timestamps clash, it has the one that was stored first.
#[derive(Debug)]
pub struct Samples<'s> {
    snapshot: &'s Snapshot,
    range: TimeRange,
    scratch: &'s mut ReadScratch,
}

impl<'s> Samples<'s> {
    pub(super) fn load(
        snapshot: &'s Snapshot,
        parts: &[SeriesPart],
        range: TimeRange,
        scratch: &'s mut ReadScratch,
    ) -> Result<Self, StorageError> {
        scratch.copy(snapshot, parts, range)?;
        if scratch.copied.has_overflowed() {
            scratch.open_long(snapshot, parts, range)?;
        } else {
            scratch.release();
        }
        Ok(Self { snapshot, range, scratch })
    }

    /// The samples that were loaded into `scratch` last.
    pub(super) fn loaded(snapshot: &'s Snapshot, range: TimeRange, scratch: &'s mut ReadScratch) -> Self {
        Self { snapshot, range, scratch }
    }

    /// Whether a series has chunks in `range`. It leaves the scratch empty.
    pub(super) fn exist(
        snapshot: &Snapshot,
        parts: &[SeriesPart],
        range: TimeRange,
        scratch: &mut ReadScratch,
    ) -> Result<bool, StorageError> {
        // A block gives only series that have some.
        let mut exist = snapshot.block_of(parts[0]).is_some()
            || snapshot.head_data()?.surely_overlaps(SeriesId(parts[0].series), range);
        if !exist {
            scratch.copy(snapshot, parts, range)?;
            exist = scratch.copied.has_overflowed() || !scratch.copied.is_empty();
        }
        scratch.clear();
        Ok(exist)
    }

    pub(super) fn has_chunks(&self) -> bool {
        self.is_long() || !self.scratch.copied.is_empty()
    }

    /// Whether its chunks may be too large to hold at once. They then come in [parts](Self::begin_parts).
    pub fn is_long(&self) -> bool {
        self.scratch.copied.has_overflowed()
    }

    /// Replaces `out` by all samples. It fails if they do not fit the memory for reads.
    pub fn decode_into(&mut self, out: &mut Columns) -> Result<(), StorageError> {
        self.reserve_columns()?;
        out.clear();
        let ReadScratch { merger, copied, long, .. } = &mut *self.scratch;
        if !copied.has_overflowed() {
            let decoded = merger.decode(copied, self.range, out);
            return self.after_short(decoded);
        }
        long.rewind();
        let decoded = merger.decode_from(long, self.range, out);
        self.after_long(decoded).map(drop)
    }

    fn reserve_columns(&mut self) -> Result<(), StorageError> {
        let ReadScratch { copied, long, column_memory, .. } = &mut *self.scratch;
        let mut bytes = 0;
        if copied.has_overflowed() {
            long.rewind();
            while let Some(chunk) = long.next_chunk() {
                bytes += Columns::bytes_for(long.view(&chunk));
            }
        } else {
            bytes = copied.iter().map(Columns::bytes_for).sum();
        }
        // Columns double as they grow.
        let memory = column_memory.get_or_insert_with(|| self.snapshot.reservation());
        if 2 * bytes > memory.bytes() {
            memory.resize(2 * bytes)?;
        }
        Ok(())
    }

    /// Replaces `out` by the last sample, if there is one.
    pub(super) fn decode_last(mut self, out: &mut Columns) -> Result<(), StorageError> {
        if !self.is_long() {
            // A chunk has a sample at each end, so the last sample is no earlier than any end within the range.
            let ends = self.scratch.copied.iter().flat_map(|chunk| [chunk.range.min_ms, chunk.range.max_ms]);
            self.range.min_ms = ends.filter(|&end_ms| self.range.contains(end_ms)).max().unwrap_or(self.range.min_ms);
        }
        out.clear();
        if !self.is_long() && self.scratch.copied.iter().all(|chunk| chunk.encoding.holds_floats()) {
            return self.decode_into(out).map(|()| out.keep_last());
        }
        self.for_each(|sample| {
            out.clear();
            out.push(sample);
        })
    }

    /// Visits the samples. There may be none.
    pub fn for_each(&mut self, visit: impl FnMut(Sample<'_>)) -> Result<(), StorageError> {
        let ReadScratch { merger, copied, long, .. } = &mut *self.scratch;
        if !copied.has_overflowed() {
            let visited = merger.for_each(copied, self.range, visit);
            return self.after_short(visited);
        }
        long.rewind();
        let visited = merger.for_each_in(long, self.range, visit);
        self.after_long(visited).map(drop)
    }

    /// Chunks in time order that do not overlap and that lie within the range. Those that `encodings` lacks are
    /// converted. It fails if those of a long series do not fit the memory for reads.
    pub fn chunks(&mut self, encodings: EncodingSet) -> Result<&ChunkList, StorageError> {
        self.merge(self.options(encodings))
    }

    /// Like [`Self::chunks`] in every encoding, but those at the ends may have samples outside the range, which the
    /// caller must pass over. That saves decoding them.
    pub fn untrimmed_chunks(&mut self) -> Result<&ChunkList, StorageError> {
        self.merge(MergeOptions { trim: false, ..self.options(EncodingSet::Stored) })
    }

    fn merge(&mut self, options @ MergeOptions { encodings, .. }: MergeOptions) -> Result<&ChunkList, StorageError> {
        if self.is_long() {
            self.gather_parts(encodings)?;
        } else if options.changes_nothing(&self.scratch.copied) {
            return self.after_short(Ok(())).map(|()| &self.scratch.copied);
        } else {
            let ReadScratch { merger, copied, merged, .. } = &mut *self.scratch;
            let outcome = merger.merge(copied, options, merged).or_else(|_| {
                // The failed merge has left nothing, so the samples that can be decoded are encoded again.
                let mut cutter = ChunkCutter::new(encodings);
                let visited = merger.for_each(copied, options.range, |sample| cutter.push(sample, merged));
                cutter.finish(merged);
                visited
            });
            self.after_short(outcome)?;
        }
        Ok(&self.scratch.merged)
    }

    #[cold]
    fn gather_parts(&mut self, encodings: EncodingSet) -> Result<(), StorageError> {
        self.begin_parts(encodings);
        while self.append_part()? == Merged::Part {
            let ReadScratch { merge_memory, merged, .. } = &mut *self.scratch;
            let grow = |memory: &mut Reservation| memory.resize(memory.bytes().max(2 * merged.bytes()));
            merge_memory.as_mut().map_or(Ok(()), grow)?;
        }
        Ok(())
    }

    /// Goes to the first part of a long series. Each time, the parts have the same bytes.
    pub fn begin_parts(&mut self, encodings: EncodingSet) {
        let (options, ReadScratch { merger, long, merged, .. }) = (self.options(encodings), &mut *self.scratch);
        merged.clear();
        long.rewind();
        merger.begin(long, options);
    }

    /// The next of the [`chunks`](Self::chunks) of a long series, or `None` after the last.
    pub fn next_part(&mut self) -> Result<Option<&ChunkList>, StorageError> {
        self.scratch.merged.clear();
        while self.append_part()? == Merged::Part && self.scratch.merged.is_empty() {}
        Ok(Some(&self.scratch.merged).filter(|part| !part.is_empty()))
    }

    fn append_part(&mut self) -> Result<Merged, StorageError> {
        let ReadScratch { merger, long, merged, .. } = &mut *self.scratch;
        let progress = merger.resume(long, merged.bytes() + self.snapshot.store.catalog.sizes.part_bytes, merged);
        // A merge can be resumed after a chunk that cannot be decoded.
        Ok(self.after_long(progress)?.unwrap_or(Merged::Part))
    }

    fn options(&self, encodings: EncodingSet) -> MergeOptions {
        MergeOptions { range: self.range, trim: true, encodings }
    }

    /// A chunk that passed its checksum and is malformed all the same was written wrongly. Its file is not known, so no
    /// acknowledgement can tell it from the next such chunk, and none covers it.
    fn after_short(&self, step: Result<(), DecodeError>) -> Result<(), StorageError> {
        if let Err(problem) = step {
            let damage = Damage::new(&self.snapshot.store.dir, 0, format_args!("a chunk cannot be decoded: {problem}"));
            self.snapshot.store.reports.report(damage.clone());
            self.snapshot.context.add_damage(damage);
        }
        self.snapshot.context.check()
    }

    /// Reports what a step through a long series has left out.
    fn after_long<T>(&mut self, step: Result<T, Undecodable>) -> Result<Option<T>, StorageError> {
        let undecodable = step.as_ref().err().copied();
        self.scratch.long.take_damage(undecodable).into_iter().for_each(|damage| self.snapshot.report(damage));
        self.snapshot.context.check().map(|()| step.ok())
    }
}
