//! Walks the chunks of one series of a block, in memory that does not depend on their number.

use super::reader::{BlockChunkRef, BlockReader, ChunkListPosition, ChunkMeta};
use super::{Block, tombstones};
use crate::Damage;
use std::sync::Arc;
use tenantstore_chunks::{ChunkHandle, TimeRange};

/// The chunks that reach into a range and are not wholly deleted there. It keeps the block's files mapped.
pub(crate) struct BlockChunks {
    reader: Arc<dyn BlockReader>,
    series: u32,
    range: TimeRange,
    deleted: Vec<TimeRange>,
    /// `None` after the last chunk.
    walk: Option<Walk>,
}

struct Walk {
    /// `None` before the series' entry is read.
    metas: Option<ChunkListPosition>,
    unread: BlockChunkRef,
    last_start_ms: i64,
    rank: u64,
}

impl Walk {
    fn new() -> Self {
        Self { metas: None, unread: BlockChunkRef::default(), last_start_ms: i64::MIN, rank: 0 }
    }
}

impl BlockChunks {
    pub(crate) fn new(block: &Block, series: u32, range: TimeRange) -> Self {
        let deleted = block.tombstones.of(series);
        Self { reader: Arc::clone(&block.reader), series, range, deleted, walk: Some(Walk::new()) }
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
        let chunk = self.reader.chunk(meta, &mut walk.unread);
        Some(chunk.map(|chunk| ChunkHandle::new(chunk, walk.rank, meta.place.0)))
    }

    fn next_wanted(&mut self) -> Result<Option<ChunkMeta>, Damage> {
        let Some(walk) = &mut self.walk else { return Ok(None) };
        let metas = match &mut walk.metas {
            Some(metas) => metas,
            none => none.insert(self.reader.chunk_list(self.series)?),
        };
        while let Some(meta) = self.reader.next_chunk(metas)? {
            if meta.range.min_ms < std::mem::replace(&mut walk.last_start_ms, meta.range.min_ms) {
                return Err(self.reader.series_damage(self.series, "the chunks of a series are out of order".into()));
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
        self.reader.checked_data(BlockChunkRef(chunk.place))
    }

    pub(crate) fn deleted(&self) -> &[TimeRange] {
        &self.deleted
    }

    /// Damage in one of its chunks.
    pub(crate) fn damage(&self, chunk: &ChunkHandle, problem: impl ToString) -> Damage {
        self.reader.chunk_damage(BlockChunkRef(chunk.place), problem.to_string())
    }
}
