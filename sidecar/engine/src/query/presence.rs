//! Whether any series matches, found in the postings alone.

use super::{Query, block_series, head_series};
use crate::store::Store;

pub(crate) fn has_series(store: &Store, query: &Query) -> bool {
    let held = store.head.hold_series();
    if !head_series::matching(&store.head, query).is_empty() {
        return true;
    }
    drop(held);
    // The blocks are listed after the head is read, so a flush in between hides nothing.
    let blocks = store.catalog.blocks();
    let mut in_range = blocks.iter().filter(|block| query.overlaps(block.range()));
    in_range.any(|block| !block_series::matching(block, query, &store.reports).is_empty())
}
