//! Integers behind a run of ones that names their width. A lone zero bit is the number 0.

use super::bits::{BitReader, BitWriter, low_bits};

/// The width after one to eight ones. The longest run has no closing zero.
const WIDTHS: [u32; 8] = [3, 6, 9, 12, 18, 25, 56, 64];

/// The bits that a signed field needs for `value`. A field of n bits holds -(2^(n-1) - 1) to 2^(n-1), which is two's
/// complement moved up by one.
#[inline]
pub(super) fn signed_width(value: i64) -> u32 {
    let moved = value.wrapping_sub(1);
    65 - (moved ^ (moved >> 63)).leading_zeros()
}

/// The value of a signed field.
#[inline]
pub(super) fn widen(field: u64, width: u32) -> i64 {
    let unused = 64 - width;
    ((field.wrapping_sub(1) << unused) as i64 >> unused).wrapping_add(1)
}

#[inline]
fn put(writer: &mut BitWriter<'_>, value: i64, needed: u32) {
    if value == 0 {
        return writer.put(0, 1);
    }
    match WIDTHS[..7].iter().zip(1..).find(|(width, _)| needed <= **width) {
        Some((&width, ones)) => writer.put(((2 << ones) - 2) << width | low_bits(value, width), ones + 1 + width),
        None => {
            writer.put(0xff, 8);
            writer.put(value as u64, 64);
        }
    }
}

#[inline]
pub(super) fn put_signed(writer: &mut BitWriter<'_>, value: i64) {
    put(writer, value, signed_width(value));
}

pub(super) fn put_unsigned(writer: &mut BitWriter<'_>, value: u64) {
    put(writer, value as i64, 64 - value.leading_zeros());
}

#[inline]
fn take_width(reader: &mut BitReader<'_>) -> Option<u32> {
    reader.take_ones(8).checked_sub(1).map(|class| WIDTHS[class as usize])
}

#[inline]
pub(super) fn take_signed(reader: &mut BitReader<'_>) -> i64 {
    take_width(reader).map_or(0, |width| widen(reader.take(width), width))
}

pub(super) fn take_unsigned(reader: &mut BitReader<'_>) -> u64 {
    take_width(reader).map_or(0, |width| reader.take(width))
}
