//! Seeded random writes and selectors.
//!
//! It keeps clear of what Prometheus leaves open or does otherwise. No request holds two samples of a series, no late
//! sample has a timestamp that is taken, and no histogram is invalid, for which 3.5 drops the whole request.

use fastrand::Rng;
use tenantstore_chunks::STALE_NAN_BITS;
use tenantstore_e2e::messages::{
    BucketSpan, Histogram, HistogramCount, LabelMatcher, TimeSeries, WriteRequest, ZeroCount,
};

use crate::fixtures::{MINUTE, histogram};

pub const STEPS: i64 = 300;
pub const STEP_MS: i64 = 8_000;
const SERIES: usize = 40;

pub const CUSTOM_SCHEMA: i32 = -53;
pub const CUSTOM_BOUNDS: [f64; 8] = [-1.0, 0.0, 0.005, 1.0 / 3.0, 2.5, 60.0, 1e6, 1e300];

pub const NAMES: [&str; 4] = ["__name__", "kiln", "site", "窯.zone"];
const VALUES: [&str; 12] =
    ["north", "North", "northeast", "south", "a.b", "a+b", "a\nb", "7", "٣", "été", "ÉTÉ", "{a}"];
const PATTERNS: [&str; 24] = [
    "",
    ".*",
    ".+",
    "north",
    "north|south|",
    "north.*",
    ".*th",
    ".*or.*",
    "(?i)north",
    "(?i:NORTH.*|été)",
    "a.b",
    r"a\.b",
    r"\Qa+b\E",
    "(?-s:a.b)",
    r"\d",
    r"\pN",
    r"\w+",
    r"[^\W\d]{5}",
    "[[:upper:]].*",
    "{a}",
    r".*\s.*",
    "^south$",
    "m[0-2]",
    ".{3}",
];

#[derive(Clone, Copy)]
enum Kind {
    Float,
    Integer,
    FloatCounts,
    Gauge,
    CustomBuckets,
}

const KINDS: [Kind; 7] =
    [Kind::Float, Kind::Float, Kind::Float, Kind::Integer, Kind::FloatCounts, Kind::Gauge, Kind::CustomBuckets];

struct Source {
    labels: Vec<(&'static str, &'static str)>,
    kind: Kind,
    switches_kind: bool,
    schema: i32,
    buckets: Vec<i64>,
    /// Samples that have been taken, and wait to be sent late.
    delayed: Vec<TimeSeries>,
}

impl Source {
    fn sample(&mut self, rng: &mut Rng, time_ms: i64) -> TimeSeries {
        if self.switches_kind && rng.u8(..20) == 0 {
            self.kind = rng.choice(KINDS).unwrap();
        }
        match rng.u8(..60) {
            0 => (self.buckets, self.schema) = (vec![1], rng.i32(-1..3)),
            1 => self.buckets.fill(1),
            2..6 if self.buckets.len() < 9 => self.buckets.push(0),
            6 => return TimeSeries::floats(&self.labels, [(time_ms, f64::from_bits(STALE_NAN_BITS))]),
            _ => self.buckets.iter_mut().for_each(|count| *count += rng.i64(0..4)),
        }
        let counter = Histogram { schema: self.schema, ..histogram(time_ms, &self.buckets) };
        let histogram = match self.kind {
            Kind::Float => {
                let odd = [f64::INFINITY, f64::NAN, 0.0, rng.f64() * 1e9, -rng.f64()];
                let value = if rng.u8(..5) == 0 { rng.choice(odd).unwrap() } else { counter.sum };
                return TimeSeries::floats(&self.labels, [(time_ms, value)]);
            }
            Kind::Integer => counter,
            Kind::Gauge => Histogram { reset_hint: 3, ..histogram(time_ms, &[rng.i64(0..9), rng.i64(0..9), 1]) },
            Kind::CustomBuckets => {
                Histogram { schema: CUSTOM_SCHEMA, custom_values: CUSTOM_BOUNDS.to_vec(), ..counter }
            }
            Kind::FloatCounts => Histogram {
                count: Some(HistogramCount::Float(counter.sum + 1.5)),
                zero_count: Some(ZeroCount::Float(0.5)),
                zero_threshold: 0.001,
                positive_counts: self.buckets.iter().map(|count| *count as f64 / 2.0).collect(),
                positive_deltas: Vec::new(),
                negative_spans: vec![BucketSpan { offset: -2, length: 1 }],
                negative_counts: vec![1.0],
                ..counter
            },
        };
        TimeSeries::histograms(&self.labels, [histogram])
    }

    /// What the series sends at one step, if anything.
    fn entry(&mut self, rng: &mut Rng, time_ms: i64, first: bool) -> Option<TimeSeries> {
        let time_ms = time_ms + rng.i64(0..50);
        let sample = self.sample(rng, time_ms);
        match if first { u16::MAX } else { rng.u16(..1000) } {
            0..150 => {
                self.delayed.push(sample);
                None
            }
            150..300 if !self.delayed.is_empty() => Some(self.delayed.swap_remove(rng.usize(..self.delayed.len()))),
            300 => Some(TimeSeries::floats(&self.labels, [(time_ms - 120 * MINUTE, 1.0)])),
            _ => Some(sample),
        }
    }
}

/// One request per step: floats, histograms, changes of type, late samples, and a few that are too old.
pub fn requests(rng: &mut Rng, start_ms: i64) -> Vec<WriteRequest> {
    let mut sources: Vec<Source> = Vec::new();
    while sources.len() < SERIES {
        let mut labels = vec![(NAMES[0], rng.choice(["m0", "m1", "m2", "m.3"]).unwrap())];
        // Each of the other labels is missing from half of the series.
        labels.extend(NAMES[1..].iter().filter_map(|name| Some((*name, *VALUES.get(rng.usize(..2 * VALUES.len()))?))));
        if sources.iter().all(|source| source.labels != labels) {
            let (kind, switches_kind) = (rng.choice(KINDS).unwrap(), rng.u8(..3) == 0);
            sources.push(Source { labels, kind, switches_kind, schema: 0, buckets: vec![1, 2], delayed: Vec::new() });
        }
    }
    let request = |step| {
        WriteRequest::new(
            sources.iter_mut().filter_map(|source| source.entry(rng, start_ms + step * STEP_MS, step == 0)),
        )
    };
    (0..STEPS).map(request).collect()
}

/// One to three matchers of any kind, also on a label that no series has.
pub fn matchers(rng: &mut Rng) -> Vec<LabelMatcher> {
    let count = rng.choice([1, 1, 2, 3]).unwrap();
    let matcher = |_| {
        let name = if rng.u8(..10) == 0 { "absent" } else { rng.choice(NAMES).unwrap() };
        let (kind, value) = match rng.u8(..6) {
            0 => (rng.i32(0..2), ""),
            1 => (rng.i32(0..2), rng.choice(VALUES).unwrap()),
            _ => (rng.i32(2..4), rng.choice(PATTERNS).unwrap()),
        };
        LabelMatcher::new(kind, name, value)
    };
    (0..count).map(matcher).collect()
}
