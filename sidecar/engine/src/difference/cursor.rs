//! Walks the series of one block in the order of their final labels.

use super::Rename;
use crate::block::Block;
use crate::damage::DamageLog;
use crate::query::block_series::{BlockSeries, matching, or_report};
use crate::{LabelSet, Query};
use std::sync::Arc;

pub(super) struct Cursor<'a> {
    reports: &'a DamageLog,
    pub(super) block: Arc<Block>,
    query: &'a Query,
    remaining: Remaining<'a>,
    next: Option<u32>,
    next_labels: LabelSet,
    /// The series with the labels that were passed last. Added labels can make that several.
    pub(super) passed: Vec<u32>,
}

enum Remaining<'a> {
    AsRead(BlockSeries),
    Renamed(Rename<'a>, std::vec::IntoIter<u32>),
}

impl<'a> Cursor<'a> {
    /// Takes the series in the range of `query`, with its external labels.
    pub(super) fn start(
        block: &Arc<Block>,
        query: &'a Query,
        rename: Option<Rename<'a>>,
        reports: &'a DamageLog,
    ) -> Self {
        let remaining = match rename.filter(|rename| rename.changes(block)) {
            None => Remaining::AsRead(BlockSeries::new(Arc::clone(block), query, reports)),
            Some(rename) => {
                let labels = |series| renamed_labels(block, series, rename, query, reports);
                let is_wanted = |&series: &u32| {
                    or_report(block.overlaps(series, query.range), reports) == Some(true) && labels(series).is_some()
                };
                let mut series = Vec::from_iter(matching(block, query, reports).into_iter().filter(is_wanted));
                // They are nearly always in order already, which this sort finds in one pass.
                series.sort_by_key(|&series| labels(series));
                Remaining::Renamed(rename, series.into_iter())
            }
        };
        let (block, next_labels) = (Arc::clone(block), LabelSet::default());
        let mut cursor = Self { reports, block, query, remaining, next: None, next_labels, passed: Vec::new() };
        cursor.advance();
        cursor
    }

    pub(super) fn labels(&self) -> Option<&LabelSet> {
        self.next.map(|_| &self.next_labels)
    }

    pub(super) fn pass(&mut self, labels: &LabelSet) {
        self.passed.clear();
        while let Some(series) = self.next.filter(|_| self.next_labels <= *labels) {
            if self.next_labels == *labels {
                self.passed.push(series);
            }
            self.advance();
        }
    }

    fn advance(&mut self) {
        self.next = match &mut self.remaining {
            Remaining::AsRead(series) => series.next(self.query, self.reports, &mut self.next_labels),
            Remaining::Renamed(rename, series) => series.find_map(|series| {
                self.next_labels = renamed_labels(&self.block, series, *rename, self.query, self.reports)?;
                Some(series)
            }),
        };
    }
}

fn renamed_labels(
    block: &Block,
    series: u32,
    rename: Rename<'_>,
    query: &Query,
    reports: &DamageLog,
) -> Option<LabelSet> {
    let mut labels = LabelSet::default();
    or_report(block.labels(series, |name, value| labels.push(name, value)), reports)?;
    rename.apply(&mut labels);
    Some(labels.iter().chain(query.external_labels.iter()).collect())
}
