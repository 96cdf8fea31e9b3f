//! Native histograms, and their conversion to and from the form that the engine stores.

use prost::{Message, Oneof};
use tenantstore_chunks::{self as chunks, Buckets, Count, CountKind, ResetHint, Span};

/// In the order of their numbers.
const HINTS: [ResetHint; 4] = [ResetHint::Unknown, ResetHint::Reset, ResetHint::NoReset, ResetHint::Gauge];

/// A histogram sample, in either version.
#[derive(Clone, PartialEq, Message)]
pub struct Histogram {
    /// Decides whether the deltas or the float counts apply.
    #[prost(oneof = "HistogramCount", tags = "1, 2")]
    pub count: Option<HistogramCount>,
    #[prost(double, tag = "3")]
    pub sum: f64,
    #[prost(sint32, tag = "4")]
    pub schema: i32,
    #[prost(double, tag = "5")]
    pub zero_threshold: f64,
    #[prost(oneof = "ZeroCount", tags = "6, 7")]
    pub zero_count: Option<ZeroCount>,
    #[prost(message, repeated, tag = "8")]
    pub negative_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = "9")]
    pub negative_deltas: Vec<i64>,
    #[prost(double, repeated, tag = "10")]
    pub negative_counts: Vec<f64>,
    #[prost(message, repeated, tag = "11")]
    pub positive_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = "12")]
    pub positive_deltas: Vec<i64>,
    #[prost(double, repeated, tag = "13")]
    pub positive_counts: Vec<f64>,
    /// 0 unknown, 1 reset, 2 no reset, 3 gauge.
    #[prost(int32, tag = "14")]
    pub reset_hint: i32,
    #[prost(int64, tag = "15")]
    pub timestamp: i64,
    #[prost(double, repeated, tag = "16")]
    pub custom_values: Vec<f64>,
    /// Has a meaning in 2.0 only.
    #[prost(int64, tag = "17")]
    pub start_timestamp: i64,
}

/// The number of observations.
#[derive(Clone, Copy, PartialEq, Oneof)]
pub enum HistogramCount {
    #[prost(uint64, tag = "1")]
    Integer(u64),
    #[prost(double, tag = "2")]
    Float(f64),
}

/// The observations in the zero bucket.
#[derive(Clone, Copy, PartialEq, Oneof)]
pub enum ZeroCount {
    #[prost(uint64, tag = "6")]
    Integer(u64),
    #[prost(double, tag = "7")]
    Float(f64),
}

/// A run of adjacent buckets.
#[derive(Clone, PartialEq, Message)]
pub struct BucketSpan {
    #[prost(sint32, tag = "1")]
    pub offset: i32,
    #[prost(uint32, tag = "2")]
    pub length: u32,
}

impl Histogram {
    /// The message for a stored histogram.
    pub fn from_model(timestamp: i64, model: &chunks::Histogram) -> Self {
        let spans = |side: &Buckets| {
            side.spans.iter().map(|span| BucketSpan { offset: span.offset, length: span.length }).collect()
        };
        let mut message = Self {
            sum: model.sum,
            schema: model.schema,
            zero_threshold: model.zero_threshold,
            negative_spans: spans(&model.negative),
            positive_spans: spans(&model.positive),
            reset_hint: HINTS.iter().take_while(|hint| **hint != model.hint).count() as i32,
            timestamp,
            custom_values: model.custom_bounds.clone(),
            ..Self::default()
        };
        if model.kind == CountKind::Float {
            let counts = |side: &Buckets| side.counts.iter().map(|count| count.as_float()).collect();
            message.count = Some(HistogramCount::Float(model.count.as_float()));
            message.zero_count = Some(ZeroCount::Float(model.zero_count.as_float()));
            message.negative_counts = counts(&model.negative);
            message.positive_counts = counts(&model.positive);
        } else {
            let deltas = |side: &Buckets| {
                let counts = side.counts.iter().map(|count| count.as_integer().cast_signed());
                let previous = [0].into_iter().chain(counts.clone());
                counts.zip(previous).map(|(count, previous)| count.wrapping_sub(previous)).collect()
            };
            message.count = Some(HistogramCount::Integer(model.count.as_integer()));
            message.zero_count = Some(ZeroCount::Integer(model.zero_count.as_integer()));
            message.negative_deltas = deltas(&model.negative);
            message.positive_deltas = deltas(&model.positive);
        }
        message
    }

    /// The histogram as the engine takes it, without validation.
    pub fn to_model(&self) -> chunks::Histogram {
        let (kind, count) = match self.count {
            Some(HistogramCount::Float(count)) => (CountKind::Float, Count::float(count)),
            Some(HistogramCount::Integer(count)) => (CountKind::Integer, Count::integer(count)),
            None => (CountKind::Integer, Count::integer(0)),
        };
        let side = |spans: &[BucketSpan], deltas: &[i64], floats: &[f64]| {
            let mut running = 0_u64;
            let absolute = |delta: &i64| {
                running = running.wrapping_add_signed(*delta);
                Count::integer(running)
            };
            Buckets {
                spans: spans.iter().map(|span| Span { offset: span.offset, length: span.length }).collect(),
                counts: match kind {
                    CountKind::Integer => deltas.iter().map(absolute).collect(),
                    CountKind::Float => floats.iter().copied().map(Count::float).collect(),
                },
            }
        };
        chunks::Histogram {
            kind,
            hint: HINTS.get(self.reset_hint as usize).copied().unwrap_or(ResetHint::Unknown),
            schema: self.schema,
            zero_threshold: self.zero_threshold,
            zero_count: match (kind, self.zero_count) {
                (CountKind::Integer, Some(ZeroCount::Integer(count))) => Count::integer(count),
                (CountKind::Float, Some(ZeroCount::Float(count))) => Count::float(count),
                _ => Count::integer(0),
            },
            count,
            sum: self.sum,
            positive: side(&self.positive_spans, &self.positive_deltas, &self.positive_counts),
            negative: side(&self.negative_spans, &self.negative_deltas, &self.negative_counts),
            custom_bounds: self.custom_values.clone(),
        }
    }
}
