//! Paces a backfill that brings more series, or more windows, than the head holds at once.
//!
//! Both can leave as soon as their samples are flushed. So its sender is asked to wait while the head is nearly full,
//! which loses nothing and leaves the rest of the head to current series.

use crate::MemoryBudget;
use crate::push::Contents;
use crate::store::Store;
use crate::window::{IN_ORDER_LAG_MS, WINDOW_MS};

/// A head that stays nearly full for this long is full of live series, and waiting would not help.
const PATIENCE_MS: u64 = 2 * 60_000;

/// Whether a push has samples of a window that has ended.
fn is_backfill(contents: &Contents, now_ms: i64) -> bool {
    let ended_ms = now_ms.saturating_sub(WINDOW_MS + IN_ORDER_LAG_MS);
    contents.samples.samples().iter().any(|sample| sample.time_ms < ended_ms)
}

/// Whether a push should be sent again once the head's many windows are flushed.
#[inline]
pub(super) fn should_wait(store: &Store, contents: &Contents, budget: MemoryBudget) -> bool {
    // Current pushes take no lock here: neither that of the steady clock, nor the one that the running commit holds.
    is_backfill(contents, store.clock.wall_ms()) && store.head.data.read().window_count() > budget.max_windows()
}

#[derive(Debug, Default)]
pub(super) struct BackfillPace {
    /// When a backfill last found space for new series.
    admitted_ms: Option<i64>,
}

impl BackfillPace {
    /// Whether the push brings new series, and samples of a window that has ended.
    #[inline]
    pub(super) fn applies_to(store: &Store, contents: &Contents) -> bool {
        !contents.unknown.is_empty() && is_backfill(contents, store.clock.now_ms()) && {
            // An earlier push may have created the series since this one was prepared.
            let (index, mut pairs) = (store.head.index.read(), Vec::new());
            contents.unknown.iter().any(|labels| index.find_by_text(labels, &mut pairs).is_none())
        }
    }

    /// Whether such a push may be committed now. Call it when all earlier pushes are in the head.
    pub(super) fn admits(&mut self, store: &Store) -> bool {
        let now_ms = store.clock.now_ms();
        if store.is_nearly_full() {
            return self.admitted_ms.is_none_or(|then_ms| now_ms.abs_diff(then_ms) >= PATIENCE_MS);
        }
        self.admitted_ms = Some(now_ms);
        true
    }
}
