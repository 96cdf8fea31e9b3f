//! Vectors that keep their samples.

use super::{BoxedVector, Vector};
use crate::error::Result;
use crate::eval::context::{Context, Worker};
use crate::eval::memory::Held;
use crate::eval::parallel::for_each;
use crate::eval::row::{Row, StoredRow, StoredSeries};
use crate::labels::{Labels, is_metadata};

/// A vector that is computed already.
pub(crate) struct Table<'q>(pub(crate) Held<'q, Vec<StoredSeries<'q>>>);

impl<'q> Table<'q> {
    pub(crate) fn new(context: &'q Context<'q>) -> Self {
        Self(context.list())
    }

    /// One series, with the float that `value` gives for each step.
    pub(crate) fn of_one(
        context: &'q Context<'q>,
        labels: Labels,
        steps: usize,
        value: impl Fn(usize) -> f64,
    ) -> Result<Self> {
        let mut table = Self::new(context);
        context.worker().with_row(steps, |row, _| {
            row.floats.iter_mut().enumerate().for_each(|(step, float)| *float = value(step));
            table.push(context.store_series(labels, row)?)
        })?;
        Ok(table)
    }

    /// Evaluates all series of `input`.
    pub(crate) fn collect(context: &'q Context<'q>, input: &dyn Vector, steps: usize) -> Result<Self> {
        let mut table = Self::new(context);
        let evaluate = |series, worker: &mut Worker<'q>| {
            input.with_series(series, steps, worker, |row, _| context.store_series(input.labels(series)?, row))
        };
        for_each(context, input.count(), evaluate, |_, series| table.push(series)).map(|()| table)
    }

    /// Adds a series, unless it has no sample.
    pub(crate) fn push(&mut self, series: StoredSeries<'q>) -> Result<()> {
        if series.1.is_empty() { Ok(()) } else { self.0.push(series, 0) }
    }

    pub(crate) fn sort_by_labels(&mut self) {
        self.0.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    }
}

impl Vector for Table<'_> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        Ok(self.0[series].0.clone())
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        self.0[series].1.copy_to(row);
        worker.cover_row(row)
    }

    fn is_silent(&self) -> bool {
        true
    }

    fn has_one_metric(&self) -> bool {
        self.0.iter().all(|(labels, _)| !labels.iter().any(|label| is_metadata(label.0)))
    }
}

/// A vector that keeps some of its series, which are needed more than once.
pub(crate) struct Cached<'q> {
    input: BoxedVector<'q>,
    steps: usize,
    /// Empty until the first is kept.
    rows: Held<'q, Vec<Option<Box<StoredRow<'q>>>>>,
}

impl<'q> Cached<'q> {
    pub(crate) fn new(context: &'q Context<'q>, input: BoxedVector<'q>, steps: usize) -> Self {
        Self { input, steps, rows: context.list() }
    }

    /// Evaluates and keeps the series that pass `is_wanted`.
    pub(crate) fn keep(&mut self, context: &'q Context<'q>, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let mut wanted = context.list();
        let mut missing = (0..self.count()).filter(|&series| is_wanted(series) && self.kept(series).is_none());
        missing.try_for_each(|series| wanted.push(series, 0))?;
        let Self { input, steps, rows } = self;
        if rows.is_empty() && !wanted.is_empty() {
            rows.charge.add(input.count() * size_of::<usize>())?;
            rows.resize_with(input.count(), || None);
        }
        let evaluate = |item: usize, worker: &mut Worker<'q>| {
            input.with_series(wanted[item], *steps, worker, |row, _| context.store(row))
        };
        for_each(context, wanted.len(), evaluate, |item, row| {
            rows[wanted[item]] = Some(Box::new(row));
            Ok(())
        })
    }

    pub(crate) fn kept(&self, series: usize) -> Option<&StoredRow<'q>> {
        self.rows.get(series)?.as_deref()
    }

    /// Evaluates the series that pass `is_unused` and are not kept, for their warnings and errors alone.
    pub(crate) fn drain(&self, context: &'q Context<'q>, is_unused: impl Fn(usize) -> bool + Sync) -> Result<()> {
        self.input.drain(context, self.steps, |series| is_unused(series) && self.kept(series).is_none())
    }
}

impl Vector for Cached<'_> {
    fn count(&self) -> usize {
        self.input.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.input.labels(series)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        let Some(kept) = self.kept(series) else { return self.input.evaluate(series, row, worker) };
        kept.copy_to(row);
        worker.cover_row(row)
    }

    fn is_silent(&self) -> bool {
        self.input.is_silent()
    }

    fn has_one_metric(&self) -> bool {
        self.input.has_one_metric()
    }
}
