//! Writes a block as a stream, in memory that does not depend on its size.

use super::INDEX_FILE;
use super::chunk_table::ChunkTable;
use super::index::{self, Toc};
use super::pairs::Pair;
use super::segments::SegmentWriter;
use super::series;
use super::sorter::{PostingsSorter, SortedPostings};
use super::symbols::Symbols;
use crate::block::file::checksum;
use crate::block::meta::{Meta, Stats};
use crate::block::output::{Output, TableWriter, write_file};
use crate::block::reader::ChunkMeta;
use crate::block::staging::Staging;
use crate::block::{CHUNKS_DIR, META_FILE, TOMBSTONES_FILE, Tombstones};
use crate::codec::Put;
use crate::error::IoContext;
use crate::settings::BlockSizes;
use crate::yield_pacer::YieldPacer;
use crate::{LabelSet, StorageError};
use crc_fast::{CrcAlgorithm, Digest};
use foldhash::fast::RandomState;
use std::hash::BuildHasher;
use tenantstore_chunks::{ChunkList, TimeRange};

const GUESSES: usize = 4096;
const SERIES_PER_OFFER: u32 = 32;

/// Takes all symbols, and then all series. After an error it is of no use. Dropping it removes its files.
pub(crate) struct BlockWriter {
    index: Output,
    segments: SegmentWriter,
    postings: PostingsSorter,
    symbol_table: TableWriter,
    last_symbol: Option<String>,
    /// Set once the symbols are complete.
    dictionary: Option<Dictionary>,
    /// The labels of the series being written and of the one before. Ids sort as their symbols do.
    labels: Vec<(u32, u32)>,
    last_labels: Vec<(u32, u32)>,
    chunks: ChunkTable,
    body: Vec<u8>,
    stats: Stats,
    range: Option<TimeRange>,
    pacer: YieldPacer,
    /// Last, so that the files are closed before it removes them.
    staging: Staging,
}

/// Finds the ids of symbols in the table that was just written.
struct Dictionary {
    symbols: Symbols,
    /// The offset just past the table.
    end: u64,
    /// The id last found for each hash, which spares most searches.
    guesses: Vec<u32>,
    hasher: RandomState,
}

impl Dictionary {
    fn id(&mut self, text: &str) -> Option<u32> {
        let guess = &mut self.guesses[self.hasher.hash_one(text) as usize % GUESSES];
        if self.symbols.get(*guess) != Some(text) {
            *guess = self.symbols.find(text)?;
        }
        Some(*guess)
    }
}

impl BlockWriter {
    pub(crate) fn create(staging: Staging, sizes: BlockSizes) -> Result<Self, StorageError> {
        let (fs, dir) = (staging.fs(), staging.path());
        fs.create_dir(dir).context("create", dir)?;
        let mut index = Output::starting_with(fs, dir.join(INDEX_FILE), &index::HEADER)?;
        Ok(Self {
            symbol_table: TableWriter::begin(&mut index)?,
            index,
            segments: SegmentWriter::create(fs, dir.join(CHUNKS_DIR), sizes.segment_bytes)?,
            postings: PostingsSorter::new(dir.join("postings.scratch"), sizes.sorted_postings),
            last_symbol: None,
            dictionary: None,
            labels: Vec::new(),
            last_labels: Vec::new(),
            chunks: ChunkTable::new(dir.join("chunks.scratch"), sizes.chunk_list_bytes),
            body: Vec::new(),
            stats: Stats::default(),
            range: None,
            pacer: YieldPacer::new(SERIES_PER_OFFER),
            staging,
        })
    }

    /// About the most that [`Self::finish`] would add to the files, for the postings and for sorting them.
    pub(crate) fn finishing_bytes(&self) -> u64 {
        self.index.len() * 2
    }

    /// Adds a label name or value, which sorts after all earlier ones.
    pub(crate) fn add_symbol(&mut self, symbol: &str) -> Result<(), StorageError> {
        if self.dictionary.is_some() || self.last_symbol.as_deref() >= Some(symbol) {
            return Err(self.index.refusal("symbols must rise, and come before the series"));
        }
        symbol.clone_into(self.last_symbol.get_or_insert_default());
        self.body.clear();
        self.body.put_bytes(symbol.as_bytes());
        self.symbol_table.add(&mut self.index, &self.body)
    }

    /// Adds each symbol of some rising lists once. `go_on` is asked before each, and may end the work.
    pub(crate) fn add_symbol_tables<'s>(
        &mut self,
        tables: Vec<impl Iterator<Item = &'s str>>,
        go_on: impl Fn() -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let mut tables: Vec<_> = tables.into_iter().map(Iterator::peekable).collect();
        while let Some(symbol) = tables.iter_mut().filter_map(|table| table.peek().copied()).min() {
            go_on()?;
            self.add_symbol(symbol)?;
            for table in &mut tables {
                table.next_if_eq(&symbol);
            }
        }
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn add_series(&mut self, labels: &LabelSet, chunks: &ChunkList) -> Result<(), StorageError> {
        self.add_chunks(chunks).and_then(|()| self.end_series(labels))
    }

    /// Adds a series that sorts after all earlier ones, with the chunks that have been added since the last. They are
    /// in time order and do not overlap. A series without chunks is left out.
    pub(crate) fn end_series(&mut self, labels: &LabelSet) -> Result<(), StorageError> {
        self.pacer.step();
        if self.chunks.count() == 0 {
            return Ok(());
        }
        self.look_up(labels)?;

        self.index.align(series::ALIGNMENT)?;
        let id = u32::try_from(self.index.len() / series::ALIGNMENT);
        let id = id.map_err(|_| self.index.refusal("the series exceed 64 GiB"))?;
        self.body.clear();
        series::write_start(&self.labels, self.chunks.count(), &mut self.body);
        let long_list = self.chunks.take(self.staging.fs(), &mut self.body)?;
        self.write_entry(long_list.as_deref().unwrap_or_default())?;

        for label in self.labels.iter().copied().map(Some).chain([None]) {
            self.postings.add(self.staging.fs(), label, id)?;
        }
        self.stats.num_series += 1;
        Ok(())
    }

    /// Writes an entry whose body is `self.body` and then `rest`.
    fn write_entry(&mut self, rest: &[u8]) -> Result<(), StorageError> {
        let held = self.body.len();
        self.body.put_uvarint((held + rest.len()) as u64);
        let (body, length) = self.body.split_at(held);
        let mut sum = checksum(body);
        if !rest.is_empty() {
            let (first, second) = (sum.into(), checksum(rest).into());
            sum = crc_fast::checksum_combine(CrcAlgorithm::Crc32Iscsi, first, second, rest.len() as u64) as u32;
        }
        [length, body].into_iter().chain(rest.chunks(64 << 10)).try_for_each(|part| self.index.write(part))?;
        self.index.write(&sum.to_be_bytes())
    }

    fn look_up(&mut self, labels: &LabelSet) -> Result<(), StorageError> {
        let dictionary = match &mut self.dictionary {
            Some(dictionary) => dictionary,
            none => {
                self.symbol_table.end(&mut self.index)?;
                let written = self.index.read_back(self.staging.fs())?;
                let symbols = Symbols::load(&written, index::HEADER.len() as u64)?;
                let hasher = RandomState::default();
                none.insert(Dictionary { symbols, end: written.len(), guesses: vec![0; GUESSES], hasher })
            }
        };
        std::mem::swap(&mut self.labels, &mut self.last_labels);
        self.labels.clear();
        for (name, value) in labels.iter() {
            let ids = dictionary.id(name).zip(dictionary.id(value));
            self.labels.push(ids.ok_or_else(|| self.index.refusal("a label is not among the symbols"))?);
        }
        if self.stats.num_series > 0 && self.labels <= self.last_labels {
            return Err(self.index.refusal("series must rise"));
        }
        Ok(())
    }

    pub(crate) fn add_chunks(&mut self, chunks: &ChunkList) -> Result<(), StorageError> {
        for chunk in chunks.iter() {
            let TimeRange { min_ms, max_ms } = chunk.range;
            if max_ms < min_ms || self.chunks.last().is_some_and(|last| min_ms <= last.range.max_ms) {
                return Err(self.index.refusal("the chunks of a series must be in order and must not overlap"));
            }
            let place = self.segments.add(self.staging.fs(), chunk)?;
            self.chunks.add(self.staging.fs(), ChunkMeta { range: chunk.range, place })?;
            self.stats.count(chunk);
            let known = self.range.unwrap_or(chunk.range);
            self.range = Some(TimeRange::new(known.min_ms.min(min_ms), known.max_ms.max(max_ms)));
        }
        Ok(())
    }

    /// Completes the files and makes them durable, with the range and statistics filled into `meta`. Returns their
    /// folder, or `None` if there was no series.
    pub(crate) fn finish(self, meta: Meta) -> Result<Option<Staging>, StorageError> {
        let Self { staging, mut index, .. } = self;
        let (Some(dictionary), Some(range)) = (self.dictionary, self.range) else { return Ok(None) };
        let (fs, dir) = (staging.fs(), staging.path());
        self.segments.finish(fs)?;

        let postings = self.postings.finish(fs)?;
        // As in Prometheus, the table of contents points before the padding.
        let lists = index.len();
        index.align(index::LIST_ALIGNMENT)?;
        let first_list = index.len();
        write_lists(&mut index, &postings)?;
        let pairs = index.len();
        write_pairs(&mut index, &postings, &dictionary.symbols, first_list)?;
        let symbols = index::HEADER.len() as u64;
        index.write(
            &Toc { symbols, series: dictionary.end, label_indices: lists, label_table: pairs, lists, pairs }.encode(),
        )?;
        index.finish()?;

        Tombstones::default().write(fs, &dir.join(TOMBSTONES_FILE))?;
        write_file(fs, &dir.join(META_FILE), &meta.with_contents(range, self.stats).encode())?;
        fs.sync_dir(dir).context("sync", dir)?;
        Ok(Some(staging))
    }
}

fn id_bytes(parts: &[&[u8]]) -> u64 {
    parts.iter().map(|part| part.len() as u64).sum()
}

fn write_lists(index: &mut Output, postings: &SortedPostings) -> Result<(), StorageError> {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    postings.for_each(|_, parts| {
        let length = u32::try_from(id_bytes(parts) + 4).map_err(|_| index.refusal("a postings list exceeds 4 GiB"))?;
        index.write(&length.to_be_bytes())?;
        for part in [&(length / 4 - 1).to_be_bytes()[..]].iter().chain(parts) {
            digest.update(part);
            index.write(part)?;
        }
        index.write(&(digest.finalize_reset() as u32).to_be_bytes())
    })
}

/// The lists lie one after another from `list_offset`, so a second pass gives their offsets again.
fn write_pairs(
    index: &mut Output,
    postings: &SortedPostings,
    symbols: &Symbols,
    mut list_offset: u64,
) -> Result<(), StorageError> {
    let mut table = TableWriter::begin(index)?;
    let mut entry = Vec::new();
    postings.for_each(|label, parts| {
        let texts = label.map_or(Some(("", "")), |(name, value)| symbols.get(name).zip(symbols.get(value)));
        let (name, value) = texts.ok_or_else(|| index.refusal("the symbols changed after they were written"))?;
        entry.clear();
        Pair { name, value, list_offset }.write(&mut entry);
        // A length, a count and a checksum surround the ids.
        list_offset += id_bytes(parts) + 12;
        table.add(index, &entry)
    })?;
    table.end(index)
}
