//! Aggregation operators.

mod count_values;
mod pick;
mod quantile;
mod spread;
mod total;

pub(crate) use count_values::count_values;

use super::annotations::Note;
use super::context::{Context, Worker};
use super::fold::{Fold, fold_groups};
use super::grouping::{Key, Members};
use super::memory::Held;
use super::row::{Row, StoredSeries};
use super::vector::{BoxedVector, Table, Vector};
use crate::error::Result;
use crate::syntax::{Aggregate, Aggregator, Span};

/// With fewer steps there is little work to share, and a sum of all series is spared the reading of their labels.
const MIN_STEPS_BY_TARGET: usize = 32;

/// An aggregation, with its input in groups.
pub(crate) struct Aggregation<'q> {
    context: &'q Context<'q>,
    syntax: &'q Aggregate,
    input: BoxedVector<'q>,
    members: Members<'q>,
    steps: usize,
    span: Span,
}

impl<'q> Aggregation<'q> {
    pub(crate) fn new(
        context: &'q Context<'q>,
        syntax: &'q Aggregate,
        input: BoxedVector<'q>,
        steps: usize,
        span: Span,
    ) -> Result<Self> {
        let key = key_of(syntax);
        let members = if matches!(syntax.op, Aggregator::Sum | Aggregator::Avg) && steps >= MIN_STEPS_BY_TARGET {
            Members::by_target(context, input.count(), &key, |series| input.labels(series))?
        // `limit_ratio` decides on each series alone.
        } else if (syntax.labels.is_empty() && !syntax.is_without && input.count() > 0)
            || syntax.op == Aggregator::LimitRatio
        {
            Members::all(context, input.count())?
        } else {
            Members::by(context, input.count(), |series| Ok(key.of(&input.labels(series)?)))?
        };
        Ok(Self { context, syntax, input, members, steps, span })
    }

    /// Evaluates any operator but `count_values`. `parameter` is empty for one that takes none.
    pub(crate) fn evaluate(self, parameter: Held<'q, Vec<f64>>) -> Result<BoxedVector<'q>> {
        use Aggregator::*;
        let table = match self.syntax.op {
            Sum => self.reduce(total::Sums(&self))?,
            Avg => self.reduce(total::Means(&self))?,
            Count | Group => self.reduce(total::Counts { gives_one: self.syntax.op == Group })?,
            Min | Max => self.reduce(spread::Extremes(&self))?,
            Stddev | Stdvar => self.reduce(spread::Variances(&self))?,
            Quantile => self.reduce(quantile::Quantiles::new(&self, &parameter))?,
            Topk | Bottomk | Limitk => pick::first_k(&self, &parameter)?,
            LimitRatio => return pick::by_ratio(self, parameter),
            CountValues => unreachable!("count_values has a string for its parameter"),
        };
        Ok(Box::new(table))
    }

    /// One series for each group, in order of their labels.
    fn reduce(&self, reducer: impl Reduce<'q>) -> Result<Table<'q>> {
        let (mut table, fold) =
            (Table::new(self.context), Reduction { aggregation: self, key: key_of(self.syntax), reducer });
        fold_groups(self.context, &*self.input, self.steps, &self.members, &fold, |_, series| table.push(series))?;
        table.sort_by_labels();
        Ok(table)
    }

    /// Says so if an operator that works on floats alone meets a histogram.
    fn ignore_histograms(&self, row: &Row, span: Span, worker: &mut Worker<'_>) {
        if row.histograms().next().is_some() {
            worker.note(Note::IgnoredInAggregation(self.syntax.op), span);
        }
    }

    fn input_span(&self) -> Span {
        self.syntax.input.without_parens().span
    }

    fn parameter_span(&self) -> Span {
        self.syntax.parameter.as_ref().map_or(self.span, |parameter| parameter.without_parens().span)
    }
}

fn key_of(syntax: &Aggregate) -> Key<'_> {
    Key::new(&syntax.labels, !syntax.is_without)
}

/// A fold that leaves the samples of a group's one series in the row that it is lent.
trait Reduce<'q>: Fold<'q, Output = ()> {}

impl<'q, F: Fold<'q, Output = ()>> Reduce<'q> for F {}

/// Makes a labelled series of what a reducer gives.
struct Reduction<'a, 'q, R> {
    aggregation: &'a Aggregation<'q>,
    key: Key<'q>,
    reducer: R,
}

impl<'q, R: Reduce<'q>> Fold<'q> for Reduction<'_, 'q, R> {
    /// With whether some series that has a sample is to lose its name.
    type State = (R::State, bool);
    type Output = StoredSeries<'q>;

    const STEP_BYTES: usize = R::STEP_BYTES;
    const GROWTH_BYTES: usize = R::GROWTH_BYTES;

    fn start(&self, steps: usize) -> Self::State {
        (self.reducer.start(steps), false)
    }

    fn add(
        &self,
        (state, drops_name): &mut Self::State,
        series: usize,
        row: &mut Row,
        worker: &mut Worker<'q>,
    ) -> Result<()> {
        if worker.context.options.delays_name_removal && !*drops_name && !row.is_empty() {
            *drops_name = self.aggregation.input.labels(series)?.drops_name;
        }
        self.reducer.add(state, series, row, worker)
    }

    fn merge(&self, state: &mut Self::State, later: Self::State) -> Result<()> {
        state.1 |= later.1;
        self.reducer.merge(&mut state.0, later.0)
    }

    fn grown_bytes(&self, state: &Self::State) -> usize {
        self.reducer.grown_bytes(&state.0)
    }

    fn finish(
        &self,
        (state, drops_name): Self::State,
        group: usize,
        row: &mut Row,
        worker: &mut Worker<'q>,
    ) -> Result<Self::Output> {
        let Aggregation { context, input, members, .. } = self.aggregation;
        self.reducer.finish(state, group, row, worker)?;
        context.store_series(self.key.of(&input.labels(members.first_of(group))?).dropping_name(drops_name), row)
    }
}

/// The float of a vector at each step at which it has exactly one, and else NaN.
pub(crate) fn only_float<'q>(context: &'q Context<'q>, input: &dyn Vector, steps: usize) -> Result<Held<'q, Vec<f64>>> {
    let mut values = context.filled(steps, f64::NAN)?;
    fold_groups(context, input, steps, &Members::all(context, input.count())?, &total::OnlyFloat, |_, found| {
        values.value = found;
        Ok(())
    })?;
    Ok(values)
}
