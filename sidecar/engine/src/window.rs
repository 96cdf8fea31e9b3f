//! The two-hour ranges that blocks are made of.

use std::collections::BTreeSet;
use tenantstore_chunks::TimeRange;

pub(crate) const WINDOW_MS: i64 = 2 * 3600 * 1000;
/// How far senders ordinarily lag behind the newest sample of the store: half a window, as in Prometheus. A window is
/// over once this much time has followed its end.
pub(crate) const IN_ORDER_LAG_MS: i64 = WINDOW_MS / 2;

/// A two-hour range, numbered from the Unix epoch. No chunk of the head crosses from one into the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Window(pub(crate) i64);

impl Window {
    #[inline]
    pub(crate) fn of(time_ms: i64) -> Self {
        Self(time_ms.div_euclid(WINDOW_MS))
    }

    pub(crate) fn range(self) -> TimeRange {
        let next_ms = self.0.saturating_add(1).saturating_mul(WINDOW_MS);
        TimeRange::new(self.0.saturating_mul(WINDOW_MS), next_ms.saturating_sub(1))
    }
}

pub(crate) type Windows = BTreeSet<Window>;

/// How a window came to have the samples that it has in the head.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Filling {
    /// When the first of them arrived, by the wall clock.
    pub(crate) since_ms: i64,
    /// Whether newer samples had ended the window by then.
    pub(crate) is_late: bool,
}

impl Filling {
    /// For samples whose arrival is not known, as after a restart.
    pub(crate) const LONG_AGO: Self = Self { since_ms: i64::MIN, is_late: false };
}

/// From the start of the first window to the end of the last.
pub(crate) fn extent(windows: &Windows) -> Option<TimeRange> {
    Some(TimeRange::new(windows.first()?.range().min_ms, windows.last()?.range().max_ms))
}

/// The smallest range that holds some timestamps. By default it holds none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TimeBounds {
    pub(crate) min_ms: i64,
    pub(crate) max_ms: i64,
}

impl Default for TimeBounds {
    fn default() -> Self {
        Self { min_ms: i64::MAX, max_ms: i64::MIN }
    }
}

impl TimeBounds {
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.min_ms > self.max_ms
    }

    #[inline]
    pub(crate) fn add(&mut self, time_ms: i64) {
        self.min_ms = self.min_ms.min(time_ms);
        self.max_ms = self.max_ms.max(time_ms);
    }

    pub(crate) fn add_range(&mut self, range: TimeRange) {
        self.add(range.min_ms);
        self.add(range.max_ms);
    }
}
