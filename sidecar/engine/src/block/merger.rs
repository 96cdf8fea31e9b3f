//! Merges the chunks of one series as a stream, and hands them on in parts.

use crate::StorageError;
use tenantstore_chunks::{ChunkList, ChunkSource, MergeOptions, Merged, Merger, Undecodable};

/// About the most of a series that is in memory at once. Tests use small parts, so that their series have several.
pub(crate) const PART_BYTES: usize = if cfg!(test) { 1 << 10 } else { 64 << 10 };

/// Buffers for one series at a time.
#[derive(Default)]
pub(crate) struct SeriesMerger {
    merger: Merger,
    part: ChunkList,
}

impl SeriesMerger {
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
            let progress = self.merger.resume(source, PART_BYTES, &mut self.part);
            write(&self.part)?;
            match progress {
                Ok(Merged::All) => return Ok(first_error),
                Ok(Merged::Part) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
    }
}
