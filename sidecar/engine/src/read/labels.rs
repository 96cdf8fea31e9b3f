//! The label names and values that matching series have.

use super::{ReadScratch, Samples, Snapshot};
use crate::block::Block;
use crate::damage::or_report;
use crate::error::StorageError;
use crate::head::{PairId, Yielding};
use crate::memory_pool::Reservation;
use crate::merge::matching_within;
use crate::query::Query;
use std::collections::BTreeSet;

/// What a text takes beside its bytes: its place in the tree and then in the list, and the allocator's rounding.
const ENTRY_BYTES: usize = 80;

/// Distinct texts, each copied once.
struct Texts {
    texts: BTreeSet<String>,
    /// After an error no more are taken.
    memory: Result<Reservation, StorageError>,
}

impl Texts {
    fn new(memory: Reservation) -> Self {
        Self { texts: BTreeSet::new(), memory: Ok(memory) }
    }

    fn add(&mut self, text: &str) {
        if let Ok(memory) = &mut self.memory
            && !self.texts.contains(text)
        {
            match memory.grow(ENTRY_BYTES + text.len()) {
                Ok(()) => _ = self.texts.insert(text.to_owned()),
                Err(error) => *self = Self { texts: BTreeSet::new(), memory: Err(error) },
            }
        }
    }

    fn finish(self) -> Result<Vec<String>, StorageError> {
        self.memory.map(|_held| self.texts.into_iter().collect())
    }
}

impl Snapshot {
    /// Visits the labels of the head's matching series, each distinct one once. Returns whether one of the series lacks
    /// the label `name`.
    fn visit_head(
        &self,
        query: &Query,
        name: Option<&str>,
        mut visit: impl FnMut(&str, &str),
    ) -> Result<bool, StorageError> {
        let (_held, mut memory) = (self.store.head.hold_series(), self.reservation());
        let mut series = self.check_head().and_then(|()| self.store.head.select(&self.head, query, &mut memory))?;
        if !self.head.is_current() {
            // After a flush, only their chunks show which series have samples in the range.
            let mut scratch = ReadScratch::default();
            series.retain(|&id| Samples::exist(self, &[self.head_part(id)], query.range, &mut scratch).unwrap_or(true));
        }
        let pairs = self.store.head.pairs_of(&series);
        let mut index = Yielding::new(&self.store.head.index);
        for pair in pairs {
            index.step();
            let (name, value) = index.pairs().text(PairId(pair));
            visit(name, value);
        }
        Ok(name.is_some_and(|name| {
            series.iter().any(|&id| {
                index.step();
                index.labels(id).all(|label| label.0 != name)
            })
        }))
    }

    /// Visits the matching series of a block that have chunks in the range.
    fn for_each_series(&self, block: &Block, query: &Query, visit: impl FnMut(u32)) -> Result<(), StorageError> {
        let in_range = |&series: &u32| or_report(block.overlaps(series, query.range), self) == Some(true);
        let mut memory = self.reservation();
        let matching = matching_within(block, query, self, &mut memory)?;
        matching.into_iter().filter(in_range).for_each(visit);
        self.context.check()
    }

    /// Whether a stored series may have a label of this name. It is true if a damaged block cannot tell.
    pub fn may_have_label(&self, name: &str) -> bool {
        self.store.head.index.read().pairs().has_name(name)
            || self.blocks.iter().any(|block| block.has_label(name) != Ok(false))
    }

    /// The label names of the matching series, sorted. Without selectors, a block that overlaps the range counts whole.
    pub fn label_names(&self, query: &Query) -> Result<Vec<String>, StorageError> {
        let mut names = Texts::new(self.reservation());
        self.visit_head(query, None, |name, _| names.add(name))?;
        self.blocks_in(query)?.try_for_each(|block| {
            if query.selectors.is_empty() {
                or_report(block.label_names(|name| names.add(name)), self);
                return Ok(());
            }
            self.for_each_series(block, query, |series| {
                or_report(block.labels(series, |name, _| names.add(name)), self);
            })
        })?;
        if !names.texts.is_empty() {
            query.external_labels.iter().for_each(|(name, _)| names.add(name));
        }
        self.context.check().and_then(|()| names.finish())
    }

    /// The values of one label, in the same way.
    pub fn label_values(&self, name: &str, query: &Query) -> Result<Vec<String>, StorageError> {
        let (mut values, external) = (Texts::new(self.reservation()), query.external_labels.get(name));
        let mut one_lacks_it = self.visit_head(query, external.map(|_| name), |own, value| {
            if own == name {
                values.add(value);
            }
        })?;
        self.blocks_in(query)?.try_for_each(|block| {
            if query.selectors.is_empty() && (external.is_none() || one_lacks_it) {
                or_report(block.label_values(name, |value| values.add(value)), self);
                return Ok(());
            }
            self.for_each_series(block, query, |series| {
                let mut found = None;
                let read = block.labels(series, |own, value| found = found.or((own == name).then_some(value)));
                match found {
                    Some(value) => values.add(value),
                    None => one_lacks_it |= read.is_ok(),
                }
                or_report(read, self);
            })
        })?;
        external.filter(|_| one_lacks_it).into_iter().for_each(|value| values.add(value));
        self.context.check().and_then(|()| values.finish())
    }
}
