//! How much a series changes within a window.

use super::Window;
use crate::eval::annotations::{Note, Notes, Operation};
use crate::eval::row::{Sample, SharedHistogram};
use crate::eval::samples::{Reading, SampleView, Stretch};
use crate::eval::steps::seconds;
use crate::histogram::FloatHistogram;
use crate::syntax::WindowFunction;

/// What `rate`, `increase` and `delta` differ in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Change {
    pub(super) is_counter: bool,
    pub(super) is_per_second: bool,
}

impl Change {
    pub(super) fn of(function: WindowFunction) -> Self {
        Self { is_counter: function != WindowFunction::Delta, is_per_second: function == WindowFunction::Rate }
    }
}

/// Where the samples lie in a window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Placement {
    before_ms: i64,
    sampled_ms: i64,
    after_ms: i64,
    count: usize,
}

/// How many seconds the samples cover, and how far their change is extrapolated to each side.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Extent {
    pub(super) before: f64,
    pub(super) sampled: f64,
    after: f64,
    /// What a change is divided by at the end.
    divisor: f64,
}

impl Placement {
    #[inline]
    pub(super) fn new(times_ms: &[i64], start_ms: i64, end_ms: i64) -> Self {
        let (first_ms, last_ms) = (times_ms[0], times_ms[times_ms.len() - 1]);
        Self {
            before_ms: first_ms - start_ms,
            sampled_ms: last_ms - first_ms,
            after_ms: end_ms - last_ms,
            count: times_ms.len(),
        }
    }

    /// A series is taken to reach an edge that is about one interval away, and else to end half an interval on.
    #[inline]
    pub(super) fn extent(self, change: Change, range_ms: i64) -> Extent {
        let sampled = seconds(self.sampled_ms);
        let interval = sampled / (self.count - 1).max(1) as f64;
        let towards = |edge_ms| Some(seconds(edge_ms)).filter(|&edge| edge < interval * 1.1).unwrap_or(interval / 2.0);
        let divisor = if change.is_per_second { seconds(range_ms) } else { 1.0 };
        Extent { before: towards(self.before_ms), sampled, after: towards(self.after_ms), divisor }
    }
}

impl Extent {
    /// A counter is not extrapolated back to below zero.
    #[inline]
    pub(super) fn until_zero(self, first: f64, increase: f64) -> Self {
        let to_zero = self.sampled * (first / increase);
        if increase > 0.0 && first >= 0.0 && to_zero < self.before { Self { before: to_zero, ..self } } else { self }
    }

    #[inline]
    pub(super) fn factor(self) -> f64 {
        (self.sampled + self.before + self.after) / self.sampled / self.divisor
    }
}

/// Notes a start timestamp that cannot be true, and returns whether one shows a reset before the sample at a position.
fn restarts<'s, T>(samples: Stretch<'s, T>, notes: &mut Notes) -> impl Fn(usize) -> bool + use<'s, T> {
    let mut later = (1..samples.len()).take_while(|_| samples.has_starts());
    notes.add_if(later.any(|at| samples.stamp(at).overlaps(samples.stamp(at - 1))), Note::StartTimesOverlap);
    move |at| samples.has_starts() && samples.stamp(at).restarts_after(samples.stamp(at - 1))
}

/// From the first sample to the last, with what resets took away.
fn float_increase(floats: Stretch<'_, f64>, is_counter: bool, notes: &mut Notes) -> f64 {
    let values = floats.values;
    let difference = values[values.len() - 1] - values[0];
    if !is_counter {
        return difference;
    }
    let restarts = restarts(floats, notes);
    let resets = (1..values.len()).filter(|&at| values[at] < values[at - 1] || restarts(at));
    resets.fold(difference, |increase, at| increase + values[at - 1])
}

/// See [`float_increase`]. There are at least two.
fn histogram_increase(
    histograms: Stretch<'_, SharedHistogram>,
    is_counter: bool,
    notes: &mut Notes,
) -> Option<FloatHistogram> {
    let (values, last) = (histograms.values, &histograms.values[histograms.len() - 1]);
    if !is_counter {
        let difference = notes.checked(Operation::Subtraction, FloatHistogram::clone(last).minus(&values[0]))?;
        notes.add_if(!values[0].is_gauge() || !last.is_gauge(), Note::NotGauge);
        return Some(difference);
    }
    notes.add_if(values.iter().any(|histogram| histogram.is_gauge()), Note::NotCounter);
    let restarts = restarts(histograms, notes);
    let is_reset = |at: usize| restarts(at) || values[at].is_reset_since(&values[at - 1]);
    // A first sample that a reset follows adds nothing, so it must not lower the resolution or clash with the others.
    let nothing = is_reset(1).then(|| values[1].emptied());
    let base = nothing.as_ref().unwrap_or(&values[0]);
    if values[1..].iter().any(|histogram| histogram.is_custom() != base.is_custom()) {
        notes.add(Note::MixedLayouts);
        return None;
    }
    let schema = values[1..].iter().map(|histogram| histogram.schema).fold(base.schema, i32::min);
    let difference = notes.checked(Operation::Subtraction, last.coarsened(schema).minus(base))?;
    let mut resets = (2..values.len()).filter(|&at| is_reset(at));
    resets.try_fold(difference, |increase, at| notes.checked(Operation::Addition, increase.plus(&values[at - 1])))
}

/// The change between the first sample and the last, stretched to the window. They are of one type.
pub(super) fn extrapolated(window: Window<'_>, change: Change, notes: &mut Notes) -> Option<Sample> {
    let SampleView { floats, histograms } = window.samples;
    let times_ms = if floats.is_empty() { histograms.times_ms } else { floats.times_ms };
    let first = window.samples.readings().next()?;
    let extent = Placement::new(times_ms, window.start_ms, window.end_ms).extent(change, window.shape.range_ms);
    // A counter that started within the window is known to have been zero then.
    let start_ms = first.stamp.start_ms;
    let since_start = (change.is_counter && start_ms != 0 && window.start_ms < start_ms && start_ms < first.time_ms())
        .then(|| Extent { before: 0.0, sampled: seconds(times_ms[times_ms.len() - 1] - start_ms), ..extent });
    if since_start.is_none() && times_ms.len() < 2 {
        return None;
    }
    let factor = |first, increase| if change.is_counter { extent.until_zero(first, increase) } else { extent }.factor();
    match first.sample {
        Sample::Float(first) => {
            let increase = float_increase(floats, change.is_counter, notes);
            Some(
                since_start
                    .map_or(increase * factor(first, increase), |extent| (increase + first) * extent.factor())
                    .into(),
            )
        }
        Sample::Histogram(first) => {
            let increase = match histograms.len() {
                1 => return since_start.map(|extent| FloatHistogram::clone(&first).times(extent.factor()).into()),
                _ => histogram_increase(histograms, change.is_counter, notes)?.into_gauge().compacted(),
            };
            let (factor, increase) = match since_start {
                Some(extent) => (extent.factor(), notes.checked(Operation::Addition, increase.plus(&first))?),
                None => (factor(first.count, increase.count), increase),
            };
            Some(increase.times(factor).into())
        }
    }
}

/// Whether a counter has started again between two neighbouring samples.
#[inline]
pub(super) fn is_reset(earlier: &Reading, later: &Reading) -> bool {
    later.stamp.restarts_after(earlier.stamp)
        || match (&earlier.sample, &later.sample) {
            (Sample::Float(earlier), Sample::Float(later)) => later < earlier,
            (Sample::Histogram(earlier), Sample::Histogram(later)) => later.is_reset_since(earlier),
            _ => true,
        }
}

#[inline]
pub(super) fn is_change(earlier: &Reading, later: &Reading) -> bool {
    match (&earlier.sample, &later.sample) {
        (Sample::Float(earlier), Sample::Float(later)) => earlier != later && !(earlier.is_nan() && later.is_nan()),
        (Sample::Histogram(earlier), Sample::Histogram(later)) => !later.same_value(earlier),
        _ => true,
    }
}

/// How many pairs of neighbours pass `counts`. An anchored window starts with the last sample before it.
#[inline]
pub(super) fn count_pairs(window: Window<'_>, counts: impl Fn(&Reading, &Reading) -> bool) -> Option<Sample> {
    let (before, within) = window.samples.split_after(window.start_ms);
    if within.len() == 0 {
        return None;
    }
    let (mut earlier, mut count) = (before.readings_backwards().next(), 0u32);
    for later in within.readings() {
        count += u32::from(earlier.is_some_and(|earlier| counts(&earlier, &later)));
        earlier = Some(later);
    }
    Some(f64::from(count).into())
}

/// `irate` or `idelta`: the change between the last two samples.
pub(super) fn latest_change(samples: SampleView<'_>, is_rate: bool, notes: &mut Notes) -> Option<Sample> {
    let mut backwards = samples.readings_backwards();
    let (later, earlier) = (backwards.next()?, backwards.next()?);
    let divisor = if is_rate { seconds(later.time_ms() - earlier.time_ms()) } else { 1.0 };
    let is_reset = is_rate && is_reset(&earlier, &later);
    match (&earlier.sample, &later.sample) {
        (Sample::Float(earlier), &Sample::Float(later)) => {
            Some((if is_reset { later } else { later - earlier } / divisor).into())
        }
        (Sample::Histogram(earlier), Sample::Histogram(later)) => {
            if earlier.is_gauge() == is_rate || later.is_gauge() == is_rate {
                notes.add(if is_rate { Note::NotCounter } else { Note::NotGauge });
            }
            let later = FloatHistogram::clone(later);
            let change = if is_reset { later } else { notes.checked(Operation::Subtraction, later.minus(earlier))? };
            Some(change.into_gauge().compacted().divided_by(divisor).into())
        }
        _ => {
            notes.add(Note::MixedTypes);
            None
        }
    }
}
