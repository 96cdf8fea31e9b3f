//! A selector without a range: at each step, the latest sample of each series.

use super::{Need, Selected};
use crate::error::{Error, Result};
use crate::eval::annotations::{Note, Notes};
use crate::eval::context::Worker;
use crate::eval::interpolation::interpolate;
use crate::eval::row::{Row, Sample};
use crate::eval::samples::{Reading, SampleView, Samples};
use crate::eval::steps::{Cursor, Reach, Steps, seconds};
use crate::eval::vector::Vector;
use crate::histogram::FloatHistogram;
use crate::labels::Labels;
use crate::syntax::{Extension, Selector, Span};
use tenantstore_chunks::ResetHint;

/// What a step takes from the samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Take {
    Value,
    /// The time of the latest sample.
    Timestamp,
    StartTimestamp,
    /// The time of the latest sample, which must be a float.
    InfoTimestamp,
    /// A value between those of the samples around the step.
    Smoothed,
}

impl Take {
    pub(crate) fn of(selector: &Selector) -> Self {
        if selector.extension == Some(Extension::Smoothed) { Self::Smoothed } else { Self::Value }
    }

    pub(crate) fn reach(self, lookback_ms: i64) -> Reach {
        Reach { back_ms: lookback_ms, ahead_ms: if self == Self::Smoothed { lookback_ms } else { 0 } }
    }
}

pub(crate) struct Instant<'q> {
    pub(crate) selected: Selected<'q>,
    /// With `offset` and `@` applied.
    pub(crate) steps: Steps,
    pub(crate) take: Take,
    pub(crate) span: Span,
    /// How often each result counts in the statistics.
    pub(crate) weight: u64,
}

impl Instant<'_> {
    fn fill(&self, samples: &mut Samples, steps: Steps, first: usize, reach: Reach, row: &mut Row, notes: &mut Notes) {
        if self.take == Take::Value && samples.histograms.values.is_empty() {
            let (mut cursor, floats) = (Cursor::default(), &samples.floats);
            for (value, time_ms) in row.floats[first..].iter_mut().zip(steps.times()) {
                let latest = cursor.advance(&floats.times_ms, time_ms).wrapping_sub(1);
                // A stale marker becomes an absent value as it is.
                if floats.times_ms.get(latest).is_some_and(|&own_ms| own_ms > time_ms.saturating_sub(reach.back_ms)) {
                    *value = floats.values[latest];
                }
            }
            return;
        }
        if self.take == Take::Smoothed {
            samples.drop_stale_markers();
        }
        for (step, (time_ms, seen)) in (first..).zip(samples.view().windows(steps, reach)) {
            let latest = || seen.readings_backwards().next().filter(|latest| !latest.is_stale());
            let sample = match self.take {
                Take::Value => latest().map(|latest| latest.sample),
                Take::Timestamp | Take::InfoTimestamp => latest().map(|latest| seconds(latest.time_ms()).into()),
                Take::StartTimestamp => latest().map(|latest| seconds(latest.stamp.start_ms).into()),
                Take::Smoothed => smoothed(seen, time_ms, notes),
            };
            row.set(step, sample);
        }
    }
}

fn smoothed(seen: SampleView<'_>, time_ms: i64, notes: &mut Notes) -> Option<Sample> {
    if seen.has_both_types() {
        notes.add(Note::MixedTypes);
        return None;
    }
    let (until, after) = seen.split_after(time_ms);
    let before = until.readings_backwards().next()?;
    let is_counter = |reading: &Reading| matches!(&reading.sample, Sample::Histogram(own) if !own.is_gauge());
    match (after.readings().next(), &before.sample) {
        _ if before.time_ms() == time_ms => Some(before.sample),
        (Some(Reading { sample: Sample::Histogram(next), .. }), Sample::Histogram(own))
            if next.is_custom() != own.is_custom() =>
        {
            notes.add(Note::MixedLayouts);
            None
        }
        (Some(after), _) => interpolate(&before, &after, time_ms, is_counter(&before) || is_counter(&after), notes),
        (None, Sample::Histogram(own)) => {
            Some(FloatHistogram { hint: ResetHint::Unknown, ..FloatHistogram::clone(own) }.into())
        }
        (None, Sample::Float(_)) => Some(before.sample),
    }
}

impl Vector for Instant<'_> {
    fn count(&self) -> usize {
        self.selected.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.selected.labels(series)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        let (reach, mut notes) = (self.take.reach(worker.context.options.lookback_ms), Notes::default());
        let need = if self.take == Take::Smoothed { Need::All } else { Need::Latest };
        self.selected.read(series, (self.steps, reach, need), worker, |run, samples, worker| {
            let steps = self.steps.part(run.clone());
            if self.take == Take::InfoTimestamp && !samples.histograms.values.is_empty() {
                let labels = self.labels(series)?;
                return Err(Error::execution(format_args!(
                    "this should be an info metric, with float samples: {labels}"
                )));
            }
            if self.take == Take::Smoothed {
                // Each step makes a histogram of its own.
                let largest = samples.histograms.values.iter().map(|histogram| histogram.bytes()).max();
                worker.cover_samples(largest.unwrap_or(0).saturating_mul(steps.count))?;
            }
            self.fill(samples, steps, run.start, reach, row, &mut notes);
            worker.cover_row(row)
        })?;
        worker.count_queryable(row.present_floats().count() + row.histograms().count(), self.weight);
        worker.note_on(notes, self.span, || self.selected.metric_name(series))
    }

    fn is_silent(&self) -> bool {
        self.take != Take::Smoothed
    }

    fn has_one_metric(&self) -> bool {
        self.selected.has_one_metric()
    }
}
