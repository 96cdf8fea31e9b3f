//! Labels in a response: field 1 of a series, each with 1 name and 2 value.

use crate::protobuf::encode::{bytes_len, delimited_len, put_bytes, put_header};

#[inline]
fn contents_len(name: &str, value: &str) -> usize {
    bytes_len(name.as_bytes()) + bytes_len(value.as_bytes())
}

/// The size of what [`put`] writes.
#[inline]
pub(super) fn len(name: &str, value: &str) -> usize {
    delimited_len(contents_len(name, value))
}

pub(super) fn put(out: &mut Vec<u8>, name: &str, value: &str) {
    put_header(out, 1, contents_len(name, value));
    put_bytes(out, 1, name.as_bytes());
    put_bytes(out, 2, value.as_bytes());
}
