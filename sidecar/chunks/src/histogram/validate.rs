//! The rules that a histogram must meet before it is stored. They are the ones Prometheus applies.

use super::{Buckets, CUSTOM_SCHEMA, Count, CountKind, EXPONENTIAL_SCHEMAS, Histogram};
use std::ops::RangeInclusive;

/// Schemas that senders may use, and that are stored at the finest supported one.
const FINER_SCHEMAS: RangeInclusive<i32> = 9..=52;

/// A histogram that contradicts itself or cannot be stored. The text names the cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct InvalidHistogram(#[from] Flaw);

/// Positions count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
enum Flaw {
    #[error("schema {0} is neither from -4 to 52 nor -53 (custom buckets)")]
    Schema(i32),
    #[error("{side} span {position} has a negative offset")]
    BackwardSpan { side: &'static str, position: usize },
    #[error("the {side} spans cover {spanned} buckets, but there are {counts} counts")]
    BucketCount { side: &'static str, spanned: u64, counts: usize },
    #[error("{side} bucket {position} has a negative count")]
    NegativeBucket { side: &'static str, position: usize },
    #[error("the {0} is negative")]
    Negative(&'static str),
    #[error("the buckets hold {in_buckets} observations, but the count is {count}")]
    Total { in_buckets: u128, count: u64 },
    #[error("schema {0} is exponential and takes no custom bounds")]
    StrayBounds(i32),
    #[error("custom buckets cannot have {0}")]
    Custom(&'static str),
    #[error("custom bound {0} is not above the one before it")]
    BoundOrder(usize),
    #[error("the spans reach over {reach} buckets, which is too many for {bounds} custom bounds")]
    TooFewBounds { reach: i64, bounds: usize },
    #[error("the buckets lie too far apart to reduce the schema to 8")]
    TooWide,
}

impl Histogram {
    /// Checks the histogram, and reduces a schema from 9 to 52 to 8. Chunks take only histograms that passed.
    ///
    /// An integer bucket count from 2^63 up is refused as negative: it is what summing the wire's differences gives
    /// when they fall below zero. After an error the contents are unspecified.
    pub fn normalize(&mut self) -> Result<(), InvalidHistogram> {
        self.check()?;
        if FINER_SCHEMAS.contains(&self.schema) {
            let finest = *EXPONENTIAL_SCHEMAS.end();
            for side in [&mut self.positive, &mut self.negative] {
                side.coarsen(self.schema.abs_diff(finest), self.kind).ok_or(Flaw::TooWide)?;
            }
            self.schema = finest;
            // Merged buckets may have outgrown the range of a count.
            self.check()?;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Flaw> {
        if self.schema == CUSTOM_SCHEMA {
            self.check_custom()?;
        } else if !EXPONENTIAL_SCHEMAS.contains(&self.schema) && !FINER_SCHEMAS.contains(&self.schema) {
            return Err(Flaw::Schema(self.schema));
        } else if !self.custom_bounds.is_empty() {
            return Err(Flaw::StrayBounds(self.schema));
        }
        check_side(&self.positive, "positive", self.kind)?;
        check_side(&self.negative, "negative", self.kind)?;
        match self.kind {
            CountKind::Integer => self.check_total(),
            // Rounding keeps float counts from adding up, so they are not compared.
            CountKind::Float if self.count.as_float() < 0.0 => Err(Flaw::Negative("count")),
            CountKind::Float if self.zero_count.as_float() < 0.0 => Err(Flaw::Negative("zero bucket's count")),
            CountKind::Float => Ok(()),
        }
    }

    fn check_total(&self) -> Result<(), Flaw> {
        let buckets = self.positive.counts.iter().chain(&self.negative.counts).chain([&self.zero_count]);
        let in_buckets: u128 = buckets.map(|count| u128::from(count.0)).sum();
        let count = u128::from(self.count.0);
        // An observed NaN is counted, falls in no bucket, and makes the sum NaN.
        let agrees = in_buckets == count || (self.sum.is_nan() && in_buckets < count);
        if agrees { Ok(()) } else { Err(Flaw::Total { in_buckets, count: self.count.0 }) }
    }

    fn check_custom(&self) -> Result<(), Flaw> {
        let bounds = &self.custom_bounds;
        let forbidden = [
            (bounds.iter().any(|bound| bound.is_nan()), "a bound that is NaN"),
            (bounds.last() == Some(&f64::INFINITY), "+Inf as a bound, because it is implied"),
            (self.zero_threshold != 0.0 || !self.zero_count.is_zero(self.kind), "a zero bucket"),
            (self.negative != Buckets::default(), "a negative side"),
            (self.positive.spans.first().is_some_and(|span| span.offset < 0), "a negative offset"),
        ];
        if let Some((_, what)) = forbidden.into_iter().find(|(found, _)| *found) {
            return Err(Flaw::Custom(what));
        }
        if let Some(before) = bounds.windows(2).position(|pair| pair[1] <= pair[0]) {
            return Err(Flaw::BoundOrder(before + 2));
        }
        let reach = self.positive.runs().last().map_or(0, |run| run.end);
        if reach > bounds.len() as i64 + 1 { Err(Flaw::TooFewBounds { reach, bounds: bounds.len() }) } else { Ok(()) }
    }
}

fn check_side(buckets: &Buckets, side: &'static str, kind: CountKind) -> Result<(), Flaw> {
    if let Some(index) = buckets.backward_span() {
        return Err(Flaw::BackwardSpan { side, position: index + 1 });
    }
    let (spanned, counts) = (buckets.spanned(), buckets.counts.len());
    if spanned != counts as u64 {
        return Err(Flaw::BucketCount { side, spanned, counts });
    }
    let is_negative = |count: &Count| match kind {
        CountKind::Integer => (count.0 as i64) < 0,
        CountKind::Float => count.as_float() < 0.0,
    };
    match buckets.counts.iter().position(is_negative) {
        Some(index) => Err(Flaw::NegativeBucket { side, position: index + 1 }),
        None => Ok(()),
    }
}
