//! What only one version of remote write can say: the family that metadata is of, and the bounds of custom buckets.

use super::*;
use tenantstore_chunks::STALE_NAN_BITS;
use tenantstore_remote::messages::{
    BucketSpan, Exemplar, Histogram, HistogramCount, Label, MetricMetadata, TimeSeries, WriteRequest, to_body, v2,
};

const HISTOGRAM: i32 = 3;
const GAUGE_HISTOGRAM: i32 = 4;
const SUMMARY: i32 = 5;

/// Two observations in the first bucket.
fn histogram(second: i64, schema: i32, bounds: &[f64]) -> Histogram {
    Histogram {
        count: Some(HistogramCount::Integer(2)),
        schema,
        positive_spans: vec![BucketSpan { offset: 0, length: 1 }],
        positive_deltas: vec![2],
        custom_values: bounds.to_vec(),
        timestamp: at(second),
        ..Histogram::default()
    }
}

#[test]
fn metadata_of_2_0_is_filed_under_the_family_of_its_series() {
    let server = Setup::default().start();
    let native = |name| TimeSeries::histograms(&[("__name__", name)], [histogram(0, 0, &[])]);
    let float = |labels: &[_], value| TimeSeries::floats(labels, [(at(1), value)]);
    let exemplar = Exemplar { labels: Label::list(&[("trace_id", "a")]), value: 1.0, timestamp: at(0) };
    for (kind, entry) in [
        (HISTOGRAM, native("batch_item_count")),
        (HISTOGRAM, TimeSeries { exemplars: vec![exemplar], ..floats("batch_item_count", &[]) }),
        (HISTOGRAM, float(&[("__name__", "batch_item_count")], f64::from_bits(STALE_NAN_BITS))),
        (GAUGE_HISTOGRAM, native("queue_sum")),
        (HISTOGRAM, float(&[("__name__", "classic_bucket"), ("le", "1")], 1.0)),
        (HISTOGRAM, float(&[("__name__", "classic_count")], 1.0)),
        (HISTOGRAM, float(&[("__name__", "classic_created")], 1.0)),
        (SUMMARY, float(&[("__name__", "row_count"), ("quantile", "0.5")], 1.0)),
        (SUMMARY, float(&[("__name__", "row_count_sum")], 1.0)),
    ] {
        let family = entry.labels[0].value.clone();
        let metadata = vec![MetricMetadata { kind, family, help: b"Help.".to_vec(), unit: Vec::new() }];
        let body = to_body(&v2::Request::from(&WriteRequest { timeseries: vec![entry], metadata }));
        server.call(&Request::new("POST", "/api/v1/write", body).header("Content-Type", v2::CONTENT_TYPE)).expect(204);
    }
    let filed = server.get("/api/v1/metadata").data();
    let families: Vec<_> = filed.as_object().unwrap().keys().collect();
    assert_eq!(families, ["batch_item_count", "classic", "queue_sum", "row_count"]);
}

#[test]
fn custom_buckets_without_bounds_are_refused_only_in_the_version_that_loses_them() {
    let server = Setup::default().start();
    let entry =
        |name| TimeSeries::histograms(&[("__name__", name)], [histogram(0, -53, &[]), histogram(1, -53, &[5.0])]);
    let text = server.call(&Request::push([entry("old")])).expect(400).text();
    assert!(["refused 1 invalid_histogram", "\"old\"", "2.0"].iter().all(|part| text.contains(part)), "{text}");
    // A classic histogram may have no bucket but +Inf.
    server.call(&Request::push_v2([entry("new")])).expect(204);
    assert_eq!(server.metric("samples_appended_total"), 3.0);
}
