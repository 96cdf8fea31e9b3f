//! A column of whole numbers: their differences, as multiples of a scale around a centre. All arithmetic wraps.

use super::stream::{self, Plan};
use super::{Column, MAX_SAMPLES};
use crate::error::ChunkFault;
use crate::varint::{put_signed, put_unsigned, take_byte, take_signed, take_unsigned, unzigzag, zigzag};

/// The low bits of a column's first byte say how often differences were taken.
const ORDER: u8 = 0b11;
const MAX_ORDER: usize = 2;
/// The next say how those are stored.
const BODY: u8 = 0b1100;
/// All equal the centre.
const CONSTANT: u8 = 0;
/// Most do. A column of positions and one of values have the others.
const SPARSE: u8 = 0b0100;
const ABOVE_CENTRE: u8 = 0b1000;
const AROUND_CENTRE: u8 = 0b1100;
const HAS_CENTRE: u8 = 0x10;
const HAS_SCALE: u8 = 0x20;

/// Appends 1 to [`MAX_SAMPLES`] numbers.
pub(super) fn put(numbers: &[i64], out: &mut Vec<u8>) {
    put_column(numbers, true, out);
}

/// Fills `out`, which is as long as the column at the front of `bytes`, and moves those past it.
#[inline]
pub(super) fn take(bytes: &mut &[u8], out: &mut [i64]) -> Result<(), ChunkFault> {
    take_column(bytes, true, out)
}

/// If the column at the front of `bytes` rises by equal steps, moves those past it and returns its first number and the step.
/// Most columns do, and need no decoding.
#[inline]
pub(super) fn take_line(bytes: &mut &[u8]) -> Option<(i64, i64)> {
    let (&head, mut rest) = bytes.split_first().filter(|(head, _)| *head & !(HAS_CENTRE | 1) == CONSTANT)?;
    let mut take_if = |flag: u8| if head & flag != 0 { take_signed(&mut rest).ok() } else { Some(0) };
    let (seed, centre) = (take_if(1)?, take_if(HAS_CENTRE)?);
    *bytes = rest;
    Some(if head & 1 == 0 { (centre, 0) } else { (seed, centre) })
}

/// Turns all but the first number into its difference from the one before.
fn differentiate(numbers: &mut [i64]) {
    let mut previous = 0;
    numbers.iter_mut().for_each(|number| *number = number.wrapping_sub(std::mem::replace(&mut previous, *number)));
}

/// The inverse of [`differentiate`].
#[inline]
fn integrate(numbers: &mut [i64]) {
    let mut sum = 0_i64;
    for number in numbers {
        sum = sum.wrapping_add(*number);
        *number = sum;
    }
}

/// The median of some numbers, and about how many bits their distances from it take.
fn survey(numbers: &[i64]) -> (i64, usize) {
    let (mut sample, mut size) = ([0; 48], 0);
    // The step is odd, so that it does not fall in with values that alternate.
    for &number in numbers.iter().step_by((numbers.len() / 40) | 1).take(sample.len()) {
        (sample[size], size) = (number, size + 1);
    }
    let median = *sample[..size].select_nth_unstable(size / 2).1;
    // A float's exponent gives the length of a number, in a quarter of the time that counting its zeros takes on some CPUs.
    let exponent = |number: &i64| (number.wrapping_sub(median) as f64).to_bits() >> 52 & 0x7ff;
    let bits = |number: &i64| exponent(number).saturating_sub(1023 - 5) as usize;
    (median, numbers.iter().map(bits).sum())
}

fn put_column(numbers: &[i64], may_be_sparse: bool, out: &mut Vec<u8>) {
    let step = numbers.get(1).map_or(0, |second| second.wrapping_sub(numbers[0]));
    match numbers.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step) {
        true if step == 0 => put_head(CONSTANT, &[], numbers[0], 1, out),
        true => put_head(CONSTANT, &numbers[..1], step, 1, out),
        false => put_uneven(numbers, may_be_sparse, out),
    }
}

#[inline(never)]
fn put_uneven(numbers: &[i64], may_be_sparse: bool, out: &mut Vec<u8>) {
    let mut column: Column = [0; MAX_SAMPLES];
    let column = &mut column[..numbers.len()];
    column.copy_from_slice(numbers);
    let ((mut centre, mut bits), mut order) = (survey(column), 0);
    while order < MAX_ORDER.min(numbers.len() - 1) && bits > 0 {
        differentiate(&mut column[order..]);
        let (median, fewer_bits) = survey(&column[order + 1..]);
        if fewer_bits + 8 >= bits {
            integrate(&mut column[order..]);
            break;
        }
        (centre, bits, order) = (median, fewer_bits, order + 1);
    }
    let (seeds, rest) = column.split_at_mut(order);
    match rest.iter().filter(|&&number| number != centre).count() {
        0 => put_head(CONSTANT, seeds, centre, 1, out),
        others if may_be_sparse && 5 * others < 2 * rest.len() => {
            put_head(SPARSE, seeds, centre, 1, out);
            put_exceptions(rest, centre, out);
        }
        _ => put_spread(seeds, rest, centre, out),
    }
}

fn put_head(body: u8, seeds: &[i64], centre: i64, scale: i64, out: &mut Vec<u8>) {
    out.push(
        seeds.len() as u8 | body | if centre != 0 { HAS_CENTRE } else { 0 } | if scale != 1 { HAS_SCALE } else { 0 },
    );
    let optional = [(centre != 0).then_some(centre), (scale != 1).then_some(scale)];
    seeds.iter().chain(optional.iter().flatten()).for_each(|&number| put_signed(out, number));
}

fn put_exceptions(numbers: &mut [i64], centre: i64, out: &mut Vec<u8>) {
    let (mut positions, mut count): (Column, _) = ([0; MAX_SAMPLES], 0);
    for position in 0..numbers.len() {
        if numbers[position] != centre {
            (positions[count], numbers[count]) = (position as i64, numbers[position].wrapping_sub(centre));
            count += 1;
        }
    }
    put_unsigned(out, count as u64);
    put_column(&positions[..count], false, out);
    put_column(&numbers[..count], false, out);
}

/// The greatest number that divides all, of which one is not 0.
fn common_divisor(numbers: &[i64]) -> i64 {
    let mut divisor = 0;
    for mut other in numbers.iter().map(|number| number.unsigned_abs()) {
        while divisor != 0 {
            (other, divisor) = (divisor, other % divisor);
        }
        divisor = other;
        if divisor == 1 {
            break;
        }
    }
    divisor.try_into().unwrap_or(1)
}

fn put_spread(seeds: &[i64], numbers: &mut [i64], median: i64, out: &mut Vec<u8>) {
    numbers.iter_mut().for_each(|number| *number = number.wrapping_sub(median));
    let scale = common_divisor(numbers);
    if scale > 1 {
        numbers.iter_mut().for_each(|number| *number /= scale);
    }
    let least = numbers.iter().copied().min().unwrap_or(0);
    let above = numbers.iter().map(|number| number.wrapping_sub(least).cast_unsigned());
    let around = numbers.iter().map(|&number| zigzag(number));
    let (above_plan, around_plan) = (Plan::of(above.clone()), Plan::of(around.clone()));
    if above_plan.bits <= around_plan.bits {
        put_head(ABOVE_CENTRE, seeds, median.wrapping_add(least.wrapping_mul(scale)), scale, out);
        above_plan.put(above, out);
    } else {
        put_head(AROUND_CENTRE, seeds, median, scale, out);
        around_plan.put(around, out);
    }
}

fn take_column(bytes: &mut &[u8], may_be_sparse: bool, out: &mut [i64]) -> Result<(), ChunkFault> {
    let head = take_byte(bytes)?;
    let mut order = usize::from(head & ORDER);
    if order > MAX_ORDER || order >= out.len() || head > ORDER | BODY | HAS_CENTRE | HAS_SCALE {
        return Err(ChunkFault::Column);
    }
    let (seeds, rest) = out.split_at_mut(order);
    seeds.iter_mut().try_for_each(|seed| take_signed(bytes).map(|number| *seed = number))?;
    let centre = if head & HAS_CENTRE != 0 { take_signed(bytes)? } else { 0 };
    let scale = if head & HAS_SCALE != 0 { take_signed(bytes)? } else { 1 };
    match head & BODY {
        CONSTANT => rest.fill(centre),
        SPARSE if may_be_sparse => take_exceptions(bytes, centre, rest)?,
        SPARSE => return Err(ChunkFault::Column),
        body => {
            let mut sum = seeds.last().copied().unwrap_or(0);
            // The last sum is taken in the same pass.
            let kept = if order > 0 { -1 } else { 0 };
            let mut restore = move |multiple: i64| {
                sum = (sum & kept).wrapping_add(multiple.wrapping_mul(scale).wrapping_add(centre));
                sum
            };
            match body {
                AROUND_CENTRE => stream::take(bytes, rest, move |number| restore(unzigzag(number)))?,
                _ => stream::take(bytes, rest, move |number| restore(number.cast_signed()))?,
            }
            order = order.saturating_sub(1);
        }
    }
    (0..order).rev().for_each(|start| integrate(&mut out[start..]));
    Ok(())
}

fn take_exceptions(bytes: &mut &[u8], centre: i64, out: &mut [i64]) -> Result<(), ChunkFault> {
    const FEW: usize = 64;
    match usize::try_from(take_unsigned(bytes)?).ok().filter(|&count| count <= out.len() / 2) {
        Some(count @ ..=FEW) => take_up_to::<{ 2 * FEW }>(count, bytes, centre, out),
        Some(count) => take_up_to::<MAX_SAMPLES>(count, bytes, centre, out),
        None => Err(ChunkFault::Column),
    }
}

/// Clearing the `ROOM` for positions and distances takes as long as decoding a few.
#[inline(never)]
fn take_up_to<const ROOM: usize>(
    count: usize,
    bytes: &mut &[u8],
    centre: i64,
    out: &mut [i64],
) -> Result<(), ChunkFault> {
    let mut room = [0; ROOM];
    let (positions, distances) = room[..2 * count].split_at_mut(count);
    take_column(bytes, false, positions)?;
    take_column(bytes, false, distances)?;
    out.fill(centre);
    for (&position, distance) in positions.iter().zip(distances) {
        *out.get_mut(position as usize).ok_or(ChunkFault::Column)? = centre.wrapping_add(*distance);
    }
    Ok(())
}
