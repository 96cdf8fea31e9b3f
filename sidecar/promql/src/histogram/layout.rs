//! Brings two histograms to the same buckets, so that they can be added or compared.

use super::FloatHistogram;
use crate::statistics::WideSum;
use std::borrow::Cow;
use std::sync::Arc;
use tenantstore_chunks::ResetHint;

/// The type of a histogram's counts.
pub(crate) trait Tally: Copy + From<f64> {
    fn plus(self, other: Self) -> Self;
    fn is_zero(self) -> bool;
}

impl Tally for f64 {
    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn is_zero(self) -> bool {
        self == 0.0
    }
}

impl Tally for WideSum {
    fn plus(self, other: Self) -> Self {
        Self::plus(self, other)
    }

    fn is_zero(self) -> bool {
        self.divided_by(1.0) == 0.0
    }
}

/// Gives each bucket a new index, and joins neighbours that get the same one.
fn reindex<C: Tally>(buckets: &mut Vec<(i32, C)>, new_index: impl Fn(i32) -> i32) {
    buckets.iter_mut().for_each(|bucket| bucket.0 = new_index(bucket.0));
    buckets.dedup_by(|later, kept| {
        if later.0 == kept.0 {
            kept.1 = kept.1.plus(later.1);
        }
        later.0 == kept.0
    });
}

/// The lowest zero threshold from `threshold` up that cuts through no bucket with observations.
fn clear_threshold<C: Tally>(histogram: &FloatHistogram<C>, threshold: f64) -> f64 {
    let mut buckets =
        histogram.positive.iter().chain(&histogram.negative).filter(|_| threshold > histogram.zero_threshold);
    let is_cut = |index| histogram.inner_bound(index) < threshold && threshold < histogram.bound(index);
    buckets.find(|(index, count)| !count.is_zero() && is_cut(*index)).map_or(threshold, |cut| histogram.bound(cut.0))
}

fn widen_zero_bucket<C: Tally>(histogram: &mut FloatHistogram<C>, threshold: f64) {
    let within = |side: &[(i32, C)]| side.partition_point(|bucket| histogram.inner_bound(bucket.0) < threshold);
    let (positive, negative) = (within(&histogram.positive), within(&histogram.negative));
    let absorbed = histogram.positive.drain(..positive).chain(histogram.negative.drain(..negative));
    histogram.zero_count = absorbed.fold(histogram.zero_count, |sum, bucket| sum.plus(bucket.1));
    histogram.zero_threshold = threshold;
}

/// Changes a copy only if it has to.
fn fit_exponential<C: Tally>(histogram: &mut Cow<'_, FloatHistogram<C>>, schema: i32, threshold: f64) {
    if threshold > histogram.zero_threshold {
        widen_zero_bucket(histogram.to_mut(), threshold);
    }
    if schema < histogram.schema {
        let histogram = histogram.to_mut();
        let steps = histogram.schema.abs_diff(schema).min(31);
        for side in [&mut histogram.positive, &mut histogram.negative] {
            // An index names its bucket's outer bound, so the division rounds up.
            reindex(side, |index| (index.saturating_sub(1) >> steps) + 1);
        }
        histogram.schema = schema;
    }
}

fn fit_custom<C: Tally>(histogram: &mut FloatHistogram<C>, bounds: &Arc<[f64]>) {
    let mut buckets = std::mem::take(&mut histogram.positive);
    reindex(&mut buckets, |index| bounds.partition_point(|&bound| bound < histogram.bound(index)) as i32);
    (histogram.positive, histogram.custom_bounds) = (buckets, bounds.clone());
}

/// Lowers the resolution of both as far as it must, and returns whether custom bounds had to go. Both have custom
/// bounds, or neither has.
pub(super) fn align<A: Tally, B: Tally>(
    a: &mut Cow<'_, FloatHistogram<A>>,
    b: &mut Cow<'_, FloatHistogram<B>>,
) -> bool {
    if a.is_custom() {
        if a.custom_bounds == b.custom_bounds {
            return false;
        }
        let in_b = |bound: &f64| b.custom_bounds.get(b.custom_bounds.partition_point(|own| own < bound)) == Some(bound);
        let shared = a.custom_bounds.iter().copied().filter(in_b).collect();
        fit_custom(a.to_mut(), &shared);
        fit_custom(b.to_mut(), &shared);
        return true;
    }
    let mut threshold = a.zero_threshold.max(b.zero_threshold);
    while a.zero_threshold != b.zero_threshold
        && let clear = clear_threshold(b, clear_threshold(a, threshold))
        && clear > threshold
    {
        threshold = clear;
    }
    let schema = a.schema.min(b.schema);
    fit_exponential(a, schema, threshold);
    fit_exponential(b, schema, threshold);
    false
}

impl FloatHistogram {
    /// The same at `schema`, if that is coarser. Both are exponential.
    pub(crate) fn coarsened(&self, schema: i32) -> Self {
        let mut coarse = Cow::Borrowed(self);
        fit_exponential(&mut coarse, schema, self.zero_threshold);
        coarse.into_owned()
    }

    /// Whether its counters have started again since `earlier`. Between resets no count falls, and the resolution does
    /// not rise.
    pub(crate) fn is_reset_since(&self, earlier: &Self) -> bool {
        match self.hint {
            ResetHint::Reset => return true,
            ResetHint::NoReset => return false,
            ResetHint::Unknown | ResetHint::Gauge => {}
        }
        if self.count < earlier.count
            || self.is_custom() != earlier.is_custom()
            || self.schema > earlier.schema
            || self.zero_threshold < earlier.zero_threshold
            || clear_threshold(earlier, self.zero_threshold) > self.zero_threshold
        {
            return true;
        }
        let (mut now, mut before) = (Cow::Borrowed(self), Cow::Borrowed(earlier));
        align(&mut now, &mut before);
        let has_fallen = |now: &[(i32, f64)], before: &[(i32, f64)]| {
            let count_now = |index| now.binary_search_by_key(&index, |bucket| bucket.0).map(|found| now[found].1);
            before.iter().any(|&(index, count)| count_now(index).map_or(count != 0.0, |now| now < count))
        };
        now.zero_count < before.zero_count
            || has_fallen(&now.positive, &before.positive)
            || has_fallen(&now.negative, &before.negative)
    }
}
