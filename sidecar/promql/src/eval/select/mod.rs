//! Reads the series that a selector matches.

mod instant;
mod replicas;

pub(crate) use instant::{Instant, Take};

use super::context::{Context, Worker};
use super::grouping::Members;
use super::parallel::for_each;
use super::samples::Samples;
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
        let selection = storage.select(matchers, range, options.order)?;
        let is_name = |matcher: &&Matcher| matcher.name() == METRIC_NAME && matcher.kind() == MatchKind::Equal;
        let name = matchers.iter().find(is_name).map(|matcher| matcher.value().to_owned());
        let replica_labels =
            Vec::from_iter(context.replica_labels.iter().copied().filter(|name| storage.may_have_label(name)));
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

    /// The position of a series in the selection, if it has just one copy.
    fn only_copy(&self, series: usize) -> Option<usize> {
        match self.copies.as_ref().map(|copies| copies.of(series)) {
            None => Some(series),
            Some(&[only]) => Some(only as usize),
            Some(_) => None,
        }
    }

    /// Cuts the steps into runs whose samples are read at once.
    pub(crate) fn runs(&self, series: usize, steps: Steps, reach: Reach) -> impl Iterator<Item = Range<usize>> + use<> {
        let reach_ms = reach.back_ms.saturating_add(reach.ahead_ms);
        let length = match steps.step_ms {
            // Which copy is followed must not change for no reason.
            _ if self.only_copy(series).is_none() => steps.count,
            0 => steps.count,
            step_ms if step_ms - reach_ms >= SKIPPED_GAP_MS => 1,
            step_ms => (READ_SPAN_MS.max(reach_ms.saturating_mul(8)) / step_ms) as usize + 1,
        };
        (0..steps.count).step_by(length.max(1)).map(move |start| start..steps.count.min(start.saturating_add(length)))
    }

    /// Replaces `out` by the samples of a series in `range`, with its stale markers.
    pub(crate) fn read(
        &self,
        series: usize,
        range: TimeRange,
        out: &mut Samples,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        match self.only_copy(series) {
            Some(only) => self.read_copy(only, range, out, worker)?,
            None => self.read_copies(series, range, out, worker)?,
        }
        if self.options.skips_buckets {
            drop_buckets(out);
        }
        Ok(())
    }

    /// Like [`Self::read`], where only the last sample is needed.
    pub(crate) fn read_last(
        &self,
        series: usize,
        range: TimeRange,
        out: &mut Samples,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let Some(only) = self.only_copy(series).filter(|_| !self.options.skips_buckets) else {
            return self.read(series, range, out, worker);
        };
        self.selection.last_sample(only, range, &mut worker.scratch, &mut worker.columns)?;
        receive(out, worker)
    }

    fn read_copy(&self, copy: usize, range: TimeRange, out: &mut Samples, worker: &mut Worker<'_>) -> Result<()> {
        self.selection.samples(copy, range, &mut worker.scratch, &mut worker.columns)?;
        receive(out, worker)
    }

    fn read_copies(&self, series: usize, range: TimeRange, out: &mut Samples, worker: &mut Worker<'_>) -> Result<()> {
        let positions = self.copies.iter().flat_map(|copies| copies.of(series)).map(|&copy| copy as usize);
        let mut labelled =
            positions.map(|copy| Ok((self.selection.labels(copy)?, copy))).collect::<Result<Vec<_>>>()?;
        labelled.sort_unstable();
        let mut copies = worker.context.list();
        for (_, copy) in labelled {
            self.read_copy(copy, range, out, worker)?;
            let readings = replicas::readings(out);
            let bytes = size_of_val(&readings[..]) + out.bytes();
            copies.push(readings, bytes)?;
        }
        out.clear();
        replicas::follow(&copies, self.options.is_counter, |reading| out.push(reading));
        worker.cover_samples(out.bytes())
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
