//! The matching series of one block, in the order of a read.

use super::memory::Reservation;
use super::{Order, Query};
use crate::LabelSet;
use crate::block::Block;
use crate::damage::{Damage, DamageLog, StorageError};
use crate::labels::PairList;
use crate::postings;
use roaring::RoaringBitmap;
use std::cmp::Ordering;
use std::sync::Arc;

const RESERVATION_STEP_BYTES: usize = 16 << 10;

/// The value of a read that worked. Otherwise the damage is reported, and the read goes on without that part.
pub(crate) fn or_report<T>(result: Result<T, Damage>, reports: &DamageLog) -> Option<T> {
    result.map_err(|damage| reports.report(damage)).ok()
}

pub(crate) fn matching(block: &Block, query: &Query, reports: &DamageLog) -> RoaringBitmap {
    let resolved = postings::resolve(&mut block.postings(), &query.selectors, &query.external_labels);
    or_report(resolved, reports).unwrap_or_default()
}

/// Like [`matching`], and adds to `memory` what the result takes, and meanwhile what finding it takes.
pub(super) fn matching_within(
    block: &Block,
    query: &Query,
    reports: &DamageLog,
    memory: &mut Reservation,
) -> Result<RoaringBitmap, StorageError> {
    let (before, mut reserved) = (memory.bytes(), Ok(()));
    let admit = |bytes: usize| {
        // Steps spare a pattern with very many values an atomic update for each.
        if reserved.is_ok() && before + bytes > memory.bytes() + RESERVATION_STEP_BYTES {
            reserved = memory.resize(before + bytes);
        }
        reserved.is_ok()
    };
    let resolved = postings::resolve(&mut block.postings_within(admit), &query.selectors, &query.external_labels);
    reserved?;
    let matching = or_report(resolved, reports).unwrap_or_default();
    memory.resize(before + matching.serialized_size()).map(|()| matching)
}

enum Remaining {
    /// The block's own order will do, which takes a few bits for each series.
    InBlockOrder(Box<roaring::bitmap::IntoIter>),
    Sorted(std::vec::IntoIter<u32>),
}

pub(crate) struct BlockSeries {
    pub(super) block: Arc<Block>,
    remaining: Remaining,
    stored: PairList,
}

fn read_labels(block: &Block, series: u32, out: &mut PairList) -> Result<(), Damage> {
    out.clear();
    block.labels(series, |name, value| out.push(name, value))
}

/// Whether the series has chunks in the query's range, and labels that can be read into `labels`.
fn is_wanted(block: &Block, series: u32, query: &Query, reports: &DamageLog, labels: &mut PairList) -> bool {
    or_report(block.overlaps(series, query.range), reports) == Some(true)
        && or_report(read_labels(block, series, labels), reports).is_some()
}

fn compare(query: &Query, a: &PairList, b: &PairList) -> Ordering {
    query.order().compare_stored(a.slice(0..a.len()), b.slice(0..b.len()), "")
}

impl BlockSeries {
    /// For background work, whose memory no budget counts.
    pub(crate) fn new(block: Arc<Block>, query: &Query, reports: &DamageLog) -> Self {
        Self::within(block, query, reports, &mut Reservation::unlimited()).expect("nothing limits its memory")
    }

    /// Adds what it holds to `memory`.
    pub(super) fn within(
        block: Arc<Block>,
        query: &Query,
        reports: &DamageLog,
        memory: &mut Reservation,
    ) -> Result<Self, StorageError> {
        let before = memory.bytes();
        let matching = matching_within(&block, query, reports, memory)?;
        let remaining = if query.order().is_stored() || Self::keeps_order(&block, &matching, query, reports) {
            Remaining::InBlockOrder(Box::new(matching.into_iter()))
        } else {
            memory.resize(memory.bytes() + matching.len() as usize * size_of::<u32>())?;
            let sorted = Self::sort(&block, matching, query, reports);
            memory.resize(before + size_of_val(&sorted[..]))?;
            Remaining::Sorted(sorted.into_iter())
        };
        Ok(Self { block, remaining, stored: PairList::default() })
    }

    /// External labels, and labels that do not count, seldom change the order. Only then are the series sorted.
    fn keeps_order(block: &Block, matching: &RoaringBitmap, query: &Query, reports: &DamageLog) -> bool {
        let (mut last, mut next, mut is_first) = (PairList::default(), PairList::default(), true);
        for series in matching {
            if is_wanted(block, series, query, reports, &mut next) {
                if !std::mem::take(&mut is_first) && compare(query, &last, &next).is_gt() {
                    return false;
                }
                std::mem::swap(&mut last, &mut next);
            }
        }
        true
    }

    fn sort(block: &Block, matching: RoaringBitmap, query: &Query, reports: &DamageLog) -> Vec<u32> {
        let (mut a, mut b) = (PairList::default(), PairList::default());
        let mut sorted = Vec::with_capacity(matching.len() as usize);
        sorted.extend(matching.into_iter().filter(|&series| is_wanted(block, series, query, reports, &mut a)));
        sorted.shrink_to_fit();
        // A stable sort would take as much memory again.
        sorted.sort_unstable_by(|&left, &right| {
            or_report(read_labels(block, left, &mut a).and(read_labels(block, right, &mut b)), reports);
            compare(query, &a, &b).then(left.cmp(&right))
        });
        sorted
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
