//! `histogram_quantile`, `histogram_quantiles` and `histogram_fraction`, of native and of classic histograms.
//!
//! The buckets of a classic histogram are the series that differ only in `le`. A native histogram is a series of its
//! own, whatever labels it has.

use crate::error::Result;
use crate::eval::annotations::{Dips, Note, Notes};
use crate::eval::context::{Context, Worker};
use crate::eval::fold::{Fold, fold_groups};
use crate::eval::grouping::Members;
use crate::eval::memory::Held;
use crate::eval::relabel::{Clash, distinct, drop_name};
use crate::eval::row::{ABSENT, Row, StoredRow, StoredSeries, is_present};
use crate::eval::steps::Steps;
use crate::eval::vector::{BoxedVector, Table};
use crate::histogram::FloatHistogram;
use crate::histogram::classic::{self, Cumulative};
use crate::labels::Labels;
use crate::syntax::Float;
use crate::syntax::Span;

const BOUND_LABEL: &str = "le";

/// What is estimated. Each list has a value for each step.
pub(crate) enum Estimate<'q> {
    Quantile(Held<'q, Vec<f64>>),
    /// Between a lower and an upper value.
    Fraction(Held<'q, Vec<f64>>, Held<'q, Vec<f64>>),
}

pub(crate) struct Distribution<'q> {
    pub(crate) input: BoxedVector<'q>,
    pub(crate) estimates: Vec<Estimate<'q>>,
    /// The label that gets the quantile of each result.
    pub(crate) quantile_label: Option<&'q str>,
    pub(crate) steps: Steps,
    /// Of the input.
    pub(crate) span: Span,
}

/// The series that differ only in `le`.
#[derive(Default)]
struct Family<'q> {
    /// The floats of each series that has a bound.
    buckets: Vec<(f64, StoredRow<'q>)>,
    /// The histograms of each series that has some.
    natives: Vec<StoredSeries<'q>>,
}

struct Estimator<'a, 'q> {
    distribution: &'a Distribution<'q>,
    members: &'a Members<'q>,
}

impl<'q> Distribution<'q> {
    pub(crate) fn evaluate(self, context: &'q Context<'q>) -> Result<BoxedVector<'q>> {
        let input = &*self.input;
        let members = Members::by(context, input.count(), |series| Ok(input.labels(series)?.with(BOUND_LABEL, "")))?;
        let (estimator, mut table) = (Estimator { distribution: &self, members: &members }, Table::new(context));
        fold_groups(context, input, self.steps.count, &members, &estimator, |_, results| {
            results.into_iter().try_for_each(|series| table.push(series))
        })?;
        drop_name(context, distinct(context, Box::new(table), Clash::AtOneStep)?, Clash::AtOneStep)
    }

    /// Prometheus names the metric only where the result is sure to still have a name.
    fn report(&self, notes: Notes, labels: &Labels, worker: &mut Worker<'_>) -> Result<()> {
        let is_named = worker.context.options.delays_name_removal;
        worker.note_on(notes, self.span, || Ok(if is_named { labels.metric_name() } else { "" }.to_owned()))
    }

    /// Stores the results of one estimate. A quantile that changes between steps gives a series for each of its values.
    fn store(
        &self,
        labels: &Labels,
        estimate: &Estimate<'_>,
        row: &Row,
        worker: &mut Worker<'q>,
        out: &mut Vec<StoredSeries<'q>>,
    ) -> Result<()> {
        let (Some(name), Estimate::Quantile(q)) = (self.quantile_label, estimate) else {
            out.push(worker.context.store_series(labels.clone(), row)?);
            return Ok(());
        };
        let mut first = 0;
        for run in q.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
            let steps = first..first + run.len();
            first = steps.end;
            let part = worker.with_row(row.steps(), |part, worker| {
                part.floats[steps.clone()].copy_from_slice(&row.floats[steps]);
                worker.context.store_series(labels.with(name, &label_value(run[0])), part)
            })?;
            out.push(part);
        }
        Ok(())
    }
}

/// A quantile as OpenMetrics writes it, always with a point or an exponent.
fn label_value(q: f64) -> String {
    let text = Float::compact(q + 0.0).to_string();
    if q.is_finite() && !text.contains(['e', '.']) { text + ".0" } else { text }
}

impl Estimate<'_> {
    fn of_native(&self, histogram: &FloatHistogram, step: usize, notes: &mut Notes) -> f64 {
        let (value, effect) = match self {
            Self::Quantile(q) => histogram.quantile(q[step]),
            Self::Fraction(lower, upper) => histogram.fraction(lower[step], upper[step]),
        };
        effect.into_iter().for_each(|effect| notes.add(Note::NanObservations(effect)));
        value
    }
}

impl<'q> Fold<'q> for Estimator<'_, 'q> {
    type State = Family<'q>;
    type Output = Vec<StoredSeries<'q>>;

    const STEP_BYTES: usize = 0;

    fn start(&self, _: usize) -> Family<'q> {
        Family::default()
    }

    fn add(&self, family: &mut Family<'q>, series: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<()> {
        let labels = self.distribution.input.labels(series)?;
        if row.is_mixed() {
            family.natives.push(worker.context.store_series(labels.clone(), row)?);
            row.drop_histograms();
        }
        match labels.get(BOUND_LABEL).parse::<f64>() {
            _ if row.is_empty() => {}
            Ok(bound) => family.buckets.push((bound, worker.context.store(row)?)),
            Err(_) => self.distribution.report(
                Note::BadBucketLabel(labels.get(BOUND_LABEL).into()).into(),
                &labels,
                worker,
            )?,
        }
        Ok(())
    }

    fn merge(&self, family: &mut Family<'q>, later: Family<'q>) -> Result<()> {
        family.buckets.extend(later.buckets);
        family.natives.extend(later.natives);
        Ok(())
    }

    fn finish(
        &self,
        Family { mut buckets, natives }: Family<'q>,
        group: usize,
        row: &mut Row,
        worker: &mut Worker<'q>,
    ) -> Result<Self::Output> {
        let (distribution, mut results) = (self.distribution, Vec::new());
        let labels = distribution.input.labels(self.members.first_of(group))?.with(BOUND_LABEL, "");
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        // A native histogram with the very labels of a classic one is ambiguous.
        let twin = natives.iter().find(|native| native.0 == labels).map(|native| &native.1);
        let is_ambiguous = |step| {
            twin.is_some_and(|twin| twin.histogram(step).is_some())
                && buckets.iter().any(|bucket| is_present(bucket.1.float(step)))
        };
        for estimate in &distribution.estimates {
            let (mut notes, mut dips, mut counts) = (Notes::default(), None::<Dips>, Vec::<Cumulative>::new());
            for step in (0..row.steps()).filter(|_| !buckets.is_empty()) {
                worker.count_work(buckets.len())?;
                counts.clear();
                for (bound, count) in
                    buckets.iter().map(|(bound, row)| (*bound, row.float(step))).filter(|bucket| is_present(bucket.1))
                {
                    match counts.last_mut() {
                        Some(last) if last.bound == bound => last.count += count,
                        _ => counts.push(Cumulative { bound, count }),
                    }
                }
                notes.add_if(is_ambiguous(step), Note::MixedClassicAndNative);
                row.floats[step] = match estimate {
                    _ if counts.is_empty() || is_ambiguous(step) => ABSENT,
                    Estimate::Fraction(lower, upper) => classic::fraction(lower[step], upper[step], &counts),
                    Estimate::Quantile(q) => {
                        let ((value, dip), time_ms) =
                            (classic::quantile(q[step], &mut counts), distribution.steps.time_ms(step));
                        let own = dip.map(|dip| Dips { dip, first_ms: time_ms, last_ms: time_ms, steps: 1 });
                        dips = dips.into_iter().chain(own).reduce(Dips::joined);
                        value
                    }
                };
            }
            dips.into_iter().for_each(|dips| notes.add(Note::NotMonotonic(dips)));
            distribution.store(&labels, estimate, row, worker, &mut results)?;
            for (own_labels, histograms) in &natives {
                row.reset(row.steps());
                for step in histograms.steps().filter(|&step| *own_labels != labels || !is_ambiguous(step)) {
                    row.floats[step] = histograms
                        .histogram(step)
                        .map_or(ABSENT, |histogram| estimate.of_native(histogram, step, &mut notes));
                }
                distribution.store(own_labels, estimate, row, worker, &mut results)?;
            }
            row.reset(row.steps());
            distribution.report(notes, &labels, worker)?;
        }
        Ok(results)
    }
}
