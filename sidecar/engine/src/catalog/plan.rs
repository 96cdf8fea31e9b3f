//! Decides which blocks to merge next. Nothing here touches a file.

use super::ledger::Class;
use std::collections::BTreeMap;
use std::time::Duration;
use tenantstore_chunks::TimeRange;

const HOUR_MS: i64 = 3_600_000;
/// The widths of the aligned windows that blocks grow into, which are Prometheus's.
const WIDTHS_MS: [i64; 6] = [2 * HOUR_MS, 6 * HOUR_MS, 18 * HOUR_MS, 54 * HOUR_MS, 162 * HOUR_MS, 486 * HOUR_MS];
/// Each series of a merge looks at every input.
const MAX_INPUTS: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Candidate {
    pub(super) range: TimeRange,
    pub(super) bytes: u64,
    /// The free space that rewriting it takes.
    pub(super) rewrite_bytes: u64,
    /// Only blocks of one class are merged, and a block without one is left alone.
    pub(super) class: Option<Class>,
    pub(super) has_many_tombstones: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) now_ms: i64,
    pub(super) retention: Duration,
    /// The free space that a merge may take.
    pub(super) spare_bytes: u64,
    /// The size that blocks which do not overlap may grow to.
    pub(super) max_merged_bytes: u64,
}

/// The positions of the blocks to merge, rising. `blocks` is in order of rank, and the result will rank as the last.
pub(super) fn next_merge(blocks: &[Candidate], limits: Limits) -> Option<Vec<usize>> {
    let fits = |group: &Vec<usize>| group.iter().map(|&at| blocks[at].rewrite_bytes).sum::<u64>() <= limits.spare_bytes;
    let mergeable = || (0..blocks.len()).filter(|&at| blocks[at].class.is_some());
    let alone = standing_alone(blocks);
    let overlapping = || {
        let groups = mergeable().filter(|&at| !alone[at]).map(|first| overlapping_group(blocks, first));
        groups.filter(|group| group.len() > 1)
    };
    // Where more overlap than one merge takes, the smallest go first. Otherwise each merge would take the result of the
    // last, and rewrite all that came before.
    let bytes = |group: &Vec<usize>| group.iter().map(|&at| blocks[at].bytes).sum::<u64>();
    let smallest_full = overlapping().filter(|group| group.len() == MAX_INPUTS).min_by_key(bytes);
    let levelled = std::iter::once_with(|| levelled_groups(blocks, &alone, limits)).flatten();
    let wasteful = mergeable().filter(|&at| blocks[at].has_many_tombstones).map(|at| vec![at]);
    smallest_full.into_iter().chain(overlapping()).chain(levelled).chain(wasteful).find(fits)
}

/// The widest aligned window that a block may cover. Retention removes whole blocks, so it is at most a tenth of that.
pub(crate) fn widest_block_ms(retention: Duration) -> i64 {
    WIDTHS_MS.into_iter().rfind(|&width| width as u128 <= retention.as_millis() / 10).unwrap_or(WIDTHS_MS[0])
}

/// For each block, whether it overlaps no other.
fn standing_alone(blocks: &[Candidate]) -> Vec<bool> {
    let mut by_start: Vec<(usize, TimeRange)> = blocks.iter().map(|block| block.range).enumerate().collect();
    by_start.sort_by_key(|(_, range)| range.min_ms);
    let (mut alone, mut reached_ms) = (vec![false; blocks.len()], None);
    for (position, &(at, range)) in by_start.iter().enumerate() {
        let ends_before_next = by_start.get(position + 1).is_none_or(|(_, next)| range.max_ms < next.min_ms);
        alone[at] = reached_ms < Some(range.min_ms) && ends_before_next;
        reached_ms = reached_ms.max(Some(range.max_ms));
    }
    alone
}

/// `first` and the later blocks that overlap it or each other. A merge moves its inputs down to the rank of the last,
/// so the group ends before an overlapping block that cannot join: moving past that one would change who wins.
fn overlapping_group(blocks: &[Candidate], first: usize) -> Vec<usize> {
    let (mut group, mut bounds) = (vec![first], blocks[first].range);
    for (at, block) in blocks.iter().enumerate().skip(first + 1) {
        if block.range.overlaps(bounds) {
            if block.class != blocks[first].class || group.len() == MAX_INPUTS {
                break;
            }
            bounds = TimeRange::new(bounds.min_ms.min(block.range.min_ms), bounds.max_ms.max(block.range.max_ms));
            group.push(at);
        }
    }
    group
}

/// The blocks of each window that a later block has closed, narrow and old windows first. Only blocks that overlap no
/// other take part, so their rank decides nothing.
fn levelled_groups(blocks: &[Candidate], alone: &[bool], limits: Limits) -> Vec<Vec<usize>> {
    let starts = blocks.iter().map(|block| block.range.min_ms);
    let Some(latest_start) = starts.filter(|&start| start <= limits.now_ms).max() else { return Vec::new() };
    let eligible: Vec<usize> = (0..blocks.len()).filter(|&at| blocks[at].class.is_some() && alone[at]).collect();
    let widest = widest_block_ms(limits.retention);

    let mut windows = BTreeMap::<(i64, i64, Option<Class>), Vec<usize>>::new();
    for width in WIDTHS_MS.into_iter().filter(|&width| width <= widest) {
        for &at in &eligible {
            let window = blocks[at].range.min_ms.div_euclid(width);
            if window == blocks[at].range.max_ms.div_euclid(width) && window < latest_start.div_euclid(width) {
                windows.entry((width, window, blocks[at].class)).or_default().push(at);
            }
        }
    }
    let is_small = |group: &[usize]| group.iter().map(|&at| blocks[at].bytes).sum::<u64>() <= limits.max_merged_bytes;
    let due = windows.into_values().filter(|group| group.len() > 1 && is_small(group));
    due.map(|mut group| {
        // Neighbours in time, so that the result overlaps nothing that is left for the next round.
        group.sort_by_key(|&at| blocks[at].range.min_ms);
        group.truncate(MAX_INPUTS);
        group.sort_unstable();
        group
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        now_ms: i64::MAX,
        retention: Duration::from_hours(15 * 24),
        spare_bytes: u64::MAX,
        max_merged_bytes: u64::MAX,
    };

    fn blocks(hours: &[(i64, i64)]) -> Vec<Candidate> {
        let block = |&(from, to): &(i64, i64)| Candidate {
            range: TimeRange::new(from * HOUR_MS, to * HOUR_MS - 1),
            bytes: 10,
            rewrite_bytes: 15,
            class: Some(0),
            has_many_tombstones: false,
        };
        hours.iter().map(block).collect()
    }

    #[test]
    fn a_window_is_merged_once_a_later_block_has_closed_it() {
        assert_eq!(next_merge(&blocks(&[(0, 2), (2, 4), (4, 6)]), LIMITS), None);
        assert_eq!(next_merge(&blocks(&[(0, 2), (2, 4), (4, 6), (6, 8)]), LIMITS), Some(vec![0, 1, 2]));
        assert_eq!(next_merge(&blocks(&[(0, 2), (-6, -4), (-2, 0)]), LIMITS), Some(vec![1, 2]));
        assert_eq!(next_merge(&blocks(&[(0, 6), (6, 7), (7, 8), (18, 20)]), LIMITS), Some(vec![1, 2]));
        let from_the_future = blocks(&[(0, 2), (2, 4), (900, 902)]);
        assert_eq!(next_merge(&from_the_future, Limits { now_ms: 5 * HOUR_MS, ..LIMITS }), None);
    }

    #[test]
    fn blocks_grow_to_a_tenth_of_the_retention_and_to_the_size_limit() {
        let wide = blocks(&[(0, 18), (18, 36), (36, 54), (54, 56)]);
        assert_eq!(next_merge(&wide, LIMITS), None);
        let longer = Limits { retention: Duration::from_hours(540), ..LIMITS };
        assert_eq!(next_merge(&wide, longer), Some(vec![0, 1, 2]));
        assert_eq!(next_merge(&wide, Limits { max_merged_bytes: 29, ..longer }), None);
    }

    #[test]
    fn overlapping_blocks_go_first_and_a_merge_that_does_not_fit_gives_way() {
        let all = blocks(&[(0, 2), (2, 4), (6, 8), (7, 9), (20, 22), (8, 10)]);
        assert_eq!(next_merge(&all, LIMITS), Some(vec![2, 3, 5]));
        assert_eq!(next_merge(&all, Limits { spare_bytes: 30, ..LIMITS }), Some(vec![3, 5]));
        assert_eq!(next_merge(&all, Limits { spare_bytes: 29, ..LIMITS }), None);
    }

    #[test]
    fn ten_times_the_overlapping_blocks_rewrite_each_byte_only_once_more() {
        let rewrites_of_each_byte = |count: usize| {
            let (mut all, mut rewritten) = (blocks(&vec![(0, 2); count]), 0);
            while let Some(group) = next_merge(&all, LIMITS) {
                let bytes = group.iter().map(|&at| all[at].bytes).sum();
                let (last, others) = group.split_last().unwrap();
                all[*last].bytes = bytes;
                others.iter().rev().for_each(|&at| _ = all.remove(at));
                rewritten += bytes;
            }
            assert_eq!(all.len(), 1);
            rewritten.div_ceil(all[0].bytes)
        };
        assert_eq!([100, 1000].map(rewrites_of_each_byte), [2, 3]);
    }

    #[test]
    fn no_merge_changes_the_order_of_two_blocks_that_overlap() {
        let seed = 0x706c_616e;
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut merges = 0;
        for _ in 0..5000 {
            let hours: Vec<_> = (0..rng.usize(..24)).map(|_| rng.i64(0..40)).map(|h| (h, h + 1 + h % 3)).collect();
            let mut all = blocks(&hours);
            all.iter_mut().for_each(|block| block.class = [None, Some(0), Some(0), Some(0), Some(1)][rng.usize(..5)]);
            let Some(group) = next_merge(&all, Limits { spare_bytes: rng.u64(..100), ..LIMITS }) else { continue };
            merges += 1;
            assert!(group.is_sorted() && all[group[0]].class.is_some(), "seed {seed}: {hours:?}");
            assert!(group.iter().all(|&at| all[at].class == all[group[0]].class), "seed {seed}: {hours:?}");
            let last = group[group.len() - 1];
            for &member in &group {
                let mut passed = (member..last).filter(|at| !group.contains(at));
                assert!(passed.all(|at| !all[at].range.overlaps(all[member].range)), "seed {seed}: {hours:?}");
            }
        }
        assert!(merges > 1000);
    }
}
