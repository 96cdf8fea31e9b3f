//! A storage in memory, and ways to ask it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tenantstore_chunks::{Columns, STALE_NAN_BITS, Sample, TimeRange};
use tenantstore_matcher::Matcher;
use tenantstore_promql::syntax::{Features, parse};
use tenantstore_promql::*;

pub const STALE: f64 = f64::from_bits(STALE_NAN_BITS);

pub struct Memory {
    pub series: Vec<(Labels, Vec<(i64, f64)>)>,
    pub limit_bytes: usize,
    /// The query is stopped at the check after these.
    pub checks_left: AtomicUsize,
    pub reads: AtomicUsize,
}

impl Memory {
    pub fn new() -> Self {
        Self { series: Vec::new(), limit_bytes: 1 << 30, checks_left: usize::MAX.into(), reads: 0.into() }
    }

    /// `labels` are written like `up,job=api`.
    pub fn add(&mut self, labels: &str, samples: impl IntoIterator<Item = (i64, f64)>) {
        let labels = labels.split(',').map(|label| label.split_once('=').unwrap_or((METRIC_NAME, label)));
        self.series.push((labels.collect(), samples.into_iter().collect()));
    }

    pub fn try_ask(&self, text: &str, timing: Timing) -> Result<Answer, Error> {
        query(text, timing).evaluate(self)
    }

    pub fn ask(&self, text: &str, timing: Timing) -> Vec<Series> {
        series_of(self.try_ask(text, timing).unwrap_or_else(|error| panic!("{text}: {error}")))
    }
}

pub fn query(text: &str, timing: Timing) -> Query {
    let options = Options { replica_labels: vec!["replica".into()], ..Options::default() };
    Query::new(text, parse(text, Features::ALL).unwrap(), timing, options).unwrap()
}

pub fn series_of(answer: Answer) -> Vec<Series> {
    match answer.value {
        Value::Vector(series) | Value::Matrix(series) => series,
        other => panic!("{other:?} has no series"),
    }
}

pub fn at(seconds: i64) -> Timing {
    Timing::Instant { time_ms: seconds * 1000 }
}

pub fn between(start: i64, end: i64, step: i64) -> Timing {
    Timing::Range { start_ms: start * 1000, end_ms: end * 1000, step_ms: step * 1000 }
}

struct Matches<'m>(&'m Memory, Vec<usize>);

impl Storage for Memory {
    fn select(&self, matchers: &[Matcher], _: TimeRange, order: Order) -> Result<Box<dyn Selection + '_>, Error> {
        let passes =
            |&series: &usize| matchers.iter().all(|matcher| matcher.matches(self.series[series].0.get(matcher.name())));
        let mut positions = Vec::from_iter((0..self.series.len()).filter(passes));
        if order == Order::ByLabels {
            positions.sort_by_key(|&series| &self.series[series].0);
        }
        Ok(Box::new(Matches(self, positions)))
    }

    fn may_have_label(&self, name: &str) -> bool {
        self.series.iter().any(|series| !series.0.get(name).is_empty())
    }

    fn reserve(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.limit_bytes { Ok(()) } else { Err(Error::Storage("no memory".into())) }
    }

    fn check(&self) -> Result<(), Error> {
        let left = self.checks_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        left.map(drop).map_err(|_| Error::Storage("stopped".into()))
    }
}

impl Matches<'_> {
    fn read(&self, series: usize, range: TimeRange, most: usize, out: &mut Columns) -> Result<(), Error> {
        let all = &self.0.series[self.1[series]].1;
        let within = &all[all.partition_point(|sample| sample.0 < range.min_ms)
            ..all.partition_point(|sample| sample.0 <= range.max_ms)];
        self.0.reads.fetch_add(1, Relaxed);
        out.clear();
        within[within.len().saturating_sub(most)..]
            .iter()
            .for_each(|&(time_ms, value)| out.push(Sample::float(time_ms, value)));
        Ok(())
    }
}

impl Selection for Matches<'_> {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn labels(&self, series: usize) -> Result<Labels, Error> {
        Ok(self.0.series[self.1[series]].0.clone())
    }

    fn samples(&self, series: usize, range: TimeRange, _: &mut Scratch, out: &mut Columns) -> Result<(), Error> {
        self.read(series, range, usize::MAX, out)
    }

    fn last_sample(&self, series: usize, range: TimeRange, _: &mut Scratch, out: &mut Columns) -> Result<(), Error> {
        self.read(series, range, 1, out)
    }
}
