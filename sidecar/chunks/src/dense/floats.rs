//! A column of floats, as whole numbers.
//!
//! Most values are short decimals, and are stored as their digits. What the digits do not give, down to the last bit, is
//! in a column of corrections. So sums that have drifted off a decimal, stale markers and outliers cost only themselves.

use super::{MAX_SAMPLES, integers};
use crate::error::ChunkFault;
use crate::varint::take_byte;
use std::ops::Range;

/// The powers of ten that a float holds exactly.
const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];
/// A column's first byte has the number of decimal places, or this for values that are stored by their bits.
const BITS: u8 = 0x1f;
const HAS_CORRECTIONS: u8 = 0x20;
/// Larger numbers do not fit the digits.
const MAX_DIGITS: f64 = (1_u64 << 62) as f64;
/// With more digits than this, every float is near some decimal.
const MAX_TELLING_DIGITS: f64 = (1_u64 << 46) as f64;

/// The nearest whole number, without a call to the C library.
#[inline]
fn round(value: f64) -> f64 {
    const ALL_WHOLE_FROM: f64 = (1_u64 << 52) as f64;
    let shift = ALL_WHOLE_FROM.copysign(value);
    if value.abs() < ALL_WHOLE_FROM { value + shift - shift } else { value }
}

/// The fewest decimal places that give a value, or nearly.
fn places_of(value: f64) -> Option<usize> {
    if value.abs() < MAX_DIGITS && round(value) == value {
        return Some(0);
    }
    let mut scaled = POWERS.iter().map(|power| (value * power).abs()).take_while(|&digits| digits < MAX_TELLING_DIGITS);
    scaled.position(|digits| (digits - round(digits)).abs() < (digits * 1e-13).min(0.02))
}

/// The number of places that suits the values best, unless most are no decimals.
fn choose_places(values: &[f64]) -> Option<usize> {
    // A value that repeats costs nothing, however it is stored.
    let changes = values.chunk_by(|a, b| a.to_bits() == b.to_bits()).map(|run| run[0]);
    let (mut counts, mut tried) = ([0; POWERS.len()], 0);
    for value in changes.clone().step_by(changes.count().div_ceil(24)) {
        places_of(value).into_iter().for_each(|places| counts[places] += 1);
        tried += 1;
    }
    // A place costs every value ten thirds of a bit, and a correction costs its value some forty bits.
    let covered = |places: usize| counts[..=places].iter().sum::<usize>();
    let best = (0..POWERS.len()).min_by_key(|&places| places * tried + 12 * (tried - covered(places)))?;
    let best = if covered(best) == 0 { counts.iter().rposition(|&count| count > 0)? } else { best };
    (2 * covered(best) >= tried).then_some(best)
}

#[inline]
fn value_of(digits: i64, power: f64) -> f64 {
    digits as f64 / power
}

/// Appends 1 to [`MAX_SAMPLES`] values.
pub(super) fn put(values: &[f64], out: &mut Vec<u8>) {
    let is_constant = values.iter().fold(0, |any, value| any | value.to_bits() ^ values[0].to_bits()) == 0;
    // The bytes of a constant do not depend on how often it comes.
    if is_constant { put_up_to::<1>(&values[..1], out) } else { put_up_to::<MAX_SAMPLES>(values, out) }
}

#[inline(never)]
fn put_up_to<const MOST: usize>(values: &[f64], out: &mut Vec<u8>) {
    let (mut digits, mut corrections) = ([0; MOST], [0; MOST]);
    let (digits, corrections) = (&mut digits[..values.len()], &mut corrections[..values.len()]);
    let Some(places) = choose_places(values) else {
        out.push(BITS);
        digits.iter_mut().zip(values).for_each(|(bits, value)| *bits = value.to_bits().cast_signed());
        return integers::put(digits, out);
    };
    let (power, mut last) = (POWERS[places], 0);
    for ((value, digits), correction) in values.iter().zip(&mut *digits).zip(&mut *corrections) {
        let scaled = value * power;
        last = if scaled.abs() < MAX_DIGITS { round(scaled) as i64 } else { last };
        (*digits, *correction) = (last, value.to_bits().wrapping_sub(value_of(last, power).to_bits()).cast_signed());
    }
    let has_corrections = corrections.iter().any(|&correction| correction != 0);
    out.push(places as u8 | if has_corrections { HAS_CORRECTIONS } else { 0 });
    integers::put(digits, out);
    if has_corrections {
        integers::put(corrections, out);
    }
}

/// Moves `bytes` past a column of `count` values, and appends those at the positions `wanted` to `out`.
#[inline]
pub(super) fn take(
    bytes: &mut &[u8],
    count: usize,
    wanted: Range<usize>,
    scratch: &mut Vec<i64>,
    out: &mut Vec<f64>,
) -> Result<(), ChunkFault> {
    let (head, mut rest) = (take_byte(bytes)?, *bytes);
    if let Some((&power, (digits, 0))) = POWERS.get(usize::from(head)).zip(integers::take_line(&mut rest)) {
        out.resize(out.len() + wanted.len(), value_of(digits, power));
        *bytes = rest;
        return Ok(());
    }
    take_uneven(head, bytes, count, wanted, scratch, out)
}

#[inline(never)]
fn take_uneven(
    head: u8,
    bytes: &mut &[u8],
    count: usize,
    wanted: Range<usize>,
    scratch: &mut Vec<i64>,
    out: &mut Vec<f64>,
) -> Result<(), ChunkFault> {
    scratch.resize(count.max(scratch.len()), 0);
    let (known, column) = (out.len(), &mut scratch[..count]);
    integers::take(bytes, column)?;
    let numbers = column[wanted.clone()].iter();
    match head & !HAS_CORRECTIONS {
        0 => out.extend(numbers.map(|&digits| digits as f64)),
        BITS => out.extend(numbers.map(|bits| f64::from_bits(bits.cast_unsigned()))),
        places => {
            let power = *POWERS.get(usize::from(places)).ok_or(ChunkFault::Column)?;
            out.extend(numbers.map(|&digits| value_of(digits, power)));
        }
    }
    if head & HAS_CORRECTIONS != 0 {
        integers::take(bytes, column)?;
        for (value, &correction) in out[known..].iter_mut().zip(&column[wanted]) {
            *value = f64::from_bits(value.to_bits().wrapping_add_signed(correction));
        }
    }
    Ok(())
}
