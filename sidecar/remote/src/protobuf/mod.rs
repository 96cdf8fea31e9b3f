//! The protobuf wire format, on borrowed bytes.

pub(crate) mod decode;
pub(crate) mod encode;

pub(crate) const VARINT: u8 = 0;
pub(crate) const FIXED64: u8 = 1;
pub(crate) const BYTES: u8 = 2;
const GROUP_START: u8 = 3;
const GROUP_END: u8 = 4;
const FIXED32: u8 = 5;

/// The one-byte key of a field whose number is below 16.
#[inline]
pub(crate) const fn key(number: u8, wire_type: u8) -> u8 {
    assert!(number < 16);
    number << 3 | wire_type
}
