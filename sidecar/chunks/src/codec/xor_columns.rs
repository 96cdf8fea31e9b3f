//! Decodes an XOR chunk straight into columns, which is where a query spends most of its time.
//!
//! It takes only chunks that are sound, and says nothing about others. The general decoder then names their fault.

use super::Pace;
use super::bits::BitReader;
use super::xor::{Decoder, take_time};
use crate::{ChunkView, TimeRange};

/// With steps no longer than this, the times of one chunk cannot wrap around more than once.
const MAX_STEP_MS: i64 = 1 << 44;

/// So many repeats of a value are written at once.
const RUN: usize = 8;

/// Appends the samples of `chunk` that lie in `range`. After `None`, the columns may have grown by anything.
pub(crate) fn append(
    chunk: ChunkView<'_>,
    range: TimeRange,
    times_ms: &mut Vec<i64>,
    values: &mut Vec<f64>,
) -> Option<()> {
    let (known, count) = (times_ms.len(), usize::from(chunk.sample_count()));
    times_ms.resize(known + count, 0);
    values.resize(known + count, 0.0);
    let decoded = decode(chunk.data.get(2..)?, range.max_ms, &mut times_ms[known..], &mut values[known..])?;
    let own = &times_ms[known..known + decoded];
    let (&first_ms, &last_ms) = own.first().zip(own.last())?;
    if first_ms < chunk.range.min_ms || last_ms < first_ms || chunk.range.max_ms < last_ms {
        return None;
    }
    let early = if first_ms < range.min_ms { own.partition_point(|&time_ms| time_ms < range.min_ms) } else { 0 };
    let end =
        known + if last_ms > range.max_ms { own.partition_point(|&time_ms| time_ms <= range.max_ms) } else { decoded };
    times_ms.truncate(end);
    values.truncate(end);
    if early > 0 {
        times_ms.drain(known..end.min(known + early));
        values.drain(known..end.min(known + early));
    }
    Some(())
}

/// Fills the columns, or stops soon after `until_ms`. It returns how many samples they have, each later than the last.
#[inline(never)]
fn decode(stream: &[u8], until_ms: i64, times_ms: &mut [i64], values: &mut [f64]) -> Option<usize> {
    let (mut state, mut reader) = (Decoder::default(), BitReader::new(stream, 0));
    let (count, mut done) = (times_ms.len(), 0);
    let values = &mut values[..count];
    let checked = |step_ms: i64| (1..=MAX_STEP_MS).contains(&step_ms).then_some(step_ms);
    while done < count.min(2) {
        state.decoded = done;
        if done == 0 { state.take_first(&mut reader) } else { state.take_later(&mut reader) }.ok()?;
        (times_ms[done], values[done]) = (state.pace.last_ms, f64::from_bits(state.base));
        done += 1;
    }
    let Decoder { pace: Pace { last_ms: mut time_ms, step_ms }, base: mut bits, mut window, .. } = state;
    let mut step_ms = checked(if done == 2 { step_ms } else { 1 })?;
    while done < count && time_ms < until_ms {
        let word = reader.peek();
        if word >> 63 == 1 {
            step_ms = checked(step_ms.wrapping_add(take_time(&mut reader)))?;
            bits ^= window.take(&mut reader).ok()?;
        } else if word >> 62 == 1 {
            reader.skip(3);
            bits ^= window.take_change(&mut reader, word >> 61 == 0b011).ok()?;
        } else if word >> (64 - 2 * RUN) == 0 && done + RUN <= count {
            // Each pair of zeros repeats the step and the value.
            time_ms = repeat(time_ms, step_ms, bits, &mut times_ms[done..][..RUN], &mut values[done..][..RUN]);
            reader.skip(2 * RUN as u32);
            done += RUN;
            continue;
        } else {
            reader.skip(2);
        }
        time_ms = time_ms.wrapping_add(step_ms);
        (times_ms[done], values[done]) = (time_ms, f64::from_bits(bits));
        done += 1;
    }
    reader.finish().ok().map(|_| done)
}

/// Writes samples of one value after `time_ms`, and returns the time of the last.
#[inline(always)]
fn repeat(mut time_ms: i64, step_ms: i64, bits: u64, times_ms: &mut [i64], values: &mut [f64]) -> i64 {
    values.fill(f64::from_bits(bits));
    for own_ms in times_ms {
        time_ms = time_ms.wrapping_add(step_ms);
        *own_ms = time_ms;
    }
    time_ms
}
