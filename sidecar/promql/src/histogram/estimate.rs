//! Estimates of the observations in a native histogram.
//!
//! Observations are taken to be spread evenly: on a linear scale in the zero bucket and between custom bounds, and on a
//! logarithmic one elsewhere. Observations of NaN are in the count and in no bucket, and make the sum NaN.

use super::bounds::one_sided;
use super::{Bucket, FloatHistogram};
use crate::statistics::{Sum, quantile_out_of_range};

/// What observations of NaN have done to an estimate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NanEffect {
    /// The quantile lies among them.
    QuantileIsNan,
    /// They count as larger than all others.
    QuantileIsHigher,
    /// They are in no fraction.
    FractionExcludes,
}

/// Walks until the buckets hold `rank` observations. It gives the last bucket, and the observations up to its end.
fn walk_to(rank: f64, buckets: impl Iterator<Item = Bucket>) -> (Bucket, f64) {
    let mut reached = (Bucket::default(), 0.0);
    for bucket in buckets {
        reached = (bucket, reached.1 + bucket.count);
        if bucket.count != 0.0 && reached.1 >= rank {
            break;
        }
    }
    reached
}

impl FloatHistogram {
    fn narrowed(&self, bucket: Bucket) -> Bucket {
        one_sided(bucket, !self.negative.is_empty(), !self.positive.is_empty())
    }

    fn is_linear_in(&self, bucket: Bucket) -> bool {
        self.is_custom() || bucket.spans_zero()
    }

    /// The observations in buckets, if some others are NaN.
    fn count_without_nan(&self) -> Option<f64> {
        self.sum.is_nan().then(|| self.buckets().map(|bucket| bucket.count).sum())
    }

    pub(crate) fn quantile(&self, q: f64) -> (f64, Option<NanEffect>) {
        if let Some(value) = quantile_out_of_range(q).or((self.count == 0.0).then_some(f64::NAN)) {
            return (value, None);
        }
        // The shorter walk adds up fewer rounding errors.
        let is_from_above = q >= 0.5 && !self.sum.is_nan();
        let rank = self.count * if is_from_above { 1.0 - q } else { q };
        let (mut bucket, passed) =
            if is_from_above { walk_to(rank, self.buckets().rev()) } else { walk_to(rank, self.buckets()) };
        match (bucket.lower, bucket.upper) {
            (lower, upper) if !self.is_custom() && lower < 0.0 && upper > 0.0 => bucket = self.narrowed(bucket),
            _ if !self.is_custom() => {}
            (f64::NEG_INFINITY, ..=0.0) => return (bucket.upper, None),
            (f64::NEG_INFINITY, _) => bucket.lower = 0.0,
            (lower, f64::INFINITY) => return (lower, None),
            _ => {}
        }
        let passed = if passed > self.count { self.count } else { passed };
        if passed < rank {
            return if self.sum.is_nan() { (f64::NAN, Some(NanEffect::QuantileIsNan)) } else { (bucket.upper, None) };
        }
        let share = if is_from_above { passed - rank } else { rank - (passed - bucket.count) } / bucket.count;
        let between = |from: f64, to: f64| from + (to - from) * share;
        let value = if self.is_linear_in(bucket) {
            between(bucket.lower, bucket.upper)
        } else {
            between(bucket.lower.abs().log2(), bucket.upper.abs().log2()).exp2().copysign(bucket.lower)
        };
        (value, self.count_without_nan().filter(|&count| count < self.count).map(|_| NanEffect::QuantileIsHigher))
    }

    /// The observations up to `value`, unless it lies above all buckets.
    fn rank_of(&self, value: f64) -> Option<f64> {
        let mut passed = 0.0;
        for bucket in self.buckets() {
            let is_linear = self.is_linear_in(bucket);
            let bucket = if bucket.spans_zero() { self.narrowed(bucket) } else { bucket };
            match bucket.lower {
                lower if lower >= value => return Some(passed),
                _ if bucket.upper <= value => passed += bucket.count,
                f64::NEG_INFINITY => return Some(bucket.count),
                _ => return Some(passed + bucket.count * bucket.share_below(value, is_linear)),
            }
        }
        None
    }

    /// The share of the observations between two values.
    pub(crate) fn fraction(&self, lower: f64, upper: f64) -> (f64, Option<NanEffect>) {
        let numbers = self.count_without_nan().unwrap_or(self.count);
        let is_estimated = self.count != 0.0 && lower < upper;
        let effect = (is_estimated && numbers < self.count).then_some(NanEffect::FractionExcludes);
        (fraction_between(lower, upper, self.count, numbers, |value| self.rank_of(value)), effect)
    }

    /// Each observation counts as if it lay in the middle of its bucket.
    pub(crate) fn variance(&self) -> f64 {
        let mean = self.sum / self.count;
        let squares = self.buckets().filter(|bucket| bucket.count != 0.0).map(|bucket| {
            let middle = match bucket {
                Bucket { lower, upper, .. } if self.is_custom() => (upper + lower) / 2.0,
                _ if bucket.spans_zero() => 0.0,
                Bucket { lower, upper, .. } => (upper * lower).sqrt().copysign(upper),
            };
            bucket.count * (middle - mean) * (middle - mean)
        });
        Sum::from_iter(squares).value() / self.count
    }
}

/// The share of `count` observations that lie between two values. No rank is above `highest_rank`.
pub(super) fn fraction_between(
    lower: f64,
    upper: f64,
    count: f64,
    highest_rank: f64,
    rank_of: impl Fn(f64) -> Option<f64>,
) -> f64 {
    if count == 0.0 || lower.is_nan() || upper.is_nan() {
        return f64::NAN;
    }
    let rank = |value| rank_of(value).filter(|&rank| rank <= highest_rank || rank.is_nan()).unwrap_or(highest_rank);
    if lower < upper { (rank(upper) - rank(lower)) / count } else { 0.0 }
}
