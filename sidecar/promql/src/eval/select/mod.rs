//! Reads the series that a selector matches.

mod handover;
mod instant;
mod replicas;

pub(crate) use instant::{Instant, Take};
pub(crate) use replicas::LEAD_IN_MS;

use super::context::{Context, Worker};
use super::grouping::Members;
use super::parallel::for_each;
use super::samples::{Reading, Samples};
use super::steps::{Reach, Steps};
use crate::error::Result;
use crate::histogram::FloatHistogram;
use crate::labels::{Labels, METRIC_NAME, is_metadata};
use crate::storage::{Order, Selection};
use std::ops::Range;
use std::sync::Arc;
use tenantstore_chunks::{ResetHint, TimeRange};
use tenantstore_matcher::{MatchKind, Matcher};

/// One read of a series spans about this much time at most, so that its memory does not grow with a query's range.
const READ_SPAN_MS: i64 = 24 * 3600 * 1000;
/// Steps that lie this much further apart than they see are read one by one, which skips the chunks between.
const SKIPPED_GAP_MS: i64 = 2 * 3600 * 1000;

/// How samples are read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadOptions {
    pub(crate) order: Order,
    /// Whether they are taken to be those of a counter.
    pub(crate) is_counter: bool,
    /// Whether only the counts and sums of histograms matter to the query.
    pub(crate) skips_buckets: bool,
}

/// Which of the samples that a step sees it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Latest,
    All,
}

/// The series of a selector, with the copies of each as one.
pub(crate) struct Selected<'q> {
    selection: Box<dyn Selection + 'q>,
    /// The copies of each series, if any series has a replica label.
    copies: Option<Members<'q>>,
    replica_labels: Vec<&'q str>,
    /// The name that all series have, if the matchers say so.
    name: Option<String>,
    has_one_metric: bool,
    options: ReadOptions,
}

impl<'q> Selected<'q> {
    pub(crate) fn new(
        context: &'q Context<'q>,
        matchers: &[Matcher],
        range: TimeRange,
        options: ReadOptions,
    ) -> Result<Self> {
        let storage = context.storage;
        let stored_labels = || context.replica_labels.iter().copied().filter(|name| storage.may_have_label(name));
        let selection = storage.select(
            matchers,
            if stored_labels().next().is_some() { with_lead_in(range) } else { range },
            options.order,
        )?;
        let is_name = |matcher: &&Matcher| matcher.name() == METRIC_NAME && matcher.kind() == MatchKind::Equal;
        let name = matchers.iter().find(is_name).map(|matcher| matcher.value().to_owned());
        let replica_labels = Vec::from_iter(stored_labels());
        let copies = (!replica_labels.is_empty()).then(|| {
            Members::by(context, selection.count(), |series| {
                Ok(replicas::shared_labels(selection.labels(series)?, &replica_labels))
            })
        });
        let mut selected =
            Self { copies: copies.transpose()?, selection, replica_labels, name, has_one_metric: false, options };
        selected.has_one_metric = selected.name.is_some() && selected.have_one_type_and_unit(context)?;
        Ok(selected)
    }

    fn have_one_type_and_unit(&self, context: &'q Context<'q>) -> Result<bool> {
        let (mut first, mut are_equal) = (None, true);
        if ["__type__", "__unit__"].into_iter().any(|name| context.storage.may_have_label(name)) {
            let metadata = |series, _: &mut _| Ok(self.labels(series)?.filtered(is_metadata).digest());
            for_each(context, self.count(), metadata, |_, digest| {
                are_equal &= *first.get_or_insert(digest) == digest;
                Ok(())
            })?;
        }
        Ok(are_equal)
    }

    pub(crate) fn count(&self) -> usize {
        self.copies.as_ref().map_or(self.selection.count(), Members::count)
    }

    pub(crate) fn has_one_metric(&self) -> bool {
        self.has_one_metric
    }

    pub(crate) fn labels(&self, series: usize) -> Result<Labels> {
        let Some(copies) = &self.copies else { return self.selection.labels(series) };
        Ok(replicas::shared_labels(self.selection.labels(copies.first_of(series))?, &self.replica_labels))
    }

    pub(crate) fn metric_name(&self, series: usize) -> Result<String> {
        self.name.clone().map_or_else(|| Ok(self.labels(series)?.metric_name().to_owned()), Ok)
    }

    /// The positions of the copies of a series, in order of their labels.
    fn copies_of(&self, series: usize) -> Result<Vec<usize>> {
        let positions = match self.copies.as_ref().map(|copies| copies.of(series)) {
            None => return Ok(vec![series]),
            Some(&[only]) => return Ok(vec![only as usize]),
            Some(several) => several.iter().map(|&copy| copy as usize),
        };
        let replica = |labels: Labels| labels.filtered(|name| self.replica_labels.contains(&name));
        let mut labelled =
            positions.map(|copy| Ok((replica(self.selection.labels(copy)?), copy))).collect::<Result<Vec<_>>>()?;
        labelled.sort_unstable();
        Ok(labelled.into_iter().map(|(_, copy)| copy).collect())
    }

    /// Gives `visit` one run of steps after another, with the samples that they see. Stale markers are among them.
    pub(crate) fn read<'w>(
        &self,
        series: usize,
        (steps, reach, need): (Steps, Reach, Need),
        worker: &mut Worker<'w>,
        mut visit: impl FnMut(Range<usize>, &mut Samples, &mut Worker<'w>) -> Result<()>,
    ) -> Result<()> {
        let (copies, mut followed) = (self.copies_of(series)?, 0);
        // A subquery compares the counter at different steps, so one offset must hold for them all.
        let is_one_run = copies.len() > 1 && need == Need::Latest && self.options.is_counter;
        let length = if is_one_run { steps.count } else { run_length(steps, reach) };
        worker.with_samples(|out, worker| {
            for run in (0..steps.count)
                .step_by(length.max(1))
                .map(|start| start..steps.count.min(start.saturating_add(length)))
            {
                let range = steps.part(run.clone()).covered(reach);
                match copies[..] {
                    [only] if need == Need::Latest && run.len() == 1 && !self.options.skips_buckets => {
                        self.selection.last_sample(only, range, &mut worker.scratch, &mut worker.columns)?;
                        receive(out, worker)?;
                    }
                    [only] => self.read_copy(only, range, out, worker)?,
                    _ => self.read_copies(&copies, &mut followed, range, out, worker)?,
                }
                if self.options.skips_buckets {
                    drop_buckets(out);
                }
                visit(run, out, worker)?;
            }
            Ok(())
        })
    }

    fn read_copy(&self, copy: usize, range: TimeRange, out: &mut Samples, worker: &mut Worker<'_>) -> Result<()> {
        self.selection.samples(copy, range, &mut worker.scratch, &mut worker.columns)?;
        receive(out, worker)
    }

    fn read_copies(
        &self,
        copies: &[usize],
        followed: &mut usize,
        range: TimeRange,
        out: &mut Samples,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let mut replicas = worker.context.list();
        for &copy in copies {
            self.read_copy(copy, with_lead_in(range), out, worker)?;
            // The merged series may take as much again.
            replicas.charge.add(out.view().len() * size_of::<Reading>() + 2 * out.bytes())?;
            replicas.push(replicas::Replica::new(out), 0)?;
        }
        out.clear();
        replicas::follow(&replicas, self.options.is_counter, followed, |reading, work| {
            if range.contains(reading.time_ms()) {
                out.push(reading);
            }
            worker.count_work(work)
        })?;
        worker.cover_samples(out.bytes())
    }
}

fn with_lead_in(range: TimeRange) -> TimeRange {
    TimeRange::new(range.min_ms.saturating_sub(LEAD_IN_MS), range.max_ms)
}

/// For how many steps the samples are read at once.
fn run_length(steps: Steps, reach: Reach) -> usize {
    let reach_ms = reach.back_ms.saturating_add(reach.ahead_ms);
    match steps.step_ms {
        0 => steps.count,
        step_ms if step_ms - reach_ms >= SKIPPED_GAP_MS => 1,
        step_ms => (READ_SPAN_MS.max(reach_ms.saturating_mul(8)) / step_ms) as usize + 1,
    }
}

/// Moves what the storage has decoded to `out`.
fn receive(out: &mut Samples, worker: &mut Worker<'_>) -> Result<()> {
    out.take_from(&mut worker.columns);
    if !worker.context.options.uses_start_timestamps {
        out.drop_starts();
    }
    worker.report.stats.samples_read += out.view().len() as u64;
    worker.count_work(out.view().len())?;
    worker.cover_samples(out.bytes())
}

/// Keeps the count and sum of each histogram. What its buckets say about a counter reset goes into its hint.
fn drop_buckets(samples: &mut Samples) {
    let mut earlier = None::<Arc<FloatHistogram>>;
    for histogram in samples.histograms.values.iter_mut().filter(|histogram| !histogram.is_stale()) {
        let hint = match (histogram.hint, &earlier) {
            (ResetHint::Unknown, Some(earlier)) if histogram.is_reset_since(earlier) => ResetHint::Reset,
            (ResetHint::Unknown, Some(_)) => ResetHint::NoReset,
            (hint, _) => hint,
        };
        let (schema, count, sum) = (histogram.schema, histogram.count, histogram.sum);
        let totals = FloatHistogram { hint, schema, count, sum, ..Default::default() };
        earlier = Some(std::mem::replace(histogram, Arc::new(totals)));
    }
}
