//! Counts queries, and logs the slow ones.

use crate::admission::RequestLimit;
use crate::logging::Throttle;
use crate::service::{Error, ErrorKind, Result};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use std::time::{Duration, Instant};

const DURATION_BOUNDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0];

/// How much of an expression the log shows.
const MAX_LOGGED_BYTES: usize = 1000;

/// How a query ended. The names are values of a metric's label, and so public.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueryOutcome {
    Success,
    Invalid,
    Unprocessable,
    TooLarge,
    TimedOut,
    Canceled,
    Failed,
}

impl QueryOutcome {
    pub(crate) const ALL: [Self; Self::Failed as usize + 1] = [
        Self::Success,
        Self::Invalid,
        Self::Unprocessable,
        Self::TooLarge,
        Self::TimedOut,
        Self::Canceled,
        Self::Failed,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Invalid => "invalid",
            Self::Unprocessable => "unprocessable",
            Self::TooLarge => "too_large",
            Self::TimedOut => "timeout",
            Self::Canceled => "canceled",
            Self::Failed => "failed",
        }
    }

    fn of(error: &Error) -> Self {
        match error.kind {
            _ if error.limit == Some(RequestLimit::ReadBytes) => Self::TooLarge,
            ErrorKind::BadInput => Self::Invalid,
            ErrorKind::Unprocessable => Self::Unprocessable,
            ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Failed,
        }
    }
}

pub(crate) struct QueryMetrics {
    /// In the order of [`QueryOutcome::ALL`].
    pub(crate) outcomes: [Counter; QueryOutcome::ALL.len()],
    pub(crate) duration: Histogram,
    pub(crate) running: Gauge,
    pub(crate) waiting: Gauge,
    pub(crate) samples_read: Counter,
    slow_queries: Throttle,
}

impl Default for QueryMetrics {
    fn default() -> Self {
        Self {
            outcomes: Default::default(),
            duration: Histogram::new(DURATION_BOUNDS),
            running: Gauge::default(),
            waiting: Gauge::default(),
            samples_read: Counter::default(),
            slow_queries: Throttle::default(),
        }
    }
}

/// Counts a query in a gauge until it is dropped.
pub(super) struct Presence(Gauge);

impl Presence {
    pub(super) fn running(metrics: &QueryMetrics) -> Self {
        Self::enter(&metrics.running)
    }

    pub(super) fn waiting(metrics: &QueryMetrics) -> Self {
        Self::enter(&metrics.waiting)
    }

    fn enter(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Reports one query when it is dropped. One that was not ended has lost its client.
pub(super) struct Observation<'a> {
    metrics: &'a QueryMetrics,
    text: &'a str,
    arrived: Instant,
    slow_threshold: Duration,
    outcome: QueryOutcome,
}

impl<'a> Observation<'a> {
    pub(super) fn begin(metrics: &'a QueryMetrics, text: &'a str, arrived: Instant, slow_threshold: Duration) -> Self {
        Self { metrics, text, arrived, slow_threshold, outcome: QueryOutcome::Canceled }
    }

    pub(super) fn end<T>(mut self, result: Result<T>) -> Result<T> {
        self.outcome = result.as_ref().map_or_else(QueryOutcome::of, |_| QueryOutcome::Success);
        result
    }
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        let took = self.arrived.elapsed();
        self.metrics.outcomes[self.outcome as usize].inc();
        self.metrics.duration.observe(took.as_secs_f64());
        if took >= self.slow_threshold
            && let Some(suppressed) = self.metrics.slow_queries.admit()
        {
            let (shown, rest) = self.text.split_at(self.text.floor_char_boundary(MAX_LOGGED_BYTES));
            let query = format!("{shown}{}", if rest.is_empty() { "" } else { "..." });
            tracing::warn!(query, ?took, outcome = self.outcome.as_str(), suppressed, "slow query");
        }
    }
}
