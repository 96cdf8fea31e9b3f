//! Statistics of the samples in one window.

use crate::eval::annotations::{Note, Notes, Operation};
use crate::eval::row::Sample;
use crate::eval::samples::{SampleView, Stretch};
use crate::eval::steps::seconds;
use crate::histogram::Total;
use crate::statistics::{self, Sum, WideSum, max_of_numbers, min_of_numbers};
use crate::syntax::WindowFunction;

/// The sum or the mean of some floats.
fn float_total(values: &[f64], is_mean: bool) -> f64 {
    let count = if is_mean { values.len() as f64 } else { 1.0 };
    let total = Sum::from_iter(values.iter().copied()).divided_by(count);
    if total.is_finite() || !is_mean {
        return total;
    }
    values.iter().fold(WideSum::default(), |sum, &value| sum.plus(value.into())).divided_by(count)
}

/// The sum or the mean of some samples.
pub(super) fn total(samples: SampleView<'_>, is_mean: bool, notes: &mut Notes) -> Option<Sample> {
    let Some((first, rest)) = samples.histograms.values.split_first() else {
        return Some(float_total(samples.floats.values, is_mean).into());
    };
    if samples.has_both_types() {
        notes.add(Note::MixedTypes);
        return None;
    }
    let mut total = Total::new(first);
    rest.iter().for_each(|histogram| total.add(histogram));
    notes.add_if(total.is_mixed(), Note::MixedLayouts);
    let result = total.result(is_mean)?;
    notes.add_if(total.hints_collide(), Note::HintsCollide(Operation::Aggregation));
    notes.add_if(total.lost_bounds, Note::LostBounds(Operation::Aggregation));
    Some(result.into())
}

pub(super) fn quantile(q: f64, values: &[f64], buffer: &mut Vec<f64>, notes: &mut Notes) -> f64 {
    Note::if_invalid_quantile(q).into_iter().for_each(|note| notes.add(note));
    values.clone_into(buffer);
    statistics::quantile(q, buffer)
}

/// A function of some floats that has no other argument.
pub(super) fn statistic(function: WindowFunction, floats: Stretch<'_, f64>, buffer: &mut Vec<f64>) -> f64 {
    let values = floats.values;
    let extreme = |pick: fn(f64, f64) -> f64| values.iter().fold(f64::NAN, |best, &value| pick(best, value));
    let last_time_of =
        |value: f64| seconds(floats.times_ms[values.iter().rposition(|&own| own == value).unwrap_or(values.len() - 1)]);
    match function {
        WindowFunction::MaxOverTime => extreme(max_of_numbers),
        WindowFunction::MinOverTime => extreme(min_of_numbers),
        WindowFunction::TsOfMaxOverTime => last_time_of(extreme(max_of_numbers)),
        WindowFunction::TsOfMinOverTime => last_time_of(extreme(min_of_numbers)),
        WindowFunction::StdvarOverTime => variance(values),
        WindowFunction::StddevOverTime => variance(values).sqrt(),
        WindowFunction::MadOverTime if values.iter().any(|value| value.is_nan()) => f64::NAN,
        WindowFunction::MadOverTime => {
            values.clone_into(buffer);
            let median = statistics::quantile(0.5, buffer);
            buffer.iter_mut().for_each(|value| *value = (*value - median).abs());
            statistics::quantile(0.5, buffer)
        }
        _ => unreachable!("{function:?} is no plain statistic"),
    }
}

/// Two passes, over the distances from the first value, so that equal values give exactly zero.
fn variance(values: &[f64]) -> f64 {
    let (distances, count) = (values.iter().map(|value| value - values[0]), values.len() as f64);
    let mean = Sum::from_iter(distances.clone()).divided_by(count);
    Sum::from_iter(distances.map(|distance| (distance - mean) * (distance - mean))).divided_by(count)
}
