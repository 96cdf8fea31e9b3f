//! Keeps the values of a series smooth where it changes over from one copy to another.

use crate::eval::annotations::Notes;
use crate::eval::interpolation::interpolate;
use crate::eval::row::Sample;
use crate::eval::samples::Reading;
use crate::histogram::FloatHistogram;
use tenantstore_chunks::ResetHint;

/// A copy whose clock is ahead may take this many samples to reach the last value of the copy that was left.
const MAX_LAG: usize = 3;

/// Whether a counter has started again between two samples, whatever their hints say.
pub(super) fn has_fallen(earlier: &Sample, later: &Sample) -> bool {
    match (earlier, later) {
        (Sample::Float(earlier), Sample::Float(later)) => later < earlier,
        (Sample::Histogram(earlier), Sample::Histogram(later)) => {
            !later.is_gauge() && with_hint(FloatHistogram::clone(later), ResetHint::Unknown).is_reset_since(earlier)
        }
        _ => true,
    }
}

fn with_hint(histogram: FloatHistogram, hint: ResetHint) -> FloatHistogram {
    if histogram.is_gauge() { histogram } else { FloatHistogram { hint, ..histogram } }
}

/// A histogram's hint speaks of the sample before it in its own copy, so the first after a change-over loses it.
pub(super) fn unchained(reading: Reading) -> Reading {
    let Sample::Histogram(histogram) = &reading.sample else { return reading };
    Reading { sample: with_hint(FloatHistogram::clone(histogram), ResetHint::Unknown).into(), ..reading }
}

/// `a + b` or `a - b`, for samples of one kind.
fn combined(a: &Sample, b: &Sample, is_added: bool) -> Option<Sample> {
    match (a, b) {
        (Sample::Float(a), Sample::Float(b)) => Some(Sample::Float(if is_added { a + b } else { a - b })),
        (Sample::Histogram(a), Sample::Histogram(b)) => {
            let a = FloatHistogram::clone(a);
            let result = if is_added { a.plus(b) } else { a.minus(b) }.ok()?.histogram;
            Some(with_hint(result, ResetHint::NoReset).into())
        }
        _ => None,
    }
}

/// What is added to the followed copy of a counter, up to its next reset. Copies disagree where each server counts for
/// itself, or where a clock is far off.
#[derive(Default)]
pub(super) struct Counter {
    offset: Option<Sample>,
}

impl Counter {
    /// Makes a copy go on from `last`. It has the samples `until` that time, and those `after`.
    pub(super) fn continuing(last: &Reading, until: &[Reading], after: &[Reading]) -> Self {
        let offset = until.last().zip(after.first()).and_then(|(before, after)| {
            let is_between = !has_fallen(&before.sample, &last.sample) && !has_fallen(&last.sample, &after.sample);
            if is_between || has_fallen(&before.sample, &after.sample) {
                return None;
            }
            combined(&last.sample, &interpolate(before, after, last.time_ms(), false, &mut Notes::default())?, false)
        });
        Self { offset }
    }

    pub(super) fn is_shifted(&self) -> bool {
        self.offset.is_some()
    }

    /// The sample at `position` of the followed copy.
    pub(super) fn adjusted(&mut self, copy: &[Reading], position: usize) -> Reading {
        let reading = copy[position].clone();
        self.offset.take_if(|_| has_fallen(&copy[position - 1].sample, &reading.sample));
        match self.offset.as_ref().and_then(|offset| combined(&reading.sample, offset, true)) {
            Some(sample) => Reading { sample, ..reading },
            None => reading,
        }
    }
}

/// How many samples from `position` on lag behind `last`, in a copy that rises at each and then reaches it. Such a
/// series looks like a counter, and showing those samples would show a reset.
pub(super) fn lag_behind(last: &Reading, copy: &[Reading], position: usize) -> usize {
    let rises = |&at: &usize| at > 0 && has_fallen(&copy[at].sample, &copy[at - 1].sample);
    let mut rising = (position..copy.len()).take(MAX_LAG + 1).take_while(rises);
    rising.position(|at| !has_fallen(&last.sample, &copy[at].sample)).unwrap_or(0)
}
