//! The compensated sum of many histograms.

use super::arithmetic::combine;
use super::layout::Tally;
use super::{FloatHistogram, MixedLayouts};
use crate::statistics::WideSum;
use tenantstore_chunks::ResetHint;

#[derive(Debug)]
pub(crate) struct Total {
    sum: Result<FloatHistogram<WideSum>, MixedLayouts>,
    terms: usize,
    has_reset: bool,
    has_no_reset: bool,
    /// See [`Combination::lost_bounds`](super::Combination::lost_bounds).
    pub(crate) lost_bounds: bool,
}

impl Total {
    pub(crate) fn new(first: &FloatHistogram) -> Self {
        let (has_reset, has_no_reset) = (first.hint == ResetHint::Reset, first.hint == ResetHint::NoReset);
        Self { sum: Ok(first.map(WideSum::from)), terms: 1, has_reset, has_no_reset, lost_bounds: false }
    }

    pub(crate) fn add(&mut self, term: &FloatHistogram) {
        self.terms += 1;
        self.has_reset |= term.hint == ResetHint::Reset;
        self.has_no_reset |= term.hint == ResetHint::NoReset;
        self.include(Ok(term), WideSum::from);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.terms += other.terms;
        self.has_reset |= other.has_reset;
        self.has_no_reset |= other.has_no_reset;
        self.lost_bounds |= other.lost_bounds;
        self.include(other.sum.as_ref().or(Err(MixedLayouts)), |count| count);
    }

    fn include<C: Tally>(&mut self, term: Result<&FloatHistogram<C>, MixedLayouts>, convert: impl Fn(C) -> WideSum) {
        let sum = std::mem::replace(&mut self.sum, Err(MixedLayouts));
        if let Ok(combination) = sum.and_then(|sum| combine(sum, term?, convert)) {
            self.lost_bounds |= combination.lost_bounds;
            self.sum = Ok(combination.histogram);
        }
    }

    /// See [`FloatHistogram::hints_collide`].
    pub(crate) fn hints_collide(&self) -> bool {
        self.has_reset && self.has_no_reset
    }

    pub(crate) fn is_mixed(&self) -> bool {
        self.sum.is_err()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.sum.as_ref().map_or(0, FloatHistogram::bytes)
    }

    /// The sum, or the mean. There is none if the terms have [`MixedLayouts`].
    pub(crate) fn result(&self, is_mean: bool) -> Option<FloatHistogram> {
        let divisor = if is_mean { self.terms as f64 } else { 1.0 };
        Some(self.sum.as_ref().ok()?.map(|count| count.divided_by(divisor)))
    }
}
