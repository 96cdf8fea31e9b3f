//! A full check of a block: every byte is under a checksum or is padding, and the parts agree with each other.

use super::PrometheusReader;
use super::index::{self, Index, Toc};
use super::segments::{self, Frame};
use super::series::{self, SeriesEntry};
use crate::block::file::MappedFile;
use crate::block::meta::Stats;
use crate::block::reader::{Advance, BlockChunkRef, Checked, ChunkMeta, Flaw};
use crate::block::{Block, TOMBSTONES_FILE};
use crate::{Damage, StorageError};
use foldhash::quality::RandomState;
use std::hash::BuildHasher;
use tenantstore_chunks::{ChunkList, ChunkView, Encoding, Merger, TimeRange};

/// Series between two reports of progress.
const SERIES_PER_STEP: u64 = 4096;

/// What ends a check of the contents.
enum Halt {
    Flaw(Flaw),
    Asked(StorageError),
}

impl From<Damage> for Halt {
    fn from(damage: Damage) -> Self {
        Self::Flaw(Flaw::Damage(damage))
    }
}

/// See [`Block::check`].
pub(super) fn check(
    reader: &PrometheusReader,
    block: &Block,
    advance: &mut Advance<'_>,
) -> Result<Checked, StorageError> {
    let framing = reader.segments.files().iter().map(check_frames).chain([check_sections(&reader.index)]);
    let flaws: Vec<Flaw> = framing.filter_map(Result::err).map(Flaw::Damage).collect();
    if !flaws.is_empty() {
        return Ok(Err(flaws));
    }
    match Contents::new(reader, block).check(advance) {
        Ok(stats) => Ok(Ok(stats)),
        Err(Halt::Flaw(flaw)) => Ok(Err(vec![flaw])),
        Err(Halt::Asked(error)) => Err(error),
    }
}

fn check_frames(segment: &MappedFile) -> Result<(), Damage> {
    segments::check_header(segment)?;
    let mut offset = segments::HEADER.len() as u64;
    while offset < segment.len() {
        offset = Frame::read(segment, offset)?.end;
    }
    Ok(())
}

fn check_padding(file: &MappedFile, from: u64, to: u64) -> Result<(), Damage> {
    let padding = to.checked_sub(from).and_then(|length| file.at(from).take(length));
    let is_blank = padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0));
    is_blank.then_some(()).ok_or_else(|| file.damage(from, "something other than padding lies between two parts"))
}

/// Walks the index from its first byte to its last.
fn check_sections(index: &Index) -> Result<(), Damage> {
    let (file, toc) = (index.file(), index.toc());
    let end_of_section = |start: u64| file.section(start).map(|body| start + body.len() as u64 + 8);
    check_padding(file, index::HEADER.len() as u64, toc.symbols)?;
    let mut offset = end_of_section(toc.symbols)?;
    for entry in index.all_series() {
        let entry = entry?;
        check_padding(file, offset, series::offset_of(entry.id()))?;
        offset = entry.end();
    }
    let end = file.len().saturating_sub(Toc::BYTES);
    while offset < end {
        let is_table = offset == toc.label_table || offset == toc.pairs;
        let start = if is_table { offset } else { offset.next_multiple_of(index::LIST_ALIGNMENT) };
        check_padding(file, offset, start)?;
        offset = end_of_section(start)?;
    }
    check_padding(file, offset, end)
}

/// The state of a pass over the series.
struct Contents<'b> {
    reader: &'b PrometheusReader,
    block: &'b Block,
    hasher: RandomState,
    /// The sum of the hashes of every name, value and series. The postings must give the same.
    postings_sum: u64,
    stats: Stats,
    tombstones: u64,
    unread: BlockChunkRef,
    one_chunk: ChunkList,
    merger: Merger,
}

impl<'b> Contents<'b> {
    fn new(reader: &'b PrometheusReader, block: &'b Block) -> Self {
        Self {
            reader,
            block,
            hasher: RandomState::default(),
            postings_sum: 0,
            stats: Stats::default(),
            tombstones: 0,
            unread: BlockChunkRef::default(),
            one_chunk: ChunkList::default(),
            merger: Merger::default(),
        }
    }

    fn check(mut self, advance: &mut Advance<'_>) -> Result<Stats, Halt> {
        let index = &self.reader.index;
        let (mut labels, mut previous) = (Vec::new(), Vec::new());
        for entry in index.all_series() {
            let entry = entry?;
            if self.stats.num_series.is_multiple_of(SERIES_PER_STEP) {
                let toc = index.toc();
                let done = series::offset_of(entry.id()) - toc.series;
                advance(done * 1000 / (toc.series_end() - toc.series)).map_err(Halt::Asked)?;
            }
            labels.clear();
            self.block.labels(entry.id(), |name, value| labels.push((name, value)))?;
            if self.stats.num_series > 0 && labels <= previous {
                return Err(entry.damage("a series is out of order").into());
            }
            for &(name, value) in labels.iter().chain(&[("", "")]) {
                self.postings_sum = self.postings_sum.wrapping_add(self.hasher.hash_one((name, value, entry.id())));
            }
            std::mem::swap(&mut labels, &mut previous);
            self.check_chunks(&entry)?;
            self.stats.num_series += 1;
            self.tombstones += self.block.tombstones.of(entry.id()).len() as u64;
        }
        self.check_postings()?;
        self.check_totals()?;
        Ok(self.stats)
    }

    fn check_chunks(&mut self, entry: &SeriesEntry<'_>) -> Result<(), Halt> {
        let (segments, bounds) = (&self.reader.segments, self.block.range());
        let (mut chunks, mut last_ms) = (entry.chunk_metas()?, None);
        while let Some(ChunkMeta { range, place }) = chunks.next(self.reader.index.file())? {
            if last_ms >= Some(range.min_ms) {
                return Err(entry.damage("the chunks of a series overlap or are out of order").into());
            }
            if !bounds.contains(range.min_ms) || !bounds.contains(range.max_ms) {
                return Err(entry.damage("a chunk lies outside the time range of its block").into());
            }
            last_ms = Some(range.max_ms);
            let Frame { encoding, data, .. } = segments.frame(place, &mut self.unread)?;
            let encoding = Encoding::try_from(encoding)
                .map_err(|error| Halt::Flaw(Flaw::Encoding(encoding, segments.damage(place, error))))?;
            let chunk = ChunkView { encoding, range, data };
            self.one_chunk.clear();
            self.one_chunk.push(chunk);
            let decoded = self.merger.for_each(&self.one_chunk, TimeRange::ALL, |_| ());
            decoded.map_err(|error| segments.damage(place, error))?;
            self.stats.count(chunk);
        }
        Ok(())
    }

    fn check_postings(&self) -> Result<(), Damage> {
        let index = &self.reader.index;
        let mut sum = 0u64;
        for pair in index.pairs()?.iter() {
            let list = index.list(pair)?;
            if !list.clone().is_sorted() {
                return Err(index.file().damage(pair.list_offset, "a postings list is out of order"));
            }
            sum = list.fold(sum, |sum, id| sum.wrapping_add(self.hasher.hash_one((pair.name, pair.value, id))));
        }
        let agree = (sum == self.postings_sum).then_some(());
        agree.ok_or_else(|| index.file().damage(index.toc().lists, "the postings differ from the labels of the series"))
    }

    fn check_totals(&self) -> Result<(), Damage> {
        let (dir, meta) = (self.block.dir(), self.block.meta());
        if self.tombstones != self.block.tombstones.len() {
            return Err(Damage::new(&dir.join(TOMBSTONES_FILE), 0, "a tombstone names no series"));
        }
        // Nothing that is read depends on the statistics, so those of other programs are not held against a block.
        if meta.is_ours() && meta.stats() != self.stats {
            return Err(Damage::new(&Block::meta_path(dir), 0, "its statistics differ from what the block holds"));
        }
        Ok(())
    }
}
