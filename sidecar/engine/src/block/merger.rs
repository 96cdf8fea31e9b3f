//! Merges the chunks of one series into a block, in parts if there are many.

use super::BlockWriter;
use crate::{LabelSet, StorageError};
use tenantstore_chunks::{ChunkList, DecodeError, FloatEncoding, MergeOptions, Merger, TimeRange};

/// About the most of a series that is in memory at once. Tests use small parts, so that their series have several.
const PART_BYTES: usize = if cfg!(test) { 1 << 10 } else { 2 << 20 };

/// Buffers for one series at a time.
#[derive(Default)]
pub(crate) struct SeriesMerger {
    merger: Merger,
    gathered: ChunkList,
    merged: ChunkList,
}

impl SeriesMerger {
    /// Writes a series. `gather` appends its chunks that overlap a range, in order of precedence, and is first asked
    /// for [`TimeRange::ALL`]. A part that cannot be decoded is left out, and its error returned.
    pub(crate) fn write(
        &mut self,
        writer: &mut BlockWriter,
        labels: &LabelSet,
        mut gather: impl FnMut(TimeRange, &mut Merger, &mut ChunkList) -> Result<(), StorageError>,
    ) -> Result<Option<DecodeError>, StorageError> {
        self.gathered.clear();
        self.gathered.set_limit(PART_BYTES);
        gather(TimeRange::ALL, &mut self.merger, &mut self.gathered)?;
        let mut problem = None;
        if self.gathered.overflow().is_none() {
            problem = self.write_part(writer, TimeRange::ALL)?;
        } else {
            self.gathered.set_limit(usize::MAX);
            for range in divide(self.gathered.starts().collect()) {
                self.gathered.clear();
                gather(range, &mut self.merger, &mut self.gathered)?;
                problem = problem.or(self.write_part(writer, range)?);
            }
        }
        writer.end_series(labels).map(|()| problem)
    }

    fn write_part(&mut self, writer: &mut BlockWriter, range: TimeRange) -> Result<Option<DecodeError>, StorageError> {
        // XOR2 is the choice that loses nothing: chunks keep their encoding and their start timestamps.
        let options = MergeOptions { range, trim: true, floats: FloatEncoding::Xor2 };
        match self.merger.merge(&self.gathered, options, &mut self.merged) {
            Ok(()) => writer.add_chunks(&self.merged).map(|()| None),
            Err(problem) => Ok(Some(problem)),
        }
    }
}

/// Divides all time where chunks start, given with their sizes. So only a chunk that overlaps another is ever cut.
fn divide(mut starts: Vec<(i64, usize)>) -> Vec<TimeRange> {
    starts.sort_unstable();
    let (mut parts, mut min_ms, mut bytes) = (Vec::new(), i64::MIN, 0);
    for (start_ms, size) in starts {
        if bytes >= PART_BYTES && start_ms > min_ms {
            parts.push(TimeRange::new(min_ms, start_ms - 1));
            (min_ms, bytes) = (start_ms, 0);
        }
        bytes += size;
    }
    parts.push(TimeRange::new(min_ms, i64::MAX));
    parts
}
