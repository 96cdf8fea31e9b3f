//! `min`, `max`, `stddev` and `stdvar`.

use super::Aggregation;
use crate::error::Result;
use crate::eval::context::Worker;
use crate::eval::fold::Fold;
use crate::eval::row::{ABSENT, Row, is_present};
use crate::statistics::{max_of_numbers, min_of_numbers};
use crate::syntax::Aggregator;

pub(super) struct Extremes<'a, 'q>(pub(super) &'a Aggregation<'q>);

impl Extremes<'_, '_> {
    /// An absent value is a NaN, so any other replaces it.
    fn include(&self, extremes: &mut [f64], values: &[f64]) {
        let is_max = self.0.syntax.op == Aggregator::Max;
        for (extreme, &value) in extremes.iter_mut().zip(values) {
            let picked = if is_max { max_of_numbers(*extreme, value) } else { min_of_numbers(*extreme, value) };
            *extreme = if is_present(value) { picked } else { *extreme };
        }
    }
}

impl Fold<'_> for Extremes<'_, '_> {
    type State = Vec<f64>;
    type Output = ();

    const STEP_BYTES: usize = size_of::<f64>();

    fn start(&self, steps: usize) -> Vec<f64> {
        vec![ABSENT; steps]
    }

    fn add(&self, extremes: &mut Vec<f64>, _: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        self.0.ignore_histograms(row, self.0.input_span(), worker);
        self.include(extremes, &row.floats);
        Ok(())
    }

    fn merge(&self, extremes: &mut Vec<f64>, later: Vec<f64>) -> Result<()> {
        self.include(extremes, &later);
        Ok(())
    }

    fn finish(&self, extremes: Vec<f64>, _: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        row.floats.copy_from_slice(&extremes);
        Ok(())
    }
}

/// The mean of some values, and the sum of their squared distances from it.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn of(value: f64) -> Self {
        Self { count: 1.0, mean: value, squares: if value.is_finite() { 0.0 } else { f64::NAN } }
    }

    /// By the pairwise formula of Chan, Golub and LeVeque.
    fn plus(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, distance) = (self.count + other.count, other.mean - self.mean);
        let mean = self.mean + distance * other.count / count;
        Self { count, mean, squares: self.squares + other.squares + distance * (other.mean - mean) * other.count }
    }
}

pub(super) struct Variances<'a, 'q>(pub(super) &'a Aggregation<'q>);

impl Fold<'_> for Variances<'_, '_> {
    type State = Vec<Moments>;
    type Output = ();

    const STEP_BYTES: usize = size_of::<Moments>();

    fn start(&self, steps: usize) -> Vec<Moments> {
        vec![Moments::default(); steps]
    }

    fn add(&self, moments: &mut Vec<Moments>, _: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        self.0.ignore_histograms(row, self.0.input_span(), worker);
        row.present_floats().for_each(|(step, value)| moments[step] = moments[step].plus(Moments::of(value)));
        Ok(())
    }

    fn merge(&self, moments: &mut Vec<Moments>, later: Vec<Moments>) -> Result<()> {
        moments.iter_mut().zip(later).for_each(|(own, other)| *own = own.plus(other));
        Ok(())
    }

    fn finish(&self, moments: Vec<Moments>, _: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        for (value, moments) in row.floats.iter_mut().zip(moments).filter(|step| step.1.count > 0.0) {
            let variance = moments.squares / moments.count;
            *value = if self.0.syntax.op == Aggregator::Stddev { variance.sqrt() } else { variance };
        }
        Ok(())
    }
}
