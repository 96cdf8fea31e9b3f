//! Decodes dense chunks, each as a whole.

use super::histograms::Table;
use super::{WINDOW_MS, floats, parts, take_starts, take_times};
use crate::codec::Point;
use crate::error::ChunkFault;
use crate::{ChunkView, Sample, TimeRange, Value};

/// The samples of one chunk, and a place among them.
#[derive(Debug, Default)]
pub(crate) struct Decoder {
    times_ms: Vec<i64>,
    /// Empty if no sample has one.
    starts_ms: Vec<i64>,
    values: Vec<f64>,
    histograms: Table,
    next: usize,
}

impl Decoder {
    pub(crate) fn open(&mut self, chunk: ChunkView<'_>) -> Result<(), ChunkFault> {
        let (count, times, mut rest) = parts(chunk.data)?;
        self.next = 0;
        self.times_ms.clear();
        take_times(times, count, chunk.range, &mut self.times_ms)?;
        self.values.clear();
        match chunk.holds_floats() {
            true => floats::take(&mut rest, count, 0..count, &mut self.starts_ms, &mut self.values)?,
            false => self.histograms.take(&mut rest, count)?,
        }
        take_starts(rest, &self.times_ms, &mut self.starts_ms)
    }

    fn start_ms(&self, position: usize) -> i64 {
        self.starts_ms.get(position).copied().unwrap_or(0)
    }

    /// Fills `points` with the next floats. The chunk must have so many left.
    #[inline]
    pub(crate) fn read_floats(&mut self, points: &mut [Point]) {
        for (position, point) in (self.next..).zip(&mut *points) {
            let (time_ms, bits) = (self.times_ms[position], self.values[position].to_bits());
            *point = Point { time_ms, start_ms: self.start_ms(position), bits };
        }
        self.next += points.len();
    }

    /// Goes to the next histogram, and returns its time. The chunk must have one left.
    pub(crate) fn read_histogram(&mut self) -> i64 {
        self.histograms.load(self.next);
        self.next += 1;
        self.times_ms[self.next - 1]
    }

    /// The histogram that was read last. Unless it `is_consecutive`, it does not claim to continue the one before it.
    pub(crate) fn histogram(&mut self, is_consecutive: bool) -> Sample<'_> {
        if !is_consecutive {
            self.histograms.forget_predecessor();
        }
        let (time_ms, start_ms) = (self.times_ms[self.next - 1], self.start_ms(self.next - 1));
        Sample { time_ms, start_ms, value: Value::Histogram(self.histograms.current()) }
    }
}

/// The times of some chunks that were decoded lately. The next series is often of the same target.
#[derive(Debug, Default)]
pub(crate) struct RecentTimes {
    chunks: Vec<Recent>,
    /// For the digits of values.
    scratch: Vec<i64>,
}

#[derive(Debug, Default)]
struct Recent {
    column: Vec<u8>,
    times_ms: Vec<i64>,
}

impl RecentTimes {
    const PLACES: usize = 16;
    /// A column of equal steps is no longer, and is written out as fast as it is copied.
    const LINE_BYTES: usize = 8;

    #[inline]
    fn take(&mut self, column: &[u8], count: usize, range: TimeRange, out: &mut Vec<i64>) -> Result<(), ChunkFault> {
        if column.len() <= Self::LINE_BYTES {
            return take_times(column, count, range, out);
        }
        self.chunks.resize_with(Self::PLACES, Recent::default);
        // The chunks of one series get places of their own, since they are in different windows or far apart in one.
        let (window, quarter) =
            (range.min_ms.div_euclid(WINDOW_MS), range.min_ms.rem_euclid(WINDOW_MS) / (WINDOW_MS / 4));
        let place = (window + 4 * quarter) as usize;
        let Recent { column: known, times_ms } = &mut self.chunks[place % Self::PLACES];
        if known != column
            || (times_ms.len(), times_ms[0], times_ms[times_ms.len() - 1]) != (count, range.min_ms, range.max_ms)
        {
            known.clear();
            times_ms.clear();
            take_times(column, count, range, times_ms)?;
            known.extend_from_slice(column);
        }
        out.extend_from_slice(times_ms);
        Ok(())
    }
}

/// Appends the floats of `chunk` that lie in `range`, if it is sound and has no start timestamps. After `None`, the columns
/// may have grown by anything.
pub(crate) fn append_floats(
    chunk: ChunkView<'_>,
    range: TimeRange,
    recent: &mut RecentTimes,
    times_ms: &mut Vec<i64>,
    values: &mut Vec<f64>,
) -> Option<()> {
    let ((count, times, mut rest), known) = (parts(chunk.data).ok()?, times_ms.len());
    recent.take(times, count, chunk.range, times_ms).ok()?;
    let own_ms = &times_ms[known..];
    let first = if chunk.range.min_ms < range.min_ms { own_ms.partition_point(|&ms| ms < range.min_ms) } else { 0 };
    let end = if chunk.range.max_ms > range.max_ms { own_ms.partition_point(|&ms| ms <= range.max_ms) } else { count };
    let first = first.min(end);
    times_ms.truncate(known + end);
    times_ms.drain(known..known + first);
    floats::take(&mut rest, count, first..end, &mut recent.scratch, values).ok().filter(|()| rest.is_empty())
}
