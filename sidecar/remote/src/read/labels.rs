//! Labels in a response: field 1 of a series, each with 1 name and 2 value.

use crate::protobuf::encode::{bytes_len, delimited_len, put_bytes, put_header};
use crate::protobuf::{BYTES, key};

#[inline]
fn contents_len(name: &str, value: &str) -> usize {
    bytes_len(name.as_bytes()) + bytes_len(value.as_bytes())
}

/// The size of what [`put`] writes.
#[inline]
pub(super) fn len(name: &str, value: &str) -> usize {
    delimited_len(contents_len(name, value))
}

#[inline]
pub(super) fn put(out: &mut Vec<u8>, name: &str, value: &str) {
    let len = contents_len(name, value);
    // Nearly every label has lengths of one byte, so its headers can be written whole.
    if len < 0x80 && !name.is_empty() && !value.is_empty() {
        out.extend_from_slice(&[key(1, BYTES), len as u8, key(1, BYTES), name.len() as u8]);
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(&[key(2, BYTES), value.len() as u8]);
        return out.extend_from_slice(value.as_bytes());
    }
    put_header(out, 1, len);
    put_bytes(out, 1, name.as_bytes());
    put_bytes(out, 2, value.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_of_any_length_has_the_bytes_of_its_fields() {
        for (name_len, value_len) in (0..135).flat_map(|name| (0..135).map(move |value| (name, value))) {
            let (name, value) = ("n".repeat(name_len), "v".repeat(value_len));
            let (mut fields, mut expected, mut written) = (Vec::new(), Vec::new(), Vec::new());
            put_bytes(&mut fields, 1, name.as_bytes());
            put_bytes(&mut fields, 2, value.as_bytes());
            put_header(&mut expected, 1, fields.len());
            expected.append(&mut fields);
            put(&mut written, &name, &value);
            assert_eq!((written.len(), &written), (len(&name, &value), &expected));
        }
    }
}
