//! Where a merge gets its chunks.

use crate::{ChunkList, ChunkView, Encoding, TimeRange};

/// Names a chunk of a [`ChunkSource`] without borrowing it, so that a merge can pause between calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ChunkHandle {
    /// How the chunk is encoded.
    pub encoding: Encoding,
    /// The times of its first and last sample.
    pub range: TimeRange,
    /// Of two samples at one time, that of the lower rank wins. No two chunks share a rank, and a chunk has the next
    /// rank after another only if it was stored right after it.
    pub rank: u64,
    /// Where its data lies, in terms that only the source knows.
    pub place: u64,
    /// The length of its data.
    pub len: u32,
}

/// The chunks of one series, in order of their first times.
pub trait ChunkSource {
    /// Moves on by one chunk. After the last one it keeps returning `None`.
    fn next_chunk(&mut self) -> Option<ChunkHandle>;

    /// The data of a chunk that it has returned.
    fn data(&self, chunk: &ChunkHandle) -> &[u8];

    /// The times at which the chunk counts as having no sample, in any order.
    fn deleted(&self, _chunk: &ChunkHandle) -> &[TimeRange] {
        &[]
    }

    /// Whether the chunk's samples only hide those of higher rank, and are themselves left out.
    fn is_mask(&self, _chunk: &ChunkHandle) -> bool {
        false
    }

    /// The chunk with its data.
    #[inline]
    fn view(&self, chunk: &ChunkHandle) -> ChunkView<'_> {
        ChunkView { encoding: chunk.encoding, range: chunk.range, data: self.data(chunk) }
    }
}

impl ChunkHandle {
    /// A handle on `chunk`.
    #[inline]
    pub fn new(chunk: ChunkView<'_>, rank: u64, place: u64) -> Self {
        Self { encoding: chunk.encoding, range: chunk.range, rank, place, len: chunk.data.len() as u32 }
    }
}

/// Some chunks of a list, which rank by their position in it.
pub(super) struct Listed<'a> {
    pub list: &'a ChunkList,
    /// The positions that are still to come.
    pub order: std::slice::Iter<'a, usize>,
}

impl ChunkSource for Listed<'_> {
    #[inline]
    fn next_chunk(&mut self) -> Option<ChunkHandle> {
        self.order.next().map(|&index| ChunkHandle::new(self.list.get(index), index as u64, index as u64))
    }

    #[inline]
    fn data(&self, chunk: &ChunkHandle) -> &[u8] {
        self.list.get(chunk.place as usize).data
    }
}

/// One chunk, of which some times are deleted.
pub(super) struct Single<'a> {
    pub chunk: ChunkView<'a>,
    pub deleted: &'a [TimeRange],
    pub is_taken: bool,
}

impl ChunkSource for Single<'_> {
    fn next_chunk(&mut self) -> Option<ChunkHandle> {
        (!std::mem::replace(&mut self.is_taken, true)).then(|| ChunkHandle::new(self.chunk, 0, 0))
    }

    fn data(&self, _: &ChunkHandle) -> &[u8] {
        self.chunk.data
    }

    fn deleted(&self, _: &ChunkHandle) -> &[TimeRange] {
        self.deleted
    }
}
