//! A range vector: a selector with a range, or a subquery.

use crate::error::Result;
use crate::eval::context::Worker;
use crate::eval::row::Sample;
use crate::eval::samples::{Reading, Samples, Stamp};
use crate::eval::select::{Need, Selected};
use crate::eval::steps::{Reach, Steps};
use crate::eval::vector::BoxedVector;
use crate::histogram::FloatHistogram;
use crate::labels::Labels;
use crate::syntax::Extension;
use std::ops::Range;
use std::sync::Arc;
use tenantstore_chunks::ResetHint;

pub(crate) enum Origin<'q> {
    Selector(Selected<'q>),
    /// The inner vector, and its steps.
    Subquery(BoxedVector<'q>, Steps),
}

/// The length of a window, and how its edges are treated.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) range_ms: i64,
    pub(crate) extension: Option<Extension>,
}

impl Shape {
    pub(crate) fn reach(self, lookback_ms: i64) -> Reach {
        let back_ms = self.range_ms.saturating_add(if self.extension.is_some() { lookback_ms } else { 0 });
        Reach { back_ms, ahead_ms: if self.extension == Some(Extension::Smoothed) { lookback_ms } else { 0 } }
    }
}

pub(crate) struct Ranges<'q> {
    pub(crate) origin: Origin<'q>,
    /// Where the windows end: the steps, with `offset` and `@` applied.
    pub(crate) ends: Steps,
    pub(crate) shape: Shape,
    /// How often each sample of a window counts in the statistics.
    pub(crate) weight: u64,
}

impl Ranges<'_> {
    pub(crate) fn count(&self) -> usize {
        match &self.origin {
            Origin::Selector(selected) => selected.count(),
            Origin::Subquery(inner, _) => inner.count(),
        }
    }

    pub(crate) fn labels(&self, series: usize) -> Result<Labels> {
        match &self.origin {
            Origin::Selector(selected) => selected.labels(series),
            Origin::Subquery(inner, _) => inner.labels(series),
        }
    }

    pub(crate) fn metric_name(&self, series: usize) -> Result<String> {
        match &self.origin {
            Origin::Selector(selected) => selected.metric_name(series),
            Origin::Subquery(inner, _) => inner.metric_name(series),
        }
    }

    pub(crate) fn has_one_metric(&self) -> bool {
        match &self.origin {
            Origin::Selector(selected) => selected.has_one_metric(),
            Origin::Subquery(inner, _) => inner.has_one_metric(),
        }
    }

    /// Gives `visit` one run of steps after another, with the samples that their windows hold. None is a stale marker.
    pub(crate) fn read<'w>(
        &self,
        series: usize,
        worker: &mut Worker<'w>,
        mut visit: impl FnMut(Range<usize>, &Samples, &mut Worker<'w>) -> Result<()>,
    ) -> Result<()> {
        let reach = self.shape.reach(worker.context.options.lookback_ms);
        match &self.origin {
            Origin::Selector(selected) => {
                selected.read(series, (self.ends, reach, Need::All), worker, |run, samples, worker| {
                    samples.drop_stale_markers();
                    visit(run, samples, worker)
                })
            }
            Origin::Subquery(inner, steps) => worker.with_samples(|samples, worker| {
                inner.with_series(series, steps.count, worker, |row, worker| {
                    worker.cover_samples(Samples::BYTES_PER_SAMPLE * steps.count + row.histogram_bytes())?;
                    for (step, time_ms) in steps.times().enumerate() {
                        let reading =
                            |sample| Reading { stamp: Stamp { time_ms, start_ms: 0 }, sample: without_hint(sample) };
                        row.get(step).map(reading).into_iter().for_each(|reading| samples.push(reading));
                    }
                    Ok(())
                })?;
                visit(0..self.ends.count, samples, worker)
            }),
        }
    }
}

/// A hint speaks of the stored sample before, which a subquery may have skipped.
#[inline]
fn without_hint(sample: Sample) -> Sample {
    match sample {
        Sample::Histogram(histogram) if matches!(histogram.hint, ResetHint::Reset | ResetHint::NoReset) => {
            FloatHistogram { hint: ResetHint::Unknown, ..Arc::unwrap_or_clone(histogram) }.into()
        }
        _ => sample,
    }
}
