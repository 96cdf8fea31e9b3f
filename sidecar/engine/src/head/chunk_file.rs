//! The records of the files that full chunks are moved to.
//!
//! Each record points at the one before it in its series, so a series needs eight bytes of memory however many full
//! chunks it has.

use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::error::Damage;
use crate::format::{HEADER_BYTES, NumberedFiles, checksum};
use crate::window::Window;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};
use tenantstore_chunks::{ChunkView, Encoding, TimeRange};

/// Where a full chunk lies: 32 bits of file number, then 32 bits of offset. Later chunks have higher references.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HeadChunkRef(NonZeroU64);

impl HeadChunkRef {
    pub(super) fn new(file: u32, offset: usize) -> Option<Self> {
        Self::from_bits(u64::from(file) << 32 | offset as u64)
    }

    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    pub(super) fn bits(reference: Option<Self>) -> u64 {
        reference.map_or(0, |reference| reference.0.get())
    }

    pub(super) fn file(self) -> u32 {
        (self.0.get() >> 32) as u32
    }

    pub(super) fn offset(self) -> usize {
        self.0.get() as u32 as usize
    }
}

pub(crate) const RECORD_HEADER_BYTES: usize = 33;

/// The header of one record.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    series: SeriesId,
    pub(super) previous: Option<HeadChunkRef>,
    pub(super) range: TimeRange,
    encoding: Encoding,
    data_bytes: usize,
}

impl Record {
    /// Appends a record whose data is what `fill` appends. `range` lies within one window.
    pub(super) fn write(
        out: &mut Vec<u8>,
        (series, previous): (SeriesId, Option<HeadChunkRef>),
        (encoding, range): (Encoding, TimeRange),
        fill: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = out.len();
        out.extend_from_slice(&[0; RECORD_HEADER_BYTES]);
        fill(out);
        let record = &mut out[start..];
        let data_bytes = (record.len() - RECORD_HEADER_BYTES) as u32;
        record[4..8].copy_from_slice(&series.0.to_le_bytes());
        record[8..16].copy_from_slice(&HeadChunkRef::bits(previous).to_le_bytes());
        record[16..24].copy_from_slice(&range.min_ms.to_le_bytes());
        record[24..28].copy_from_slice(&(range.max_ms.abs_diff(range.min_ms) as u32).to_le_bytes());
        record[28..32].copy_from_slice(&data_bytes.to_le_bytes());
        record[32] = encoding as u8;
        let sum = checksum(&record[4..]);
        record[..4].copy_from_slice(&sum.to_le_bytes());
    }

    /// The record that `bytes` start with, if it is intact and `wanted` accepts its series.
    #[inline]
    pub(super) fn read(bytes: &[u8], wanted: impl FnOnce(SeriesId) -> bool) -> Option<Self> {
        let word = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
        let long = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes);
        let series = Some(SeriesId(word(4)?)).filter(|&series| wanted(series))?;
        let (min_ms, data_bytes) = (long(16)? as i64, word(28)? as usize);
        let range = TimeRange::new(min_ms, min_ms.checked_add(word(24)?.into())?);
        let encoding = Encoding::try_from(*bytes.get(32)?).ok()?;
        (Window::of(range.min_ms) == Window::of(range.max_ms)
            && checksum(bytes.get(4..RECORD_HEADER_BYTES + data_bytes)?) == word(0)?)
        .then_some(Self { series, previous: HeadChunkRef::from_bits(long(8)?), range, encoding, data_bytes })
    }

    /// Where the record that `bytes` start with says that its chain goes on. That is only good for a guess.
    #[inline]
    pub(super) fn unchecked_previous(bytes: &[u8]) -> Option<HeadChunkRef> {
        HeadChunkRef::from_bits(u64::from_le_bytes(*bytes.get(8..)?.first_chunk()?))
    }

    /// The chunk, given the bytes that this header was read from.
    pub(super) fn view<'a>(&self, bytes: &'a [u8]) -> ChunkView<'a> {
        ChunkView { encoding: self.encoding, range: self.range, data: &bytes[RECORD_HEADER_BYTES..][..self.data_bytes] }
    }
}

/// Goes through a file. Yields the offset of each record and of each damaged stretch, with the record.
fn records(file: &[u8]) -> impl Iterator<Item = (usize, Option<Record>)> {
    let mut offset = HEADER_BYTES;
    let read = |offset: usize| Record::read(&file[offset..], |_| true);
    std::iter::from_fn(move || {
        let start = Some(offset).filter(|&start| start < file.len())?;
        let record = read(start);
        offset = match record {
            Some(record) => start + RECORD_HEADER_BYTES + record.data_bytes,
            None => (start + 1..file.len()).find(|&next| read(next).is_some()).unwrap_or(file.len()),
        };
        Some((start, record))
    })
}

/// The window of each intact record of a file, and the offset at which each damaged stretch starts.
pub(crate) fn scan(file: &[u8]) -> impl Iterator<Item = Result<Window, usize>> {
    records(file).map(|(offset, record)| record.map(|record| Window::of(record.range.min_ms)).ok_or(offset))
}

pub(crate) const BAD_CHUNK: &str = "a chunk fails its checksum";

/// The durable part of a chunk file.
#[derive(Debug, Clone)]
pub(crate) struct ChunkFile {
    pub(crate) number: u32,
    pub(crate) bytes: Bytes,
    /// How many chunks of each window are in no block yet. The chunks of other windows are no longer read.
    pub(crate) live: BTreeMap<Window, u64>,
}

impl ChunkFile {
    /// The times of the chunks that are still read.
    pub(crate) fn range(&self) -> Option<TimeRange> {
        let ((first, _), (last, _)) = self.live.first_key_value().zip(self.live.last_key_value())?;
        Some(TimeRange::new(first.range().min_ms, last.range().max_ms))
    }
}

/// The chunk files at one moment. Readers walk it without a lock, since its pages may have to come from the disk.
#[derive(Debug)]
pub(super) struct ChunkFiles {
    pub(super) names: NumberedFiles,
    pub(super) files: Vec<ChunkFile>,
    /// Every intact record, sorted. It is built when damage first breaks a chain.
    by_series: OnceLock<Vec<(SeriesId, HeadChunkRef)>>,
}

impl ChunkFiles {
    pub(super) fn new(names: NumberedFiles, files: &[ChunkFile]) -> Arc<Self> {
        Arc::new(Self { names, files: files.to_vec(), by_series: OnceLock::new() })
    }

    fn file(&self, number: u32) -> Option<&ChunkFile> {
        self.files.binary_search_by_key(&number, |file| file.number).ok().map(|position| &self.files[position])
    }

    pub(super) fn bytes_at(&self, at: HeadChunkRef) -> &[u8] {
        self.file(at.file()).and_then(|file| file.bytes.get(at.offset()..)).unwrap_or_default()
    }

    /// Visits the live chunks of a series from `next` backwards.
    pub(super) fn walk(
        &self,
        series: SeriesId,
        mut next: Option<HeadChunkRef>,
        reports: &dyn DamageSink,
        mut visit: impl FnMut(HeadChunkRef, Record),
    ) {
        // Files are removed oldest first, so a chain that leaves the files has ended.
        while let Some(at) = next.filter(|at| self.files.first().is_some_and(|first| at.file() >= first.number)) {
            let Some(record) = Record::read(self.bytes_at(at), |own| own == series) else {
                let damage = Damage::new(&self.names.path(at.file()), at.offset() as u64, BAD_CHUNK);
                reports.report(damage.during(self.file(at.file()).and_then(ChunkFile::range)));
                next = self.search_before(series, at);
                continue;
            };
            if self.file(at.file()).is_some_and(|file| file.live.contains_key(&Window::of(record.range.min_ms))) {
                visit(at, record);
            }
            next = record.previous.filter(|&previous| previous < at);
        }
    }

    /// Finds where a chain goes on past a damaged record. An earlier owner of the series number may turn up, but all
    /// of its chunks were flushed before it was evicted, so none of them is live.
    #[cold]
    fn search_before(&self, series: SeriesId, damaged: HeadChunkRef) -> Option<HeadChunkRef> {
        let by_series = self.by_series.get_or_init(|| {
            let mut all = Vec::new();
            for file in &self.files {
                let entry = |(offset, record): (usize, Option<Record>)| {
                    Some((record?.series, HeadChunkRef::new(file.number, offset)?))
                };
                all.extend(records(&file.bytes).filter_map(entry));
            }
            all.sort_unstable();
            all
        });
        let earlier = &by_series[..by_series.partition_point(|&entry| entry < (series, damaged))];
        earlier.last().filter(|(own, _)| *own == series).map(|&(_, at)| at)
    }
}
