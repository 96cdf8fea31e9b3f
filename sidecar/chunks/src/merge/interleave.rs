//! The samples of several chunks as one stream.

use super::Undecodable;
use super::cursor::Batch;
use super::pool::{CursorPool, Own};
use super::source::{ChunkHandle, ChunkSource};
use crate::TimeRange;
use crate::error::ChunkFault;
use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// A chunk that time has reached. The greatest is the one with the earliest sample, and then with the lowest rank.
#[derive(Debug, Clone, Copy)]
pub(super) struct ActiveChunk {
    /// The chunk has no further sample before this time.
    time_ms: i64,
    chunk: ChunkHandle,
    cursor: Option<Own>,
}

impl Ord for ActiveChunk {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.time_ms, other.chunk.rank).cmp(&(self.time_ms, self.chunk.rank))
    }
}

impl PartialOrd for ActiveChunk {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ActiveChunk {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ActiveChunk {}

/// Takes each chunk from its source only when time reaches it.
#[derive(Debug, Default)]
pub(super) struct Interleaver {
    pool: CursorPool,
    heads: BinaryHeap<ActiveChunk>,
    /// The first chunk that time has not reached.
    upcoming: Option<ChunkHandle>,
    /// Every sample up to this time has been emitted or is not wanted.
    passed_ms: Option<i64>,
    last_wanted_ms: i64,
    /// The rank of the chunk that had the last sample.
    emitted_from: Option<u64>,
    /// How many chunks time has reached.
    admitted: usize,
}

impl Interleaver {
    /// Prepares for the samples of `source` within `range`.
    #[inline]
    pub fn begin(&mut self, source: &mut impl ChunkSource, range: TimeRange) {
        self.heads.clear();
        self.pool.reset();
        self.admitted = 0;
        self.upcoming = source.next_chunk();
        (self.passed_ms, self.last_wanted_ms, self.emitted_from) = (range.min_ms.checked_sub(1), range.max_ms, None);
    }

    /// Whether every chunk that it has begun has ended.
    #[inline]
    pub fn is_between_chunks(&self) -> bool {
        self.heads.is_empty()
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.heads.is_empty() && self.upcoming.is_none()
    }

    /// Takes the next chunk out of the stream. Call it only between chunks.
    #[inline]
    pub fn take_upcoming(&mut self, source: &mut impl ChunkSource) -> Option<ChunkHandle> {
        let chunk = self.upcoming?;
        self.upcoming = source.next_chunk();
        Some(chunk)
    }

    /// Drops the chunks that follow `chunk`, which was taken last, and merely repeat it. A flush or an import that is
    /// done twice leaves such copies.
    #[inline]
    pub fn skip_copies_of(&mut self, source: &mut impl ChunkSource, chunk: &ChunkHandle) {
        while let Some(next) = self.upcoming
            && next.range == chunk.range
            && next.rank > chunk.rank
            && source.view(&next) == source.view(chunk)
            && source.deleted(chunk).is_empty()
        {
            self.upcoming = source.next_chunk();
        }
    }

    /// Whether no later chunk starts within `chunk`, which was taken last.
    #[inline]
    pub fn stands_alone(&self, chunk: &ChunkHandle) -> bool {
        self.upcoming.is_none_or(|next| next.range.min_ms > chunk.range.max_ms)
    }

    /// Puts a chunk that was taken into the stream.
    #[inline]
    pub fn admit(&mut self, chunk: ChunkHandle) {
        self.admitted += 1;
        self.heads.push(ActiveChunk { time_ms: chunk.range.min_ms, chunk, cursor: None });
    }

    /// Hands `emit` the next samples, as far as they come from one chunk. There may be none. After an error the stream
    /// goes on without the rest of that chunk.
    #[inline]
    pub fn step(&mut self, source: &mut impl ChunkSource, emit: impl FnMut(Batch<'_>)) -> Result<(), Undecodable> {
        while let Some(chunk) = self.upcoming
            && self.heads.peek().is_none_or(|first| chunk.range.min_ms <= first.time_ms)
        {
            self.upcoming = source.next_chunk();
            self.admit(chunk);
        }
        let Some(mut head) = self.heads.pop() else { return Ok(()) };
        let next_ms = self.drain(&mut head, source, emit);
        match next_ms {
            Ok(Some(time_ms)) if time_ms <= self.last_wanted_ms => self.heads.push(ActiveChunk { time_ms, ..head }),
            _ => self.pool.release(head.cursor),
        }
        next_ms.map(drop).map_err(|fault| Undecodable { chunk: head.chunk, cause: fault.into() })
    }

    /// Emits the chunk's samples until another chunk may have one, and returns the time of its next.
    #[inline]
    fn drain(
        &mut self,
        head: &mut ActiveChunk,
        source: &impl ChunkSource,
        mut emit: impl FnMut(Batch<'_>),
    ) -> Result<Option<i64>, ChunkFault> {
        let unopened_ms = self.upcoming.map(|chunk| chunk.range.min_ms);
        let rival_ms = self.heads.peek().map(|rival| rival.time_ms).into_iter().chain(unopened_ms).min();
        // It has already won a tie at its own time.
        let through_ms = rival_ms.map_or(i64::MAX, |ms| ms.saturating_sub(1)).max(head.time_ms);
        let through_ms = through_ms.min(self.last_wanted_ms);
        let (chunk, rank) = (source.view(&head.chunk), head.chunk.rank);
        let (deleted, is_mask) = (source.deleted(&head.chunk), source.is_mask(&head.chunk));
        let cursor = self.pool.cursor(chunk, rank, &mut head.cursor)?;
        while let Some(time_ms) = cursor.peek(chunk)? {
            let gap = deleted.iter().filter(|gap| gap.max_ms >= time_ms.max(gap.min_ms)).min_by_key(|gap| gap.min_ms);
            let unwanted_ms = self.passed_ms.max(gap.filter(|gap| gap.contains(time_ms)).map(|gap| gap.max_ms));
            if let Some(unwanted_ms) = unwanted_ms.filter(|&unwanted_ms| time_ms <= unwanted_ms) {
                cursor.take(chunk, unwanted_ms, false);
            } else if time_ms <= through_ms {
                // The first sample of a range keeps its hint, as in Prometheus, unless another chunk may come between.
                let is_consecutive = self.emitted_from.replace(rank).map_or(self.admitted == 1, |last| last == rank);
                let until_ms = gap.map_or(through_ms, |gap| through_ms.min(gap.min_ms - 1));
                let (batch, last_ms) = cursor.take(chunk, until_ms, is_consecutive);
                if !is_mask {
                    emit(batch);
                }
                self.passed_ms = Some(last_ms);
            } else {
                return Ok(Some(time_ms));
            }
        }
        Ok(None)
    }
}
