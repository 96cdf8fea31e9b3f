//! Writes fields. Those that hold their type's default are left out, except where a name says "always".

use super::{BYTES, FIXED64, VARINT, key};

pub(crate) use tenantstore_chunks::varint::{put_unsigned as put_varint, zigzag};

/// The first number whose varint takes more than two bytes.
const TWO_BYTES: u64 = 1 << 14;
/// The timestamps from 1971 to 2109, whose varints take six.
const USUAL_TIMES: std::ops::Range<u64> = 1 << 35..1 << 42;

#[inline]
pub(crate) fn varint_len(value: u64) -> usize {
    // Most are lengths of one or two bytes, and some processors are slow to find the highest bit.
    if value < TWO_BYTES { 1 + usize::from(value >= 0x80) } else { value.ilog2() as usize / 7 + 1 }
}

/// The size of what [`put_uint`] writes, for a field number below 16.
#[inline]
pub(crate) fn uint_len(value: u64) -> usize {
    if value == 0 { 0 } else { 1 + varint_len(value) }
}

/// [`uint_len`] for a timestamp.
#[inline]
pub(crate) fn time_len(time: u64) -> usize {
    if USUAL_TIMES.contains(&time) { 7 } else { uint_len(time) }
}

/// The size of a header and `len` bytes of contents, for a field number below 16.
#[inline]
pub(crate) fn delimited_len(len: usize) -> usize {
    1 + varint_len(len as u64) + len
}

/// The size of a field of bytes with a number below 16. An empty one is left out.
#[inline]
pub(crate) fn bytes_len(bytes: &[u8]) -> usize {
    if bytes.is_empty() { 0 } else { delimited_len(bytes.len()) }
}

#[inline]
fn put_key(out: &mut Vec<u8>, number: u32, wire_type: u8) {
    put_varint(out, u64::from(number) << 3 | u64::from(wire_type));
}

#[inline]
pub(crate) fn put_uint_always(out: &mut Vec<u8>, number: u32, value: u64) {
    put_key(out, number, VARINT);
    put_varint(out, value);
}

#[inline]
pub(crate) fn put_uint(out: &mut Vec<u8>, number: u32, value: u64) {
    if value != 0 {
        put_uint_always(out, number, value);
    }
}

/// The seven bytes, lowest first, that [`put_uint`] writes for a field number below 16 and a timestamp from 1971 to 2109.
///
/// They are put together in a register. Bytes that are stored one by one cannot be loaded as a word at once.
#[inline(always)]
pub(crate) fn usual_time_field(number: u8, time: u64) -> Option<u64> {
    let group = |number: u32| (time >> (7 * number) & 0x7f) << (8 * number);
    let varint = group(0) | group(1) | group(2) | group(3) | group(4) | group(5) | 0x80_8080_8080;
    USUAL_TIMES.contains(&time).then_some(u64::from(key(number, VARINT)) | varint << 8)
}

#[inline]
pub(crate) fn put_double_always(out: &mut Vec<u8>, number: u32, value: f64) {
    put_key(out, number, FIXED64);
    out.extend_from_slice(&value.to_le_bytes());
}

/// Negative zero is not the default, so it keeps its sign.
#[inline]
pub(crate) fn put_double(out: &mut Vec<u8>, number: u32, value: f64) {
    if value.to_bits() != 0 {
        put_double_always(out, number, value);
    }
}

/// Opens a length-delimited field, whose `len` bytes the caller writes next.
#[inline]
pub(crate) fn put_header(out: &mut Vec<u8>, number: u32, len: usize) {
    put_key(out, number, BYTES);
    if (1..TWO_BYTES).contains(&(len as u64)) {
        // Without a branch: the length of a chunk is as often one byte as two.
        let (is_long, start) = (len >= 0x80, out.len());
        out.extend_from_slice(&[len as u8 | u8::from(is_long) << 7, (len >> 7) as u8]);
        out.truncate(start + 1 + usize::from(is_long));
    } else {
        put_varint(out, len as u64);
    }
}
