//! Removes old blocks. It writes nothing, so it works on a full volume.

use super::Catalog;
use crate::StorageError;
use std::collections::BTreeMap;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;
use ulid::Ulid;

/// Blocks that share one sync of the folder, between two looks at whether the store is stopping.
const MAX_BATCH: usize = 64;

impl Catalog {
    /// Removes the blocks whose samples are all older than `older_than_ms`, and then the oldest until the rest takes at
    /// most `max_block_bytes`. Only the second kind goes before its upload. Returns how many it removed.
    pub(crate) fn expire(&self, older_than_ms: i64, max_block_bytes: u64) -> Result<u64, StorageError> {
        let mut state = self.begin()?;
        state.max_block_bytes = max_block_bytes;
        let mut removed = 0;
        loop {
            // No block is held on to, because a file keeps its space for as long as it is mapped.
            let (ids, extents): (Vec<_>, Vec<_>) =
                self.blocks().iter().map(|block| (block.meta().id(), (block.range(), block.bytes()))).unzip();
            let awaits_upload: Vec<bool> = self.blocks().iter().map(|block| self.awaits_upload(block)).collect();
            let is_old = |at: usize| extents[at].0.max_ms < older_than_ms && !awaits_upload[at];
            let batch = next_batch(&extents, is_old, max_block_bytes);
            if batch.is_empty() {
                return Ok(removed);
            }
            self.ensure_running()?;
            batch.iter().filter(|&&at| awaits_upload[at]).for_each(|&at| self.record_loss(ids[at], extents[at].0));
            // A lost block that is older would have gone by now too.
            batch.iter().for_each(|&at| self.reports.expire(extents[at].0.max_ms));
            let batch: Vec<_> = batch.into_iter().map(|at| ids[at]).collect();
            self.remove(&mut state, &batch)?;
            batch.iter().for_each(|id| tracing::info!(block = %id, "removed a block past retention"));
            removed += batch.len() as u64;
        }
    }

    /// The size of the blocks that [`Self::expire`] would remove, from the oldest up to the first that it would keep or
    /// whose removal `frees_space` denies.
    pub(crate) fn bytes_to_expire(
        &self,
        older_than_ms: i64,
        max_block_bytes: u64,
        frees_space: impl Fn(Ulid) -> bool,
    ) -> u64 {
        // A block waits for the later ones that it hides, since removing it by size would take those first.
        let (mut staying, mut oldest_first) = (Vec::<TimeRange>::new(), Vec::new());
        for block in self.blocks().iter().rev() {
            let is_old = block.range().max_ms < older_than_ms
                && !self.awaits_upload(block)
                && !staying.iter().any(|later| later.overlaps(block.range()));
            staying.extend((!is_old).then(|| block.range()));
            oldest_first.push((Arc::clone(block), is_old));
        }
        oldest_first.reverse();
        oldest_first.sort_by_key(|(block, _)| block.range().max_ms);
        let (excess_bytes, mut bytes) = (self.bytes().saturating_sub(max_block_bytes), 0);
        for (block, is_old) in oldest_first {
            if !(is_old || bytes < excess_bytes) || !frees_space(block.meta().id()) {
                break;
            }
            bytes += block.bytes();
        }
        bytes
    }
}

/// The positions of blocks to remove, given each one's range and size in order of rank. They do not overlap each
/// other, so it does not matter which of them a crash leaves.
///
/// A block may hide samples of the later ones that overlap it, so it never goes before them. By time it waits for
/// them, as it would have if they had been merged, and by size they go first.
fn next_batch(blocks: &[(TimeRange, u64)], is_old: impl Fn(usize) -> bool, max_block_bytes: u64) -> Vec<usize> {
    let hides = overlapped_by_later(blocks);
    let mut oldest_first: Vec<usize> = (0..blocks.len()).collect();
    oldest_first.sort_by_key(|&at| blocks[at].0.max_ms);
    let too_old = oldest_first.iter().copied().filter(|&at| is_old(at) && !hides[at]);
    let mut batch: Vec<usize> = too_old.take(MAX_BATCH).collect();
    if !batch.is_empty() {
        return batch;
    }
    let mut bytes: u64 = blocks.iter().map(|&(_, bytes)| bytes).sum();
    for at in oldest_first.into_iter().take(MAX_BATCH) {
        if bytes <= max_block_bytes || (hides[at] && !batch.is_empty()) {
            break;
        }
        if hides[at] {
            let hidden = |&at: &usize| (at + 1..blocks.len()).find(|&later| blocks[later].0.overlaps(blocks[at].0));
            return Vec::from_iter(std::iter::successors(Some(at), hidden).last());
        }
        bytes -= blocks[at].1;
        batch.push(at);
    }
    batch
}

/// For each block, whether a later one overlaps it.
fn overlapped_by_later(blocks: &[(TimeRange, u64)]) -> Vec<bool> {
    // The times that later blocks cover, as disjoint ranges from start to end.
    let mut covered = BTreeMap::<i64, i64>::new();
    let mut overlapped = vec![false; blocks.len()];
    for (at, &(mut range, _)) in blocks.iter().enumerate().rev() {
        while let Some((&start, &end)) = covered.range(..=range.max_ms).next_back()
            && end >= range.min_ms
        {
            covered.remove(&start);
            range = TimeRange::new(range.min_ms.min(start), range.max_ms.max(end));
            overlapped[at] = true;
        }
        covered.insert(range.min_ms, range.max_ms);
    }
    overlapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_hide_nothing_that_stays_and_end_within_both_limits() {
        let seed = 0x7265_7465;
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..2000 {
            let starts: Vec<i64> = (0..rng.usize(..20)).map(|_| rng.i64(0..60)).collect();
            let mut blocks: Vec<_> = starts.iter().map(|&at| (TimeRange::new(at, at + rng.i64(0..6)), 1)).collect();
            let (older_than_ms, max_bytes) = (rng.i64(-30..60), rng.u64(..25));
            loop {
                let hides = |at: usize| blocks[at + 1..].iter().any(|later| later.0.overlaps(blocks[at].0));
                let is_old = |at: usize| blocks[at].0.max_ms < older_than_ms;
                let mut batch = next_batch(&blocks, is_old, max_bytes);
                assert!(!batch.iter().any(|&at| hides(at)), "seed {seed}: {blocks:?}");
                if batch.is_empty() {
                    assert!(blocks.len() as u64 <= max_bytes, "seed {seed}: {blocks:?}");
                    assert!((0..blocks.len()).all(|at| !is_old(at) || hides(at)), "seed {seed}: {blocks:?}");
                    break;
                }
                let is_needed = (blocks.len() - batch.len()) as u64 >= max_bytes;
                assert!(is_needed || batch.iter().all(|&at| is_old(at)), "seed {seed}: {blocks:?}");
                batch.sort_unstable();
                batch.into_iter().rev().for_each(|at| _ = blocks.remove(at));
            }
        }
    }
}
