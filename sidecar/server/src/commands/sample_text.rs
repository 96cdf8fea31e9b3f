//! A sample's value in the notation of `promtool tsdb dump`, such as `{count:4, sum:12, (0.5,1]:3, (2,4]:1}`.

use crate::syntax::Float;
use std::fmt;
use tenantstore_chunks::{Buckets, Count, CountKind, Histogram, Value};

const CUSTOM_BUCKETS_SCHEMA: i32 = -53;

pub(super) struct ValueText<'a>(pub(super) Value<'a>);

impl fmt::Display for ValueText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Float(value) => Float::compact(value).fmt(f),
            Value::Histogram(histogram) => write_histogram(f, histogram),
        }
    }
}

/// Buckets are written from the lowest to the highest, and empty ones are left out.
fn write_histogram(f: &mut fmt::Formatter<'_>, histogram: &Histogram) -> fmt::Result {
    let count_text = |count: Count| match histogram.kind {
        CountKind::Integer => count.as_integer().to_string(),
        CountKind::Float => Float::compact(count.as_float()).to_string(),
    };
    write!(f, "{{count:{}, sum:{}", count_text(histogram.count), Float::compact(histogram.sum))?;
    let mut bucket = |[open, close]: [char; 2], lower: f64, upper: f64, count: Count| match count_text(count).as_str() {
        "0" => Ok(()),
        count => write!(f, ", {open}{},{}{close}:{count}", Float::compact(lower), Float::compact(upper)),
    };
    let bound = |index| upper_bound(histogram, index);
    for (index, count) in indexed(&histogram.negative).into_iter().rev() {
        bucket(['[', ')'], -bound(index), -bound(index - 1), count)?;
    }
    bucket(['[', ']'], -histogram.zero_threshold, histogram.zero_threshold, histogram.zero_count)?;
    for (index, count) in indexed(&histogram.positive) {
        let lower = bound(index - 1);
        bucket([if lower == f64::NEG_INFINITY { '[' } else { '(' }, ']'], lower, bound(index), count)?;
    }
    f.write_str("}")
}

fn indexed(buckets: &Buckets) -> Vec<(i64, Count)> {
    let mut end = 0;
    let indexes = buckets.spans.iter().flat_map(|span| {
        let start = end + i64::from(span.offset);
        end = start + i64::from(span.length);
        start..end
    });
    indexes.zip(buckets.counts.iter().copied()).collect()
}

/// That of the positive bucket `index`.
fn upper_bound(histogram: &Histogram, index: i64) -> f64 {
    if histogram.schema == CUSTOM_BUCKETS_SCHEMA {
        let Ok(index) = usize::try_from(index) else { return f64::NEG_INFINITY };
        return histogram.custom_bounds.get(index).copied().unwrap_or(f64::INFINITY);
    }
    // Each step of the schema halves the distance between bounds on a logarithmic scale. The bucket that would end at
    // 2^1024 holds the largest finite numbers, and the one after it infinity.
    let exponent = index as f64 / f64::from(histogram.schema).exp2();
    if exponent == f64::from(f64::MAX_EXP) { f64::MAX } else { exponent.exp2() }
}
