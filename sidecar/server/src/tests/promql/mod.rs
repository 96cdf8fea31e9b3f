//! PromQL and the routes around it.

mod answers;
mod federate;
mod limits;
mod search;
mod web;

use super::*;
use serde_json::{Value, json};
use tenantstore_remote::messages::{BucketSpan, Histogram, HistogramCount, TimeSeries, ZeroCount};

/// The Unix time of [`at`].
fn second(seconds: i64) -> i64 {
    at(seconds) / 1000
}

fn instant(expression: &str, seconds: i64, more: &[(&str, &str)]) -> Request {
    let time = second(seconds).to_string();
    Request::get_with("/api/v1/query", &[&[("query", expression), ("time", &time)], more].concat())
}

/// From `at(0)` on.
fn range(expression: &str, seconds: i64, step: &str) -> Request {
    let [start, end] = [0, seconds].map(|seconds| second(seconds).to_string());
    Request::form("/api/v1/query_range", &[("query", expression), ("start", &start), ("end", &end), ("step", step)])
}

/// Five observations: two around 0, and three in the bucket with the index 1.
fn histogram(time_ms: i64) -> Histogram {
    Histogram {
        count: Some(HistogramCount::Integer(5)),
        sum: 4.5,
        zero_threshold: 0.25,
        zero_count: Some(ZeroCount::Integer(2)),
        positive_spans: vec![BucketSpan { offset: 0, length: 2 }],
        positive_deltas: vec![0, 3],
        timestamp: time_ms,
        ..Histogram::default()
    }
}

/// Pushes `m` for each of `count` values of the label `n`, with that value at `at(0)`.
fn push_numbered(server: &TestServer, count: usize) {
    let series =
        (0..count).map(|n| TimeSeries::floats(&[("__name__", "m"), ("n", &format!("{n:04}"))], [(at(0), n as f64)]));
    server.call(&Request::push(series)).expect(204);
}

/// The type and the text of an error.
#[track_caller]
fn error(response: Response, status: u16) -> String {
    let envelope = response.expect(status).json();
    format!("{}: {}", envelope["errorType"].as_str().unwrap(), envelope["error"].as_str().unwrap())
}

/// Replaces the manifest, and waits until it is in force.
fn reconfigure(server: &TestServer, spec: &str) {
    let before = server.status()["settings"].take();
    server.files.write("config", &manifest(spec));
    wait_until("the settings apply", || server.status()["settings"] != before);
}
