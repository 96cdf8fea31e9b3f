//! Prometheus's protobuf format for scrapes: each `io.prometheus.client.MetricFamily` after its length.

use super::{Exposed, Kind, classic_buckets};
use prost::Message;
use tenantstore_promql::FloatHistogram;

/// Messages that follow each other read as one. So a family is written as its name and type, and then as one of these
/// for each series.
#[derive(Message)]
struct MetricFamily {
    #[prost(string, optional, tag = "1")]
    name: Option<String>,
    #[prost(int32, optional, tag = "3")]
    kind: Option<i32>,
    #[prost(message, optional, tag = "4")]
    metric: Option<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, optional, tag = "5")]
    untyped: Option<Untyped>,
    #[prost(int64, required, tag = "6")]
    timestamp_ms: i64,
    #[prost(message, optional, tag = "7")]
    histogram: Option<Histogram>,
}

#[derive(Message)]
struct Label {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Untyped {
    #[prost(double, required, tag = "1")]
    value: f64,
}

#[derive(Message)]
struct Histogram {
    #[prost(double, required, tag = "2")]
    sum: f64,
    #[prost(message, repeated, tag = "3")]
    classic_buckets: Vec<Bucket>,
    #[prost(double, required, tag = "4")]
    count: f64,
    #[prost(sint32, tag = "5")]
    schema: i32,
    #[prost(double, tag = "6")]
    zero_threshold: f64,
    #[prost(double, tag = "8")]
    zero_count: f64,
    #[prost(message, repeated, tag = "9")]
    negative_spans: Vec<Span>,
    #[prost(double, repeated, tag = "11")]
    negative_counts: Vec<f64>,
    #[prost(message, repeated, tag = "12")]
    positive_spans: Vec<Span>,
    #[prost(double, repeated, tag = "14")]
    positive_counts: Vec<f64>,
}

#[derive(Message)]
struct Bucket {
    #[prost(double, required, tag = "2")]
    upper_bound: f64,
    #[prost(double, required, tag = "4")]
    cumulative_count: f64,
}

#[derive(Message)]
struct Span {
    #[prost(sint32, required, tag = "1")]
    offset: i32,
    #[prost(uint32, required, tag = "2")]
    length: u32,
}

/// Begins the family of `first`, and of the `rest` that [`put_series`] is given after it.
pub(super) fn put_header<'s>(out: &mut Vec<u8>, first: &Exposed<'s>, rest: impl Iterator<Item = Exposed<'s>>) {
    let kind = match first.kind() {
        Kind::Float => 3,
        Kind::Histogram => 4,
        Kind::GaugeHistogram => 5,
    };
    let header = MetricFamily { name: Some(first.name().into_owned()), kind: Some(kind), metric: None };
    let series = part(first).encoded_len() + rest.map(|series| part(&series).encoded_len()).sum::<usize>();
    prost::encoding::encode_varint((header.encoded_len() + series) as u64, out);
    header.encode_raw(out);
}

pub(super) fn put_series(out: &mut Vec<u8>, series: &Exposed<'_>) {
    part(series).encode_raw(out);
}

fn part(series: &Exposed<'_>) -> MetricFamily {
    let metric = Metric {
        labels: series.labels().map(|(name, value)| Label { name: name.into(), value: value.into() }).collect(),
        untyped: (series.kind() == Kind::Float).then(|| Untyped { value: series.float() }),
        timestamp_ms: series.time_ms(),
        histogram: series.histogram().map(histogram),
    };
    MetricFamily { metric: Some(metric), ..MetricFamily::default() }
}

fn histogram(histogram: &FloatHistogram) -> Histogram {
    let totals = Histogram { sum: histogram.sum, count: histogram.count, ..Histogram::default() };
    if histogram.is_custom() {
        let bucket = |(upper_bound, cumulative_count)| Bucket { upper_bound, cumulative_count };
        return Histogram { classic_buckets: classic_buckets(histogram).map(bucket).collect(), ..totals };
    }
    let counts = |buckets: &[(i32, f64)]| buckets.iter().map(|bucket| bucket.1).collect();
    // A reader takes a histogram without observations for one of integers, which float counts would not fit.
    let [negative, positive] = [&histogram.negative, &histogram.positive]
        .map(|buckets| Vec::from_iter(buckets.iter().copied().filter(|bucket| bucket.1 != 0.0)));
    let mut positive_spans = spans(&positive);
    // Without any span, a reader could take it for a classic histogram.
    if positive_spans.is_empty() && negative.is_empty() {
        positive_spans.push(Span::default());
    }
    Histogram {
        schema: histogram.schema,
        zero_threshold: histogram.zero_threshold,
        zero_count: histogram.zero_count,
        negative_spans: spans(&negative),
        negative_counts: counts(&negative),
        positive_spans,
        positive_counts: counts(&positive),
        ..totals
    }
}

/// Each span is a run of neighbouring indexes, at an offset from the end of the one before.
fn spans(buckets: &[(i32, f64)]) -> Vec<Span> {
    let mut end = 0_i32;
    let span = |run: &[(i32, f64)]| {
        let offset = run[0].0.wrapping_sub(end);
        end = run[0].0.wrapping_add(run.len() as i32);
        Span { offset, length: run.len() as u32 }
    };
    buckets.chunk_by(|a, b| a.0.wrapping_add(1) == b.0).map(span).collect()
}
