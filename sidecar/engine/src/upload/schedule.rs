//! Decides which two-hour range goes up next.

use crate::block::Block;
use crate::commit::IN_ORDER_LAG_MS;
use crate::head::Window;
use crate::settings::millis;
use crate::store::Store;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Where only the wall clock closes a range, it must also have been left alone for this long. A sender that is catching
/// up may still be filling it, however often it has been flushed.
const QUIET_MS: i64 = 10 * 60_000;

pub(super) struct Plan {
    pub(super) pending_blocks: u64,
    pub(super) due: Option<Due>,
}

pub(super) struct Due {
    pub(super) window: Window,
    /// The blocks that have samples to give, in order of rank.
    pub(super) inputs: Vec<Arc<Block>>,
    /// About when the range closed, or when its last input was stored if that is later.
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

    let (now_ms, wait_ms) =
        (store.clock.now_ms(), store.settings().out_of_order_window.map_or(0, millis).max(IN_ORDER_LAG_MS));
    let closes_ms = |window: Window| window.range().max_ms.saturating_add(wait_ms);
    let due = |window: Window, inputs: Vec<Arc<Block>>| Due {
        since_ms: closes_ms(window).max(stored_ms(&inputs)),
        window,
        inputs,
    };
    if let Some(claim) = &account.claim {
        let mut inputs = waiting.remove(&claim.window).unwrap_or_default();
        inputs.retain(|block| claim.covers(block));
        return Plan { pending_blocks, due: Some(due(claim.window, inputs)) };
    }
    // A block that waits at an earlier range holds up the later ones that it reaches into, so that each goes up once.
    let mut held_up_through = None;
    for (window, inputs) in waiting {
        let is_left_behind = closes_ms(window) < now_ms.saturating_sub(QUIET_MS)
            && now_ms.abs_diff(stored_ms(&inputs)) >= QUIET_MS as u64;
        let is_closed = Some(closes_ms(window)) < newest_ms || is_left_behind;
        if is_closed && !in_head.contains_key(&window) && held_up_through < Some(window) {
            return Plan { pending_blocks, due: Some(due(window, inputs)) };
        }
        held_up_through = held_up_through.max(inputs.iter().map(|block| Window::of(block.range().max_ms)).max());
    }
    Plan { pending_blocks, due: None }
}

/// When the last of the blocks' samples left a head.
fn stored_ms(blocks: &[Arc<Block>]) -> i64 {
    blocks.iter().flat_map(|block| block.meta().sources()).map(|id| id.timestamp_ms() as i64).max().unwrap_or(0)
}
