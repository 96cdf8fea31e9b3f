//! Reading a histogram chunk.

use super::{FRONT_BYTES, Front, State, Trend, layout};
use crate::codec::bits::BitReader;
use crate::codec::starts::Starts;
use crate::codec::varbit::{take_signed, take_unsigned};
use crate::error::ChunkFault;
use crate::{Count, Encoding, ResetHint, Sample, Value};

/// A place in a histogram chunk, and the sample there.
#[derive(Debug, Default)]
pub(crate) struct Decoder {
    pub(super) state: State,
    pub(super) position: usize,
}

impl Decoder {
    /// Goes to the front of a histogram chunk, and keeps its memory.
    pub fn rewind(&mut self, encoding: Encoding) {
        self.state.last.clear();
        self.state.front.start_flags = encoding.has_starts().then_some(0);
        (self.state.last.kind, self.state.samples, self.position) = (encoding.count_kind().unwrap_or_default(), 0, 0);
    }

    /// The sample that was read last.
    #[inline]
    pub fn sample(&self) -> Sample<'_> {
        let State { pace, starts, last, .. } = &self.state;
        Sample { time_ms: pace.last_ms, start_ms: starts.last_ms, value: Value::Histogram(last) }
    }

    /// Withdraws the claim that the sample continues the one before it in the chunk.
    pub fn forget_predecessor(&mut self) {
        if self.state.last.hint == ResetHint::NoReset {
            self.state.last.hint = ResetHint::Unknown;
        }
    }

    /// Reads the next sample of the chunk `data`, and returns its time. The chunk must have one left.
    pub fn read(&mut self, data: &[u8]) -> Result<i64, ChunkFault> {
        let mut reader = BitReader::new(data.get(FRONT_BYTES..).ok_or(ChunkFault::Truncated)?, self.position);
        let state = &mut self.state;
        let previous_ms = state.pace.last_ms;
        let (is_first, is_integer, was_stale) = (state.samples == 0, state.is_integer(), state.last.is_stale());
        if is_first {
            state.front = Front::read(data, state.front.start_flags.is_some())?;
            layout::take(&mut reader, &mut state.last)?;
            state.begin(take_signed(&mut reader));
        } else {
            state.pace.follow(take_signed(&mut reader));
        }

        for (total, trend) in [&mut state.last.count, &mut state.last.zero_count].into_iter().zip(&mut state.totals) {
            match (is_integer, is_first) {
                (false, _) => take_float(&mut reader, trend, is_first, total)?,
                (true, true) => total.0 = take_unsigned(&mut reader),
                (true, false) => follow(trend, take_signed(&mut reader) as u64, total),
            }
        }
        let sum =
            if is_first { reader.take(64) } else { state.last.sum.to_bits() ^ state.sum_window.take(&mut reader)? };
        state.last.sum = f64::from_bits(sum);

        if state.last.is_stale() {
            state.go_stale();
        } else if was_stale {
            reader.finish()?;
            return Err(ChunkFault::AfterStale);
        } else {
            let mut trends = state.buckets.iter_mut();
            for side in [&mut state.last.positive, &mut state.last.negative] {
                let mut own = 0_u64;
                for (count, trend) in side.counts.iter_mut().zip(&mut trends) {
                    if !is_integer {
                        take_float(&mut reader, trend, is_first, count)?;
                        continue;
                    }
                    own = own.wrapping_add_signed(take_signed(&mut reader));
                    if is_first { count.0 = own } else { follow(trend, own, count) }
                }
            }
            // A header describes the chunk that came before when it was written, and that may since have changed.
            state.last.hint = match state.front.header {
                ResetHint::Gauge => ResetHint::Gauge,
                _ if is_first => ResetHint::Unknown,
                _ => ResetHint::NoReset,
            };
        }
        match state.front.start_flags {
            Some(flags) if is_first => state.starts = Starts::take_first(&mut reader, flags, state.pace.last_ms)?,
            Some(flags) => state.starts.take(&mut reader, flags, state.samples.into(), previous_ms),
            None => {}
        }
        self.position = reader.finish()?;
        state.samples += 1;
        Ok(state.pace.last_ms)
    }
}

#[inline]
fn follow(trend: &mut Trend, change: u64, count: &mut Count) {
    trend.step = trend.step.wrapping_add(change);
    count.0 = count.0.wrapping_add(trend.step);
}

#[inline]
fn take_float(
    reader: &mut BitReader<'_>,
    trend: &mut Trend,
    is_first: bool,
    count: &mut Count,
) -> Result<(), ChunkFault> {
    count.0 = if is_first { reader.take(64) } else { count.0 ^ trend.window.take(reader)? };
    Ok(())
}
