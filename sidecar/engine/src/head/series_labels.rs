//! Each series' labels, packed a page of series at a time.
//!
//! An allocation for each series would cost it 8 bytes more and its rounding, and scatter neighbours over the heap.

use super::pairs::PairId;
use super::prefetch::{Upcoming, prefetch};
use crate::change::SeriesId;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

const PAGE_SERIES: usize = 512;

#[derive(Debug, Default)]
struct Entry {
    /// Where its labels lie in the page.
    start: u32,
    count: u32,
    /// How far past the next number the series lies that last came after it in a push. It is only a guess, so pushes
    /// write it under the read lock.
    follower: AtomicU32,
}

impl Entry {
    #[inline]
    fn extent(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.count as usize
    }
}

#[derive(Debug)]
struct Page {
    entries: Box<[Entry; PAGE_SERIES]>,
    pairs: Vec<PairId>,
    /// How many of `pairs` belonged to series that have gone.
    unused: usize,
}

impl Page {
    /// Drops the unused labels, and leaves space for `more`.
    fn repack(&mut self, more: usize) {
        let mut pairs = Vec::with_capacity(self.pairs.len() - self.unused + more);
        for entry in self.entries.iter_mut() {
            let start = pairs.len() as u32;
            pairs.extend_from_slice(&self.pairs[entry.extent()]);
            entry.start = start;
        }
        (self.pairs, self.unused) = (pairs, 0);
    }
}

#[derive(Debug, Default)]
pub(super) struct SeriesLabels {
    pages: Vec<Page>,
    slots: usize,
}

impl SeriesLabels {
    pub(super) fn slots(&self) -> usize {
        self.slots
    }

    /// Adds vacant numbers until there are `slots` or more.
    pub(super) fn grow_to(&mut self, slots: usize) {
        while self.pages.len() * PAGE_SERIES < slots {
            self.pages.last_mut().into_iter().for_each(|full| full.pairs.shrink_to_fit());
            let entries = Box::new(std::array::from_fn(|_| Entry::default()));
            self.pages.push(Page { entries, pairs: Vec::new(), unused: 0 });
        }
        self.slots = self.slots.max(slots);
    }

    /// In order of name. Empty for a vacant number, and for one past the end.
    #[inline]
    pub(super) fn get(&self, id: SeriesId) -> &[PairId] {
        let page = self.pages.get(id.slot() / PAGE_SERIES);
        page.map_or(&[], |page| &page.pairs[page.entries[id.slot() % PAGE_SERIES].extent()])
    }

    /// Gives labels to a vacant number.
    pub(super) fn insert(&mut self, id: SeriesId, labels: &[PairId]) {
        self.grow_to(id.slot() + 1);
        let page = &mut self.pages[id.slot() / PAGE_SERIES];
        if page.pairs.capacity() - page.pairs.len() < labels.len() {
            page.repack((page.pairs.len() / 8).max(labels.len()).max(PAGE_SERIES));
        }
        let (start, count) = (page.pairs.len() as u32, labels.len() as u32);
        page.entries[id.slot() % PAGE_SERIES] = Entry { start, count, follower: AtomicU32::new(0) };
        page.pairs.extend_from_slice(labels);
    }

    /// Makes a number vacant, and returns the labels that it had.
    pub(super) fn remove(&mut self, id: SeriesId) -> Vec<PairId> {
        let page = &mut self.pages[id.slot() / PAGE_SERIES];
        let labels = page.pairs[std::mem::take(&mut page.entries[id.slot() % PAGE_SERIES]).extent()].to_vec();
        page.unused += labels.len();
        if page.unused > page.pairs.len() / 8 {
            page.repack(0);
        }
        labels
    }

    #[inline]
    fn entry(&self, id: SeriesId) -> &Entry {
        &self.pages[id.slot() / PAGE_SERIES].entries[id.slot() % PAGE_SERIES]
    }

    pub(super) fn prefetch(&self, upcoming: Upcoming<'_>) {
        upcoming.far.iter().for_each(|&id| prefetch(self.entry(id)));
        upcoming.near.iter().for_each(|&id| prefetch(self.get(id)));
    }

    /// The series that is likely to come after this one in a push. The number may be vacant.
    #[inline]
    pub(super) fn follower(&self, id: SeriesId) -> SeriesId {
        SeriesId(self.entry(id).follower.load(Ordering::Relaxed).wrapping_add(id.0 + 1))
    }

    #[inline]
    pub(super) fn set_follower(&self, id: SeriesId, follower: SeriesId) {
        self.entry(id).follower.store(follower.0.wrapping_sub(id.0 + 1), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_outlast_the_coming_and_going_of_their_neighbours_in_bounded_room() {
        let (mut rng, mut labels) = (fastrand::Rng::with_seed(3), SeriesLabels::default());
        let mut model = vec![Vec::new(); 3 * PAGE_SERIES];
        for step in 0..30_000 {
            let id = SeriesId(rng.u32(..(step + 1).min(model.len() as u32)));
            let own = &mut model[id.slot()];
            if own.is_empty() {
                own.extend((0..rng.u32(1..40)).map(|n| PairId(step + n)));
                labels.insert(id, own);
            } else {
                assert_eq!(labels.remove(id), std::mem::take(own));
            }
        }
        (0..).zip(&model).for_each(|(id, own)| assert_eq!(labels.get(SeriesId(id)), own));
        let room: usize = labels.pages.iter().map(|page| page.pairs.capacity()).sum();
        assert!(room < model.iter().map(Vec::len).sum::<usize>() * 4 / 3);
        assert_eq!(labels.get(SeriesId(u32::MAX)), []);
    }
}
