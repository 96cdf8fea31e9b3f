//! The series that a batch creates, before the head knows them.

use crate::change::{Definitions, SeriesId};
use crate::head::{Index, PairId};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hash, Hasher};

/// Look-up tables over the batch's [`Definitions`].
#[derive(Debug, Default)]
pub(super) struct FreshSeries {
    /// Positions of series.
    series: HashTable<usize>,
    /// References to labels.
    pairs: HashTable<u32>,
    hasher: RandomState,
    known_pairs: Vec<PairId>,
}

fn hash_labels<'l>(hasher: &RandomState, labels: impl Iterator<Item = (&'l str, &'l str)>) -> u64 {
    let mut hasher = hasher.build_hasher();
    labels.for_each(|label| label.hash(&mut hasher));
    hasher.finish()
}

impl FreshSeries {
    pub(super) fn clear(&mut self) {
        self.series.clear();
        self.pairs.clear();
    }

    /// The series with these labels, whether an earlier commit created it or this one.
    pub(super) fn find<'l>(
        &mut self,
        index: &Index,
        definitions: &'l Definitions,
        labels: impl Iterator<Item = (&'l str, &'l str)> + Clone,
    ) -> Option<SeriesId> {
        index.find_by_text(labels.clone(), &mut self.known_pairs).or_else(|| {
            let same = |&position: &usize| definitions.labels(position).eq(labels.clone());
            let position = self.series.find(hash_labels(&self.hasher, labels.clone()), same)?;
            Some(definitions.get(*position).0)
        })
    }

    /// Whether a series of this commit has the label.
    pub(super) fn has_label(&self, definitions: &Definitions, label: (&str, &str)) -> bool {
        self.pairs.find(self.hasher.hash_one(label), |&own| definitions.pairs().get(own as usize) == label).is_some()
    }

    /// Defines a series that [`Self::find`] did not find.
    pub(super) fn define<'l>(
        &mut self,
        index: &Index,
        definitions: &mut Definitions,
        labels: impl Iterator<Item = (&'l str, &'l str)> + Clone,
    ) -> SeriesId {
        let (position, hasher) = (definitions.len(), &self.hasher);
        for label in labels.clone() {
            let text = |reference: &u32| definitions.pairs().get(*reference as usize);
            let entry =
                self.pairs.entry(hasher.hash_one(label), |own| text(own) == label, |own| hasher.hash_one(text(own)));
            let reference = *entry.or_insert_with(|| definitions.add_pair(label.0, label.1)).get();
            definitions.add_reference(reference);
        }
        let id = index.next_id(position);
        assert!(!index.contains(id), "a new series must not take the number of another");
        definitions.end_series(id);
        let rehash = |&position: &usize| hash_labels(hasher, definitions.labels(position));
        self.series.insert_unique(hash_labels(hasher, labels), position, rehash);
        id
    }
}
