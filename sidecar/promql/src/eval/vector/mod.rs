//! An instant vector at all steps, as every operator takes and gives it.

mod adapters;
mod stored;

pub(crate) use adapters::{Chain, Repeated, Subset, map_floats, map_rows};
pub(crate) use stored::{Cached, Table};

use super::context::{Context, Worker};
use super::parallel::for_each;
use super::row::Row;
use crate::error::Result;
use crate::labels::Labels;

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
