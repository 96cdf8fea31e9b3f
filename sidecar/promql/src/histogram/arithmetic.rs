//! Adds, subtracts and scales histograms.

use super::FloatHistogram;
use super::layout::{Tally, align};
use std::borrow::Cow;
use tenantstore_chunks::ResetHint;

/// One histogram has custom bounds, and the other exponential ones.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MixedLayouts;

/// The result of adding or subtracting.
#[derive(Debug)]
pub(crate) struct Combination<C = f64> {
    pub(crate) histogram: FloatHistogram<C>,
    /// The operands had different custom bounds, and only those that they share are left.
    pub(crate) lost_bounds: bool,
}

/// Adds `terms` to the buckets of their indices, and makes those that are missing.
fn add_buckets<C: Tally, D: Copy>(buckets: &mut Vec<(i32, C)>, terms: &[(i32, D)], convert: impl Fn(D) -> C) {
    let (known, mut position) = (buckets.len(), 0);
    for &(index, term) in terms {
        position += buckets[position..known].iter().take_while(|bucket| bucket.0 < index).count();
        match buckets[..known].get_mut(position) {
            Some(bucket) if bucket.0 == index => bucket.1 = bucket.1.plus(convert(term)),
            _ => buckets.push((index, convert(term))),
        }
    }
    if buckets.len() > known {
        // A stable sort merges the two runs in linear time.
        buckets.sort_by_key(|bucket| bucket.0);
    }
}

pub(super) fn combine<C: Tally, D: Tally>(
    base: FloatHistogram<C>,
    term: &FloatHistogram<D>,
    convert: impl Fn(D) -> C,
) -> Result<Combination<C>, MixedLayouts> {
    if base.is_custom() != term.is_custom() {
        return Err(MixedLayouts);
    }
    let (mut base, mut term) = (Cow::Owned(base), Cow::Borrowed(term));
    let lost_bounds = align(&mut base, &mut term);
    let mut histogram = base.into_owned();
    histogram.hint = match (histogram.hint, term.hint) {
        (ResetHint::Gauge, _) | (_, ResetHint::Gauge) => ResetHint::Gauge,
        (own, other) if own == other => own,
        _ => ResetHint::Unknown,
    };
    histogram.zero_count = histogram.zero_count.plus(convert(term.zero_count));
    histogram.count = histogram.count.plus(convert(term.count));
    histogram.sum = histogram.sum.plus(convert(term.sum));
    add_buckets(&mut histogram.positive, &term.positive, &convert);
    add_buckets(&mut histogram.negative, &term.negative, &convert);
    Ok(Combination { histogram, lost_bounds })
}

impl FloatHistogram {
    pub(crate) fn plus(self, other: &Self) -> Result<Combination, MixedLayouts> {
        combine(self, other, |count| count)
    }

    pub(crate) fn minus(self, other: &Self) -> Result<Combination, MixedLayouts> {
        combine(self, other, |count| -count)
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        self.scaled(factor < 0.0, |count| count * factor)
    }

    /// A division by zero leaves no buckets.
    pub(crate) fn divided_by(mut self, divisor: f64) -> Self {
        if divisor == 0.0 {
            (self.positive, self.negative) = (Vec::new(), Vec::new());
        }
        self.scaled(divisor < 0.0, |count| count / divisor)
    }

    fn scaled(mut self, is_negated: bool, scale: impl Fn(f64) -> f64) -> Self {
        let buckets = self.positive.iter_mut().chain(&mut self.negative).map(|bucket| &mut bucket.1);
        buckets.chain([&mut self.zero_count, &mut self.count, &mut self.sum]).for_each(|count| *count = scale(*count));
        if is_negated { self.into_gauge() } else { self }
    }

    pub(crate) fn into_gauge(self) -> Self {
        Self { hint: ResetHint::Gauge, ..self }
    }

    /// Whether one of the two is known to follow a counter reset, and the other known not to.
    pub(crate) fn hints_collide(&self, other: &Self) -> bool {
        use ResetHint::{NoReset, Reset};
        matches!((self.hint, other.hint), (Reset, NoReset) | (NoReset, Reset))
    }
}
