//! The chunks that one series has in the head at one moment, left where they are mapped.

use super::HeadView;
use super::chunk_file::{BAD_CHUNK, ChunkFiles};
use super::chunk_record::{HeadChunkRef, Link, Record};
use super::data::Data;
use super::gather::push_unfinished;
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::error::Damage;
use parking_lot::RwLockReadGuard;
use std::sync::Arc;
use tenantstore_chunks::{ChunkHandle, ChunkList, ChunkView, Histogram, TimeRange};

/// Ranks count down from here, since the number of chunks is known only after the walk.
const LAST_RANK: u64 = (1 << 39) - 1;
/// What a copied chunk takes beside its data.
const ENTRY_BYTES: usize = 40;

/// It holds no lock, and later commits and flushes do not change it.
pub(crate) struct HeadChunks {
    chunk_files: Arc<ChunkFiles>,
    mapped: Mapped,
    /// Copies of the chunks that were not in a file yet, in order of precedence. They rank after the mapped ones.
    copied: ChunkList,
}

enum Mapped {
    /// The chain of a series from its last mapped chunk: what overlaps `range`, in the files before `end_file`.
    Chain { id: SeriesId, last: Option<HeadChunkRef>, range: TimeRange, end_file: u32 },
    /// In order of precedence.
    Listed(Vec<HeadChunkRef>),
}

impl HeadChunks {
    /// All chunks of a series that overlap `range`. Before any is copied, `reserve` hears about how many bytes that takes.
    pub(crate) fn all<E>(
        data: RwLockReadGuard<'_, Data>,
        seen_by: &HeadView,
        id: SeriesId,
        range: TimeRange,
        reserve: impl FnOnce(usize) -> Result<(), E>,
    ) -> Result<Self, E> {
        let series = &data.series[id.slot()];
        let view = |at, record: Record| record.view(data.write_queue.heap_bytes_at(at).unwrap_or_default());
        let (mut count, mut data_bytes) = (0, 0);
        let last = data.walk_heap(id, |at, record| {
            if record.range.overlaps(range) {
                (count, data_bytes) = (count + 1, data_bytes + view(at, record).data.len());
            }
        });
        reserve(data_bytes + count * (ENTRY_BYTES + size_of::<ChunkView<'_>>()) + 2 * series.open_bytes())?;

        let (mut full, mut unfinished) = (Vec::with_capacity(count), ChunkList::default());
        data.walk_heap(id, |at, record| full.extend(record.range.overlaps(range).then(|| view(at, record))));
        push_unfinished(series, range, &mut Histogram::default(), &mut unfinished);
        let mut copied = ChunkList::default();
        copied.reserve_exact(count + unfinished.len(), data_bytes + unfinished.bytes());
        full.into_iter()
            .rev()
            .chain(unfinished.iter().filter(|chunk| chunk.range.overlaps(range)))
            .for_each(|chunk| copied.push(chunk));
        let mapped = Mapped::Chain { id, last, range, end_file: u32::MAX };
        Ok(Self { chunk_files: seen_by.files(&data), mapped, copied })
    }

    /// Only the chunks in files before `end_file`, all of which must have been written.
    pub(crate) fn before_file(data: &Data, id: SeriesId, range: TimeRange, end_file: u32) -> Self {
        let mapped = Mapped::Chain { id, last: data.walk_heap(id, |_, _| ()), range, end_file };
        Self { chunk_files: Arc::clone(data.write_queue.chunk_files()), mapped, copied: ChunkList::default() }
    }

    /// Chunks on `chunk_files`, given in order of precedence.
    pub(super) fn listed(chunk_files: Arc<ChunkFiles>, chunks: Vec<HeadChunkRef>) -> Self {
        Self { chunk_files, mapped: Mapped::Listed(chunks), copied: ChunkList::default() }
    }

    /// Visits each chunk, from the one stored last to the one stored first.
    pub(crate) fn walk_backwards(&self, reports: &dyn DamageSink, mut visit: impl FnMut(ChunkHandle)) {
        let mut rank = LAST_RANK;
        let mut offer = |chunk: ChunkView<'_>, place| {
            visit(ChunkHandle::new(chunk, rank, place));
            rank -= 1;
        };
        self.copied.iter().enumerate().rev().for_each(|(index, chunk)| offer(chunk, index as u64));
        let mut offer =
            |at, record: Record| offer(record.view(self.chunk_files.bytes_at(at)), HeadChunkRef::bits(Some(at)));
        match &self.mapped {
            &Mapped::Chain { id, last, range, end_file } => self.chunk_files.walk(id, last, reports, |at, record| {
                if at.file() < end_file && record.range.overlaps(range) {
                    offer(at, record);
                }
            }),
            Mapped::Listed(chunks) => {
                for &at in chunks.iter().rev() {
                    match Record::read(self.chunk_files.bytes_at(at), |_| true) {
                        Some(record) => offer(at, record),
                        None => reports.report(self.damage(BAD_CHUNK)),
                    }
                }
            }
        }
    }

    pub(crate) fn data(&self, chunk: &ChunkHandle) -> &[u8] {
        // A caller may have put bits of its own above the rank.
        if LAST_RANK - (chunk.rank & LAST_RANK) < self.copied.len() as u64 {
            return self.copied.get(chunk.place as usize).data;
        }
        let record = HeadChunkRef::from_bits(chunk.place).map(|at| self.chunk_files.bytes_at(at)).unwrap_or_default();
        Link::of(record)
            .and_then(|link| record.get(link.header_bytes()..)?.get(..chunk.len as usize))
            .unwrap_or_default()
    }

    /// Damage in one of its chunks.
    pub(crate) fn damage(&self, problem: impl ToString) -> Damage {
        let ranges = self
            .chunk_files
            .files
            .iter()
            .filter_map(|file| file.range())
            .chain(self.copied.iter().map(|chunk| chunk.range));
        let range = ranges.reduce(|a, b| TimeRange::new(a.min_ms.min(b.min_ms), a.max_ms.max(b.max_ms)));
        Damage::new(&self.chunk_files.names.dir, 0, problem).during(range)
    }
}
