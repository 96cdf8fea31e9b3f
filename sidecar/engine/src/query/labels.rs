//! The label names and values that matching series have.

use super::block_series::{self, or_report};
use super::{Query, head_series};
use crate::block::Block;
use crate::head::{PairId, Yielding};
use crate::store::Store;
use std::collections::BTreeSet;

/// Distinct texts, each copied once.
#[derive(Default)]
struct Texts(BTreeSet<String>);

impl Texts {
    fn add(&mut self, text: &str) {
        if !self.0.contains(text) {
            self.0.insert(text.to_owned());
        }
    }
}

/// Visits the labels of the head's matching series, each distinct one once. Returns whether one of the series lacks
/// the label `name`.
fn visit_head(store: &Store, query: &Query, name: Option<&str>, mut visit: impl FnMut(&str, &str)) -> bool {
    let _held = store.head.hold_series();
    let series = head_series::select(&store.head, query);
    let pairs = head_series::pairs_of(&store.head, &series);
    let mut index = Yielding::new(&store.head.index);
    for pair in pairs {
        index.step();
        let (name, value) = index.pairs().text(PairId(pair));
        visit(name, value);
    }
    name.is_some_and(|name| {
        series.iter().any(|&id| {
            index.step();
            index.labels(id).all(|label| label.0 != name)
        })
    })
}

/// The blocks in the query's range. They are listed after the head is read, so a flush in between hides nothing.
fn for_each_block(store: &Store, query: &Query, visit: impl FnMut(&Block)) {
    store.catalog.blocks().iter().map(|block| &**block).filter(|block| query.overlaps(block.range())).for_each(visit);
}

/// Visits the matching series of a block that have chunks in the range.
fn for_each_series(store: &Store, block: &Block, query: &Query, visit: impl FnMut(u32)) {
    let in_range = |&series: &u32| or_report(block.overlaps(series, query.range), &store.reports) == Some(true);
    block_series::matching(block, query, &store.reports).into_iter().filter(in_range).for_each(visit);
}

pub(crate) fn label_names(store: &Store, query: &Query) -> Vec<String> {
    let mut names = Texts::default();
    visit_head(store, query, None, |name, _| names.add(name));
    for_each_block(store, query, |block| {
        if query.selectors.is_empty() {
            or_report(block.label_names(|name| names.add(name)), &store.reports);
        } else {
            for_each_series(store, block, query, |series| {
                or_report(block.labels(series, |name, _| names.add(name)), &store.reports);
            });
        }
    });
    if !names.0.is_empty() {
        query.external_labels.iter().for_each(|(name, _)| names.add(name));
    }
    names.0.into_iter().collect()
}

pub(crate) fn label_values(store: &Store, name: &str, query: &Query) -> Vec<String> {
    let (mut values, external) = (Texts::default(), query.external_labels.get(name));
    let mut one_lacks_it = visit_head(store, query, external.map(|_| name), |own, value| {
        if own == name {
            values.add(value);
        }
    });
    for_each_block(store, query, |block| {
        if query.selectors.is_empty() && (external.is_none() || one_lacks_it) {
            or_report(block.label_values(name, |value| values.add(value)), &store.reports);
            return;
        }
        for_each_series(store, block, query, |series| {
            let mut found = None;
            let read = block.labels(series, |own, value| found = found.or((own == name).then_some(value)));
            match found {
                Some(value) => values.add(value),
                None => one_lacks_it |= read.is_ok(),
            }
            or_report(read, &store.reports);
        });
    });
    external.filter(|_| one_lacks_it).into_iter().for_each(|value| values.add(value));
    values.0.into_iter().collect()
}
