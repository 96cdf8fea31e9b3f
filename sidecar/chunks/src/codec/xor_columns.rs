//! Decodes an XOR chunk straight into columns, which is where a query spends most of its time.
//!
//! It takes only chunks that are sound, and says nothing about others. The general decoder then names their fault.

use super::bits::BitReader;
use super::xor::Decoder;
use crate::{ChunkView, TimeRange};

/// With steps no longer than this, the times of one chunk cannot wrap around more than once.
const MAX_STEP_MS: i64 = 1 << 44;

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
fn decode(stream: &[u8], until_ms: i64, times_ms: &mut [i64], values: &mut [f64]) -> Option<usize> {
    let (mut state, mut reader) = (Decoder::default(), BitReader::new(stream, 0));
    let (count, mut done) = (times_ms.len(), 1);
    let values = &mut values[..count];
    state.take_first(&mut reader).ok()?;
    (*times_ms.first_mut()?, values[0]) = (state.pace.last_ms, f64::from_bits(state.base));
    while done < count && state.pace.last_ms < until_ms {
        state.decoded = done;
        state.take_later(&mut reader).ok()?;
        let step_ms = Some(state.pace.step_ms).filter(|step_ms| (1..=MAX_STEP_MS).contains(step_ms))?;
        let (mut time_ms, mut bits) = (state.pace.last_ms, state.base);
        (times_ms[done], values[done]) = (time_ms, f64::from_bits(bits));
        done += 1;
        // Nearly all samples keep the step and the window.
        let (width, trailing) = (state.window.width(), state.window.trailing());
        while done < count && time_ms < until_ms {
            let word = reader.peek();
            if word >> 61 == 0b010 {
                if 3 + width <= BitReader::PEEKED {
                    bits ^= word << 3 >> (64 - width) << trailing;
                    reader.skip(3 + width);
                } else {
                    reader.skip(3);
                    bits ^= reader.take(width) << trailing;
                }
                time_ms = time_ms.wrapping_add(step_ms);
                (times_ms[done], values[done]) = (time_ms, f64::from_bits(bits));
                done += 1;
            } else if word >> 62 == 0 {
                // Each pair of zeros repeats the value.
                let repeats = (word.leading_zeros().min(BitReader::PEEKED) as usize / 2).min(count - done);
                for (own_ms, value) in times_ms[done..done + repeats].iter_mut().zip(&mut values[done..]) {
                    time_ms = time_ms.wrapping_add(step_ms);
                    (*own_ms, *value) = (time_ms, f64::from_bits(bits));
                }
                reader.skip(2 * repeats as u32);
                done += repeats;
            } else {
                break;
            }
        }
        (state.pace.last_ms, state.base) = (time_ms, bits);
    }
    reader.finish().ok().map(|_| done)
}
