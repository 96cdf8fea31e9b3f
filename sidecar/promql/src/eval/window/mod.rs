//! Functions of range vectors. Each makes one sample of the samples in a window.

mod all_rates;
mod extended;
mod over_time;
mod ranges;
mod rate;
mod sliding;
mod trend;

pub(crate) use all_rates::Layout;
pub(crate) use extended::{check_extension, with_edges};
pub(crate) use ranges::{Origin, Ranges, Shape};

use super::annotations::{Note, Notes};
use super::context::Worker;
use super::memory::Held;
use super::row::{Row, Sample};
use super::samples::{SampleView, Samples};
use super::steps::{Steps, seconds};
use super::vector::Vector;
use crate::error::Result;
use crate::labels::Labels;
use crate::syntax::{Span, WindowFunction};
use rate::Change;
use std::ops::Range;

/// What a function sees at one step.
#[derive(Clone, Copy)]
struct Window<'s> {
    /// There is at least one. With an extension, some may lie beyond the edges.
    samples: SampleView<'s>,
    /// Not included.
    start_ms: i64,
    end_ms: i64,
    shape: Shape,
}

/// A function of a range vector.
pub(crate) struct Windowed<'q> {
    pub(crate) function: WindowFunction,
    pub(crate) input: Ranges<'q>,
    /// The other arguments, at each step.
    pub(crate) scalars: Vec<Held<'q, Vec<f64>>>,
    pub(crate) steps: Steps,
    /// Of the first argument.
    pub(crate) span: Span,
}

impl Windowed<'_> {
    fn at_step(
        &self,
        window: Window<'_>,
        step: usize,
        buffer: &mut Vec<f64>,
        notes: &mut Notes,
    ) -> Result<Option<Sample>> {
        use WindowFunction::*;
        let (samples, scalar) = (window.samples, |position: usize| self.scalars[position][step]);
        let first = || samples.readings().next();
        let last = || samples.readings_backwards().next();
        Ok(match self.function {
            Rate | Increase | Delta => {
                let change = Change::of(self.function);
                let of_window = if window.shape.extension.is_some() { extended::change } else { rate::extrapolated };
                if samples.has_both_types() {
                    notes.add(Note::MixedTypes);
                    return Ok(None);
                }
                of_window(window, change, notes)
            }
            Irate | Idelta => rate::latest_change(samples, self.function == Irate, notes),
            Resets => rate::count_pairs(window, rate::is_reset),
            Changes => rate::count_pairs(window, rate::is_change),
            SumOverTime | AvgOverTime => over_time::total(samples, self.function == AvgOverTime, notes),
            CountOverTime => Some((samples.len() as f64).into()),
            PresentOverTime => Some(1.0.into()),
            FirstOverTime => first().map(|first| first.sample),
            LastOverTime => last().map(|last| last.sample),
            TsOfFirstOverTime => first().map(|first| seconds(first.time_ms()).into()),
            TsOfLastOverTime => last().map(|last| seconds(last.time_ms()).into()),
            MaxOverTime
            | MinOverTime
            | TsOfMaxOverTime
            | TsOfMinOverTime
            | StddevOverTime
            | StdvarOverTime
            | MadOverTime
            | QuantileOverTime
            | Deriv
            | PredictLinear
            | DoubleExponentialSmoothing => {
                if self.function == DoubleExponentialSmoothing {
                    trend::check_factors(scalar(0), scalar(1))?;
                }
                notes.add_if(samples.has_both_types(), Note::IgnoredInWindow);
                let floats = Some(samples.floats).filter(|floats| !floats.is_empty());
                let value = floats.and_then(|floats| match self.function {
                    Deriv => trend::line(floats, floats.times_ms[0]).map(|line| line.slope),
                    PredictLinear => trend::line(floats, self.steps.time_ms(step)).map(|line| line.at(scalar(0))),
                    DoubleExponentialSmoothing => trend::smoothed(floats.values, scalar(0), scalar(1)),
                    QuantileOverTime => Some(over_time::quantile(scalar(0), floats.values, buffer, notes)),
                    _ => Some(over_time::statistic(self.function, floats, buffer)),
                });
                value.map(Sample::Float)
            }
        })
    }

    /// Evaluates the steps of `run`, and returns how many samples their windows hold.
    fn fill(
        &self,
        run: Range<usize>,
        samples: &Samples,
        row: &mut Row,
        notes: &mut Notes,
        worker: &mut Worker<'_>,
    ) -> Result<usize> {
        use WindowFunction::*;
        let (ends, shape, view) = (self.input.ends.part(run.clone()), self.input.shape, samples.view());
        if view.histograms.is_empty() && shape.extension.is_none() {
            let (floats, out) = (view.floats, &mut row.floats[run.clone()]);
            match self.function {
                Rate | Increase | Delta if samples.floats.starts_ms.is_empty() => {
                    let Held { value: layout, charge } = &mut worker.layout;
                    charge.raise_to(layout.bytes_after(ends.count, floats.len()))?;
                    if let Some(seen) = layout.fill(floats, ends, shape.range_ms, Change::of(self.function), out) {
                        return Ok(seen);
                    }
                }
                SumOverTime | AvgOverTime if !sliding::can_sum(floats.values) => {}
                MaxOverTime | MinOverTime | SumOverTime | AvgOverTime if sliding::pays(ends, shape.range_ms) => {
                    return Ok(sliding::of_all_windows(self.function, floats, ends, shape.range_ms, out));
                }
                _ => {}
            }
        }
        let (mut seen, mut buffer) = (0, Vec::new());
        for (step, (end_ms, samples)) in run.zip(view.windows(ends, shape.reach(worker.context.options.lookback_ms))) {
            if samples.len() > 0 {
                let window = Window { samples, start_ms: end_ms.saturating_sub(shape.range_ms), end_ms, shape };
                row.set(step, self.at_step(window, step, &mut buffer, notes)?);
                seen += samples.len();
                worker.cover_row(row)?;
                worker.count_work(samples.floats.len() + samples.histograms.len() * 64)?;
            }
        }
        Ok(seen)
    }
}

impl Vector for Windowed<'_> {
    fn count(&self) -> usize {
        self.input.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.input.labels(series)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        let mut notes = Notes::default();
        self.input.read(series, worker, |run, samples, worker| {
            let seen = self.fill(run, samples, row, &mut notes, worker)?;
            worker.count_queryable(seen, self.input.weight);
            Ok(())
        })?;
        if matches!(self.function, WindowFunction::Rate | WindowFunction::Increase)
            && row.present_floats().next().is_some()
        {
            let name = self.input.metric_name(series)?;
            let is_counter = ["_total", "_sum", "_count", "_bucket"].iter().any(|suffix| name.ends_with(suffix));
            notes.add_if(!is_counter && !name.is_empty(), Note::MaybeNotCounter);
        }
        worker.note_on(notes, self.span, || self.input.metric_name(series))
    }

    fn has_one_metric(&self) -> bool {
        self.input.has_one_metric()
    }
}
