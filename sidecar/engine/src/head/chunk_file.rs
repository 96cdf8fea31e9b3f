//! The files that full chunks are moved to, and the chains of records that lead through them.

use super::chunk_record::{HeadChunkRef, Record};
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::error::Damage;
use crate::format::{HEADER_BYTES, NumberedFiles};
use crate::window::Window;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use tenantstore_chunks::TimeRange;

/// Goes through a file. Yields the offset of each record and of each damaged stretch, with the record.
fn records(file: &[u8]) -> impl Iterator<Item = (usize, Option<Record>)> {
    let mut offset = HEADER_BYTES;
    let read = |offset: usize| Record::read(&file[offset..], |_| true);
    std::iter::from_fn(move || {
        let start = Some(offset).filter(|&start| start < file.len())?;
        let record = read(start);
        offset = match record {
            Some(record) => start + record.bytes(),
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
            next = record.link.previous(at);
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
