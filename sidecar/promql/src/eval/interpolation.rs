//! Estimates the value of a series between two of its samples.

use super::annotations::{Note, Notes, Operation};
use super::row::Sample;
use super::samples::Reading;
use crate::histogram::FloatHistogram;

/// The value at `time_ms` on the line between two samples. A counter that has fallen starts from zero at the first.
pub(crate) fn interpolate(
    before: &Reading,
    after: &Reading,
    time_ms: i64,
    is_counter: bool,
    notes: &mut Notes,
) -> Option<Sample> {
    let since = |time_ms: i64| time_ms.saturating_sub(before.time_ms()) as f64;
    let (passed, whole) = (since(time_ms), since(after.time_ms()));
    match (&before.sample, &after.sample) {
        (&Sample::Float(from), &Sample::Float(to)) => {
            let from = if is_counter && to < from { 0.0 } else { from };
            Some(Sample::Float(from + (to - from) * passed / whole))
        }
        (Sample::Histogram(from), Sample::Histogram(to)) => {
            let end = FloatHistogram::clone(to);
            if is_counter && to.is_reset_since(from) {
                return Some(end.times(passed / whole).into());
            }
            let rise = notes.checked(Operation::Subtraction, end.minus(from))?;
            notes.checked(Operation::Addition, rise.times(passed / whole).plus(from)).map(Sample::from)
        }
        _ => {
            notes.add(Note::MixedTypes);
            None
        }
    }
}
