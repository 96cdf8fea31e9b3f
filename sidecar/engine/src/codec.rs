//! The numbers and strings that the engine's own files are made of.

use tenantstore_chunks::{DecodeError, varint};

/// A record whose checksum holds but whose contents break the format.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("{0}")]
    Record(&'static str),
    #[error(transparent)]
    Sample(#[from] DecodeError),
}

/// Appends values to a buffer.
pub(crate) trait Put {
    fn put_uvarint(&mut self, value: u64);
    fn put_bytes(&mut self, bytes: &[u8]);

    #[inline]
    fn put_varint(&mut self, value: i64) {
        self.put_uvarint(varint::zigzag(value));
    }

    fn put_count(&mut self, count: usize) {
        self.put_uvarint(count as u64);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put_uvarint(&mut self, value: u64) {
        varint::put_unsigned(self, value);
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.extend_from_slice(bytes);
    }
}

const ENDS_EARLY: Malformed = Malformed::Record("the record ends early");

/// Takes values from the front of untrusted bytes.
#[derive(Debug, Clone)]
pub(crate) struct RecordReader<'a>(pub(crate) &'a [u8]);

impl<'a> RecordReader<'a> {
    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(ENDS_EARLY)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(ENDS_EARLY)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub(crate) fn uvarint(&mut self) -> Result<u64, Malformed> {
        varint::take(&mut self.0).ok_or(Malformed::Record("a number ends early or has more than 64 bits"))
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Result<i64, Malformed> {
        self.uvarint().map(varint::unzigzag)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Malformed> {
        u32::try_from(self.uvarint()?).map_err(|_| Malformed::Record("a number has more than 32 bits"))
    }

    /// The length of a list. Each item takes a byte or more, so the result is safe to allocate for.
    pub(crate) fn count(&mut self) -> Result<usize, Malformed> {
        usize::try_from(self.uvarint()?).ok().filter(|&count| count <= self.0.len()).ok_or(ENDS_EARLY)
    }

    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.count()?;
        self.take(length)
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed::Record("a string is not UTF-8"))
    }

    pub(crate) fn finish(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed::Record("bytes follow the end of the record")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_numbers_round_trip() {
        for value in [0, 1, -1, 63, 64, -65, i64::MAX, i64::MIN] {
            let mut bytes = Vec::new();
            bytes.put_varint(value);
            bytes.put_uvarint(value as u64);
            let mut cursor = RecordReader(&bytes);
            assert_eq!((cursor.varint().unwrap(), cursor.uvarint().unwrap()), (value, value as u64));
            cursor.finish().unwrap();
        }
    }

    #[test]
    fn a_count_cannot_exceed_the_bytes_that_follow() {
        assert!(RecordReader(&[3, 0, 0]).count().is_err());
        assert_eq!(RecordReader(&[2, 0, 0]).count().unwrap(), 2);
    }
}
