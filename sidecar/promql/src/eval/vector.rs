//! An instant vector at all steps, as every operator takes and gives it.

use super::context::{Context, Worker};
use super::memory::Held;
use super::parallel::for_each;
use super::row::{Row, StoredRow};
use crate::error::Result;
use crate::labels::{Labels, is_metadata};

/// Series with different labels, named by their positions. Their samples are computed only when they are asked for, a
/// series at a time and on any thread.
///
/// Warnings and some errors come up only then. So an operator asks for each series of its input once, even for one that
/// it has no use for, unless the input [is silent](Self::is_silent).
pub(crate) trait Vector: Sync {
    /// The number of series. Some may turn out to have no sample.
    fn count(&self) -> usize;

    fn labels(&self, series: usize) -> Result<Labels>;

    /// Writes the samples of a series into `row`, which is empty.
    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()>;

    /// Whether evaluating a series can neither warn nor fail, other than through the storage.
    fn is_silent(&self) -> bool {
        false
    }

    /// Whether all series are known to have the same name, type and unit, so that they still differ without those.
    fn has_one_metric(&self) -> bool {
        false
    }
}

pub(crate) type BoxedVector<'q> = Box<dyn Vector + 'q>;

impl dyn Vector + '_ {
    /// Evaluates a series into a lent row, and gives that to `visit`.
    pub(crate) fn with_series<'w, T>(
        &self,
        series: usize,
        steps: usize,
        worker: &mut Worker<'w>,
        visit: impl FnOnce(&mut Row, &mut Worker<'w>) -> Result<T>,
    ) -> Result<T> {
        worker.with_row(steps, |row, worker| self.evaluate(series, row, worker).and_then(|()| visit(row, worker)))
    }

    pub(crate) fn metric_name(&self, series: usize) -> Result<String> {
        self.labels(series).map(|labels| labels.metric_name().to_owned())
    }

    /// Evaluates the series that pass `is_unused` for their warnings and errors alone.
    pub(crate) fn drain<'q>(
        &self,
        context: &'q Context<'q>,
        steps: usize,
        is_unused: impl Fn(usize) -> bool + Sync,
    ) -> Result<()> {
        if self.is_silent() || !(0..self.count()).any(&is_unused) {
            return Ok(());
        }
        let evaluate = |series, worker: &mut Worker<'q>| {
            if is_unused(series) { self.with_series(series, steps, worker, |_, _| Ok(())) } else { Ok(()) }
        };
        for_each(context, self.count(), evaluate, |_, ()| Ok(()))
    }
}

/// A vector that is computed already.
pub(crate) struct Table<'q>(pub(crate) Held<'q, Vec<(Labels, StoredRow<'q>)>>);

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
            table.push(labels, context.store(row)?)
        })?;
        Ok(table)
    }

    /// Evaluates all series of `input`.
    pub(crate) fn collect(context: &'q Context<'q>, input: &dyn Vector, steps: usize) -> Result<Self> {
        let mut table = Self::new(context);
        let evaluate = |series, worker: &mut Worker<'q>| {
            input.with_series(series, steps, worker, |row, _| Ok((input.labels(series)?, context.store(row)?)))
        };
        for_each(context, input.count(), evaluate, |_, (labels, row)| table.push(labels, row)).map(|()| table)
    }

    /// Adds a series, unless it has no sample.
    pub(crate) fn push(&mut self, mut labels: Labels, row: StoredRow<'q>) -> Result<()> {
        let heap_bytes = labels.shrink();
        if row.is_empty() { Ok(()) } else { self.0.push((labels, row), heap_bytes) }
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

/// Changes the samples of each series by `change`, which also gets the input and the series.
pub(crate) fn map_rows<'q>(
    input: BoxedVector<'q>,
    change: impl Fn(&mut Row, &mut Worker<'_>, &dyn Vector, usize) -> Result<()> + Sync + 'q,
) -> BoxedVector<'q> {
    struct Mapped<'q, F>(BoxedVector<'q>, F);

    impl<F: Fn(&mut Row, &mut Worker<'_>, &dyn Vector, usize) -> Result<()> + Sync> Vector for Mapped<'_, F> {
        fn count(&self) -> usize {
            self.0.count()
        }

        fn labels(&self, series: usize) -> Result<Labels> {
            self.0.labels(series)
        }

        fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
            self.0.evaluate(series, row, worker)?;
            worker.count_work(row.steps())?;
            (self.1)(row, worker, &*self.0, series)
        }

        fn has_one_metric(&self) -> bool {
            self.0.has_one_metric()
        }
    }

    Box::new(Mapped(input, change))
}

/// Changes each float by `map`, which gets its step and value, and drops the histograms.
pub(crate) fn map_floats<'q>(input: BoxedVector<'q>, map: impl Fn(usize, f64) -> f64 + Sync + 'q) -> BoxedVector<'q> {
    map_rows(input, move |row, _, _, _| {
        row.drop_histograms();
        row.map_floats(&map);
        Ok(())
    })
}

/// The series of two vectors, one after the other. They may have equal labels.
pub(crate) struct Chain<'q> {
    first: BoxedVector<'q>,
    second: BoxedVector<'q>,
    first_count: usize,
}

impl<'q> Chain<'q> {
    pub(crate) fn new(first: BoxedVector<'q>, second: BoxedVector<'q>) -> Self {
        Self { first_count: first.count(), first, second }
    }

    fn locate(&self, series: usize) -> (&dyn Vector, usize) {
        series.checked_sub(self.first_count).map_or((&*self.first, series), |series| (&*self.second, series))
    }
}

impl Vector for Chain<'_> {
    fn count(&self) -> usize {
        self.first_count + self.second.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        let (part, series) = self.locate(series);
        part.labels(series)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        let (part, series) = self.locate(series);
        part.evaluate(series, row, worker)
    }
}

/// Some series of a vector. The others have been drained.
pub(crate) struct Subset<'q> {
    input: BoxedVector<'q>,
    series: Held<'q, Vec<u32>>,
}

impl<'q> Subset<'q> {
    pub(crate) fn new(
        context: &'q Context<'q>,
        input: BoxedVector<'q>,
        steps: usize,
        keeps: impl Fn(usize) -> bool + Sync,
    ) -> Result<Self> {
        input.drain(context, steps, |series| !keeps(series))?;
        let mut series = context.list();
        (0..input.count()).filter(|&series| keeps(series)).try_for_each(|kept| series.push(kept as u32, 0))?;
        Ok(Self { input, series })
    }

    /// Where its series are in the input.
    pub(crate) fn positions(&self) -> impl Iterator<Item = usize> {
        self.series.iter().map(|&series| series as usize)
    }
}

impl Vector for Subset<'_> {
    fn count(&self) -> usize {
        self.series.len()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.input.labels(self.series[series] as usize)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        self.input.evaluate(self.series[series] as usize, row, worker)
    }

    fn has_one_metric(&self) -> bool {
        self.input.has_one_metric()
    }
}

/// A vector of one step, repeated at all steps.
pub(crate) struct Repeated<'q>(pub(crate) BoxedVector<'q>);

impl Vector for Repeated<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.0.labels(series)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        let sample = self.0.with_series(series, 1, worker, |once, _| Ok(once.get(0)))?;
        (0..row.steps()).for_each(|step| row.set(step, sample.clone()));
        worker.cover_row(row)
    }

    fn is_silent(&self) -> bool {
        self.0.is_silent()
    }

    fn has_one_metric(&self) -> bool {
        self.0.has_one_metric()
    }
}
