//! `sum`, `avg`, `count` and `group`, and the function `scalar`.

use super::Aggregation;
use crate::error::Result;
use crate::eval::annotations::{Note, Notes, Operation};
use crate::eval::context::Worker;
use crate::eval::fold::Fold;
use crate::eval::row::{ABSENT, Row, is_present};
use crate::histogram::Total;
use crate::statistics::{Sum, WideSum};

/// The histograms of a group, summed at each step.
#[derive(Default)]
pub(super) struct Histograms {
    /// Empty until the group has a histogram. Each comes with the series that last changed whether it is mixed.
    totals: Vec<Option<(Total, usize)>>,
    bytes: usize,
}

impl Histograms {
    fn make_room(&mut self, steps: usize) {
        if self.totals.is_empty() {
            self.totals.resize_with(steps, || None);
            self.bytes = size_of_val(&self.totals[..]);
        }
    }

    fn add(&mut self, series: usize, row: &Row) {
        for (step, histogram) in row.histograms() {
            self.make_room(row.steps());
            self.change(step, series, |total| match total {
                Some(total) => total.add(histogram),
                None => *total = Some(Total::new(histogram)),
            });
        }
    }

    fn merge(&mut self, later: Self) {
        let steps = later.totals.len();
        for (step, (other, series)) in
            later.totals.into_iter().enumerate().filter_map(|(step, other)| Some((step, other?)))
        {
            self.make_room(steps);
            self.change(step, series, |total| match total {
                Some(total) => total.merge(&other),
                None => *total = Some(other),
            });
        }
    }

    fn change(&mut self, step: usize, series: usize, change: impl FnOnce(&mut Option<Total>)) {
        let (mut total, blamed) = self.totals[step].take().unzip();
        let blamed = blamed.filter(|_| total.as_ref().is_some_and(Total::is_mixed)).unwrap_or(series);
        self.bytes -= total.as_ref().map_or(0, Total::bytes);
        change(&mut total);
        self.bytes += total.as_ref().map_or(0, Total::bytes);
        self.totals[step] = total.map(|total| (total, blamed));
    }

    /// Puts the results beside the floats that `row` has already.
    fn finish(
        self,
        aggregation: &Aggregation<'_>,
        is_mean: bool,
        row: &mut Row,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (span, mut notes, mut last_blamed) = (aggregation.input_span(), Notes::default(), None);
        for (step, (total, blamed)) in
            self.totals.into_iter().enumerate().filter_map(|(step, total)| Some((step, total?)))
        {
            if total.is_mixed() && last_blamed.replace(blamed) != Some(blamed) {
                worker.note_on(Note::MixedLayouts.into(), span, || aggregation.input.metric_name(blamed))?;
            }
            let has_float = is_present(row.floats[step]);
            let result = total.result(is_mean).filter(|_| !has_float);
            notes.add_if(has_float, Note::MixedTypesInAggregation);
            notes.add_if(total.lost_bounds, Note::LostBounds(Operation::Aggregation));
            notes.add_if(result.is_some() && total.hints_collide(), Note::HintsCollide(Operation::Aggregation));
            row.set(step, result.map(|histogram| histogram.compacted().into()));
        }
        worker.note(notes, span);
        Ok(())
    }
}

pub(super) struct Sums<'a, 'q>(pub(super) &'a Aggregation<'q>);

pub(super) struct SumState {
    sums: Vec<Sum>,
    has_float: Vec<bool>,
    histograms: Histograms,
}

impl Fold<'_> for Sums<'_, '_> {
    type State = SumState;
    type Output = ();

    const STEP_BYTES: usize = size_of::<Sum>() + 1;

    fn start(&self, steps: usize) -> SumState {
        SumState { sums: vec![Sum::default(); steps], has_float: vec![false; steps], histograms: Histograms::default() }
    }

    fn add(&self, state: &mut SumState, series: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        for ((sum, has_float), &value) in state.sums.iter_mut().zip(&mut state.has_float).zip(&row.floats) {
            sum.add(if is_present(value) { value } else { 0.0 });
            *has_float |= is_present(value);
        }
        state.histograms.add(series, row);
        Ok(())
    }

    fn merge(&self, state: &mut SumState, later: SumState) -> Result<()> {
        state.sums.iter_mut().zip(later.sums).for_each(|(sum, other)| *sum = sum.plus(other));
        state.has_float.iter_mut().zip(later.has_float).for_each(|(own, other)| *own |= other);
        state.histograms.merge(later.histograms);
        Ok(())
    }

    fn grown_bytes(&self, state: &SumState) -> usize {
        state.histograms.bytes
    }

    fn finish(&self, state: SumState, _: usize, row: &mut Row, worker: &mut Worker<'_>) -> Result<()> {
        for ((value, sum), has_float) in row.floats.iter_mut().zip(state.sums).zip(state.has_float) {
            *value = if has_float { sum.value() } else { ABSENT };
        }
        state.histograms.finish(self.0, false, row, worker)
    }
}

pub(super) struct Means<'a, 'q>(pub(super) &'a Aggregation<'q>);

impl Fold<'_> for Means<'_, '_> {
    /// The floats of each step, as their sum and their number.
    type State = (Vec<(WideSum, u32)>, Histograms);
    type Output = ();

    const STEP_BYTES: usize = size_of::<(WideSum, u32)>();

    fn start(&self, steps: usize) -> Self::State {
        (vec![Default::default(); steps], Histograms::default())
    }

    fn add(
        &self,
        (floats, histograms): &mut Self::State,
        series: usize,
        row: &mut Row,
        _: &mut Worker<'_>,
    ) -> Result<()> {
        row.present_floats()
            .for_each(|(step, value)| floats[step] = (floats[step].0.plus(value.into()), floats[step].1 + 1));
        histograms.add(series, row);
        Ok(())
    }

    fn merge(&self, (floats, histograms): &mut Self::State, later: Self::State) -> Result<()> {
        floats.iter_mut().zip(later.0).for_each(|(own, (sum, count))| *own = (own.0.plus(sum), own.1 + count));
        histograms.merge(later.1);
        Ok(())
    }

    fn grown_bytes(&self, state: &Self::State) -> usize {
        state.1.bytes
    }

    fn finish(
        &self,
        (floats, histograms): Self::State,
        _: usize,
        row: &mut Row,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        for (value, (sum, count)) in row.floats.iter_mut().zip(floats) {
            *value = if count > 0 { sum.divided_by(count.into()) } else { ABSENT };
        }
        histograms.finish(self.0, true, row, worker)
    }
}

pub(super) struct Counts {
    /// As `group` does.
    pub(super) gives_one: bool,
}

impl Fold<'_> for Counts {
    type State = Vec<u32>;
    type Output = ();

    const STEP_BYTES: usize = size_of::<u32>();

    fn start(&self, steps: usize) -> Vec<u32> {
        vec![0; steps]
    }

    fn add(&self, counts: &mut Vec<u32>, _: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        counts.iter_mut().zip(&row.floats).for_each(|(count, &value)| *count += u32::from(is_present(value)));
        row.histograms().for_each(|(step, _)| counts[step] += 1);
        Ok(())
    }

    fn merge(&self, counts: &mut Vec<u32>, later: Vec<u32>) -> Result<()> {
        counts.iter_mut().zip(later).for_each(|(count, other)| *count += other);
        Ok(())
    }

    fn finish(&self, counts: Vec<u32>, _: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        for (value, count) in row.floats.iter_mut().zip(counts).filter(|step| step.1 > 0) {
            *value = if self.gives_one { 1.0 } else { count.into() };
        }
        Ok(())
    }
}

/// The float of each step, or NaN where there is none or a second one.
pub(super) struct OnlyFloat;

impl OnlyFloat {
    fn include(found: &mut [f64], others: &[f64]) {
        for (found, &other) in found.iter_mut().zip(others).filter(|step| is_present(*step.1)) {
            *found = if is_present(*found) { f64::NAN } else { other };
        }
    }
}

impl Fold<'_> for OnlyFloat {
    type State = Vec<f64>;
    type Output = Vec<f64>;

    const STEP_BYTES: usize = size_of::<f64>();

    fn start(&self, steps: usize) -> Vec<f64> {
        vec![ABSENT; steps]
    }

    fn add(&self, found: &mut Vec<f64>, _: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        Self::include(found, &row.floats);
        Ok(())
    }

    fn merge(&self, found: &mut Vec<f64>, later: Vec<f64>) -> Result<()> {
        Self::include(found, &later);
        Ok(())
    }

    fn finish(&self, found: Vec<f64>, _: usize, _: &mut Row, _: &mut Worker<'_>) -> Result<Vec<f64>> {
        Ok(found.into_iter().map(|value| if is_present(value) { value } else { f64::NAN }).collect())
    }
}
