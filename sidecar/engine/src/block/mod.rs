//! Blocks: folders that hold the samples of a range of time, and never change but for their tombstones.
//!
//! A [`Block`] has `meta.json` and the tombstones itself, and reads the rest through the [`BlockReader`] of its format.

mod check;
mod chunk_table;
mod chunks;
mod copying;
mod dense;
mod file;
mod meta;
mod output;
mod prometheus;
mod reader;
mod runs;
mod segments;
mod sorter;
mod staging;
mod symbols;
#[cfg(test)]
pub(crate) mod tests;
mod tombstones;
mod writer;

pub(crate) use chunks::BlockChunks;
pub use copying::is_block_file;
pub(crate) use meta::Meta;
pub(crate) use reader::Flaw;
pub(crate) use runs::{Run, RunWriter};
pub(crate) use staging::{Staging, Trash};
pub(crate) use tombstones::{Tombstone, Tombstones};
pub(crate) use writer::BlockWriter;

use crate::damage::DamageSink;
use crate::error::{Damage, IoContext, StorageError};
use crate::fs::FileSystem;
use crate::labels::LabelSet;
use crate::postings;
use crate::query::{Query, Rename};
use crate::settings::BlockFormat;
use bytes::Bytes;
use dense::DenseReader;
use file::MappedFile;
use parking_lot::Mutex;
use prometheus::PrometheusReader;
use reader::{Admit, Advance, BlockChunkRef, BlockReader, Checked, ChunkMeta};
use roaring::RoaringBitmap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, Merger, TimeRange};

const META_FILE: &str = "meta.json";
const TOMBSTONES_FILE: &str = "tombstones";
const INDEX_FILE: &str = "index";
const CHUNKS_DIR: &str = "chunks";
const MAX_KNOWN_LABELS: usize = 16;

/// A block with the tombstones that it had at one moment. It stays readable after its folder is removed. Series are
/// named by ids that rise in the order of their labels.
pub(crate) struct Block {
    dir: PathBuf,
    meta: Arc<Meta>,
    meta_bytes: u64,
    reader: Arc<dyn BlockReader>,
    /// The size of the reader's files.
    data_bytes: u64,
    tombstones: Tombstones,
    /// The first few answers of [`Self::has_label`]. Every query asks about the same names.
    known_labels: Mutex<Vec<(Box<str>, bool)>>,
}

impl Block {
    /// Fails with [`StorageError::Damaged`] if a file is missing or unusable.
    pub(crate) fn open(fs: &dyn FileSystem, dir: &Path) -> Result<Self, StorageError> {
        let meta_file = MappedFile::open(fs, dir.join(META_FILE))?;
        let meta = Meta::parse(&meta_file)?;
        let reader: Arc<dyn BlockReader> = match meta.format() {
            BlockFormat::Dense => Arc::new(DenseReader::open(fs, dir)?),
            BlockFormat::Prometheus => Arc::new(PrometheusReader::open(fs, dir)?),
        };
        // Blocks that come from a bucket have no tombstones file.
        let tombstones = match MappedFile::open(fs, dir.join(TOMBSTONES_FILE)) {
            Err(StorageError::Damaged(_)) if !meta.is_ours() => Tombstones::default(),
            file => Tombstones::parse(&file?)?,
        };
        let data_bytes = reader.segments().files().iter().chain([reader.index_file()]).map(MappedFile::len).sum();
        Ok(Self {
            dir: dir.to_owned(),
            meta: Arc::new(meta),
            meta_bytes: meta_file.len(),
            reader,
            data_bytes,
            tombstones,
            known_labels: Mutex::default(),
        })
    }

    /// The path of the file whose absence makes `dir` no block.
    pub(crate) fn meta_path(dir: &Path) -> PathBuf {
        dir.join(META_FILE)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn meta(&self) -> &Meta {
        &self.meta
    }

    /// The times that the block's samples lie in.
    pub(crate) fn range(&self) -> TimeRange {
        self.meta.range()
    }

    pub(crate) fn file_lengths(&self) -> impl Iterator<Item = u64> {
        self.files().map(|(_, file)| file.len()).chain([self.meta_bytes, self.tombstones.file_bytes()])
    }

    /// The files of chunks and then the index, each with its path in the block.
    fn files(&self) -> impl Iterator<Item = (String, &MappedFile)> {
        let segments = self.reader.segments().files().iter().enumerate();
        let named = segments.map(|(number, file)| (format!("{CHUNKS_DIR}/{}", segments::file_name(number)), file));
        named.chain([(INDEX_FILE.to_owned(), self.reader.index_file())])
    }

    /// The contents of [those](Self::files).
    pub(crate) fn large_files(&self) -> impl Iterator<Item = (String, Bytes)> {
        self.files().map(|(name, file)| (name, file.bytes().clone()))
    }

    /// The size of all files.
    pub(crate) fn bytes(&self) -> u64 {
        self.data_bytes + self.meta_bytes + self.tombstones.file_bytes()
    }

    /// The free space that rewriting the block may take. Sorting postings needs up to about the index's size again.
    pub(crate) fn rewrite_bytes(&self) -> u64 {
        self.bytes() + self.reader.index_file().len()
    }

    pub(crate) fn tombstones(&self) -> &Tombstones {
        &self.tombstones
    }

    /// The series that the query's selectors match, at any time. It fails if no series' labels could be read.
    pub(crate) fn matching<'a>(&'a self, query: &Query, admit: &'a mut Admit<'a>) -> Result<RoaringBitmap, Damage> {
        let matching = postings::resolve(&mut *self.reader.postings(admit), &query.selectors, &query.external_labels)?;
        if !matching.is_empty() {
            self.reader.symbols()?;
        }
        Ok(matching)
    }

    /// Whether the series has a chunk whose part in `range` is not wholly deleted.
    pub(crate) fn overlaps(&self, series: u32, range: TimeRange) -> Result<bool, Damage> {
        self.read_series(series, range, None)
    }

    /// Like [`Self::overlaps`], and replaces `labels` by the series'.
    pub(crate) fn labels_if_in(&self, series: u32, range: TimeRange, labels: &mut LabelSet) -> Result<bool, Damage> {
        labels.clear();
        self.read_series(series, range, Some(&mut |name, value| labels.push(name, value)))
    }

    fn read_series<'b>(
        &'b self,
        series: u32,
        range: TimeRange,
        labels: Option<&mut dyn FnMut(&'b str, &'b str)>,
    ) -> Result<bool, Damage> {
        let (own, deleted) = (self.range(), self.tombstones.of(series));
        if deleted.is_empty() && range.contains(own.min_ms) && range.contains(own.max_ms) {
            return labels.map_or(Ok(()), |labels| self.reader.read_series(series, Some(labels), None)).map(|()| true);
        }
        let mut found = false;
        let mut note = |chunk: ChunkMeta| found |= tombstones::leaves_any(&deleted, chunk.range, range);
        self.reader.read_series(series, labels, Some(&mut note))?;
        Ok(found)
    }

    /// Visits the times that each chunk of the series covers, deleted or not.
    pub(crate) fn chunk_ranges(&self, series: u32, mut visit: impl FnMut(TimeRange)) -> Result<(), Damage> {
        self.reader.read_series(series, None, Some(&mut |chunk| visit(chunk.range)))
    }

    /// Visits the series' names and values, in order of name.
    pub(crate) fn labels<'b>(&'b self, series: u32, mut visit: impl FnMut(&'b str, &'b str)) -> Result<(), Damage> {
        self.reader.read_series(series, Some(&mut visit), None)
    }

    /// Replaces `labels` by the series'.
    pub(crate) fn read_labels(&self, series: u32, labels: &mut LabelSet) -> Result<(), Damage> {
        labels.clear();
        self.labels(series, |name, value| labels.push(name, value))
    }

    /// Appends the series' chunks that reach into `range`, without deleted samples, until `out` overflows. A damaged
    /// one is left out.
    pub(crate) fn chunks(
        &self,
        series: u32,
        range: TimeRange,
        merger: &mut Merger,
        out: &mut ChunkList,
        sink: &dyn DamageSink,
    ) {
        let (reader, deleted, mut unread) = (&*self.reader, self.tombstones.of(series), BlockChunkRef::default());
        merger.with_buffer(|merger, buffer| {
            let mut copy = |meta: ChunkMeta| {
                if out.has_overflowed() || !tombstones::leaves_any(&deleted, meta.range, range) {
                    return;
                }
                match reader.chunk(meta, &mut unread, buffer) {
                    Ok(chunk) if deleted.is_empty() || !out.has_capacity_for(chunk) => out.push(chunk),
                    Ok(chunk) => merger
                        .push_without(chunk, &deleted, out)
                        .unwrap_or_else(|error| sink.report(reader.chunk_damage(meta.place, error.to_string()))),
                    Err(damage) => sink.report(damage),
                }
            };
            reader.read_series(series, None, Some(&mut copy)).unwrap_or_else(|damage| sink.report(damage));
        });
    }

    /// Visits the label names in rising order. Like Prometheus, it does not look at tombstones.
    pub(crate) fn label_names(&self, mut visit: impl FnMut(&str)) -> Result<(), Damage> {
        self.reader.label_names(&mut visit)
    }

    pub(crate) fn has_label(&self, name: &str) -> Result<bool, Damage> {
        if let Some(has_label) = self.recall_label(name) {
            return Ok(has_label);
        }
        let (has_label, mut known) = (self.reader.has_label(name)?, self.known_labels.lock());
        if known.len() < MAX_KNOWN_LABELS && known.iter().all(|(own, _)| **own != *name) {
            known.push((name.into(), has_label));
        }
        Ok(has_label)
    }

    /// What [`Self::has_label`] has answered before. It touches no file.
    pub(crate) fn recall_label(&self, name: &str) -> Option<bool> {
        self.known_labels.lock().iter().find_map(|(own, has_label)| (**own == *name).then_some(*has_label))
    }

    /// Visits the values of a label in rising order. Like Prometheus, it does not look at tombstones.
    pub(crate) fn label_values(&self, name: &str, mut visit: impl FnMut(&str)) -> Result<(), Damage> {
        self.reader.label_values(name, &mut visit)
    }

    /// Whether some series has the label `name` with another value than `usual`.
    pub(crate) fn has_other_value(&self, name: &str, usual: Option<&str>) -> Result<bool, Damage> {
        let mut found = false;
        self.label_values(name, |value| found |= Some(value) != usual).map(|()| found)
    }

    /// A block whose labels cannot be listed gives no series either, so it counts as unchanged.
    pub(crate) fn is_changed_by(&self, rename: Rename<'_>) -> bool {
        self.has_other_value(rename.from, rename.except) == Ok(true)
    }

    /// The id of every series, found without postings and in no memory. The first error is the last item.
    pub(crate) fn series_ids(&self) -> impl Iterator<Item = Result<u32, Damage>> {
        self.reader.series_ids()
    }

    /// The strings that series which are not wholly deleted may use, in rising order.
    pub(crate) fn live_symbols(&self) -> Result<Box<dyn Iterator<Item = &str> + '_>, Damage> {
        let mut first_damage = None;
        let live = self
            .series_ids()
            .map(|series| series.and_then(|series| Ok(self.overlaps(series, TimeRange::ALL)?.then_some(series))));
        let symbols = self
            .symbols_of(live.map_while(|series| series.map_err(|damage| first_damage = Some(damage)).ok()).flatten());
        first_damage.map_or(symbols, Err)
    }

    /// Whether the index has the text of a label that none of its series has. A flush can leave one, as can Prometheus.
    pub(crate) fn has_unused_symbols(&self) -> Result<bool, Damage> {
        Ok(self.live_symbols()?.count() < self.reader.symbols()?.count() as usize)
    }

    /// The strings that these series use, in rising order. A damaged series has none, since it cannot be read.
    pub(crate) fn symbols_of(
        &self,
        series: impl Iterator<Item = u32>,
    ) -> Result<Box<dyn Iterator<Item = &str> + '_>, Damage> {
        let (symbols, mut used) = (self.reader.symbols()?, RoaringBitmap::new());
        // Whoever reads a series reports its damage.
        series.for_each(|series| _ = self.reader.label_ids(series, &mut |name, value| used.extend([name, value])));
        // Damage since the table's first use must not get a fresh checksum in another block.
        symbols.check(self.reader.index_file())?;
        let numbered = (0..=u32::MAX).zip(symbols.iter());
        Ok(Box::new(numbered.filter(move |(id, text)| used.contains(*id) || text.is_empty()).map(|(_, text)| text)))
    }

    /// Damage in the index entry of a series.
    pub(crate) fn series_damage(&self, series: u32, problem: impl ToString) -> Damage {
        self.reader.series_damage(series, problem)
    }

    pub(crate) fn segment_count(&self) -> u64 {
        self.reader.segments().files().len() as u64
    }

    /// The first segment that is missing, if the block should have `count`.
    pub(crate) fn missing_segment(&self, count: u64) -> Option<Damage> {
        (self.segment_count() < count).then(|| self.reader.segments().missing(self.segment_count() as usize))
    }

    /// Damage that hinders no read. The first bytes of a segment are not needed, because each chunk has its own checksum.
    pub(crate) fn harmless_damage(&self) -> Vec<Damage> {
        self.reader.segments().files().iter().filter_map(|segment| segments::check_header(segment).err()).collect()
    }

    /// Returns what the block holds, or the first flaw of each file. `advance` hears how many thousandths are done, and
    /// may end the check.
    pub(crate) fn check(&self, advance: &mut Advance<'_>) -> Result<Checked, StorageError> {
        check::check(self, advance)
    }

    /// Replaces the tombstones file by one that also has `added`, which are sorted by series and time. Returns the block
    /// as it is then. The caller syncs the block's folder.
    pub(crate) fn with_tombstones(
        &self,
        fs: &dyn FileSystem,
        added: impl Iterator<Item = Tombstone>,
    ) -> Result<Self, StorageError> {
        let path = self.dir().join(TOMBSTONES_FILE);
        let partial = path.with_extension("partial");
        let replace = || -> Result<Tombstones, StorageError> {
            self.tombstones.write_with(added, fs, &partial)?;
            let tombstones = Tombstones::parse(&MappedFile::open(fs, partial.clone())?)?;
            fs.rename(&partial, &path).context("replace", &path).map(|()| tombstones)
        };
        let tombstones = replace().inspect_err(|_| drop(fs.remove(&partial)))?;
        let (dir, meta, reader) = (self.dir.clone(), self.meta.clone(), self.reader.clone());
        Ok(Self { dir, meta, reader, tombstones, known_labels: Mutex::default(), ..*self })
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block").field("dir", &self.dir()).field("range", &self.range()).finish_non_exhaustive()
    }
}
