//! Vectors that pass on the series of others, and keep nothing.

use super::{BoxedVector, Vector};
use crate::error::Result;
use crate::eval::context::{Context, Worker};
use crate::eval::memory::Held;
use crate::eval::row::Row;
use crate::labels::Labels;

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
