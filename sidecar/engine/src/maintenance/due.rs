//! Decides which windows of the head are due to be flushed.

use crate::store::Store;
use crate::window::{Filling, IN_ORDER_LAG_MS, WINDOW_MS, Window, Windows};

/// How long samples gather for a window that is over, so that they do not make a block each.
const GATHER_MS: i64 = 10 * 60_000;
/// The same in a head that is nearly full, whose backfilled series can leave only after a flush.
const NEARLY_FULL_GATHER_MS: i64 = 2_000;
/// A backfill that has brought more windows or chunks than these is flushed at once, since reads walk past all of them.
const MAX_GATHERED_WINDOWS: usize = 256;
const MAX_GATHERED_CHUNKS: u64 = 1 << 20;
/// A flush costs some work for each series, so it also waits for this many chunks of each.
const MIN_CHUNKS_PER_SERIES: u64 = 4;

/// The time from which a sample counts as from the future. Only a wrong clock or a raised limit lets one in.
pub(super) fn future_ms(now_ms: i64) -> i64 {
    Window::of(now_ms.saturating_add(2 * WINDOW_MS)).range().min_ms
}

/// The windows that current samples have passed, and those that only late or early ones reach, once they have gathered.
pub(super) fn due_windows(store: &Store) -> Windows {
    let is_nearly_full = store.is_nearly_full();
    let gather_ms =
        |filling: &Filling| if is_nearly_full && filling.is_late { NEARLY_FULL_GATHER_MS } else { GATHER_MS };
    let (now_ms, series) = (store.clock.now_ms(), store.head.index.read().series_count() as u64);
    let (mut windows, chunk_counts, reached_ms) = {
        let data = store.head.data.read();
        (data.windows(), data.write_queue.chunk_counts(u32::MAX), data.reached_ms(now_ms))
    };
    let ends_before = |window: Window, time_ms: i64| window.range().max_ms < time_ms.saturating_sub(IN_ORDER_LAG_MS);
    // The clock waits a little longer, so that the samples of a live tenant end the window and it is written once.
    windows.retain(|&window, _| {
        ends_before(window, reached_ms.max(now_ms.saturating_sub(GATHER_MS)))
            || window.range().min_ms >= future_ms(now_ms)
    });
    let chunks: u64 = windows.keys().filter_map(|window| chunk_counts.get(window)).sum();
    let is_large =
        windows.len() > MAX_GATHERED_WINDOWS || chunks > MAX_GATHERED_CHUNKS.max(MIN_CHUNKS_PER_SERIES * series);
    // Those that have gathered for less go along, since each flush costs a checkpoint.
    let has_gathered = windows.values().any(|filling| now_ms.abs_diff(filling.since_ms) >= gather_ms(filling) as u64);
    let is_due = |&(window, filling): &(Window, Filling)| {
        is_large || has_gathered || (ends_before(window, reached_ms) && !filling.is_late)
    };
    windows.into_iter().filter(is_due).map(|(window, _)| window).collect()
}
