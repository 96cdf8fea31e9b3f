//! Prometheus's block format: an index, and numbered segments of chunks.
//!
//! Opening a block reads the index's table of contents, and maps the rest. The two large tables of the index are checked
//! when they are first used.

mod check;
mod chunk_table;
mod index;
mod pairs;
mod segments;
mod series;
mod sorter;
mod symbols;
mod writer;

pub(crate) use writer::BlockWriter;

use super::file::MappedFile;
use super::reader::{Admit, Advance, BlockChunkRef, BlockReader, Checked, ChunkListPosition, ChunkMeta};
use super::{Block, CHUNKS_DIR};
use crate::error::{Damage, StorageError};
use crate::fs::FileSystem;
use crate::postings::PostingsIndex;
use index::Index;
use roaring::RoaringBitmap;
use segments::Segments;
use std::path::Path;
use tenantstore_chunks::ChunkView;

pub(super) const INDEX_FILE: &str = "index";

pub(super) struct PrometheusReader {
    index: Index,
    segments: Segments,
}

impl PrometheusReader {
    pub(super) fn open(fs: &dyn FileSystem, dir: &Path) -> Result<Self, StorageError> {
        let index = Index::open(MappedFile::open(fs, dir.join(INDEX_FILE))?)?;
        Ok(Self { index, segments: Segments::open(fs, dir.join(CHUNKS_DIR))? })
    }

    /// The parts of the index that each have a checksum after them.
    #[cfg(test)]
    pub(super) fn checked_parts(&self) -> Vec<std::ops::Range<u64>> {
        let (index, file) = (&self.index, self.index.file());
        let section = |offset: u64| offset + 4..offset + 4 + file.section(offset).unwrap().len() as u64;
        let mut parts = vec![section(index.toc().symbols), section(index.toc().pairs)];
        parts.push(file.len() - index::Toc::BYTES..file.len() - 4);
        parts.extend(index.pairs().unwrap().iter().map(|pair| section(pair.list_offset)));
        parts.extend(
            index.all_series().map(Result::unwrap).map(|entry| series::offset_of(entry.id()) + 1..entry.end() - 4),
        );
        parts
    }
}

impl BlockReader for PrometheusReader {
    fn files(&self) -> Vec<(String, &MappedFile)> {
        let segments = self.segments.files().iter().enumerate();
        let named = segments.map(|(number, file)| (format!("{CHUNKS_DIR}/{}", segments::file_name(number)), file));
        named.chain([(INDEX_FILE.to_owned(), self.index.file())]).collect()
    }

    fn index_bytes(&self) -> u64 {
        self.index.file().len()
    }

    fn segment_count(&self) -> u64 {
        self.segments.files().len() as u64
    }

    fn missing_segment(&self) -> Damage {
        self.segments.missing(self.segments.files().len())
    }

    /// The first bytes of a segment are not needed, because each chunk has its own checksum.
    fn harmless_damage(&self) -> Vec<Damage> {
        self.segments.files().iter().filter_map(|segment| segments::check_header(segment).err()).collect()
    }

    fn load_symbols(&self) -> Result<(), Damage> {
        self.index.symbols().map(drop)
    }

    fn postings<'a>(&'a self, admit: &'a mut Admit<'a>) -> Box<dyn PostingsIndex + 'a> {
        Box::new(index::Postings::new(&self.index, admit))
    }

    fn label_names(&self, visit: &mut dyn FnMut(&str)) -> Result<(), Damage> {
        self.index.pairs().map(|pairs| pairs.names().for_each(visit))
    }

    fn has_label(&self, name: &str) -> Result<bool, Damage> {
        self.index.pairs().map(|pairs| pairs.with_prefix(name, "").next().is_some())
    }

    fn label_values(&self, name: &str, visit: &mut dyn FnMut(&str)) -> Result<(), Damage> {
        self.index.pairs().map(|pairs| pairs.with_prefix(name, "").for_each(|pair| visit(pair.value)))
    }

    fn series_ids(&self) -> Box<dyn Iterator<Item = Result<u32, Damage>> + '_> {
        Box::new(self.index.all_series().map(|entry| entry.map(|entry| entry.id())))
    }

    fn read_series<'b>(
        &'b self,
        series: u32,
        labels: Option<&mut dyn FnMut(&'b str, &'b str)>,
        chunks: Option<&mut dyn FnMut(ChunkMeta)>,
    ) -> Result<(), Damage> {
        let entry = self.index.series(series)?;
        if let Some(visit) = labels {
            let symbols = self.index.symbols()?;
            entry.labels(|name, value| {
                visit(symbols.get(name)?, symbols.get(value)?);
                Some(())
            })?;
        }
        chunks.map_or(Ok(()), |visit| entry.chunks(visit))
    }

    fn chunk_list(&self, series: u32) -> Result<ChunkListPosition, Damage> {
        self.index.series(series)?.chunk_metas()
    }

    fn next_chunk(&self, position: &mut ChunkListPosition) -> Result<Option<ChunkMeta>, Damage> {
        position.next(self.index.file())
    }

    fn chunk(&self, meta: ChunkMeta, unread: &mut BlockChunkRef) -> Result<ChunkView<'_>, Damage> {
        self.segments.chunk(meta, unread)
    }

    fn checked_data(&self, place: BlockChunkRef) -> &[u8] {
        self.segments.checked_data(place)
    }

    /// The table's checksum is checked anew, so that damage since its first use does not get a fresh checksum in
    /// another block.
    fn symbols_of(&self, series: &mut dyn Iterator<Item = u32>) -> Result<Box<dyn Iterator<Item = &str> + '_>, Damage> {
        let mut used = RoaringBitmap::new();
        for entry in series.filter_map(|series| self.index.series(series).ok()) {
            // Whoever reads the series reports its damage.
            let _ = entry.labels(|name, value| {
                used.extend([name, value]);
                Some(())
            });
        }
        self.index.file().section(self.index.toc().symbols)?;
        let numbered = (0..=u32::MAX).zip(self.index.symbols()?.iter());
        Ok(Box::new(numbered.filter(move |(id, text)| used.contains(*id) || text.is_empty()).map(|(_, text)| text)))
    }

    fn symbol_count(&self) -> Result<usize, Damage> {
        Ok(self.index.symbols()?.iter().count())
    }

    fn series_damage(&self, series: u32, problem: String) -> Damage {
        self.index.file().damage(series::offset_of(series), problem)
    }

    fn chunk_damage(&self, place: BlockChunkRef, problem: String) -> Damage {
        self.segments.damage(place, problem)
    }

    fn check(&self, block: &Block, advance: &mut Advance<'_>) -> Result<Checked, StorageError> {
        check::check(self, block, advance)
    }
}
