//! `quantile`. It is the one aggregation that needs all series of a group at once.

use super::Aggregation;
use crate::error::Result;
use crate::eval::annotations::Note;
use crate::eval::context::Worker;
use crate::eval::fold::Fold;
use crate::eval::row::{Row, StoredRow, is_present};
use crate::statistics::{max_of_numbers, min_of_numbers, quantile};

pub(super) struct Quantiles<'a, 'q> {
    aggregation: &'a Aggregation<'q>,
    /// At each step.
    q: &'a [f64],
}

impl<'a, 'q> Quantiles<'a, 'q> {
    pub(super) fn new(aggregation: &'a Aggregation<'q>, q: &'a [f64]) -> Self {
        let extreme = |pick: fn(f64, f64) -> f64| q.iter().copied().reduce(pick);
        let worst = [
            q.iter().copied().find(|q| q.is_nan()),
            extreme(max_of_numbers).filter(|&q| q > 1.0),
            extreme(min_of_numbers).filter(|&q| q < 0.0),
        ];
        for note in worst.into_iter().flatten().filter_map(Note::if_invalid_quantile) {
            aggregation.context.note(note, aggregation.parameter_span());
        }
        Self { aggregation, q }
    }
}

impl<'q> Fold<'q> for Quantiles<'_, 'q> {
    type State = Vec<StoredRow<'q>>;
    type Output = ();

    const STEP_BYTES: usize = 0;

    fn start(&self, _: usize) -> Self::State {
        Vec::new()
    }

    fn add(&self, rows: &mut Self::State, _: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<()> {
        self.aggregation.ignore_histograms(row, self.aggregation.input_span(), worker);
        row.drop_histograms();
        rows.push(worker.context.store(row)?);
        Ok(())
    }

    fn merge(&self, rows: &mut Self::State, later: Self::State) -> Result<()> {
        rows.extend(later);
        Ok(())
    }

    fn grown_bytes(&self, rows: &Self::State) -> usize {
        (rows.capacity() - rows.len()) * size_of::<StoredRow<'_>>() + rows.len() * size_of::<f64>()
    }

    fn finish(&self, rows: Self::State, _: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<()> {
        let mut values = Vec::with_capacity(rows.len());
        for (step, result) in row.floats.iter_mut().enumerate() {
            worker.count_work(rows.len())?;
            values.clear();
            values.extend(rows.iter().map(|row| row.float(step)).filter(|&value| is_present(value)));
            if !values.is_empty() {
                *result = quantile(self.q[step], &mut values);
            }
        }
        Ok(())
    }
}
