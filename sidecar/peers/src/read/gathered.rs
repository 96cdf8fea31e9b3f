//! The series of all shards, for an evaluator that takes them in any order and on several threads.
//!
//! They wait in a spool as the chunks that they came in, so a large query takes disk and page cache, and 8 bytes of
//! memory for each series.

use super::merge::Merge;
use crate::wire::bytes::Cursor;
use crate::wire::frame;
use crate::{Error, Result};
use tenantstore_chunks::{ChunkList, Columns, Merger, TimeRange};
use tenantstore_engine::{Reservation, Spool};

/// Each matching series once, in order of its labels, and named by its position.
#[derive(Debug)]
pub struct Gathered {
    spool: Spool,
    /// Where each series ends in the spool.
    ends: Vec<usize>,
    range: TimeRange,
    memory: Reservation,
}

/// The buffers of one thread.
#[derive(Debug, Default)]
pub struct GatheredScratch {
    chunks: ChunkList,
    merger: Merger,
    /// For the largest series that has been decoded, since the caller keeps the buffers of its columns.
    memory: Option<Reservation>,
}

impl Gathered {
    pub(super) async fn collect(mut merge: Merge, mut spool: Spool, mut memory: Reservation) -> Result<Self> {
        let mut ends = Vec::new();
        while merge.append_next(&mut spool).await? {
            if ends.len() == ends.capacity() {
                memory.resize(3 * size_of_val(&ends[..]))?;
            }
            ends.push(spool.end());
        }
        spool.seal()?;
        Ok(Self { spool, ends, range: merge.query.range, memory })
    }

    /// The number of series.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The labels and the chunks of a series.
    fn series(&self, position: usize) -> (&[u8], &[u8]) {
        let start = position.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        let mut from = Cursor(&self.spool.bytes()[start..self.ends[position]]);
        (from.bytes().unwrap_or_default(), from.0)
    }

    /// The labels of a series, in rising order of name.
    pub fn labels(&self, position: usize) -> impl Iterator<Item = (&str, &str)> + Clone {
        frame::Labels::new(self.series(position).0)
    }

    /// What those take, with their lengths.
    pub fn label_bytes(&self, position: usize) -> usize {
        self.series(position).0.len()
    }

    /// Replaces `out` by the samples of a series in `range`.
    pub fn samples(
        &self,
        position: usize,
        range: TimeRange,
        scratch: &mut GatheredScratch,
        out: &mut Columns,
    ) -> Result<()> {
        let range = TimeRange::new(range.min_ms.max(self.range.min_ms), range.max_ms.min(self.range.max_ms));
        let (encoded, mut bytes) = (self.series(position).1, 0);
        frame::for_each_chunk(encoded, |chunk, _| {
            bytes += if chunk.range.overlaps(range) { chunk.data.len() + Columns::bytes_for(chunk) } else { 0 };
        })?;
        // Lists double as they grow.
        let GatheredScratch { chunks, merger, memory } = scratch;
        let memory = memory.get_or_insert_with(|| self.memory.sibling());
        if 2 * bytes > memory.bytes() {
            memory.resize(2 * bytes)?;
        }
        chunks.clear();
        frame::for_each_chunk(encoded, |chunk, _| {
            if chunk.range.overlaps(range) {
                chunks.push(chunk);
            }
        })?;
        out.clear();
        merger
            .decode(chunks, range, out)
            .map_err(|cause| Error::malformed(format_args!("a chunk cannot be decoded: {cause}")))
    }

    /// Replaces `out` by the last of those samples, if there is one.
    pub fn last_sample(
        &self,
        position: usize,
        mut range: TimeRange,
        scratch: &mut GatheredScratch,
        out: &mut Columns,
    ) -> Result<()> {
        range.max_ms = range.max_ms.min(self.range.max_ms);
        // A chunk has a sample at each end, so the last sample is no earlier than any end within the range.
        frame::for_each_chunk(self.series(position).1, |chunk, _| {
            let ends = [chunk.range.min_ms, chunk.range.max_ms].into_iter().filter(|&end_ms| end_ms <= range.max_ms);
            range.min_ms = ends.fold(range.min_ms, i64::max);
        })?;
        self.samples(position, range, scratch, out).map(|()| out.keep_last())
    }
}
