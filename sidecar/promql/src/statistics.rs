//! Sums and quantiles of floats, with Prometheus's treatment of NaN and the infinities.

use std::cmp::Ordering;

/// A sum that also keeps what rounding has taken from it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sum {
    rounded: f64,
    lost: f64,
}

impl Sum {
    /// It has no branch, so that a loop over many sums is vectorised.
    #[inline]
    pub(crate) fn add(&mut self, term: f64) {
        let total = self.rounded + term;
        let taken = total - self.rounded;
        self.lost += (self.rounded - (total - taken)) + (term - taken);
        self.rounded = total;
    }

    #[inline]
    pub(crate) fn plus(mut self, other: Self) -> Self {
        self.add(other.rounded);
        self.lost += other.lost;
        self
    }

    #[inline]
    pub(crate) fn value(self) -> f64 {
        self.divided_by(1.0)
    }

    #[inline]
    pub(crate) fn divided_by(self, count: f64) -> f64 {
        // What an infinite sum has lost is NaN.
        self.rounded / count + if self.lost.is_finite() { self.lost / count } else { 0.0 }
    }

    fn times(self, factor: f64) -> Self {
        Self { rounded: self.rounded * factor, lost: self.lost * factor }
    }
}

impl From<f64> for Sum {
    #[inline]
    fn from(term: f64) -> Self {
        Self { rounded: term, lost: 0.0 }
    }
}

impl FromIterator<f64> for Sum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

/// A [`Sum`] that may pass the largest float, so that a mean of huge values is finite.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WideSum {
    sum: Sum,
    /// Whether `sum` counts in units of [`Self::UNIT`].
    is_scaled: bool,
}

impl WideSum {
    /// A power of two, so that scaling by it is exact.
    const UNIT: f64 = (1u128 << 64) as f64;

    #[inline]
    pub(crate) fn plus(self, other: Self) -> Self {
        let sum = self.sum.plus(other.sum);
        if self.is_scaled || other.is_scaled || sum.rounded.is_infinite() {
            return Self { sum: self.scaled().plus(other.scaled()), is_scaled: true };
        }
        Self { sum, is_scaled: false }
    }

    fn scaled(self) -> Sum {
        if self.is_scaled { self.sum } else { self.sum.times(1.0 / Self::UNIT) }
    }

    #[inline]
    pub(crate) fn divided_by(self, count: f64) -> f64 {
        self.sum.divided_by(count) * if self.is_scaled { Self::UNIT } else { 1.0 }
    }
}

impl From<f64> for WideSum {
    #[inline]
    fn from(term: f64) -> Self {
        Self { sum: term.into(), is_scaled: false }
    }
}

/// A total order in which NaN comes before all numbers, and the two zeros are equal.
#[inline]
pub(crate) fn nan_first(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

/// The result of every quantile function for a `q` that is not from 0 to 1.
pub(crate) fn quantile_out_of_range(q: f64) -> Option<f64> {
    match q {
        0.0..=1.0 => None,
        _ if q.is_nan() => Some(f64::NAN),
        _ => Some(f64::INFINITY.copysign(q)),
    }
}

/// Interpolates between the two nearest ranks. It reorders `values`, of which there must be some.
pub(crate) fn quantile(q: f64, values: &mut [f64]) -> f64 {
    quantile_out_of_range(q).unwrap_or_else(|| {
        let rank = q * (values.len() - 1) as f64;
        let (_, &mut below, rest) = values.select_nth_unstable_by(rank as usize, |a, b| nan_first(*a, *b));
        let above = rest.iter().copied().min_by(|a, b| nan_first(*a, *b)).unwrap_or(below);
        below * (1.0 - rank.fract()) + above * rank.fract()
    })
}

/// The larger of two values, where any number beats NaN. Of equal ones it gives the first.
#[inline]
pub(crate) fn max_of_numbers(first: f64, second: f64) -> f64 {
    if second > first || first.is_nan() { second } else { first }
}

/// See [`max_of_numbers`].
#[inline]
pub(crate) fn min_of_numbers(first: f64, second: f64) -> f64 {
    if second < first || first.is_nan() { second } else { first }
}

/// The larger of two values as Go has it: only +Inf beats NaN, and 0 beats -0.
pub(crate) fn max_or_nan(a: f64, b: f64) -> f64 {
    if a == f64::INFINITY || b == f64::INFINITY {
        f64::INFINITY
    } else if a.is_nan() || b.is_nan() {
        f64::NAN
    } else {
        std::cmp::max_by(a, b, f64::total_cmp)
    }
}

/// See [`max_or_nan`].
pub(crate) fn min_or_nan(a: f64, b: f64) -> f64 {
    -max_or_nan(-a, -b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_keeps_small_terms_beside_huge_ones() {
        assert_eq!(Sum::from_iter([1e100, 3.0, -1e100, 0.5]).value(), 3.5);
        assert_eq!(Sum::from_iter([1e100, 3.0]).plus(Sum::from_iter([0.5, -1e100])).value(), 3.5);
        assert_eq!(Sum::from_iter([1.0, f64::INFINITY, 1.0]).value(), f64::INFINITY);
    }

    #[test]
    fn a_mean_survives_a_sum_that_overflows() {
        let mean = |terms: [f64; 4]| terms.map(WideSum::from).into_iter().fold(WideSum::default(), WideSum::plus);
        assert_eq!(mean([f64::MAX; 4]).divided_by(4.0), f64::MAX);
        assert_eq!(mean([1e308, 1e308, -1e308, -1e308]).divided_by(4.0), 0.0);
        assert_eq!(mean([1.0, f64::NEG_INFINITY, 1.0, 1.0]).divided_by(4.0), f64::NEG_INFINITY);
    }
}
