//! What the data folder holds, and how much space it has.

use super::Engine;
use crate::StorageError;
use crate::fs::Volume;
use crate::reserve::bytes_beside_blocks;
use tenantstore_chunks::TimeRange;

/// The size of the data folder, counted as retention counts it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiskUse {
    /// Every block.
    pub blocks: Vec<BlockSummary>,
    /// The WAL, the head's chunks, the checkpoint and whatever was set aside as damaged. Snapshots do not count.
    pub other_bytes: u64,
    /// The size beyond which the oldest blocks are removed, unless it is a share of a volume that reports no size.
    pub limit_bytes: Option<u64>,
    /// The volume that holds the folder, or the store's part of it.
    pub volume: Volume,
}

/// One block on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockSummary {
    /// The name of its folder.
    pub id: String,
    /// From its first sample to its last.
    pub range: TimeRange,
    /// 1 for a block that was written from the head, and one more for each merge.
    pub level: u32,
    /// The series in it.
    pub series: u64,
    /// The size of its files.
    pub bytes: u64,
}

impl Engine {
    /// The blocks, and the size of the data folder and its volume.
    pub fn disk_use(&self) -> Result<DiskUse, StorageError> {
        let blocks = self.store.catalog.blocks();
        let blocks = blocks.iter().map(|block| BlockSummary {
            id: block.meta().id().to_string(),
            range: block.range(),
            level: block.meta().level(),
            series: block.meta().stats().num_series,
            bytes: block.bytes(),
        });
        Ok(DiskUse {
            blocks: blocks.collect(),
            other_bytes: bytes_beside_blocks(&self.store)?,
            limit_bytes: self.retention.size_limit()?,
            volume: self.reserve.volume()?,
        })
    }
}

impl DiskUse {
    /// The size of all that counts.
    pub fn bytes(&self) -> u64 {
        self.other_bytes + self.blocks.iter().map(|block| block.bytes).sum::<u64>()
    }
}
