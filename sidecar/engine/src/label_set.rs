//! The labels of one series, held as remote read sends them, so that a read writes each label only once.

use crate::codec::{Cursor, Put};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

/// The protobuf keys of the length-delimited fields 1 and 2.
const FIELD_1: u8 = 1 << 3 | 2;
const FIELD_2: u8 = 2 << 3 | 2;

/// The most room that is zeroed ahead. It is small because each long label has it zeroed again.
const ROOM_BYTES: usize = 256;

/// Labels in rising order of name. Sets order as in Prometheus: pair by pair, bytewise, a prefix first.
#[derive(Default)]
pub struct LabelSet {
    /// What lies past `used` is room for more labels.
    buffer: Vec<u8>,
    used: usize,
    count: usize,
}

impl LabelSet {
    /// Empties the set and keeps its buffer.
    pub(crate) fn clear(&mut self) {
        (self.used, self.count) = (0, 0);
    }

    /// Adds a label whose name sorts after all that the set holds.
    #[inline(always)]
    pub(crate) fn push(&mut self, name: &str, value: &str) {
        let contents_len = 4 + name.len() + value.len();
        self.count += 1;
        // In nearly every label, each length takes one byte.
        match self.buffer.get_mut(self.used..self.used + 2 + contents_len) {
            Some(room) if contents_len < 0x80 => {
                let (name_room, value_room) = room.split_at_mut(4 + name.len());
                name_room[..4].copy_from_slice(&[FIELD_1, contents_len as u8, FIELD_1, name.len() as u8]);
                copy_short(&mut name_room[4..], name.as_bytes());
                value_room[..2].copy_from_slice(&[FIELD_2, value.len() as u8]);
                copy_short(&mut value_room[2..], value.as_bytes());
                self.used += 2 + contents_len;
            }
            _ => self.push_any(name, value),
        }
    }

    /// Takes a label of any length, and makes room for more.
    #[inline(never)]
    fn push_any(&mut self, name: &str, value: &str) {
        let field_len = |text: &str| 2 + (text.len() | 1).ilog2() as usize / 7 + text.len();
        self.buffer.truncate(self.used);
        self.buffer.push(FIELD_1);
        self.buffer.put_count(field_len(name) + field_len(value));
        for (key, text) in [(FIELD_1, name), (FIELD_2, value)] {
            self.buffer.push(key);
            self.buffer.put_bytes(text.as_bytes());
        }
        self.used = self.buffer.len();
        self.buffer.resize(self.buffer.capacity().min(self.used + ROOM_BYTES), 0);
    }

    /// The number of labels.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The labels in protobuf, as in a series of Prometheus's remote protocols: each is a field 1, which holds the name
    /// in field 1 and the value in field 2.
    #[inline]
    pub fn as_protobuf(&self) -> &[u8] {
        &self.buffer[..self.used]
    }

    /// Names and values, in rising order of name.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        let mut rest = self.as_protobuf();
        (0..self.count).map(move |_| {
            let mut label = take_field(&mut rest);
            let (name, value) = (take_field(&mut label), take_field(&mut label));
            // SAFETY: only `push` and `push_any` write fields, and they fill each of these two with a whole `str`.
            unsafe { (str::from_utf8_unchecked(name), str::from_utf8_unchecked(value)) }
        })
    }

    /// The value of the label `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(own, value)| (own == name).then_some(value))
    }
}

/// The contents of the next field.
#[inline(always)]
fn take_field<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let (len, rest) = match **bytes {
        [_, len @ ..0x80, ref rest @ ..] => (len.into(), rest),
        _ => {
            let mut cursor = Cursor(&bytes[1..]);
            (cursor.uvarint().expect("the set wrote this length") as usize, cursor.0)
        }
    };
    let contents;
    (contents, *bytes) = rest.split_at(len);
    contents
}

/// Copies without a call to `memcpy`, which costs more than the copy for texts as short as most labels.
#[inline(always)]
fn copy_short(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..last + N].copy_from_slice(&from[last..]);
    }
    match from.len() {
        8..=16 => ends::<8>(to, from),
        4..8 => ends::<4>(to, from),
        17..=32 => ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

impl Clone for LabelSet {
    fn clone(&self) -> Self {
        Self { buffer: self.as_protobuf().to_vec(), ..*self }
    }

    fn clone_from(&mut self, source: &Self) {
        source.as_protobuf().clone_into(&mut self.buffer);
        (self.used, self.count) = (source.used, source.count);
    }
}

impl PartialEq for LabelSet {
    fn eq(&self, other: &Self) -> bool {
        self.as_protobuf() == other.as_protobuf()
    }
}

impl Eq for LabelSet {}

impl Hash for LabelSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_protobuf().hash(state);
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::hash::{BuildHasher, RandomState};

    #[test]
    fn a_reused_set_behaves_as_the_list_of_its_labels() {
        let (mut rng, hasher) = (fastrand::Rng::with_seed(1), RandomState::new());
        let text = |rng: &mut fastrand::Rng| -> String {
            let len = rng.choice([0..3, 0..3, 0..40, 55..130, 16_370..16_390]).map(|lens| rng.usize(lens)).unwrap();
            (0..len).map(|at| if at < 40 { rng.choice(['\0', 'a', 'é']).unwrap() } else { 'x' }).collect()
        };
        let (mut set, mut earlier, mut earlier_list) = (LabelSet::default(), LabelSet::default(), Vec::new());
        for _ in 0..1000 {
            let list: Vec<_> = (0..rng.usize(..4)).map(|_| (text(&mut rng), text(&mut rng))).collect();
            let mut fresh = LabelSet::default();
            set.clear();
            for (name, value) in &list {
                set.push(name, value);
                fresh.push(name, value);
            }
            assert!(set.iter().eq(list.iter().map(|(name, value)| (name.as_str(), value.as_str()))));
            assert_eq!((set.len(), hasher.hash_one(&set)), (list.len(), hasher.hash_one(&fresh)));
            assert!(set == fresh && set.clone() == fresh);
            assert_eq!((set.cmp(&earlier), set == earlier), (list.cmp(&earlier_list), list == earlier_list));
            earlier.clone_from(&set);
            earlier_list = list;
        }
    }
}
