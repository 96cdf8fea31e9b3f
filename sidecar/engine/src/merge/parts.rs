//! Merges the chunks of one series as a stream, and hands them on in parts.

use crate::StorageError;
use tenantstore_chunks::{ChunkList, ChunkSource, MergeOptions, Merged, Merger, Undecodable};

/// Buffers for one series at a time.
pub(crate) struct ChunkMerger {
    merger: Merger,
    part: ChunkList,
    part_bytes: usize,
}

impl ChunkMerger {
    /// `part_bytes` is about the most of a series that is in memory at once.
    pub(crate) fn new(part_bytes: usize) -> Self {
        Self { merger: Merger::default(), part: ChunkList::default(), part_bytes }
    }

    /// Gives `write` the merged chunks in time order. What cannot be decoded is left out, and the first such chunk is
    /// returned.
    pub(crate) fn merge(
        &mut self,
        source: &mut impl ChunkSource,
        options: MergeOptions,
        mut write: impl FnMut(&ChunkList) -> Result<(), StorageError>,
    ) -> Result<Option<Undecodable>, StorageError> {
        self.merger.begin(source, options);
        let mut first_error = None;
        loop {
            self.part.clear();
            let progress = self.merger.resume(source, self.part_bytes, &mut self.part);
            write(&self.part)?;
            match progress {
                Ok(Merged::All) => return Ok(first_error),
                Ok(Merged::Part) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
    }
}
