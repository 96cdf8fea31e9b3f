//! The timestamps that a push may have, and what is wrong with the others.

use crate::outcome::Reason;
use crate::settings::{Settings, millis};
use crate::store::Store;
use std::fmt;
use tenantstore_chunks::TimeRange;

/// In 1973. No sender has samples from before it, and the present in seconds stays below it for millennia.
const EARLIEST_UPLOADED_MS: i64 = 100_000_000_000;

#[derive(Debug, Clone, Copy)]
pub(super) struct AcceptedTimes {
    pub(super) now_ms: i64,
    /// The time that `range` ends a little after, and that refusals name. It differs just after a jump of the clock.
    latest_ms: i64,
    pub(super) range: TimeRange,
}

impl AcceptedTimes {
    pub(super) fn of(store: &Store, settings: &Settings, expiry_ms: i64) -> Self {
        let present = store.clock.present();
        // A sample that is past retention still reaches the bucket before it is removed.
        let min_ms =
            if store.catalog.destination().is_some() { expiry_ms.min(EARLIEST_UPLOADED_MS) } else { expiry_ms };
        let max_ms = present.latest_ms.saturating_add(millis(settings.max_future_skew));
        Self { now_ms: present.steady_ms, latest_ms: present.latest_ms, range: TimeRange { min_ms, max_ms } }
    }

    /// The reason for refusing a timestamp outside the range, and the detail, which names the likely cause.
    pub(super) fn explain(self, time_ms: i64) -> (Reason, impl fmt::Display) {
        let reason = if time_ms < self.range.min_ms { Reason::PastRetention } else { Reason::TooFarInFuture };
        let units = [
            ("seconds", time_ms.saturating_mul(1000)),
            ("microseconds", time_ms / 1000),
            ("nanoseconds", time_ms / 1_000_000),
        ];
        let is_about_now = |in_ms: i64| in_ms.abs_diff(self.latest_ms) <= self.latest_ms.unsigned_abs() / 4;
        let unit = units.into_iter().find(|&(_, in_ms)| is_about_now(in_ms));
        let detail = fmt::from_fn(move |f| match unit {
            Some((unit, _)) => write!(f, "at {time_ms}, which looks like {unit}; timestamps must be in milliseconds"),
            None if time_ms == 0 => write!(f, "at 0, as if the sender had set no timestamp"),
            None => write!(f, "at {time_ms}, when it is {}", self.latest_ms),
        });
        (reason, detail)
    }
}
