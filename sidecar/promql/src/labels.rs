//! The labels of a series in a query.

use crate::syntax::Quoted;
use std::cmp::Ordering;
use std::fmt;
use tenantstore_chunks::append_short;

/// The label that holds a series' metric name.
pub const METRIC_NAME: &str = "__name__";

/// A length is written six bits at a time, in bytes that are valid text. This bit says that more follow.
const MORE: u8 = 0x40;

/// Labels in rising order of name, none with an empty value. Sets order as in Prometheus: pair by pair, bytewise.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    /// Each name and each value, after its length.
    text: String,
    /// Whether the metric name is to be dropped from the final result. See `Options::delays_name_removal`.
    pub(crate) drops_name: bool,
}

/// Stands for a set of labels. It is so long that different sets never have the same one by chance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest([u64; 2]);

/// Whether a label describes the metric, and so goes when an operation changes what a series measures.
pub(crate) fn is_metadata(name: &str) -> bool {
    matches!(name, METRIC_NAME | "__type__" | "__unit__")
}

impl Labels {
    /// Takes labels that are in rising order of name already, and have values.
    pub fn from_sorted<'l>(labels: impl Iterator<Item = (&'l str, &'l str)> + Clone) -> Self {
        Self::from_sorted_with_capacity(labels.clone().map(|(name, value)| name.len() + value.len() + 2).sum(), labels)
    }

    /// The same, for a caller that knows about how many bytes they take with their lengths.
    pub fn from_sorted_with_capacity<'l>(bytes: usize, labels: impl Iterator<Item = (&'l str, &'l str)>) -> Self {
        let mut set = Self { text: String::with_capacity(bytes), drops_name: false };
        labels.for_each(|(name, value)| set.push(name, value));
        set
    }

    #[inline]
    fn push(&mut self, name: &str, value: &str) {
        if (name.len() | value.len()) >= usize::from(MORE) {
            return self.push_long(name, value);
        }
        // SAFETY: each length is an ASCII character, and whole texts follow them.
        let text = unsafe { self.text.as_mut_vec() };
        append_short(text, [&[name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()]);
    }

    #[cold]
    fn push_long(&mut self, name: &str, value: &str) {
        for text in [name, value] {
            let mut length = text.len();
            while length >= usize::from(MORE) {
                self.text.push(char::from(MORE | (length as u8 & (MORE - 1))));
                length >>= 6;
            }
            self.text.push(char::from(length as u8));
            self.text.push_str(text);
        }
    }

    /// Names and values.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        let mut rest = self.text.as_str();
        std::iter::from_fn(move || (!rest.is_empty()).then(|| (take_text(&mut rest), take_text(&mut rest))))
    }

    /// The value of the label `name`, or `""`.
    pub fn get(&self, name: &str) -> &str {
        self.iter().find(|label| label.0 == name).map_or("", |label| label.1)
    }

    /// The metric name, or `""`.
    pub fn metric_name(&self) -> &str {
        self.get(METRIC_NAME)
    }

    /// About the length of all names and values.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Gives back spare memory, and returns what it then takes on the heap.
    pub(crate) fn shrink(&mut self) -> usize {
        self.text.shrink_to_fit();
        self.text.capacity()
    }

    pub(crate) fn digest(&self) -> Digest {
        let hash = xxhash_rust::xxh3::xxh3_128(self.text.as_bytes());
        Digest([(hash >> 64) as u64, hash as u64 ^ u64::from(self.drops_name)])
    }

    /// The labels whose names pass `keeps`.
    pub(crate) fn filtered(&self, keeps: impl Fn(&str) -> bool) -> Self {
        let mut kept = Self { text: String::with_capacity(self.text.len()), drops_name: self.drops_name };
        // Labels that follow each other are copied together.
        let (mut run, mut rest) = (self.text.as_str(), self.text.as_str());
        while !rest.is_empty() {
            let (run_len, name, _) = (run.len() - rest.len(), take_text(&mut rest), take_text(&mut rest));
            if !keeps(name) {
                if run_len > 0 {
                    kept.text.push_str(&run[..run_len]);
                }
                run = rest;
            }
        }
        kept.text.push_str(run);
        kept
    }

    /// The same with one label set, or removed if `value` is empty.
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let (before, after) = (self.iter().filter(|own| own.0 < name), self.iter().filter(|own| own.0 > name));
        let label = Some((name, value)).filter(|_| !value.is_empty());
        Self { drops_name: self.drops_name, ..Self::from_sorted(before.chain(label).chain(after)) }
    }

    pub(crate) fn without_metadata(&self) -> Self {
        self.filtered(|name| !is_metadata(name)).dropping_name(false)
    }

    pub(crate) fn dropping_name(self, drops_name: bool) -> Self {
        Self { drops_name, ..self }
    }
}

#[inline(always)]
fn take_text<'t>(rest: &mut &'t str) -> &'t str {
    let (bytes, mut length, mut used) = (rest.as_bytes(), 0, 0);
    loop {
        let byte = bytes[used];
        length |= usize::from(byte & (MORE - 1)) << (6 * used);
        used += 1;
        if byte & MORE == 0 {
            let (text, after) = rest[used..].split_at(length);
            *rest = after;
            return text;
        }
    }
}

/// Sorts the labels and leaves out those with an empty value. Of labels with one name, the first stays.
impl<'l> FromIterator<(&'l str, &'l str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'l str, &'l str)>>(labels: I) -> Self {
        let mut labels = Vec::from_iter(labels.into_iter().filter(|label| !label.1.is_empty()));
        labels.sort_by_key(|label| label.0);
        labels.dedup_by_key(|label| label.0);
        Self::from_sorted(labels.into_iter())
    }
}

impl Ord for Labels {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter()).then(self.drops_name.cmp(&other.drops_name))
    }
}

impl PartialOrd for Labels {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Writes `{name="value", ...}` on one line, with control characters escaped and unusual names quoted.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (position, (name, value)) in self.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { ", " })?;
            let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if is_plain {
                f.write_str(name)?
            } else {
                Quoted(name).fmt(f)?
            }
            write!(f, "={}", Quoted(value))?;
        }
        f.write_str("}")
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_any_length_comes_back() {
        for length in [1, 63, 64, 65, 4095, 4096, 300_000] {
            let value = "é".repeat(length / 2) + &"x".repeat(length % 2);
            let labels = Labels::from_iter([("z", "1"), ("a", value.as_str()), ("empty", "")]);
            assert_eq!(Vec::from_iter(labels.iter()), [("a", value.as_str()), ("z", "1")]);
        }
    }

    #[test]
    fn a_label_is_set_in_its_place_or_removed() {
        let labels = Labels::from_iter([("a", "1"), ("c", "3")]);
        assert_eq!(labels.with("b", "2").with("a", "0").to_string(), r#"{a="0", b="2", c="3"}"#);
        assert_eq!(labels.with("c", "").to_string(), r#"{a="1"}"#);
    }
}
