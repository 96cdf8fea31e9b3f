//! Removes old blocks. It writes nothing, so it works on a full volume.

use super::Catalog;
use crate::StorageError;
use crate::block::Block;
use std::sync::Arc;

impl Catalog {
    /// Removes the blocks whose samples are all older than `older_than_ms`, and then the oldest until the rest takes at
    /// most `max_block_bytes`. Returns how many it removed.
    pub(crate) fn expire(&self, older_than_ms: i64, max_block_bytes: u64) -> Result<u64, StorageError> {
        let mut state = self.begin()?;
        state.max_block_bytes = max_block_bytes;
        let mut removed = 0;
        loop {
            // The list is let go first, because a file keeps its space for as long as it is mapped.
            let next = next_to_expire(&self.blocks(), older_than_ms, max_block_bytes).map(|block| block.meta().id());
            let Some(id) = next else { return Ok(removed) };
            self.remove(&mut state, id)?;
            tracing::info!(block = %id, "removed a block past retention");
            removed += 1;
        }
    }
}

/// A block may hide samples of the later ones that overlap it, so it never goes before them. By time it waits for
/// them, as it would have if they had been merged, and by size they go first.
fn next_to_expire(blocks: &[Arc<Block>], older_than_ms: i64, max_block_bytes: u64) -> Option<&Block> {
    let outranked =
        |at: usize| (at + 1..blocks.len()).find(|&later| blocks[later].range().overlaps(blocks[at].range()));
    let end_ms = |at: &usize| blocks[*at].range().max_ms;
    let too_old = (0..blocks.len()).filter(|at| end_ms(at) < older_than_ms && outranked(*at).is_none());
    let victim = too_old.min_by_key(end_ms).or_else(|| {
        let is_too_large = blocks.iter().map(|block| block.bytes()).sum::<u64>() > max_block_bytes;
        let oldest = (0..blocks.len()).min_by_key(end_ms).filter(|_| is_too_large);
        std::iter::successors(oldest, |&at| outranked(at)).last()
    });
    victim.map(|at| &*blocks[at])
}
