//! When an open chunk is full.

use crate::change::SeriesId;
use crate::window::{TimeBounds, Window};
use tenantstore_chunks::{FloatEncoding, OpenChunk};

/// What a float chunk takes with its first sample.
const OPENING_BYTES: usize = 16;
/// A chunk that will stay below this is not worth ending early.
const SMALL_BYTES: usize = 64;
/// The size of a [short](ChunkPolicy::is_short) chunk, and about how many samples of a counter fit into one.
const SHORT_BYTES: usize = 96;
const SHORT_SAMPLES: u16 = 42;

/// The settings that shape chunks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ChunkPolicy {
    pub(crate) floats: FloatEncoding,
    pub(crate) samples_per_chunk: u16,
    /// Past this size of all open chunks and late samples, some are closed early.
    pub(crate) max_open_bytes: usize,
    /// Whether float chunks end at [`SHORT_BYTES`]. That takes a third off the heap of a series. It costs about a tenth
    /// more CPU time to append, and the head's files are larger.
    pub(crate) is_short: bool,
}

impl ChunkPolicy {
    /// Whether a series' open chunk has all the samples that it should.
    ///
    /// All series start a chunk when a window begins. If all filled it together, the heap would hold every chunk at
    /// its largest at once, and then a copy of each on its way to disk. So each series ends the first chunk of a window
    /// at a size of its own. That costs a chunk per window, and about halves the peak.
    #[inline]
    pub(super) fn is_full(self, id: SeriesId, chunk: &OpenChunk, bounds: impl FnOnce() -> TimeBounds) -> bool {
        let count = chunk.sample_count();
        if count >= self.samples_per_chunk {
            return true;
        }
        let ends_first = count == first_size(id, self.samples_per_chunk);
        if !self.is_short {
            return ends_first && self.is_large(chunk) && is_first(chunk, bounds());
        }
        let ends_first = ends_first || (count == first_size(id, SHORT_SAMPLES) && self.is_large(chunk));
        (chunk.byte_len() >= SHORT_BYTES && chunk.last_float().is_some()) || (ends_first && is_first(chunk, bounds()))
    }

    fn is_large(self, chunk: &OpenChunk) -> bool {
        let bytes = chunk.byte_len().saturating_sub(OPENING_BYTES);
        bytes * usize::from(self.samples_per_chunk) >= SMALL_BYTES * usize::from(chunk.sample_count())
    }
}

/// From an eighth of the `usual` size to all of it, spread evenly over neighbouring numbers.
#[inline]
fn first_size(id: SeriesId, usual: u16) -> u16 {
    let share = id.0.wrapping_mul(0x9e37_79b1) >> 16;
    usual - ((u32::from(usual - usual / 8) * share) >> 16) as u16
}

/// Whether it is a window's first chunk of floats. That rests on what a checkpoint keeps, so a restart changes no chunk.
#[cold]
fn is_first(chunk: &OpenChunk, bounds: TimeBounds) -> bool {
    let range = chunk.range();
    let began_ms = Window::of(range.min_ms).range().min_ms.max(bounds.min_ms);
    chunk.last_float().is_some() && range.min_ms.abs_diff(began_ms) <= range.max_ms.abs_diff(range.min_ms) / 2
}

#[cfg(test)]
mod tests {
    use super::*;
    use tenantstore_chunks::Sample;

    /// The size of the open chunk after each of a window's 480 samples.
    fn open_sizes(id: u32, is_short: bool, value: fn(i64) -> f64) -> Vec<u16> {
        let policy =
            ChunkPolicy { floats: FloatEncoding::Xor, samples_per_chunk: 120, max_open_bytes: usize::MAX, is_short };
        let sample = |round: i64| Sample::float(round * 15_000, value(round));
        let mut chunk = OpenChunk::start(sample(0), policy.floats, None);
        let later = (1..480).map(|round| {
            if policy.is_full(SeriesId(id), &chunk, || TimeBounds { min_ms: 0, max_ms: 0 }) {
                chunk = OpenChunk::start(sample(round), policy.floats, None);
            } else {
                assert!(chunk.append(sample(round)));
            }
            chunk.sample_count()
        });
        [1].into_iter().chain(later).collect()
    }

    fn chunks(sizes: &[u16]) -> usize {
        sizes.iter().filter(|&&size| size == 1).count()
    }

    #[test]
    fn series_that_start_together_fill_their_chunks_apart() {
        let series: Vec<_> = (0..200).map(|id| open_sizes(id, false, |round| (round * round) as f64)).collect();
        let mean_size = |round: usize| series.iter().map(|sizes| usize::from(sizes[round])).sum::<usize>() / 200;
        assert!((0..480).map(mean_size).max() < Some(72));
        assert!(series.iter().all(|sizes| chunks(sizes) <= 5));
    }

    #[test]
    fn small_chunks_are_filled() {
        assert!((0..200).all(|id| chunks(&open_sizes(id, false, |_| 1.0)) == 4));
    }

    #[test]
    fn short_chunks_end_by_their_bytes() {
        let longest = |is_short| open_sizes(1, is_short, |round| (round * round) as f64).into_iter().max();
        assert!(longest(true) < Some(55) && longest(false) == Some(120));
    }
}
