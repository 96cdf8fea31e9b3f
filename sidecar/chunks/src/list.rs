//! Chunks copied into one buffer.

use crate::{ChunkView, Encoding, OpenChunk, TimeRange};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Entry {
    encoding: Encoding,
    range: TimeRange,
    start: usize,
    end: usize,
}

/// Chunks in the order in which they were pushed. Clearing keeps the memory, so a reused list stops allocating.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ChunkList {
    entries: Vec<Entry>,
    data: Vec<u8>,
    max_bytes: Option<usize>,
    /// The first time and the size of each chunk that did not fit.
    left_out: Vec<(i64, usize)>,
}

impl ChunkList {
    /// Removes every chunk.
    #[inline]
    pub fn clear(&mut self) {
        self.entries.clear();
        self.data.clear();
        self.left_out.clear();
    }

    /// Makes [`push`](Self::push) leave out the chunks that would take the list past `max_bytes`.
    #[inline]
    pub fn set_limit(&mut self, max_bytes: usize) {
        self.max_bytes = Some(max_bytes);
    }

    /// If chunks were left out, the limit that would have held them all.
    #[inline]
    pub fn overflow(&self) -> Option<usize> {
        (!self.left_out.is_empty()).then(|| self.starts().map(|(_, bytes)| bytes).sum())
    }

    /// The first time and the memory of each chunk, those that were left out included.
    pub fn starts(&self) -> impl Iterator<Item = (i64, usize)> {
        let held = self.entries.iter().map(|entry| (entry.range.min_ms, entry.end - entry.start + size_of::<Entry>()));
        held.chain(self.left_out.iter().copied())
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.data.len() + size_of_val(&self.entries[..])
    }

    /// The number of chunks.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there is no chunk.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The chunks, first pushed first.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ChunkView<'_>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Adds a copy of `chunk`.
    #[inline]
    pub fn push(&mut self, chunk: ChunkView<'_>) {
        let bytes = chunk.data.len() + size_of::<Entry>();
        if self.max_bytes.is_some_and(|max_bytes| self.bytes() + bytes > max_bytes) {
            self.left_out.push((chunk.range.min_ms, bytes));
            return;
        }
        self.push_with(chunk.encoding, chunk.range, |data| data.extend_from_slice(chunk.data));
    }

    /// Adds a copy of `chunk` as it stands.
    #[inline]
    pub fn push_open(&mut self, chunk: &OpenChunk) {
        self.push_with(chunk.encoding(), chunk.range(), |data| chunk.write_to(data));
    }

    /// Keeps the first `len` chunks, and forgets that any were left out.
    pub fn rewind(&mut self, len: usize) {
        self.truncate(len);
        self.left_out.clear();
    }

    /// Keeps the first `len` chunks.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
        self.data.truncate(self.entries.last().map_or(0, |last| last.end));
    }

    /// Adds the chunk whose data `write` appends.
    #[inline]
    pub(crate) fn push_with(&mut self, encoding: Encoding, range: TimeRange, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.data.len();
        write(&mut self.data);
        self.entries.push(Entry { encoding, range, start, end: self.data.len() });
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> ChunkView<'_> {
        let Entry { encoding, range, start, end } = self.entries[index];
        ChunkView { encoding, range, data: &self.data[start..end] }
    }
}
