//! Prometheus blocks: folders that hold an index, chunk segments, tombstones and `meta.json`.
//!
//! Opening a block reads `meta.json`, the tombstones and the index's table of contents, and maps the rest. The two
//! large tables of the index are checked when first used. No byte is trusted before its checksum has matched.

mod check;
mod chunk_table;
mod chunks;
mod file;
mod index;
mod merger;
mod meta;
mod output;
mod pairs;
mod runs;
mod segments;
mod series;
mod sorter;
mod staging;
mod symbols;
#[cfg(test)]
pub(crate) mod tests;
mod tombstones;
mod writer;

pub(crate) use check::Flaw;
pub(crate) use chunks::BlockChunks;
pub(crate) use merger::{PART_BYTES, SeriesMerger};
pub(crate) use meta::Meta;
pub(crate) use runs::{Run, RunWriter};
pub(crate) use staging::{Staging, Trash};
pub(crate) use tombstones::{Tombstone, Tombstones};
pub(crate) use writer::BlockWriter;

use crate::damage::IoContext;
use crate::fs::FileSystem;
use crate::postings::PostingsIndex;
use crate::{Damage, StorageError};
use bytes::Bytes;
use file::MappedFile;
use index::Index;
use output::write_file;
use roaring::RoaringBitmap;
use segments::Segments;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, Merger, TimeRange};

const META_FILE: &str = "meta.json";
const INDEX_FILE: &str = "index";
const TOMBSTONES_FILE: &str = "tombstones";
const CHUNKS_DIR: &str = "chunks";

/// A block with the tombstones that it had at one moment. It stays readable after its folder is removed. Series are
/// named by ids that rise in the order of their labels.
pub(crate) struct Block {
    files: Arc<Files>,
    tombstones: Tombstones,
}

/// The parts of a block that never change.
struct Files {
    dir: PathBuf,
    meta: Meta,
    meta_bytes: u64,
    index: Index,
    segments: Segments,
}

impl Block {
    /// Fails with [`StorageError::Damaged`] if a file is missing or unusable.
    pub(crate) fn open(fs: &dyn FileSystem, dir: &Path) -> Result<Self, StorageError> {
        let meta_file = MappedFile::open(fs, dir.join(META_FILE))?;
        let meta = Meta::parse(&meta_file)?;
        let index = Index::open(MappedFile::open(fs, dir.join(INDEX_FILE))?)?;
        let segments = Segments::open(fs, dir.join(CHUNKS_DIR))?;
        // Blocks that come from a bucket have no tombstones file.
        let tombstones = match MappedFile::open(fs, dir.join(TOMBSTONES_FILE)) {
            Err(StorageError::Damaged(_)) if !meta.is_ours() => Tombstones::default(),
            file => Tombstones::parse(&file?)?,
        };
        let files = Files { dir: dir.to_owned(), meta, meta_bytes: meta_file.len(), index, segments };
        Ok(Self { files: Arc::new(files), tombstones })
    }

    /// Creates the folder of a block that another system wrote, with `meta` and without its index and chunks.
    pub(crate) fn create_foreign(fs: &dyn FileSystem, dir: &Path, meta: &Meta) -> Result<(), StorageError> {
        [dir, &dir.join(CHUNKS_DIR)].into_iter().try_for_each(|dir| fs.create_dir(dir).context("create", dir))?;
        write_file(fs, &Self::meta_path(dir), serde_json::Value::from(meta.prometheus_fields()).to_string().as_bytes())
    }

    /// The path of the file whose absence makes `dir` no block.
    pub(crate) fn meta_path(dir: &Path) -> PathBuf {
        dir.join(META_FILE)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.files.dir
    }

    pub(crate) fn meta(&self) -> &Meta {
        &self.files.meta
    }

    /// The times that the block's samples lie in.
    pub(crate) fn range(&self) -> TimeRange {
        self.files.meta.range()
    }

    pub(crate) fn file_lengths(&self) -> impl Iterator<Item = u64> {
        let mapped = self.files.segments.files().iter().chain([self.files.index.file()]);
        mapped.map(MappedFile::len).chain([self.files.meta_bytes, self.tombstones.file_bytes()])
    }

    /// The segments and then the index, each with its path in the block.
    pub(crate) fn large_files(&self) -> impl Iterator<Item = (String, Bytes)> {
        let segments = self.files.segments.files().iter().enumerate();
        let named = segments.map(|(number, file)| (format!("{CHUNKS_DIR}/{}", segments::file_name(number)), file));
        named.chain([(INDEX_FILE.to_owned(), self.files.index.file())]).map(|(name, file)| (name, file.bytes().clone()))
    }

    /// The size of all files.
    pub(crate) fn bytes(&self) -> u64 {
        self.file_lengths().sum()
    }

    /// The free space that rewriting the block may take. Sorting postings needs up to about the index's size again.
    pub(crate) fn rewrite_bytes(&self) -> u64 {
        self.bytes() + self.files.index.file().len()
    }

    pub(crate) fn tombstones(&self) -> &Tombstones {
        &self.tombstones
    }

    pub(crate) fn postings(&self) -> impl PostingsIndex + '_ {
        self.postings_within(|_| true)
    }

    /// Postings that ask `admit` for the memory of their bitmaps, and are incomplete once it refuses.
    pub(crate) fn postings_within<F: FnMut(usize) -> bool>(&self, admit: F) -> impl PostingsIndex + use<'_, F> {
        index::Postings::new(&self.files.index, admit)
    }

    /// Whether the series has a chunk whose part in `range` is not wholly deleted.
    pub(crate) fn overlaps(&self, series: u32, range: TimeRange) -> Result<bool, Damage> {
        let own = self.range();
        let deleted = self.tombstones.of(series);
        if deleted.is_empty() && range.contains(own.min_ms) && range.contains(own.max_ms) {
            return Ok(true);
        }
        let mut found = false;
        self.files
            .index
            .series(series)?
            .chunks(|chunk| found |= tombstones::leaves_any(&deleted, chunk.range, range))?;
        Ok(found)
    }

    /// The times from the series' first sample to its last, deleted or not.
    pub(crate) fn span(&self, series: u32) -> Result<Option<TimeRange>, Damage> {
        let mut span = None::<TimeRange>;
        let extend = |chunk: series::ChunkMeta| span.get_or_insert(chunk.range).max_ms = chunk.range.max_ms;
        self.files.index.series(series)?.chunks(extend)?;
        Ok(span)
    }

    /// The first time in `range` at which a chunk of the series starts, deleted or not.
    pub(crate) fn first_chunk_start(&self, series: u32, range: TimeRange) -> Result<Option<i64>, Damage> {
        let mut first = None;
        let note =
            |chunk: series::ChunkMeta| first = first.or(Some(chunk.range.min_ms).filter(|&ms| range.contains(ms)));
        self.files.index.series(series)?.chunks(note)?;
        Ok(first)
    }

    /// Visits the series' names and values, in order of name.
    pub(crate) fn labels<'b>(&'b self, series: u32, mut visit: impl FnMut(&'b str, &'b str)) -> Result<(), Damage> {
        let symbols = self.files.index.symbols()?;
        self.files.index.series(series)?.labels(|name, value| {
            visit(symbols.get(name)?, symbols.get(value)?);
            Some(())
        })
    }

    /// Appends the series' chunks that reach into `range`, without deleted samples, until `out` overflows. A damaged
    /// one is left out.
    pub(crate) fn chunks(
        &self,
        series: u32,
        range: TimeRange,
        merger: &mut Merger,
        out: &mut ChunkList,
        damaged: &mut dyn FnMut(Damage),
    ) {
        let (segments, deleted) = (&self.files.segments, self.tombstones.of(series));
        let mut unread = segments::ChunkPlace::default();
        let listed = self.files.index.series(series).and_then(|entry| {
            entry.chunks(|meta| {
                if out.has_overflowed() || !tombstones::leaves_any(&deleted, meta.range, range) {
                    return;
                }
                match segments.chunk(meta, &mut unread) {
                    Ok(chunk) if deleted.is_empty() || !out.has_room_for(chunk) => out.push(chunk),
                    Ok(chunk) => merger
                        .push_without(chunk, &deleted, out)
                        .unwrap_or_else(|error| damaged(segments.damage(meta.place, error))),
                    Err(damage) => damaged(damage),
                }
            })
        });
        listed.unwrap_or_else(damaged);
    }

    /// Visits the label names in rising order. Like Prometheus, it does not look at tombstones.
    pub(crate) fn label_names(&self, visit: impl FnMut(&str)) -> Result<(), Damage> {
        self.files.index.pairs().map(|pairs| pairs.names().for_each(visit))
    }

    /// Visits the values of a label in rising order. Like Prometheus, it does not look at tombstones.
    pub(crate) fn label_values(&self, name: &str, mut visit: impl FnMut(&str)) -> Result<(), Damage> {
        self.files.index.pairs().map(|pairs| pairs.with_prefix(name, "").for_each(|pair| visit(pair.value)))
    }

    /// The id of every series, found without postings and in no memory. The first error is the last item.
    pub(crate) fn series_ids(&self) -> impl Iterator<Item = Result<u32, Damage>> {
        self.files.index.all_series().map(|entry| entry.map(|entry| entry.id()))
    }

    /// The strings that series which are not wholly deleted may use, in rising order.
    pub(crate) fn live_symbols(&self) -> Result<impl Iterator<Item = &str>, Damage> {
        self.symbols_among(self.used_symbols()?)
    }

    /// Whether the index has the text of a label that none of its series has. A flush can leave one, as can Prometheus.
    pub(crate) fn has_unused_symbols(&self) -> Result<bool, Damage> {
        Ok(self.live_symbols()?.count() < self.files.index.symbols()?.iter().count())
    }

    fn used_symbols(&self) -> Result<RoaringBitmap, Damage> {
        let mut used = RoaringBitmap::new();
        for series in self.series_ids() {
            let series = series?;
            if self.overlaps(series, TimeRange::ALL)? {
                self.note_symbols(series, &mut used)?;
            }
        }
        Ok(used)
    }

    /// The strings that these series use, in rising order. A damaged series has none, since it cannot be read.
    pub(crate) fn symbols_of<'b>(
        &'b self,
        series: &RoaringBitmap,
    ) -> Result<impl Iterator<Item = &'b str> + use<'b>, Damage> {
        let mut used = RoaringBitmap::new();
        series.iter().for_each(|series| _ = self.note_symbols(series, &mut used));
        self.symbols_among(used)
    }

    fn note_symbols(&self, series: u32, used: &mut RoaringBitmap) -> Result<(), Damage> {
        self.files.index.series(series)?.labels(|name, value| {
            used.extend([name, value]);
            Some(())
        })
    }

    /// The table's checksum is checked anew, so that damage since its first use does not get a fresh checksum in
    /// another block.
    fn symbols_among(&self, used: RoaringBitmap) -> Result<impl Iterator<Item = &str>, Damage> {
        let index = &self.files.index;
        index.file().section(index.toc().symbols)?;
        let numbered = (0..=u32::MAX).zip(index.symbols()?.iter());
        Ok(numbered.filter(move |(id, text)| used.contains(*id) || text.is_empty()).map(|(_, text)| text))
    }

    /// Damage in the index entry of a series.
    pub(crate) fn series_damage(&self, series: u32, problem: impl ToString) -> Damage {
        self.files.index.file().damage(series::offset_of(series), problem)
    }

    pub(crate) fn segment_count(&self) -> u64 {
        self.files.segments.files().len() as u64
    }

    /// The first segment that is missing, if the block should have `count`.
    pub(crate) fn missing_segment(&self, count: u64) -> Option<Damage> {
        let segments = &self.files.segments;
        (self.segment_count() < count).then(|| segments.missing(segments.files().len()))
    }

    /// Damage in the first bytes of segments. It hinders no read, because each chunk has its own checksum.
    pub(crate) fn header_damage(&self) -> impl Iterator<Item = Damage> {
        self.files.segments.files().iter().filter_map(|segment| segments::check_header(segment).err())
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
        Ok(Self { files: Arc::clone(&self.files), tombstones })
    }

    /// Fills the new folder `to` with hard links to the block's files, durably.
    pub(crate) fn link_into(&self, fs: &dyn FileSystem, to: &Path) -> Result<(), StorageError> {
        self.replicate(fs, to, &mut |file, to| fs.hard_link(file.path(), to).context("link", to))?;
        let meta = Self::meta_path(to);
        fs.hard_link(&Self::meta_path(self.dir()), &meta).context("link", &meta)?;
        fs.sync_dir(to).context("sync", to)
    }

    /// Fills the new folder `to` with a durable copy that has `meta`. `advance` hears of the bytes written.
    pub(crate) fn copy_into(
        &self,
        fs: &dyn FileSystem,
        to: &Path,
        meta: &Meta,
        advance: &mut dyn FnMut(u64) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        self.replicate(fs, to, &mut |file, to| {
            let mut copy = output::Output::create(fs, to.to_owned())?;
            for part in file.bytes().chunks(1 << 20) {
                copy.write(part)?;
                advance(part.len() as u64)?;
            }
            copy.finish()
        })?;
        write_file(fs, &Self::meta_path(to), &meta.encode())?;
        fs.sync_dir(to).context("sync", to)
    }

    /// Creates `to` with all but `meta.json`. `place` puts each large file there.
    fn replicate(
        &self,
        fs: &dyn FileSystem,
        to: &Path,
        place: &mut dyn FnMut(&MappedFile, &Path) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let chunks = to.join(CHUNKS_DIR);
        fs.create_dir(to).context("create", to)?;
        fs.create_dir(&chunks).context("create", &chunks)?;
        for (number, segment) in self.files.segments.files().iter().enumerate() {
            place(segment, &chunks.join(segments::file_name(number)))?;
        }
        fs.sync_dir(&chunks).context("sync", &chunks)?;
        place(self.files.index.file(), &to.join(INDEX_FILE))?;
        self.tombstones.write(fs, &to.join(TOMBSTONES_FILE))
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block").field("dir", &self.dir()).field("range", &self.range()).finish_non_exhaustive()
    }
}
