//! The target's metrics in Prometheus's two exposition formats.

use prost::Message;

use crate::messages::{BucketSpan, Label};

const COUNTER: i32 = 0;
const GAUGE: i32 = 1;
const HISTOGRAM: i32 = 4;

fn firings(scrape: u32) -> [(&'static str, f64); 2] {
    [("north", scrape.into()), ("south", (3 * scrape).into())]
}

fn heat(scrape: u32) -> f64 {
    900.0 + f64::from(scrape % 7) / 4.0
}

/// The content type and the body.
pub(super) fn text(scrape: u32) -> (&'static str, Vec<u8>) {
    let firings = firings(scrape).map(|(kiln, count)| format!("kiln_firings_total{{kiln=\"{kiln}\"}} {count}\n"));
    let heat = format!("kiln_heat_celsius {}\nkiln_heat_celsius{{a=\"b\"}} {}\n", heat(scrape), -heat(scrape));
    ("text/plain; version=0.0.4", (firings.concat() + &heat).into_bytes())
}

/// The content type and the body.
pub(super) fn protobuf(scrape: u32) -> (&'static str, Vec<u8>) {
    let counters = firings(scrape).map(|(kiln, value)| {
        let exemplar = Exemplar { labels: vec![Label::new("trace_id", format!("{kiln}-{scrape}"))], value };
        let counter = Some(Number { value, exemplar: Some(exemplar) });
        Metric { labels: vec![Label::new("kiln", kiln)], counter, ..Metric::default() }
    });
    let gauges = [(vec![], heat(scrape)), (vec![Label::new("a", "b")], -heat(scrape))].map(|(labels, value)| Metric {
        labels,
        gauge: Some(Number { value, exemplar: None }),
        ..Metric::default()
    });
    let histogram = Metric { histogram: Some(waits(scrape)), ..Metric::default() };
    let families = [
        ("kiln_firings_total", "Firings started.", COUNTER, counters.to_vec()),
        ("kiln_heat_celsius", "Heat in °C.", GAUGE, gauges.to_vec()),
        ("ferry_wait_seconds", "Time on the quay.", HISTOGRAM, vec![histogram]),
    ];
    let body = families.into_iter().flat_map(|(name, help, kind, metrics)| {
        Family { name: name.into(), help: help.into(), kind, metrics }.encode_length_delimited_to_vec()
    });
    ("application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited", body.collect())
}

/// Bucket `i` holds `scrape * (i + 1)` observations, and every third scrape adds a bucket.
fn waits(scrape: u32) -> Histogram {
    let buckets = (2 + scrape / 3).min(40);
    let count = u64::from(scrape * (1 + buckets * (buckets + 1) / 2));
    Histogram {
        count,
        sum: count as f64 * 1.25,
        schema: 2,
        zero_threshold: 0.001,
        zero_count: scrape.into(),
        positive_spans: vec![BucketSpan { offset: -1, length: buckets }],
        positive_deltas: vec![scrape.into(); buckets as usize],
    }
}

#[derive(Message)]
struct Family {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    help: String,
    #[prost(int32, tag = "3")]
    kind: i32,
    #[prost(message, repeated, tag = "4")]
    metrics: Vec<Metric>,
}

#[derive(Clone, Message)]
struct Metric {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, optional, tag = "2")]
    gauge: Option<Number>,
    #[prost(message, optional, tag = "3")]
    counter: Option<Number>,
    #[prost(message, optional, tag = "7")]
    histogram: Option<Histogram>,
}

/// A gauge or a counter.
#[derive(Clone, Message)]
struct Number {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(message, optional, tag = "2")]
    exemplar: Option<Exemplar>,
}

#[derive(Clone, Message)]
struct Exemplar {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(double, tag = "2")]
    value: f64,
}

#[derive(Clone, Message)]
struct Histogram {
    #[prost(uint64, tag = "1")]
    count: u64,
    #[prost(double, tag = "2")]
    sum: f64,
    #[prost(sint32, tag = "5")]
    schema: i32,
    #[prost(double, tag = "6")]
    zero_threshold: f64,
    #[prost(uint64, tag = "7")]
    zero_count: u64,
    #[prost(message, repeated, tag = "12")]
    positive_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = "13")]
    positive_deltas: Vec<i64>,
}
