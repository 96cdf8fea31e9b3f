//! Which series exist, and what they are called.

use super::links::Links;
use super::metadata::MetadataTable;
use super::pairs::{PairId, Pairs};
use super::prefetch::Upcoming;
use super::series_labels::SeriesLabels;
use super::{SLICE_SERIES, footprint};
use crate::change::{Definitions, SeriesId};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use roaring::RoaringBitmap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Held by each prepared push. A series is evicted only when no push is left from before it was marked as leaving.
#[derive(Debug)]
pub(crate) struct Epoch {
    /// Tells the pushes of one engine from those of another.
    pub(crate) head: u64,
}

/// Series numbers that no series has.
#[derive(Debug, Default)]
struct Vacancies {
    /// Falling, so that the lowest is taken first and series that arrive together lie together.
    usable: Vec<SeriesId>,
    /// The WAL may still mean another series by these.
    resting: Vec<SeriesId>,
}

#[derive(Debug)]
pub(crate) struct Index {
    pairs: Pairs,
    labels: SeriesLabels,
    by_labels: HashTable<SeriesId>,
    hasher: RandomState,
    all: RoaringBitmap,
    vacancies: Vacancies,
    /// Series about to be evicted. Pushes name them by their labels, not by their numbers.
    leaving: RoaringBitmap,
    epoch: Arc<Epoch>,
    metadata: MetadataTable,
    /// Of all series, apart from their `pairs`.
    series_bytes: usize,
    /// The label text past the ordinary in each slice of a checkpoint, and no less than the most in any.
    excess_by_slice: Vec<usize>,
    most_excess: usize,
    /// What the series took that were evicted since the last checkpoint.
    pub(crate) evicted_bytes: usize,
}

impl Index {
    pub(super) fn new() -> Self {
        static HEADS: AtomicU64 = AtomicU64::new(0);
        Self {
            pairs: Pairs::default(),
            labels: SeriesLabels::default(),
            by_labels: HashTable::new(),
            hasher: RandomState::default(),
            all: RoaringBitmap::new(),
            vacancies: Vacancies::default(),
            leaving: RoaringBitmap::new(),
            epoch: Arc::new(Epoch { head: HEADS.fetch_add(1, Ordering::Relaxed) }),
            metadata: MetadataTable::default(),
            series_bytes: 0,
            excess_by_slice: Vec::new(),
            most_excess: 0,
            evicted_bytes: 0,
        }
    }

    #[inline]
    pub(crate) fn pairs(&self) -> &Pairs {
        &self.pairs
    }

    #[inline]
    pub(crate) fn metadata(&self) -> &MetadataTable {
        &self.metadata
    }

    pub(crate) fn metadata_mut(&mut self) -> &mut MetadataTable {
        &mut self.metadata
    }

    pub(crate) fn epoch(&self) -> &Arc<Epoch> {
        &self.epoch
    }

    pub(crate) fn all(&self) -> &RoaringBitmap {
        &self.all
    }

    pub(crate) fn series_count(&self) -> usize {
        self.by_labels.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.series_bytes + self.pairs.bytes() + footprint::CHECKPOINT_COPIES * self.most_excess
    }

    pub(super) fn vacant_bytes(&self) -> usize {
        (self.slots() - self.series_count()) * footprint::SERIES_SLOT + self.pairs.vacant_bytes()
    }

    fn excess_text(&self, labels: &[PairId]) -> usize {
        let texts = labels.iter().map(|&pair| self.pairs.text(pair));
        footprint::excess(texts.map(|(name, value)| name.len() + value.len()).sum())
    }

    /// One more than the highest series number ever given out.
    pub(crate) fn slots(&self) -> usize {
        self.labels.slots()
    }

    #[inline]
    pub(crate) fn contains(&self, id: SeriesId) -> bool {
        !self.pair_ids(id).is_empty()
    }

    #[inline]
    pub(crate) fn pair_ids(&self, id: SeriesId) -> &[PairId] {
        self.labels.get(id)
    }

    #[inline]
    pub(crate) fn labels(&self, id: SeriesId) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.pair_ids(id).iter().map(|&pair| self.pairs.text(pair))
    }

    /// Prepares for the labels of series to be read in turn.
    #[inline]
    pub(crate) fn prefetch(&self, upcoming: Upcoming<'_>) {
        self.labels.prefetch(upcoming);
    }

    #[inline]
    pub(crate) fn find(&self, labels: &[PairId]) -> Option<SeriesId> {
        self.by_labels.find(self.hasher.hash_one(labels), |&id| self.labels.get(id) == labels).copied()
    }

    /// Like [`Self::find`]. `pairs` is only a buffer.
    pub(crate) fn find_by_text<'l>(
        &self,
        labels: impl Iterator<Item = (&'l str, &'l str)>,
        pairs: &mut Vec<PairId>,
    ) -> Option<SeriesId> {
        pairs.clear();
        for (name, value) in labels {
            pairs.push(self.pairs().find((name.as_bytes(), value.as_bytes()))?);
        }
        self.find(pairs)
    }

    /// The series that is likely to come after this one in a push. The number may be vacant.
    #[inline]
    pub(crate) fn follower(&self, id: SeriesId) -> SeriesId {
        self.labels.follower(id)
    }

    #[inline]
    pub(crate) fn set_follower(&self, id: SeriesId, follower: SeriesId) {
        self.labels.set_follower(id, follower);
    }

    #[inline]
    pub(crate) fn is_leaving(&self, id: SeriesId) -> bool {
        !self.leaving.is_empty() && self.leaving.contains(id.0)
    }

    /// The number for a new series, when `earlier` others are defined before it in the same commit.
    pub(crate) fn next_id(&self, earlier: usize) -> SeriesId {
        let usable = &self.vacancies.usable;
        match earlier.checked_sub(usable.len()) {
            None => usable[usable.len() - 1 - earlier],
            Some(beyond) => SeriesId((self.slots() + beyond) as u32),
        }
    }

    /// Keeps the numbers below `slots` from being given out as fresh ones.
    pub(crate) fn reserve(&mut self, slots: usize) {
        self.labels.grow_to(slots);
    }

    /// Creates the series that are `wanted`.
    ///
    /// Eviction is not logged, so replay can meet the labels of an evicted series again under a new number. The old
    /// series held no sample by then. It is removed, and passed to `replaced`.
    pub(crate) fn define(
        &mut self,
        definitions: &Definitions,
        wanted: impl Fn(SeriesId) -> bool,
        mut replaced: impl FnMut(SeriesId),
    ) {
        let (mut links, mut labels, mut has_removed) = (Links::new(definitions), Vec::new(), false);
        for (id, references) in definitions.iter() {
            if !wanted(id) || self.contains(id) {
                continue;
            }
            let intern = |&reference: &u32| {
                links.add(reference, id, || {
                    let (name, value) = definitions.pairs().get(reference as usize);
                    self.pairs.intern(name, value)
                })
            };
            labels.clear();
            labels.extend(references.iter().map(intern));
            let old = self.find(&labels);
            // A removal needs the postings to be complete, because a label goes with its last series.
            if has_removed {
                references.iter().for_each(|&reference| links.apply(reference as usize, &mut self.pairs));
            } else if old.is_some() {
                links.apply_all(&mut self.pairs);
            }
            if let Some(old) = old {
                has_removed = true;
                self.remove(old);
                replaced(old);
            }
            let (slice, excess) = (id.slot() / SLICE_SERIES, self.excess_text(&labels));
            self.excess_by_slice.resize(self.excess_by_slice.len().max(slice + 1), 0);
            self.excess_by_slice[slice] += excess;
            self.most_excess = self.most_excess.max(self.excess_by_slice[slice]);
            self.series_bytes += footprint::series(labels.len());
            let hash = self.hasher.hash_one(&*labels);
            self.vacancies.usable.pop_if(|usable| *usable == id);
            self.labels.insert(id, &labels);
            self.by_labels.insert_unique(hash, id, |&id| self.hasher.hash_one(self.labels.get(id)));
            self.all.insert(id.0);
        }
        links.apply_all(&mut self.pairs);
    }

    /// Makes room for about so many series at once. Growing the table takes each series' labels from memory again.
    pub(crate) fn expect_series(&mut self, count: usize) {
        self.by_labels.reserve(count, |&id| self.hasher.hash_one(self.labels.get(id)));
    }

    pub(super) fn remove(&mut self, id: SeriesId) {
        let labels = self.labels.remove(id);
        if let Ok(entry) = self.by_labels.find_entry(self.hasher.hash_one(&*labels), |&own| own == id) {
            entry.remove();
            let excess = self.excess_text(&labels);
            self.excess_by_slice[id.slot() / SLICE_SERIES] -= excess;
            self.series_bytes -= footprint::series(labels.len());
            labels.iter().for_each(|&pair| self.pairs.unlink(pair, id));
            self.all.remove(id.0);
            self.vacancies.resting.push(id);
        }
    }

    /// Marks series as leaving. Returns the epoch of the pushes that may still hold their numbers.
    pub(crate) fn mark_leaving(&mut self, series: RoaringBitmap) -> Arc<Epoch> {
        self.leaving = series;
        let next = Arc::new(Epoch { head: self.epoch.head });
        std::mem::replace(&mut self.epoch, next)
    }

    pub(crate) fn leaving(&self) -> &RoaringBitmap {
        &self.leaving
    }

    pub(crate) fn clear_leaving(&mut self) {
        self.leaving = RoaringBitmap::new();
    }

    /// Finds the vacant numbers after replay.
    pub(crate) fn collect_vacancies(&mut self) {
        self.vacancies.resting = (0..self.slots() as u32).map(SeriesId).filter(|&id| !self.contains(id)).collect();
    }

    /// Frees the numbers and the memory of removed series, once a checkpoint has outdated the records that hold them.
    pub(crate) fn reuse_vacancies(&mut self) {
        (self.evicted_bytes, self.most_excess) = (0, self.excess_by_slice.iter().copied().max().unwrap_or(0));
        let Vacancies { usable, resting } = &mut self.vacancies;
        if !resting.is_empty() {
            usable.extend(std::mem::take(resting).into_iter().rev());
            usable.sort_by(|a, b| b.cmp(a));
        }
    }
}
