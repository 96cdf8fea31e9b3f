//! `topk`, `bottomk`, `limitk` and `limit_ratio`, which pick some of the series at each step.

use super::Aggregation;
use crate::error::{Error, Result};
use crate::eval::annotations::Note;
use crate::eval::context::Worker;
use crate::eval::fold::{Fold, fold_groups};
use crate::eval::memory::Held;
use crate::eval::row::{Row, Sample, StoredSeries};
use crate::eval::vector::{BoxedVector, Table, map_rows};
use crate::labels::Labels;
use crate::statistics::{max_or_nan, min_or_nan, nan_first};
use crate::syntax::Aggregator;
use crate::syntax::Float;
use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// A heap has room for up to four times its entries, and they are copied once more at the end.
const PLACE_BYTES: usize = 6 * size_of::<Candidate>();

/// A sample that competes for a place. The worst is the greatest.
struct Candidate {
    /// Higher is better, and NaN is worst. Of equal ones, the earlier series wins.
    score: f64,
    series: u32,
    sample: Sample,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        nan_first(other.score, self.score).then(self.series.cmp(&other.series))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

struct Places {
    winners: Vec<BinaryHeap<Candidate>>,
    /// At each step the score that a later series must beat, or NaN if it has to be compared in full.
    bars: Vec<f64>,
    bytes: usize,
}

impl Places {
    fn offer(&mut self, step: usize, places: usize, candidate: Candidate) {
        let winners = &mut self.winners[step];
        if winners.len() < places {
            let histogram_bytes =
                if let Sample::Histogram(histogram) = &candidate.sample { histogram.bytes() } else { 0 };
            self.bytes += PLACE_BYTES + histogram_bytes;
            winners.push(candidate);
        } else if let Some(mut worst) = winners.peek_mut().filter(|worst| candidate < **worst) {
            *worst = candidate;
        }
        self.bars[step] = winners.peek().filter(|_| winners.len() == places).map_or(f64::NAN, |worst| worst.score);
    }
}

struct FirstK<'a, 'q> {
    aggregation: &'a Aggregation<'q>,
    /// At each step.
    k: &'a [f64],
}

impl<'q> Fold<'q> for FirstK<'_, 'q> {
    type State = Places;
    /// In the order in which they first have a place, and then by that place.
    type Output = Vec<StoredSeries<'q>>;

    const STEP_BYTES: usize = size_of::<BinaryHeap<Candidate>>() + size_of::<f64>();
    const GROWTH_BYTES: usize = PLACE_BYTES;

    fn start(&self, steps: usize) -> Places {
        Places { winners: (0..steps).map(|_| BinaryHeap::new()).collect(), bars: vec![f64::NAN; steps], bytes: 0 }
    }

    fn add(&self, places: &mut Places, series: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<()> {
        let (op, series) = (self.aggregation.syntax.op, series as u32);
        if op == Aggregator::Limitk {
            for (step, sample) in (0..row.steps()).filter_map(|step| Some((step, row.get(step)?))) {
                places.offer(step, self.k[step] as usize, Candidate { score: 0.0, series, sample });
            }
            return Ok(());
        }
        self.aggregation.ignore_histograms(row, self.aggregation.span, worker);
        for (step, value) in row.present_floats() {
            let score = if op == Aggregator::Topk { value } else { -value };
            if score.partial_cmp(&places.bars[step]).is_none_or(Ordering::is_gt) {
                places.offer(step, self.k[step] as usize, Candidate { score, series, sample: value.into() });
            }
        }
        Ok(())
    }

    fn merge(&self, places: &mut Places, later: Places) -> Result<()> {
        for (step, winners) in later.winners.into_iter().enumerate() {
            winners.into_iter().for_each(|candidate| places.offer(step, self.k[step] as usize, candidate));
        }
        Ok(())
    }

    fn grown_bytes(&self, places: &Places) -> usize {
        places.bytes
    }

    fn finish(&self, places: Places, _: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<Self::Output> {
        let steps = places.winners.into_iter().enumerate();
        let mut wins =
            Vec::from_iter(steps.flat_map(|(step, winners)| winners.into_iter().map(move |winner| (step, winner))));
        wins.sort_unstable_by_key(|(step, winner)| (winner.series, *step));
        let mut series = Vec::from_iter(wins.chunk_by(|a, b| a.1.series == b.1.series));
        series.sort_unstable_by_key(|wins| &wins[0]);
        let finish = |wins: &[(usize, Candidate)]| {
            worker.count_work(row.steps())?;
            row.reset(row.steps());
            wins.iter().for_each(|(step, winner)| row.set(*step, Some(winner.sample.clone())));
            worker.context.store_series(self.aggregation.input.labels(wins[0].1.series as usize)?, row)
        };
        series.into_iter().map(finish).collect()
    }
}

/// The lowest and the highest value of a parameter. They are NaN if any is.
fn extremes(parameter: &[f64]) -> (f64, f64) {
    parameter.iter().fold((f64::MAX, f64::MIN), |(min, max), &value| (min_or_nan(min, value), max_or_nan(max, value)))
}

pub(super) fn first_k<'q>(aggregation: &Aggregation<'q>, k: &[f64]) -> Result<Table<'q>> {
    let &Aggregation { context, ref input, ref members, steps, .. } = aggregation;
    let (mut table, (min, max)) = (Table::new(context), extremes(k));
    let beyond =
        |value, verb| Err(Error::execution(format_args!("Scalar value {} {verb} int64", Float::compact(value))));
    if max < 1.0 {
        return input.drain(context, steps, |_| true).map(|()| table);
    } else if k.iter().any(|k| k.is_nan()) {
        return Err(Error::execution("Parameter value is NaN"));
    } else if min <= i64::MIN as f64 {
        return beyond(min, "underflows");
    } else if max >= (i64::MAX as f64).next_down() {
        return beyond(max, "overflows");
    }
    fold_groups(context, &**input, steps, members, &FirstK { aggregation, k }, |_, winners| {
        winners.into_iter().try_for_each(|series| table.push(series))
    })?;
    Ok(table)
}

/// Where a series falls between 0 and 1. It is Prometheus's hash of the labels, so both pick the same series.
fn lot_of(labels: &Labels) -> f64 {
    let mut hasher = xxhash_rust::xxh64::Xxh64::new(0);
    for text in labels.iter().flat_map(|(name, value)| [name, value]) {
        match text.len() as u32 {
            length @ ..255 => hasher.update(&[length as u8]),
            length => hasher.update(&(length << 8 | 255).to_le_bytes()),
        }
        hasher.update(text.as_bytes());
    }
    hasher.digest() as f64 / u64::MAX as f64
}

/// A negative ratio picks the series that the rest up to 1 leaves.
pub(super) fn by_ratio<'q>(aggregation: Aggregation<'q>, ratios: Held<'q, Vec<f64>>) -> Result<BoxedVector<'q>> {
    if ratios.iter().any(|ratio| ratio.is_nan()) {
        return Err(Error::execution("Ratio value is NaN"));
    }
    let (min, max) = extremes(&ratios);
    for ratio in [Some(max).filter(|&max| max > 1.0), Some(min).filter(|&min| min < -1.0)].into_iter().flatten() {
        aggregation.context.note(Note::InvalidRatio(ratio), aggregation.parameter_span());
    }
    Ok(map_rows(aggregation.input, move |row, _, input, series| {
        let lot = lot_of(&input.labels(series)?);
        row.retain(|step| if ratios[step] < 0.0 { lot >= 1.0 + ratios[step] } else { lot < ratios[step] });
        Ok(())
    }))
}
