//! Byte-aligned numbers: base-128 varints, low group first, with zigzag for signed ones.

use crate::error::ChunkFault;

/// Folds a signed number, so that small ones of either sign are small.
#[inline]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// The inverse of [`zigzag`].
#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Hands each byte of `value`'s varint to `put`.
#[inline]
pub(crate) fn encode(mut value: u64, mut put: impl FnMut(u8)) {
    while value >= 0x80 {
        put(value as u8 | 0x80);
        value >>= 7;
    }
    put(value as u8);
}

/// Reads a varint from the bytes that `next` gives.
#[inline]
pub(crate) fn decode(mut next: impl FnMut() -> Result<u8, ChunkFault>) -> Result<u64, ChunkFault> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = next()?;
        if shift == 63 && byte > 1 {
            break;
        }
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(ChunkFault::Overflow)
}

/// Appends a varint.
#[inline]
pub fn put_unsigned(out: &mut Vec<u8>, value: u64) {
    encode(value, |byte| out.push(byte));
}

/// Appends a zigzag varint.
#[inline]
pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_unsigned(out, zigzag(value));
}

#[inline]
pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], ChunkFault> {
    let (head, rest) = bytes.split_first_chunk().ok_or(ChunkFault::Truncated)?;
    *bytes = rest;
    Ok(*head)
}

#[inline]
pub(crate) fn take_byte(bytes: &mut &[u8]) -> Result<u8, ChunkFault> {
    bytes.split_off_first().copied().ok_or(ChunkFault::Truncated)
}

/// Takes a varint from the front of `bytes`, unless they end early or it has more than 64 bits.
#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    take_unsigned(bytes).ok()
}

#[inline]
pub(crate) fn take_unsigned(bytes: &mut &[u8]) -> Result<u64, ChunkFault> {
    decode(|| take_byte(bytes))
}

#[inline]
pub(crate) fn take_signed(bytes: &mut &[u8]) -> Result<i64, ChunkFault> {
    take_unsigned(bytes).map(unzigzag)
}

/// Reads the length of a list whose items take at least a byte each, so the length is safe to allocate by.
#[inline]
pub(crate) fn take_length(bytes: &mut &[u8]) -> Result<usize, ChunkFault> {
    let length = take_unsigned(bytes)?;
    if length > bytes.len() as u64 { Err(ChunkFault::Truncated) } else { Ok(length as usize) }
}

/// Fits a decoded number into the type of its field.
#[inline]
pub(crate) fn narrow<T: TryFrom<W>, W>(wide: W) -> Result<T, ChunkFault> {
    T::try_from(wide).map_err(|_| ChunkFault::Overflow)
}
