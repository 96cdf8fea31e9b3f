//! The matching series of one block, in the order of a read.

use super::{Order, Query};
use crate::LabelSet;
use crate::block::Block;
use crate::damage::{Damage, DamageLog};
use crate::labels::PairList;
use crate::postings;
use roaring::RoaringBitmap;
use std::sync::Arc;

/// The value of a read that worked. Otherwise the damage is reported, and the read goes on without that part.
pub(crate) fn or_report<T>(result: Result<T, Damage>, reports: &DamageLog) -> Option<T> {
    result.map_err(|damage| reports.report(damage)).ok()
}

pub(crate) fn matching(block: &Block, query: &Query, reports: &DamageLog) -> RoaringBitmap {
    let resolved = postings::resolve(&mut block.postings(), &query.selectors, &query.external_labels);
    or_report(resolved, reports).unwrap_or_default()
}

enum Remaining {
    /// The block's own order will do, which takes a few bits for each series.
    InBlockOrder(Box<roaring::bitmap::IntoIter>),
    Sorted(std::vec::IntoIter<u32>),
}

pub(crate) struct BlockSeries {
    pub(super) block: Arc<Block>,
    remaining: Remaining,
    /// The memory that `remaining` began with.
    pub(super) bytes: usize,
    stored: PairList,
}

fn read_labels(block: &Block, series: u32, out: &mut PairList) -> Result<(), Damage> {
    out.clear();
    block.labels(series, |name, value| out.push(name, value))
}

impl BlockSeries {
    pub(crate) fn new(block: Arc<Block>, query: &Query, reports: &DamageLog) -> Self {
        let (matching, order) = (matching(&block, query, reports), query.order());
        let (bitmap_bytes, count) = (matching.serialized_size(), matching.len() as usize);
        let remaining = if order.is_stored() {
            Remaining::InBlockOrder(Box::new(matching.into_iter()))
        } else {
            Self::reorder(&block, matching, query, reports)
        };
        let bytes = if matches!(remaining, Remaining::Sorted(_)) { count * size_of::<u32>() } else { bitmap_bytes };
        Self { block, remaining, bytes, stored: PairList::default() }
    }

    /// External labels, and labels that do not count, seldom change the order. Only then are the series sorted.
    fn reorder(block: &Block, matching: RoaringBitmap, query: &Query, reports: &DamageLog) -> Remaining {
        let (order, mut a, mut b) = (query.order(), PairList::default(), PairList::default());
        let compare = |a: &PairList, b: &PairList| order.compare_stored(a.slice(0..a.len()), b.slice(0..b.len()), "");
        let (mut wanted, mut in_order) = (RoaringBitmap::new(), true);
        for series in matching {
            if or_report(block.overlaps(series, query.range), reports) == Some(true)
                && or_report(read_labels(block, series, &mut b), reports).is_some()
            {
                in_order = in_order && (wanted.is_empty() || compare(&a, &b).is_le());
                wanted.insert(series);
                std::mem::swap(&mut a, &mut b);
            }
        }
        if in_order {
            return Remaining::InBlockOrder(Box::new(wanted.into_iter()));
        }
        let mut sorted: Vec<u32> = wanted.into_iter().collect();
        sorted.sort_by(|&left, &right| {
            or_report(read_labels(block, left, &mut a).and(read_labels(block, right, &mut b)), reports);
            compare(&a, &b)
        });
        Remaining::Sorted(sorted.into_iter())
    }

    /// Moves to the next series that has chunks in the range, and puts its final labels in `labels`.
    pub(crate) fn next(&mut self, query: &Query, reports: &DamageLog, labels: &mut LabelSet) -> Option<u32> {
        loop {
            let series = match &mut self.remaining {
                Remaining::InBlockOrder(remaining) => remaining.next(),
                Remaining::Sorted(remaining) => remaining.next(),
            }?;
            if or_report(self.block.overlaps(series, query.range), reports) == Some(true)
                && or_report(self.read_final(series, query.order(), labels), reports).is_some()
            {
                return Some(series);
            }
        }
    }

    fn read_final(&mut self, series: u32, order: Order<'_>, labels: &mut LabelSet) -> Result<(), Damage> {
        if order.external.is_none() {
            labels.clear();
            return self.block.labels(series, |name, value| labels.push(name, value));
        }
        read_labels(&self.block, series, &mut self.stored)?;
        order.write_final(self.stored.slice(0..self.stored.len()), labels);
        Ok(())
    }
}
