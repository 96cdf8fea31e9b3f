//! Series with resets, gaps, stale markers, NaN, infinities and every kind of histogram.
//!
//! Numbers are small multiples of a power of two, so that their sums do not depend on the order of adding.

use fastrand::Rng;
use tenantstore_e2e::messages::{BucketSpan, Histogram, HistogramCount, TimeSeries, ZeroCount};

use crate::fixtures::{MINUTE, STALE, histogram};
use crate::promql::panel::MIDNIGHT_MS;
use crate::traffic::CUSTOM_SCHEMA;

pub const START_MS: i64 = MIDNIGHT_MS - 15 * MINUTE;
pub const END_MS: i64 = START_MS + 50 * MINUTE;
const SCRAPE_MS: i64 = 15_000;
const CLASSIC_BOUNDS: [&str; 5] = ["0.25", "1", "2.5", "10", "+Inf"];
const CUSTOM_BOUNDS: [f64; 4] = [0.25, 1.0, 2.5, 10.0];

const TARGETS: [&[(&str, &str)]; 5] = [
    &[("kiln", "a"), ("site", "north")],
    &[("kiln", "b"), ("site", "north")],
    &[("kiln", "a"), ("site", "south")],
    &[("kiln", "c10"), ("site", "south")],
    &[("kiln", "c9")],
];

const METRICS: [(&str, Kind); 10] = [
    ("firings_total", Kind::Counter),
    ("heat", Kind::Gauge),
    ("doors", Kind::Steps),
    ("odd", Kind::Odd),
    ("delay_bucket", Kind::Classic),
    ("wait", Kind::Exponential),
    ("trip", Kind::FloatCounts),
    ("size", Kind::Custom),
    ("queue", Kind::GaugeHistogram),
    ("mixed", Kind::Mixed),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Counter,
    /// No two series ever have the same value.
    Gauge,
    /// Small whole numbers that seldom change.
    Steps,
    /// NaN, infinities and zeros among the numbers.
    Odd,
    Classic,
    Exponential,
    /// With negative buckets and a zero bucket.
    FloatCounts,
    Custom,
    GaugeHistogram,
    /// Floats and histograms in turn.
    Mixed,
}

struct Source {
    labels: Vec<(&'static str, &'static str)>,
    kind: Kind,
    target: usize,
    /// The scrapes that it is still away for.
    away: u8,
    number: f64,
    buckets: Vec<i64>,
    schema: i32,
    is_float: bool,
}

/// The samples of each scrape.
pub fn rounds(rng: &mut Rng) -> Vec<Vec<TimeSeries>> {
    let mut sources = Vec::new();
    for (name, kind) in METRICS {
        for (target, labels) in TARGETS.into_iter().enumerate() {
            let labels = [&[("__name__", name)], labels].concat();
            let (away, schema, is_float) = (rng.u8(..40).saturating_sub(25), rng.i32(0..3), rng.bool());
            let buckets = if kind == Kind::Classic { vec![0; 5] } else { vec![1 << 18, 0, 3] };
            sources.push(Source { labels, kind, target, away, number: 0.0, buckets, schema, is_float });
        }
    }
    let round = |time_ms| sources.iter_mut().flat_map(|source| source.scrape(rng, time_ms)).collect();
    (START_MS..END_MS).step_by(SCRAPE_MS as usize).map(round).collect()
}

impl Source {
    fn scrape(&mut self, rng: &mut Rng, time_ms: i64) -> Vec<TimeSeries> {
        let time_ms = time_ms + [0, 0, 4_321, rng.i64(0..40), rng.i64(0..SCRAPE_MS)][self.target];
        let leaves = self.away == 0 && rng.u8(..40) == 0;
        if leaves {
            self.away = rng.choice([1, 1, 2, 5, 19, 20, 30]).unwrap();
        }
        let is_stale = leaves && rng.bool();
        if self.away > 0 {
            self.away -= 1;
            if !is_stale {
                return Vec::new();
            }
        }
        let value = match self.kind {
            Kind::Classic => return self.classic(rng, time_ms, is_stale),
            _ if is_stale => STALE,
            _ => match self.float(rng) {
                Some(value) => value,
                None => {
                    let histogram = self.native(rng, time_ms);
                    return vec![TimeSeries::histograms(&self.labels, [histogram])];
                }
            },
        };
        vec![TimeSeries::floats(&self.labels, [(time_ms, value)])]
    }

    fn float(&mut self, rng: &mut Rng) -> Option<f64> {
        let eighths = f64::from(rng.i16(-400..400)) / 8.0;
        self.is_float ^= rng.u8(..25) == 0;
        self.number = match self.kind {
            Kind::Mixed if !self.is_float => return None,
            Kind::Counter | Kind::Mixed if rng.u8(..30) == 0 => f64::from(rng.u8(..3)),
            Kind::Counter | Kind::Mixed => self.number + eighths.max(0.0),
            Kind::Gauge => eighths + self.target as f64 / 64.0,
            Kind::Steps if rng.u8(..6) == 0 => f64::from(rng.u8(..4)),
            Kind::Steps => self.number,
            Kind::Odd if rng.u8(..4) == 0 => rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0])?,
            Kind::Odd if rng.bool() => eighths,
            Kind::Odd => self.number,
            _ => return None,
        };
        Some(self.number)
    }

    /// Now and then a bucket is missing, or lags behind the one below it.
    fn classic(&mut self, rng: &mut Rng, time_ms: i64, is_stale: bool) -> Vec<TimeSeries> {
        if rng.u8(..50) == 0 {
            self.buckets.fill(0);
        }
        let (mut all, mut count) = (Vec::new(), 0);
        for (bound, bucket) in CLASSIC_BOUNDS.into_iter().zip(&mut self.buckets) {
            *bucket += rng.i64(0..5);
            count += *bucket;
            let mut labels = [&self.labels[..], &[("le", bound)]].concat();
            labels.sort();
            // Without the first bucket, the bounds of `histogram_fraction` would meet a fault of Prometheus 3.5.
            let may_miss = bound != CLASSIC_BOUNDS[0];
            let value = if is_stale || (may_miss && rng.u8(..150) == 0) { STALE } else { count as f64 };
            all.extend((!may_miss || rng.u8(..80) > 0).then(|| TimeSeries::floats(&labels, [(time_ms, value)])));
        }
        all
    }

    fn native(&mut self, rng: &mut Rng, time_ms: i64) -> Histogram {
        match rng.u8(..60) {
            // A reset keeps a quarter of the first bucket. Prometheus 3.5 extrapolates a count that starts near zero
            // to below it.
            0 if self.buckets[0] > 1 << 13 => {
                (self.buckets, self.schema) = (vec![self.buckets[0] / 4, 1], rng.i32(0..3))
            }
            1..4 if self.buckets.len() < 5 => self.buckets.push(1),
            4..10 => {}
            _ => self.buckets.iter_mut().for_each(|count| *count += rng.i64(0..4)),
        }
        let counter = Histogram { schema: self.schema, ..histogram(time_ms, &self.buckets) };
        let custom = || Histogram { schema: CUSTOM_SCHEMA, custom_values: CUSTOM_BOUNDS.to_vec(), ..counter.clone() };
        match self.kind {
            Kind::Custom => custom(),
            Kind::Mixed if self.target == 0 => custom(),
            Kind::GaugeHistogram => {
                let buckets = [rng.i64(0..9), rng.i64(0..9), rng.i64(0..2), rng.i64(0..30)];
                Histogram { reset_hint: 3, schema: rng.i32(-1..2), ..histogram(time_ms, &buckets) }
            }
            Kind::FloatCounts => {
                let halves = Vec::from_iter(self.buckets.iter().map(|count| *count as f64 / 2.0));
                Histogram {
                    count: Some(HistogramCount::Float(1.5 * counter.sum + halves[1])),
                    zero_count: Some(ZeroCount::Float(halves[1])),
                    zero_threshold: [0.001, 0.125][self.target % 2],
                    negative_spans: vec![BucketSpan { offset: -2, length: halves.len() as u32 }],
                    negative_counts: halves.iter().map(|count| count / 2.0).collect(),
                    positive_counts: halves,
                    positive_deltas: Vec::new(),
                    ..counter
                }
            }
            _ => counter,
        }
    }
}
