//! Samples and ranges of time.

use crate::Histogram;

/// The NaN with which Prometheus marks a series as gone. A stale histogram has it as its sum.
pub const STALE_NAN_BITS: u64 = 0x7ff0_0000_0000_0002;

/// Milliseconds since the Unix epoch, with both ends included. It is empty if `min_ms` is above `max_ms`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TimeRange {
    /// The first millisecond.
    pub min_ms: i64,
    /// The last millisecond.
    pub max_ms: i64,
}

impl TimeRange {
    /// Every timestamp.
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);

    /// The range from `min_ms` to `max_ms`.
    #[inline]
    pub const fn new(min_ms: i64, max_ms: i64) -> Self {
        Self { min_ms, max_ms }
    }

    /// Whether `time_ms` lies in the range.
    #[inline]
    pub const fn contains(self, time_ms: i64) -> bool {
        self.min_ms <= time_ms && time_ms <= self.max_ms
    }

    /// Whether some timestamp lies in both ranges.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.min_ms.max(other.min_ms) <= self.max_ms.min(other.max_ms)
    }
}

/// What a sample measured. Equality compares bits, so a NaN equals itself and the two zeros differ.
#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    /// A number, or the stale marker.
    Float(f64),
    /// A native histogram.
    Histogram(&'a Histogram),
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Histogram(a), Self::Histogram(b)) => a == b,
            _ => false,
        }
    }
}

/// One measurement of a series.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample<'a> {
    /// When it was taken.
    pub time_ms: i64,
    /// When its counter began to count, or 0 if that is not known.
    pub start_ms: i64,
    /// What it measured.
    pub value: Value<'a>,
}

impl<'a> Sample<'a> {
    /// A float sample without a start timestamp.
    #[inline]
    pub const fn float(time_ms: i64, value: f64) -> Self {
        Self { time_ms, start_ms: 0, value: Value::Float(value) }
    }

    /// A histogram sample without a start timestamp.
    #[inline]
    pub const fn histogram(time_ms: i64, histogram: &'a Histogram) -> Self {
        Self { time_ms, start_ms: 0, value: Value::Histogram(histogram) }
    }
}
