//! Changes the labels of series, and joins those that then have the same.

use super::context::{Context, Worker};
use super::grouping::Members;
use super::row::Row;
use super::vector::{BoxedVector, Vector};
use crate::error::{Error, Result};
use crate::labels::Labels;

/// When series with the same labels fail a query.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clash {
    /// When two have a sample at the same step.
    AtOneStep,
    /// When two have a sample at all. Prometheus is this strict for functions of range vectors.
    AtAnySteps,
}

/// Changes the labels of each series. The result may have equal ones.
pub(crate) struct Relabeled<'q, F> {
    input: BoxedVector<'q>,
    change: F,
    has_one_metric: bool,
}

impl<F: Fn(Labels) -> Result<Labels> + Sync> Vector for Relabeled<'_, F> {
    fn count(&self) -> usize {
        self.input.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.input.labels(series).and_then(&self.change)
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        self.input.evaluate(series, row, worker)
    }

    fn is_silent(&self) -> bool {
        self.input.is_silent()
    }

    fn has_one_metric(&self) -> bool {
        self.has_one_metric
    }
}

pub(crate) fn relabel<'q>(
    context: &'q Context<'q>,
    input: BoxedVector<'q>,
    change: impl Fn(Labels) -> Result<Labels> + Sync + 'q,
) -> Result<BoxedVector<'q>> {
    distinct(context, Box::new(Relabeled { input, change, has_one_metric: false }), Clash::AtOneStep)
}

/// Drops the name, type and unit of each series, or notes that they are to go from the final result.
pub(crate) fn drop_name<'q>(context: &'q Context<'q>, input: BoxedVector<'q>, clash: Clash) -> Result<BoxedVector<'q>> {
    let (is_delayed, had_one_metric) = (context.options.delays_name_removal, input.has_one_metric());
    let change =
        move |labels: Labels| Ok(if is_delayed { labels.dropping_name(true) } else { labels.without_metadata() });
    let dropped = Box::new(Relabeled { input, change, has_one_metric: !is_delayed });
    match is_delayed {
        true => distinct(context, dropped, Clash::AtOneStep),
        false if had_one_metric => Ok(dropped),
        false => distinct(context, dropped, clash),
    }
}

/// Joins the series of `input` that have the same labels.
pub(crate) fn distinct<'q>(context: &'q Context<'q>, input: BoxedVector<'q>, clash: Clash) -> Result<BoxedVector<'q>> {
    let members = Members::by(context, input.count(), |series| input.labels(series))?;
    Ok(join_equals(input, members, clash))
}

/// Like [`distinct`], where `members` has grouped the series by their labels already.
pub(crate) fn join_equals<'q>(input: BoxedVector<'q>, members: Members<'q>, clash: Clash) -> BoxedVector<'q> {
    if members.count() == input.count() { input } else { Box::new(Joined { input, members, clash }) }
}

struct Joined<'q> {
    input: BoxedVector<'q>,
    members: Members<'q>,
    clash: Clash,
}

impl Vector for Joined<'_> {
    fn count(&self) -> usize {
        self.members.count()
    }

    fn labels(&self, series: usize) -> Result<Labels> {
        self.input.labels(self.members.first_of(series))
    }

    fn evaluate(&self, series: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        self.input.evaluate(self.members.first_of(series), row, worker)?;
        for &member in &self.members.of(series)[1..] {
            self.input.with_series(member as usize, row.steps(), worker, |other, worker| {
                if self.clash == Clash::AtAnySteps && !other.is_empty() && !row.is_empty() {
                    return Err(Error::same_labels());
                }
                for step in (0..other.steps()).filter(|&step| other.has(step)) {
                    if row.has(step) {
                        return Err(Error::same_labels());
                    }
                    row.set(step, other.get(step));
                }
                worker.cover_row(row)
            })?;
        }
        Ok(())
    }

    fn has_one_metric(&self) -> bool {
        self.input.has_one_metric()
    }
}
