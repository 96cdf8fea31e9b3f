//! Owned labels whose buffers can be reused.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

/// The name of the label that holds a series' metric name.
pub(crate) const METRIC_NAME: &str = "__name__";

/// Names with values, in any order, in two buffers.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PairList {
    text: String,
    /// Where each name and value end in `text`.
    ends: Vec<(usize, usize)>,
}

impl PairList {
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    #[inline]
    pub(crate) fn push(&mut self, name: &str, value: &str) {
        self.text.push_str(name);
        let name_end = self.text.len();
        self.text.push_str(value);
        self.ends.push((name_end, self.text.len()));
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    fn start_of(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |previous| self.ends[previous].1)
    }

    pub(crate) fn get(&self, position: usize) -> (&str, &str) {
        let (name_end, end) = self.ends[position];
        (&self.text[self.start_of(position)..name_end], &self.text[name_end..end])
    }

    #[inline]
    pub(crate) fn slice(&self, positions: Range<usize>) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        let mut start = self.start_of(positions.start);
        self.ends[positions].iter().map(move |&(name_end, end)| {
            let pair = (&self.text[start..name_end], &self.text[name_end..end]);
            start = end;
            pair
        })
    }
}

impl Clone for PairList {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), ends: self.ends.clone() }
    }

    fn clone_from(&mut self, source: &Self) {
        self.text.clone_from(&source.text);
        self.ends.clone_from(&source.ends);
    }
}

/// Labels in rising order of name. Sets order as in Prometheus: pair by pair, bytewise, a prefix first.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct LabelSet(PairList);

impl LabelSet {
    /// Empties the set and keeps its buffers.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds a label whose name sorts after all that the set holds.
    #[inline]
    pub(crate) fn push(&mut self, name: &str, value: &str) {
        self.0.push(name, value);
    }

    /// The number of labels.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Names and values, in rising order of name.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        self.0.slice(0..self.len())
    }

    /// The value of the label `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(own, value)| (own == name).then_some(value))
    }
}

impl Clone for LabelSet {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    fn clone_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }
}

/// Sorts the labels and leaves out those with an empty value. Of labels with one name, the first stays.
impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for LabelSet {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(labels: I) -> Self {
        let mut labels: Vec<(N, V)> = labels.into_iter().filter(|(_, value)| !value.as_ref().is_empty()).collect();
        labels.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        labels.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        let mut set = Self::default();
        labels.iter().for_each(|(name, value)| set.push(name.as_ref(), value.as_ref()));
        set
    }
}

impl Ord for LabelSet {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for LabelSet {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Writes `{name="value", ...}` on one line, with control characters escaped and unusual names quoted.
impl fmt::Display for LabelSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (position, (name, value)) in self.iter().enumerate() {
            let separator = if position == 0 { "" } else { ", " };
            let plain = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if plain { write!(f, "{separator}{name}={value:?}")? } else { write!(f, "{separator}{name:?}={value:?}")? }
        }
        f.write_str("}")
    }
}

impl fmt::Debug for LabelSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
