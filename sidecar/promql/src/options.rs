//! When a query is evaluated, and by which rules.

/// The times at which an expression is evaluated, in milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// Once.
    Instant {
        /// The time.
        time_ms: i64,
    },
    /// At the start, and after each step up to the end.
    Range {
        /// The first time.
        start_ms: i64,
        /// It is not before the start.
        end_ms: i64,
        /// It is positive.
        step_ms: i64,
    },
}

/// The rules of an evaluation. The default is Prometheus's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    /// How long a sample stands for its series. It is positive.
    pub lookback_ms: i64,
    /// The step of a subquery that names none. It is positive.
    pub subquery_step_ms: i64,
    /// Prometheus's `promql-delayed-name-removal`: metric names are dropped only from the final result.
    pub delays_name_removal: bool,
    /// Prometheus's `use-start-timestamps`: a later start timestamp counts as a counter reset.
    pub uses_start_timestamps: bool,
    /// Series that differ only in these labels are copies, and read as one. That ends for a label that the expression
    /// names.
    pub replica_labels: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            lookback_ms: 300_000,
            subquery_step_ms: 60_000,
            delays_name_removal: false,
            uses_start_timestamps: false,
            replica_labels: Vec::new(),
        }
    }
}
