//! Finds the series for labels as they came off the wire.

use crate::change::SeriesId;
use crate::head::{Index, PairId};
use crate::labels::METRIC_NAME;

pub(super) type RawLabel<'a> = (&'a [u8], &'a [u8]);

/// Where a label's name and value lie in the request. The request does not change while it is prepared, so the same
/// place means the same text. That holds for most labels that a series shares with the one before.
///
/// It is compared field by field. An array would be compared in vector registers, whose loads stall on the stores that
/// built it; that took a fifth of a push's time.
#[derive(Debug, PartialEq)]
struct Place {
    value: usize,
    name: usize,
    value_len: usize,
    name_len: usize,
}

#[inline]
fn place((name, value): RawLabel<'_>) -> Place {
    Place { value: value.as_ptr().addr(), name: name.as_ptr().addr(), value_len: value.len(), name_len: name.len() }
}

/// Why labels name no series.
#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidLabels {
    #[error("has no {METRIC_NAME} label")]
    NoName,
    #[error("has a label with an empty name")]
    EmptyName,
    #[error("has a label name twice")]
    RepeatedName,
    #[error("has a label that is not UTF-8")]
    NotUtf8,
}

/// Senders repeat their series in the same order scrape after scrape, so the series that came next last time is tried
/// first. That takes no hash, and no look into a table too large for the cache.
///
/// Failing that, neighbours mostly come from one scrape target and differ in a label or two. So each label is compared
/// with the one last seen at its position, and only the others are hashed.
#[derive(Debug, Default)]
pub(super) struct Lookup {
    /// The label last seen at each position, and where its text lay.
    pairs: Vec<PairId>,
    places: Vec<Place>,
    previous: Option<SeriesId>,
    /// The last guess was wrong. None is tried until one would have been right.
    is_lost: bool,
}

impl Lookup {
    /// Must be called whenever the index was unlocked or the request is another one.
    pub(super) fn forget(&mut self) {
        self.pairs.clear();
        self.places.clear();
        (self.previous, self.is_lost) = (None, false);
    }

    /// The series with exactly these labels in this order. Stored labels are valid, so a hit needs no other check.
    #[inline]
    pub(super) fn find<'a>(
        &mut self,
        index: &Index,
        labels: impl ExactSizeIterator<Item = RawLabel<'a>> + Clone,
    ) -> Option<SeriesId> {
        let guess = self.previous.map(|previous| index.follower(previous));
        let id = match guess {
            Some(guess) if !self.is_lost && self.are(index, index.pair_ids(guess), labels.clone()) => guess,
            _ => {
                let id = self.search(index, labels)?;
                if let Some(previous) = self.previous.filter(|&previous| previous != id) {
                    self.is_lost = guess != Some(id);
                    index.set_follower(previous, id);
                }
                id
            }
        };
        self.previous = Some(id);
        (!index.is_leaving(id)).then_some(id)
    }

    #[inline]
    fn are<'a>(&mut self, index: &Index, own: &[PairId], labels: impl ExactSizeIterator<Item = RawLabel<'a>>) -> bool {
        if own.len() != labels.len() || own.is_empty() {
            return false;
        }
        let mut seen = self.pairs.iter_mut().zip(&mut self.places);
        own.iter().zip(labels).all(|(&own, label)| match seen.next() {
            Some((pair, known)) if *known == place(label) => *pair == own,
            _ if !index.pairs().is(own, label) => false,
            Some((pair, known)) => {
                (*pair, *known) = (own, place(label));
                true
            }
            None => true,
        })
    }

    #[inline(never)]
    fn search<'a>(&mut self, index: &Index, labels: impl Iterator<Item = RawLabel<'a>>) -> Option<SeriesId> {
        let mut count = 0;
        for label in labels {
            if let (Some(pair), Some(known)) = (self.pairs.get_mut(count), self.places.get_mut(count)) {
                if *known != place(label) && !index.pairs().is(*pair, label) {
                    *pair = index.pairs().find(label)?;
                }
                *known = place(label);
            } else {
                self.pairs.push(index.pairs().find(label)?);
                self.places.push(place(label));
            }
            count += 1;
        }
        index.find(&self.pairs[..count])
    }
}

/// Puts labels in order of name without moving them.
#[derive(Debug, Default)]
pub(super) struct Sorter {
    positions: Vec<usize>,
}

impl Sorter {
    /// Sorts, and leaves out labels with an empty value, which are the same as absent ones.
    pub(super) fn sort<'s, 'a>(
        &'s mut self,
        labels: &'s [RawLabel<'a>],
    ) -> impl ExactSizeIterator<Item = RawLabel<'a>> + Clone + 's {
        self.positions.clear();
        self.positions.extend((0..labels.len()).filter(|&position| !labels[position].1.is_empty()));
        self.positions.sort_unstable_by_key(|&position| labels[position].0);
        self.sorted(labels)
    }

    /// The labels that were last sorted, in that order.
    pub(super) fn sorted<'s, 'a>(
        &'s self,
        labels: &'s [RawLabel<'a>],
    ) -> impl ExactSizeIterator<Item = RawLabel<'a>> + Clone + 's {
        self.positions.iter().map(|&position| labels[position])
    }
}

/// Checks sorted labels, and returns them as text.
pub(super) fn validate<'a>(
    sorted: impl Iterator<Item = RawLabel<'a>> + Clone,
) -> Result<impl Iterator<Item = (&'a str, &'a str)> + Clone, InvalidLabels> {
    let as_text = |(name, value): RawLabel<'a>| Some((str::from_utf8(name).ok()?, str::from_utf8(value).ok()?));
    let mut previous = None;
    for label in sorted.clone() {
        let (name, _) = as_text(label).ok_or(InvalidLabels::NotUtf8)?;
        if name.is_empty() {
            return Err(InvalidLabels::EmptyName);
        }
        if previous.replace(name) == Some(name) {
            return Err(InvalidLabels::RepeatedName);
        }
    }
    Ok(sorted.filter_map(as_text))
}

#[inline]
pub(super) fn metric_name<'a>(labels: &[RawLabel<'a>]) -> Option<&'a [u8]> {
    labels.iter().find_map(|&(name, value)| (name == METRIC_NAME.as_bytes() && !value.is_empty()).then_some(value))
}
