//! The labels of a series in either kind of response. Each is a field 1, with its name in field 1 and its value in 2.

use crate::protobuf::encode::{bytes_len, delimited_len, put_header};
use crate::protobuf::{BYTES, key};
use tenantstore_chunks::append_short;

/// Names and values, in rising order of name.
pub trait Labels<'l>: Iterator<Item = (&'l str, &'l str)> + Clone {}

impl<'l, T: Iterator<Item = (&'l str, &'l str)> + Clone> Labels<'l> for T {}

/// In nearly every label, neither text is empty and each length takes one byte. Its contents then have this size.
#[inline(always)]
fn usual_len(name: &str, value: &str) -> Option<u8> {
    let len = 4 + name.len() + value.len();
    (len < 0x80 && !name.is_empty() && !value.is_empty()).then_some(len as u8)
}

#[cold]
fn any_len(name: &str, value: &str) -> usize {
    bytes_len(name.as_bytes()) + bytes_len(value.as_bytes())
}

/// The size of what [`put_labels`] writes.
#[inline]
pub(super) fn labels_len<'l>(labels: impl Labels<'l>) -> usize {
    let field_len = |(name, value)| {
        usual_len(name, value).map_or_else(|| delimited_len(any_len(name, value)), |len| 2 + usize::from(len))
    };
    labels.map(field_len).sum()
}

#[inline]
pub(super) fn put_labels<'l>(out: &mut Vec<u8>, labels: impl Labels<'l>) {
    for (name, value) in labels {
        let Some(len) = usual_len(name, value) else {
            put_any_label(out, name, value);
            continue;
        };
        let (name_head, value_head) =
            ([key(1, BYTES), len, key(1, BYTES), name.len() as u8], [key(2, BYTES), value.len() as u8]);
        append_short(out, [&name_head, name.as_bytes(), &value_head, value.as_bytes()]);
    }
}

#[cold]
fn put_any_label(out: &mut Vec<u8>, name: &str, value: &str) {
    put_header(out, 1, any_len(name, value));
    for (number, text) in [(1, name), (2, value)].into_iter().filter(|(_, text)| !text.is_empty()) {
        put_header(out, number, text.len());
        out.extend_from_slice(text.as_bytes());
    }
}
