//! Full chunks on their way from the heap to mapped files.
//!
//! A commit only copies a chunk into a buffer, which cannot fail. Buffers are written in the background and leave the
//! heap once they are synced, so a failed write or sync is simply done again.

use super::chunk_file::{ChunkFile, ChunkFiles};
use super::chunk_record::{HeadChunkRef, NewRecord};
use crate::change::SeriesId;
use crate::error::{IoContext, StorageError};
use crate::format::{FileKind, NumberedFiles};
use crate::fs::{FileSystem, SYNC_STEP_BYTES};
use crate::window::{Window, Windows};
use bytes::Bytes;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use tenantstore_chunks::{Encoding, TimeRange};

const PIECE_BYTES: usize = 256 << 10;
const FILE_BYTES: usize = 128 << 20;
/// Written and synced in one go.
const PIECES_PER_SPILL: usize = SYNC_STEP_BYTES as usize / PIECE_BYTES;

/// Whole records that are not yet durable.
#[derive(Debug, Clone)]
struct Piece {
    file: u32,
    offset: usize,
    bytes: Bytes,
}

/// What a checkpoint says about a chunk file.
#[derive(Debug)]
pub(crate) struct FileSummary {
    pub(crate) number: u32,
    pub(crate) length: usize,
    pub(crate) live: BTreeMap<Window, u64>,
}

#[derive(Debug)]
pub(crate) struct WriteQueue {
    /// Every file that has a chunk, written or not, in rising order.
    files: Vec<ChunkFile>,
    /// A copy of `files` from the last time that a map or a window changed.
    chunk_files: Arc<ChunkFiles>,
    queued: VecDeque<Piece>,
    queued_bytes: usize,
    /// The piece being filled, and where it starts.
    tail: Vec<u8>,
    tail_file: u32,
    tail_offset: usize,
}

impl WriteQueue {
    /// Goes on after `files`, in a new one.
    pub(crate) fn new(names: NumberedFiles, files: Vec<ChunkFile>, next_file: u32) -> Self {
        let chunk_files = ChunkFiles::new(names, &files);
        Self {
            files,
            chunk_files,
            queued: VecDeque::new(),
            queued_bytes: 0,
            tail: Vec::new(),
            tail_file: next_file,
            tail_offset: 0,
        }
    }

    pub(super) fn chunk_files(&self) -> &Arc<ChunkFiles> {
        &self.chunk_files
    }

    /// The bytes that wait to be written.
    pub(crate) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub(crate) fn chunk_count(&self) -> u64 {
        self.files.iter().flat_map(|file| file.live.values()).sum()
    }

    /// The size of the files that are still needed.
    pub(crate) fn written_bytes(&self) -> usize {
        self.files.iter().map(|file| file.bytes.len()).sum()
    }

    /// The size of the chunks that are in no file yet, queued or not.
    pub(crate) fn unwritten_bytes(&self) -> usize {
        self.queued_bytes + self.tail.len()
    }

    /// How many unflushed chunks each window has in the files before `end`.
    pub(crate) fn chunk_counts(&self, end: u32) -> BTreeMap<Window, u64> {
        let mut counts = BTreeMap::new();
        for (&window, chunks) in self.files.iter().filter(|file| file.number < end).flat_map(|file| &file.live) {
            *counts.entry(window).or_default() += chunks;
        }
        counts
    }

    pub(super) fn windows(&self) -> impl Iterator<Item = Window> {
        self.files.iter().flat_map(|file| file.live.keys().copied())
    }

    pub(super) fn most_windows_in_a_file(&self) -> usize {
        self.files.iter().map(|file| file.live.len()).max().unwrap_or(0)
    }

    /// Adds a chunk, whose data is what `fill` appends, to the chain that ends at `chain`.
    pub(super) fn append(
        &mut self,
        series: SeriesId,
        chain: &mut Option<HeadChunkRef>,
        (encoding, range): (Encoding, TimeRange),
        fill: impl FnOnce(&mut Vec<u8>),
    ) {
        if self.tail_offset == 0 && self.tail.is_empty() {
            self.tail.extend_from_slice(&FileKind::Chunks.header());
            self.files.push(ChunkFile { number: self.tail_file, bytes: Bytes::new(), live: BTreeMap::new() });
        }
        let at = HeadChunkRef::new(self.tail_file, self.tail_offset + self.tail.len());
        // A checkpoint may hold any number, and one past all files would read as the mark of a short header.
        let previous = std::mem::replace(chain, at).filter(|&previous| Some(previous) < at);
        NewRecord { series, previous, encoding, range }.write(&mut self.tail, self.tail_file, fill);
        if let Some(file) = self.files.last_mut() {
            *file.live.entry(Window::of(range.min_ms)).or_default() += 1;
        }
        // Stopping short of the buffer's size keeps the next ordinary chunk from doubling it.
        if self.tail.len() + 2048 > PIECE_BYTES {
            self.queue_tail();
            self.tail.reserve_exact(PIECE_BYTES);
            if self.tail_offset >= FILE_BYTES {
                self.start_file();
            }
        }
    }

    fn queue_tail(&mut self) {
        if !self.tail.is_empty() {
            let (offset, bytes) = (self.tail_offset, Bytes::from(std::mem::take(&mut self.tail)));
            self.tail_offset += bytes.len();
            self.queued_bytes += bytes.len();
            self.queued.push_back(Piece { file: self.tail_file, offset, bytes });
        }
    }

    /// Sends later chunks to a new file, and returns its number.
    pub(crate) fn start_file(&mut self) -> u32 {
        self.queue_tail();
        if self.tail_offset > 0 {
            (self.tail_file, self.tail_offset) = (self.tail_file + 1, 0);
        }
        self.tail_file
    }

    /// The bytes from `at` on, if that chunk is still on the heap.
    pub(super) fn heap_bytes_at(&self, at: HeadChunkRef) -> Option<&[u8]> {
        let place = (at.file(), at.offset());
        if place >= (self.tail_file, self.tail_offset) {
            return self.tail.get(at.offset().checked_sub(self.tail_offset)?..);
        }
        self.queued.front().filter(|first| (first.file, first.offset) <= place)?;
        let position = self.queued.partition_point(|piece| (piece.file, piece.offset) <= place).checked_sub(1)?;
        let piece = &self.queued[position];
        piece.bytes.get(at.offset().checked_sub(piece.offset)?..)
    }

    /// Queues all chunks for writing, and describes the files that are still needed as they will be after that.
    pub(crate) fn summarize(&mut self) -> (Vec<FileSummary>, u32) {
        self.queue_tail();
        let summary = |file: &ChunkFile| {
            let last = self.queued.iter().rfind(|piece| piece.file == file.number);
            let length = last.map_or(file.bytes.len(), |piece| piece.offset + piece.bytes.len());
            FileSummary { number: file.number, length, live: file.live.clone() }
        };
        (self.files.iter().map(summary).collect(), self.tail_file + u32::from(self.tail_offset > 0))
    }

    /// Stops reading the chunks of `windows` in files before `end`, because a block has them. Forgets the files that
    /// are then of no use, but only from the front: chains lead through the others.
    pub(super) fn release(&mut self, windows: &Windows, end: u32) {
        for file in self.files.iter_mut().take_while(|file| file.number < end) {
            file.live.retain(|window, _| !windows.contains(window));
        }
        let unused = self.files.iter().take_while(|file| file.live.is_empty()).count();
        self.files.drain(..unused);
        self.renew_chunk_files();
    }

    fn renew_chunk_files(&mut self) {
        self.chunk_files = ChunkFiles::new(self.chunk_files.names.clone(), &self.files);
    }

    /// Whether the file on disk with this number is one of its own.
    pub(crate) fn has_written(&self, number: u32) -> bool {
        let starts_on_heap = self.queued.iter().map(|piece| (piece.file, piece.offset));
        let mut starts_on_heap = starts_on_heap.chain([(self.tail_file, self.tail_offset)]);
        self.files.iter().any(|file| file.number == number) && starts_on_heap.all(|start| start != (number, 0))
    }

    /// Writes all queued chunks, for a caller that has the head to itself.
    pub(crate) fn write_queued(&mut self, fs: &dyn FileSystem) -> Result<(), StorageError> {
        while let Some(spill) = self.next_spill() {
            self.finish_spill(&spill, spill.write(fs)?);
        }
        Ok(())
    }

    pub(super) fn queued_pieces(&self) -> usize {
        self.queued.len()
    }

    /// The next pieces to write.
    pub(super) fn next_spill(&self) -> Option<Spill> {
        let file = self.queued.front()?.file;
        let pieces = self.queued.iter().take_while(|piece| piece.file == file).take(PIECES_PER_SPILL);
        let names = &self.chunk_files.names;
        Some(Spill { file, dir: names.dir.clone(), path: names.path(file), pieces: pieces.cloned().collect() })
    }

    /// Frees what was written, and reads it from `map` from now on.
    pub(super) fn finish_spill(&mut self, spill: &Spill, map: Bytes) {
        self.queued_bytes -= self.queued.drain(..spill.pieces.len()).map(|piece| piece.bytes.len()).sum::<usize>();
        if let Some(file) = self.files.iter_mut().find(|file| file.number == spill.file) {
            file.bytes = map;
        }
        self.renew_chunk_files();
    }
}

/// Pieces of one file, to be written without a lock.
pub(super) struct Spill {
    file: u32,
    dir: PathBuf,
    path: PathBuf,
    pieces: Vec<Piece>,
}

impl Spill {
    pub(super) fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    /// Makes the pieces durable, and maps the file up to their end.
    pub(super) fn write(&self, fs: &dyn FileSystem) -> Result<Bytes, StorageError> {
        let (path, is_new) = (&self.path, self.pieces.first().is_some_and(|piece| piece.offset == 0));
        let file =
            if is_new { fs.create(path).context("create", path)? } else { fs.open(path).context("open", path)? };
        let mut end = 0;
        for piece in &self.pieces {
            file.write_at(piece.offset as u64, &piece.bytes).context("write", path)?;
            end = piece.offset + piece.bytes.len();
        }
        file.sync().context("sync", path)?;
        if is_new {
            fs.sync_dir(&self.dir).context("sync", &self.dir)?;
        }
        let mut map = fs.map(path).context("map", path)?;
        map.truncate(end);
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::head::chunk_record::Record;

    #[test]
    fn a_chunk_after_an_impossible_chain_is_intact() {
        let mut queue = WriteQueue::new(NumberedFiles::chunks("/data".as_ref()), Vec::new(), 1);
        let mut chain = HeadChunkRef::from_bits(u64::MAX);
        queue.append(SeriesId(3), &mut chain, (Encoding::Xor, TimeRange::new(5, 6)), |out| out.extend(b"data"));
        let (at, bytes) = (chain.unwrap(), queue.heap_bytes_at(chain.unwrap()).unwrap());
        let record = Record::read(bytes, |_| true).unwrap();
        assert_eq!((record.view(bytes).data, record.link.previous(at)), (&b"data"[..], None));
    }
}
