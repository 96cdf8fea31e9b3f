//! Interned labels. Each distinct name and value is held once, with the series that have it.

use super::footprint;
use super::paged::Paged;
use crate::change::SeriesId;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use roaring::RoaringBitmap;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use tenantstore_chunks::equal_short;

/// A label: a name with a value. The number is used again once no series has the label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PairId(pub(crate) u32);

const INLINE_POSTINGS: usize = 3;
const MIN_APPENDED: usize = 4;

/// The series that have a label. Most values of a label with many values have very few.
#[derive(Debug)]
pub(crate) enum Postings {
    Few { count: u8, series: [u32; INLINE_POSTINGS] },
    Many(Box<RoaringBitmap>),
}

impl Default for Postings {
    fn default() -> Self {
        Self::Few { count: 0, series: [0; INLINE_POSTINGS] }
    }
}

impl Postings {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Few { count, .. } => (*count).into(),
            Self::Many(series) => series.len(),
        }
    }

    pub(super) fn is_bitmap(&self) -> bool {
        matches!(self, Self::Many(_))
    }

    fn bytes(&self) -> usize {
        if self.is_bitmap() { footprint::BITMAP } else { 0 }
    }

    pub(crate) fn add_to(&self, into: &mut RoaringBitmap) {
        match self {
            Self::Few { count, series } => into.extend(&series[..usize::from(*count)]),
            // A union copies the target's array, which makes many small unions quadratic.
            Self::Many(series) if series.len() < 64 => into.extend(series.iter()),
            Self::Many(series) => *into |= &**series,
        }
    }

    fn insert(&mut self, ids: &[u32]) {
        match self {
            Self::Few { count, series } if usize::from(*count) + ids.len() <= INLINE_POSTINGS => {
                series[usize::from(*count)..][..ids.len()].copy_from_slice(ids);
                *count += ids.len() as u8;
            }
            Self::Few { count, series } => {
                *self = Self::Many(Box::new(series[..usize::from(*count)].iter().copied().collect()));
                self.insert(ids);
            }
            Self::Many(series) => {
                // Appending looks for the highest number once, and an insertion for its place each time.
                let appended = match ids.len() {
                    ..MIN_APPENDED => 0,
                    _ => series.append(ids.iter().copied()).unwrap_or_else(|error| error.valid_until()),
                };
                series.extend(&ids[appended as usize..]);
            }
        }
    }

    /// Returns whether any series is left.
    fn remove(&mut self, id: SeriesId) -> bool {
        match self {
            Self::Few { count, series } => {
                if let Some(position) = series[..usize::from(*count)].iter().position(|&own| own == id.0) {
                    *count -= 1;
                    series.swap(position, usize::from(*count));
                }
                *count > 0
            }
            Self::Many(series) => {
                series.remove(id.0);
                !series.is_empty()
            }
        }
    }
}

#[derive(Debug)]
struct Pair {
    /// Shared by all values of the name.
    name: Arc<str>,
    value: Box<str>,
    series: Postings,
}

const _: () = assert!(size_of::<Option<Pair>>() == 48);

#[derive(Debug, Default)]
pub(crate) struct Pairs {
    pairs: Paged<Option<Pair>>,
    free: Vec<PairId>,
    by_text: HashTable<PairId>,
    hasher: RandomState,
    /// The [`PairId`]s of each name.
    by_name: BTreeMap<Arc<str>, RoaringBitmap>,
    bytes: usize,
}

#[inline]
fn hash(hasher: &RandomState, (name, value): (&[u8], &[u8])) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(name);
    hasher.write(value);
    hasher.finish()
}

#[inline]
fn live(pairs: &Paged<Option<Pair>>, id: PairId) -> &Pair {
    pairs[id.0 as usize].as_ref().expect("a label lives as long as a series has it")
}

impl Pairs {
    pub(crate) fn len(&self) -> usize {
        self.by_text.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn vacant_bytes(&self) -> usize {
        self.free.len() * footprint::PAIR_SLOT
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    #[inline]
    pub(crate) fn text(&self, id: PairId) -> (&str, &str) {
        let pair = live(&self.pairs, id);
        (&pair.name, &pair.value)
    }

    pub(crate) fn postings(&self, id: PairId) -> &Postings {
        &live(&self.pairs, id).series
    }

    #[inline(always)]
    pub(crate) fn is(&self, id: PairId, (name, value): (&[u8], &[u8])) -> bool {
        let pair = live(&self.pairs, id);
        equal_short(pair.value.as_bytes(), value) && equal_short(pair.name.as_bytes(), name)
    }

    #[inline]
    pub(crate) fn find(&self, label: (&[u8], &[u8])) -> Option<PairId> {
        self.by_text.find(hash(&self.hasher, label), |&id| self.is(id, label)).copied()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_name.keys()
    }

    /// The labels with this name.
    pub(crate) fn with_name(&self, name: &str) -> impl Iterator<Item = PairId> + use<> {
        self.by_name.get(name).cloned().unwrap_or_default().into_iter().map(PairId)
    }

    /// Finds or adds a label. The caller goes on to [`Self::link`] it to a series.
    pub(super) fn intern(&mut self, name: &str, value: &str) -> PairId {
        let label = (name.as_bytes(), value.as_bytes());
        if let Some(id) = self.find(label) {
            return id;
        }
        let id = self.free.pop().unwrap_or(PairId(self.pairs.len() as u32));
        let shared = self.by_name.get_key_value(name).map(|(shared, _)| shared.clone());
        self.bytes += footprint::pair(value) + if shared.is_none() { footprint::name(name) } else { 0 };
        let name = shared.unwrap_or_else(|| name.into());
        self.by_name.entry(name.clone()).or_default().insert(id.0);
        self.pairs.grow_to(id.0 as usize + 1);
        self.pairs[id.0 as usize] = Some(Pair { name, value: value.into(), series: Postings::default() });
        self.by_text.insert_unique(hash(&self.hasher, label), id, |&id| {
            let pair = live(&self.pairs, id);
            hash(&self.hasher, (pair.name.as_bytes(), pair.value.as_bytes()))
        });
        id
    }

    pub(super) fn link(&mut self, id: PairId, series: &[u32]) {
        if let Some(pair) = &mut self.pairs[id.0 as usize] {
            let before = pair.series.bytes();
            pair.series.insert(series);
            self.bytes += pair.series.bytes() - before;
        }
    }

    /// Takes a series off a label, and forgets the label with its last series.
    pub(super) fn unlink(&mut self, id: PairId, series: SeriesId) {
        let Some(pair) = self.pairs[id.0 as usize].take_if(|pair| !pair.series.remove(series)) else { return };
        let hash = hash(&self.hasher, (pair.name.as_bytes(), pair.value.as_bytes()));
        if let Ok(entry) = self.by_text.find_entry(hash, |&own| own == id) {
            entry.remove();
        }
        if self.by_name.get_mut(&pair.name).is_some_and(|values| values.remove(id.0) && values.is_empty()) {
            self.by_name.remove(&pair.name);
            self.bytes -= footprint::name(&pair.name);
        }
        self.bytes -= footprint::pair(&pair.value) + pair.series.bytes();
        self.free.push(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_and_its_name_go_with_their_last_series() {
        let mut pairs = Pairs::default();
        let id = pairs.intern("job", "api");
        [&[3][..], &[0, 1, 4, 2]].into_iter().for_each(|series| pairs.link(id, series));
        (0..4).for_each(|series| pairs.unlink(id, SeriesId(series)));
        assert_eq!(pairs.find((b"job", b"api")), Some(id));
        pairs.unlink(id, SeriesId(4));
        assert_eq!((pairs.find((b"job", b"api")), pairs.len(), pairs.names().count()), (None, 0, 0));
        assert_eq!(pairs.bytes(), 0);
        assert_eq!(pairs.intern("other", "label"), id);
    }
}
