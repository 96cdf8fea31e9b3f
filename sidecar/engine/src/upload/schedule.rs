//! Decides which two-hour range goes up next.

use crate::block::Block;
use crate::store::Store;
use crate::window::Window;
use std::collections::BTreeMap;
use std::sync::Arc;

const HOUR_MS: i64 = 3_600_000;
/// A range closes this long after its end. A Prometheus can catch up on about two hours, so most ranges go up once.
const WAIT_FOR_LATE_MS: i64 = 3 * HOUR_MS;
/// The least time between two blocks of one range.
const FURTHER_BLOCK_PAUSE_MS: i64 = HOUR_MS;
/// Where only the wall clock closes a range, it must also have been left alone for this long. A sender that is catching
/// up may still be filling it, however often it has been flushed.
const QUIET_MS: i64 = 10 * 60_000;
/// A range that is never left alone goes up once its oldest samples have waited this long since it closed.
const MAX_WAIT_FOR_QUIET_MS: i64 = HOUR_MS;

pub(super) struct Plan {
    pub(super) pending_blocks: u64,
    pub(super) due: Option<Due>,
}

pub(super) struct Due {
    pub(super) window: Window,
    /// The blocks that have samples to give, in order of rank.
    pub(super) inputs: Vec<Arc<Block>>,
    /// About when it became due.
    pub(super) since_ms: i64,
}

pub(super) fn plan(store: &Store, destination: &str) -> Plan {
    // The head comes first, because a flush adds its block before it empties the head.
    let (in_head, newest_ms) = {
        let data = store.head.data.read();
        (data.windows(), data.newest_ms)
    };
    let (blocks, ledger) = (store.catalog.blocks(), store.catalog.ledger());
    let account = ledger.account(destination);
    let mut waiting = BTreeMap::<Window, Vec<Arc<Block>>>::new();
    for block in blocks.iter() {
        if let Some(window) = account.next_window(block) {
            waiting.entry(window).or_default().push(Arc::clone(block));
        }
    }
    let pending_blocks = waiting.values().map(|inputs| inputs.len() as u64).sum();

    let now_ms = store.clock.now_ms();
    let closes_ms = |window: Window| window.range().max_ms.saturating_add(WAIT_FOR_LATE_MS);
    let due = |window: Window, inputs: Vec<Arc<Block>>| {
        let paused_until_ms = account.recent.get(&window).map(|ms| ms.saturating_add(FURTHER_BLOCK_PAUSE_MS));
        let since_ms = stored_ms(&inputs).chain(paused_until_ms).fold(closes_ms(window), i64::max);
        Due { window, inputs, since_ms }
    };
    if let Some(claim) = &account.claim {
        let mut inputs = waiting.remove(&claim.window).unwrap_or_default();
        inputs.retain(|block| claim.covers(block));
        return Plan { pending_blocks, due: Some(due(claim.window, inputs)) };
    }
    // A block that waits at an earlier range holds up the later ones that it reaches into, so that each goes up once.
    let mut held_up_through = None;
    for (window, inputs) in waiting {
        if account.recent.get(&window).is_some_and(|&arrived_ms| is_recent(arrived_ms, now_ms)) {
            continue;
        }
        let closes_ms = closes_ms(window);
        let has_waited = |stored_ms: i64, wait_ms: i64| now_ms.abs_diff(stored_ms) >= wait_ms as u64;
        let is_quiet = stored_ms(&inputs).all(|stored_ms| has_waited(stored_ms, QUIET_MS))
            || stored_ms(&inputs).any(|stored_ms| has_waited(stored_ms.max(closes_ms), MAX_WAIT_FOR_QUIET_MS));
        let is_closed = newest_ms.is_some_and(|newest_ms| closes_ms < newest_ms.min(now_ms))
            || (closes_ms < now_ms.saturating_sub(QUIET_MS) && is_quiet);
        // Only one flush is waited for, because late samples may never stop coming.
        let awaits_flush = in_head.contains_key(&window) && stored_ms(&inputs).all(|stored_ms| stored_ms <= closes_ms);
        if is_closed && !awaits_flush && held_up_through < Some(window) {
            return Plan { pending_blocks, due: Some(due(window, inputs)) };
        }
        held_up_through = held_up_through.max(inputs.iter().map(|block| Window::of(block.range().max_ms)).max());
    }
    Plan { pending_blocks, due: None }
}

/// Whether a block that arrived then keeps the next one of its range waiting. A clock that is set back delays no more
/// than one that runs true.
pub(super) fn is_recent(arrived_ms: i64, now_ms: i64) -> bool {
    (arrived_ms..arrived_ms.saturating_add(FURTHER_BLOCK_PAUSE_MS)).contains(&now_ms)
}

/// When the blocks' samples left a head.
fn stored_ms(blocks: &[Arc<Block>]) -> impl Iterator<Item = i64> {
    blocks.iter().flat_map(|block| block.meta().sources()).map(|id| id.timestamp_ms() as i64)
}
