//! The label names and values that matching series have.

use super::block_series::{self, or_report};
use super::memory::Reservation;
use super::{Query, head_series};
use crate::StorageError;
use crate::block::Block;
use crate::head::{PairId, Yielding};
use crate::store::Store;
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
    fn new(store: &Store) -> Self {
        Self { texts: BTreeSet::new(), memory: Ok(Reservation::new(store)) }
    }

    fn add(&mut self, text: &str) {
        if let Ok(memory) = &mut self.memory
            && !self.texts.contains(text)
        {
            match memory.resize(memory.bytes() + ENTRY_BYTES + text.len()) {
                Ok(()) => _ = self.texts.insert(text.to_owned()),
                Err(error) => *self = Self { texts: BTreeSet::new(), memory: Err(error) },
            }
        }
    }

    fn finish(self) -> Result<Vec<String>, StorageError> {
        self.memory.map(|_held| self.texts.into_iter().collect())
    }
}

/// Visits the labels of the head's matching series, each distinct one once. Returns whether one of the series lacks
/// the label `name`.
fn visit_head(
    store: &Store,
    query: &Query,
    name: Option<&str>,
    mut visit: impl FnMut(&str, &str),
) -> Result<bool, StorageError> {
    let (_held, mut memory) = (store.head.hold_series(), Reservation::new(store));
    let series = head_series::select(&store.head, query, &mut memory)?;
    let pairs = head_series::pairs_of(&store.head, &series);
    let mut index = Yielding::new(&store.head.index);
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

/// The blocks in the query's range. They are listed after the head is read, so a flush in between hides nothing.
fn for_each_block(
    store: &Store,
    query: &Query,
    visit: impl FnMut(&Block) -> Result<(), StorageError>,
) -> Result<(), StorageError> {
    store
        .catalog
        .blocks()
        .iter()
        .map(|block| &**block)
        .filter(|block| query.overlaps(block.range()))
        .try_for_each(visit)
}

/// Visits the matching series of a block that have chunks in the range.
fn for_each_series(store: &Store, block: &Block, query: &Query, visit: impl FnMut(u32)) -> Result<(), StorageError> {
    let in_range = |&series: &u32| or_report(block.overlaps(series, query.range), &store.reports) == Some(true);
    let mut memory = Reservation::new(store);
    let matching = block_series::matching_within(block, query, &store.reports, &mut memory)?;
    matching.into_iter().filter(in_range).for_each(visit);
    Ok(())
}

pub(crate) fn label_names(store: &Store, query: &Query) -> Result<Vec<String>, StorageError> {
    let mut names = Texts::new(store);
    visit_head(store, query, None, |name, _| names.add(name))?;
    for_each_block(store, query, |block| {
        if query.selectors.is_empty() {
            or_report(block.label_names(|name| names.add(name)), &store.reports);
            return Ok(());
        }
        for_each_series(store, block, query, |series| {
            or_report(block.labels(series, |name, _| names.add(name)), &store.reports);
        })
    })?;
    if !names.texts.is_empty() {
        query.external_labels.iter().for_each(|(name, _)| names.add(name));
    }
    names.finish()
}

pub(crate) fn label_values(store: &Store, name: &str, query: &Query) -> Result<Vec<String>, StorageError> {
    let (mut values, external) = (Texts::new(store), query.external_labels.get(name));
    let mut one_lacks_it = visit_head(store, query, external.map(|_| name), |own, value| {
        if own == name {
            values.add(value);
        }
    })?;
    for_each_block(store, query, |block| {
        if query.selectors.is_empty() && (external.is_none() || one_lacks_it) {
            or_report(block.label_values(name, |value| values.add(value)), &store.reports);
            return Ok(());
        }
        for_each_series(store, block, query, |series| {
            let mut found = None;
            let read = block.labels(series, |own, value| found = found.or((own == name).then_some(value)));
            match found {
                Some(value) => values.add(value),
                None => one_lacks_it |= read.is_ok(),
            }
            or_report(read, &store.reports);
        })
    })?;
    external.filter(|_| one_lacks_it).into_iter().for_each(|value| values.add(value));
    values.finish()
}
