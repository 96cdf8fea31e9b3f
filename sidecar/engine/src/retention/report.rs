//! Says what retention holds back, and what it could not keep.

use super::limit::Shortfall;
use super::{Hold, RetentionKeeper, State, demand, stored_ranges};
use crate::catalog::SNAPSHOTS_DIR;
use crate::settings::millis;
use crate::steady_clock::TOLERANCE_MS;
use crate::store::Store;
use std::time::Duration;

const HOW_TO_APPLY: &str = "or POST /api/v1/admin/retention/apply to remove them at once";

/// How retention stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RetentionStatus {
    /// The running time until a leap of the cut, or a lower size limit, removes samples.
    pub held_for: Option<Duration>,
    /// How much history fitted the size limit when that last removed samples which are still within the retention time.
    pub fits: Option<Duration>,
}

impl RetentionKeeper {
    /// What retention holds back, and what it could not keep. It is fit for an async thread.
    pub(crate) fn status(&self) -> RetentionStatus {
        let state = self.state.lock().clone();
        let duration = |ms: i64| Duration::from_millis(ms.max(0) as u64);
        let fits = state.record.limit.shortfall.map(|shortfall| duration(shortfall.fits_ms));
        RetentionStatus { held_for: state.held_for_ms().map(duration), fits }
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        let state = self.state.lock().clone();
        let (cut, limit) = (state.record.cut, state.record.limit);
        let unsaved = state.save_failure.as_ref().filter(|_| state.held_for_ms().is_some());
        let snapshots = (state.snapshot_bytes > 0).then(|| {
            let (bytes, dir) = (size(state.snapshot_bytes), self.store.dir.join(SNAPSHOTS_DIR));
            format!(
                "the volume is nearly full, and snapshots keep {bytes} of blocks that the store has removed; remove \
                 the old ones from {}",
                dir.display()
            )
        });
        let problems = [
            cut.hold.map(|hold| held_cut(&self.store, &state, hold)),
            limit.hold.map(|hold| held_limit(&self.store, &state, hold)),
            unsaved.map(|error| format!("a restart would make retention wait longer: {error}")),
            limit.shortfall.map(|shortfall| short_history(&self.store, shortfall)),
            snapshots,
        ];
        problems.into_iter().flatten().collect()
    }
}

/// The operator copies problems into a resource's status, so the times are chosen not to change from second to second.
fn held_cut(store: &Store, state: &State, hold: Hold<i64>) -> String {
    let cut_ms = state.record.cut.at_ms;
    let until_ms = hold.target.saturating_add(hold.remaining_ms());
    let oldest_ms = stored_ranges(store).iter().map(|range| range.min_ms).min().unwrap_or(cut_ms);
    let blocks = store.catalog.blocks();
    let going = blocks.iter().filter(|block| block.range().max_ms < until_ms).count();
    let beyond_ms = demand(store, store.clock.read()).furthest_ms.saturating_sub(hold.target);
    let more = if beyond_ms > TOLERANCE_MS { format!(", and {} more later", span(beyond_ms)) } else { String::new() };
    format!(
        "retention is held: a lower retention.time, a jump of the clock or a long stop would move its cut by {}. The \
         samples from {} to {}, with {going} of {} blocks, go {}{more}. Raise retention.time or set \
         the clock to keep them, {HOW_TO_APPLY}",
        span(hold.target.saturating_sub(cut_ms)),
        time(oldest_ms),
        time(until_ms),
        blocks.len(),
        deadline(store, hold, state.running_ms),
    )
}

fn held_limit(store: &Store, state: &State, hold: Hold<u64>) -> String {
    let (limit, block_bytes) = (size(hold.target), store.catalog.bytes());
    let kept_bytes = hold.target.saturating_sub(state.other_bytes);
    format!(
        "retention is held: retention.size comes to {limit}, which is less than is stored. The oldest blocks, at least \
         {} of {}, go {}. Raise retention.size to keep them, {HOW_TO_APPLY}",
        size(block_bytes.saturating_sub(kept_bytes)),
        size(block_bytes),
        deadline(store, hold, state.running_ms),
    )
}

fn short_history(store: &Store, shortfall: Shortfall) -> String {
    format!(
        "retention.size ({}) fits {} of the {} of retention.time, and has removed the samples up to {}; raise it and \
         the volume's size, or lower retention.time",
        size(shortfall.limit_bytes),
        span(shortfall.fits_ms),
        span(millis(store.settings().retention.time)),
        time(shortfall.through_ms),
    )
}

fn time(time_ms: i64) -> String {
    jiff::Timestamp::from_millisecond(time_ms)
        .map_or_else(|_| format!("{time_ms} ms"), |time| time.strftime("%Y-%m-%dT%H:%MZ").to_string())
}

fn span(ms: i64) -> String {
    match ms as f64 / 3_600_000.0 {
        hours if hours >= 24.0 => format!("{:.1} days", hours / 24.0),
        hours => format!("{hours:.1} hours"),
    }
}

/// When a hold ends.
fn deadline<T>(store: &Store, hold: Hold<T>, reviewed_at_ms: i64) -> String {
    let moment = store.clock.read();
    let due_ms = moment.wall_ms.saturating_add(hold.remaining_ms().saturating_sub(moment.running_ms - reviewed_at_ms));
    format!("at {} by the store's clock, when it has waited for 24 hours of running time", time(due_ms))
}

fn size(bytes: u64) -> String {
    let units = [(1_u64 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.into_iter().find(|(unit_bytes, _)| bytes >= *unit_bytes) {
        Some((unit_bytes, unit)) => format!("{:.1} {unit}", bytes as f64 / unit_bytes as f64),
        None => format!("{bytes} bytes"),
    }
}
