//! Walks the chunks of one series of a block, in memory that does not depend on their number.

use super::segments::ChunkPlace;
use super::series::{self, ChunkMeta, ChunkMetas};
use super::{Block, Files, tombstones};
use crate::Damage;
use std::sync::Arc;
use tenantstore_chunks::{ChunkHandle, TimeRange};

/// The chunks that reach into a range and are not wholly deleted there. It keeps the block's files mapped.
pub(crate) struct BlockChunks {
    files: Arc<Files>,
    series: u32,
    range: TimeRange,
    deleted: Vec<TimeRange>,
    /// `None` after the last chunk.
    walk: Option<Walk>,
}

struct Walk {
    /// `None` before the series' entry is read.
    metas: Option<ChunkMetas>,
    unread: ChunkPlace,
    last_start_ms: i64,
    rank: u64,
}

impl Walk {
    fn new() -> Self {
        Self { metas: None, unread: ChunkPlace::default(), last_start_ms: i64::MIN, rank: 0 }
    }
}

impl BlockChunks {
    pub(crate) fn new(block: &Block, series: u32, range: TimeRange) -> Self {
        let deleted = block.tombstones.of(series);
        Self { files: Arc::clone(&block.files), series, range, deleted, walk: Some(Walk::new()) }
    }

    /// Goes back to before the first chunk.
    pub(crate) fn rewind(&mut self) {
        self.walk = Some(Walk::new());
    }

    /// The next chunk in time order. The walk goes on after a damaged chunk, and ends at a damaged index entry.
    pub(crate) fn next(&mut self) -> Option<Result<ChunkHandle, Damage>> {
        let meta = self.next_wanted().transpose();
        let Some(Ok(meta)) = meta else {
            self.walk = None;
            return meta?.err().map(Err);
        };
        let walk = self.walk.as_mut()?;
        let chunk = self.files.segments.chunk(meta, &mut walk.unread);
        Some(chunk.map(|chunk| ChunkHandle::new(chunk, walk.rank, meta.place.0)))
    }

    fn next_wanted(&mut self) -> Result<Option<ChunkMeta>, Damage> {
        let (Some(walk), index) = (&mut self.walk, &self.files.index) else { return Ok(None) };
        let metas = match &mut walk.metas {
            Some(metas) => metas,
            none => none.insert(index.series(self.series)?.chunk_metas()?),
        };
        while let Some(meta) = metas.next(index.file())? {
            if meta.range.min_ms < std::mem::replace(&mut walk.last_start_ms, meta.range.min_ms) {
                let offset = series::offset_of(self.series);
                return Err(index.file().damage(offset, "the chunks of a series are out of order"));
            }
            walk.rank += 1;
            if meta.range.min_ms > self.range.max_ms {
                break;
            } else if tombstones::leaves_any(&self.deleted, meta.range, self.range) {
                return Ok(Some(meta));
            }
        }
        Ok(None)
    }

    pub(crate) fn data(&self, chunk: &ChunkHandle) -> &[u8] {
        self.files.segments.checked_data(ChunkPlace(chunk.place))
    }

    pub(crate) fn deleted(&self) -> &[TimeRange] {
        &self.deleted
    }

    /// Damage in one of its chunks.
    pub(crate) fn damage(&self, chunk: &ChunkHandle, problem: impl ToString) -> Damage {
        self.files.segments.damage(ChunkPlace(chunk.place), problem)
    }
}
