//! Input past each limit. The times are printed and not judged, since a loaded machine can delay any answer.

use super::{Confined, LIMIT_BYTES, MIB};
use std::time::Instant;
use tenantstore_remote::messages::{
    BucketSpan, Histogram, Label, LabelMatcher, Query, ReadRequest, TimeSeries, to_body, v2,
};
use tenantstore_test_client::{Request, at, floats, query};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// A snappy header that declares one byte less than 4 GiB.
const SNAPPY_4_GIB: [u8; 6] = [0xff, 0xff, 0xff, 0xff, 0x0f, 0];

fn push(body: impl Into<Vec<u8>>) -> Request {
    Request::new("POST", "/api/v1/write", body)
}

/// A zstd frame of `blocks` runs of 128 KiB of zeros, after `header`.
fn zstd_push(header: &[u8], blocks: usize) -> Request {
    let run = |is_last: bool| (128u32 << 13 | 0b10 | u32::from(is_last)).to_le_bytes();
    let runs = (1..=blocks).flat_map(|block| run(block == blocks));
    push([&ZSTD_MAGIC, header, &runs.collect::<Vec<u8>>()].concat()).header("Content-Encoding", "zstd")
}

/// New series that each have the same 100 labels of 16,000 bytes: 1.6 GB from a message of 350 kB.
fn symbol_expansion() -> Request {
    let fixed = ["".to_owned(), "__name__".to_owned(), "x".repeat(16_000)];
    let symbols = fixed.into_iter().chain((0..1000).map(|number| format!("n{number:03}"))).map(String::into_bytes);
    let series = |name| v2::TimeSeries {
        labels_refs: [1, name].into_iter().chain((3..103).flat_map(|label| [label, 2])).collect(),
        samples: vec![v2::Sample { timestamp: at(0), ..v2::Sample::default() }],
        ..v2::TimeSeries::default()
    };
    let message = v2::Request { symbols: symbols.collect(), timeseries: (3..1003).map(series).collect() };
    push(to_body(&message)).header("Content-Type", v2::CONTENT_TYPE)
}

fn with_labels(labels: impl IntoIterator<Item = Label>) -> Request {
    let mut series = floats("up", &[(at(0), 1.0)]);
    series.labels.extend(labels);
    Request::push([series])
}

/// What is sent, the request, its status, and a part of the answer.
fn cases() -> Vec<(&'static str, Vec<u8>, u16, &'static str)> {
    let (too_large, read) =
        ("limits.maxRequestBytes", |queries: Vec<Query>| Request::read(ReadRequest::STREAMED, queries));
    let spans = Histogram {
        positive_spans: vec![BucketSpan { offset: 0, length: u32::MAX }],
        timestamp: at(0),
        ..Histogram::default()
    };
    let regex = Query::new(0, 1, [LabelMatcher::new(LabelMatcher::REGEX, "job", &r"\pL{1000}".repeat(100))]);
    let cases = [
        ("a snappy push that declares 4 GiB", push(SNAPPY_4_GIB), 413, too_large),
        ("a snappy read that declares 4 GiB", Request::new("POST", "/api/v1/read", SNAPPY_4_GIB), 413, ""),
        ("a zstd push that declares 4 GiB", zstd_push(&[0xe0, 0, 0, 0, 0, 1, 0, 0, 0], 1), 413, too_large),
        ("a zstd push that hides 4 GiB", zstd_push(&[0, 0x50], 32 << 10), 413, too_large),
        ("symbols that expand to 1.6 GB", symbol_expansion(), 413, ""),
        (
            "a span of 4 billion buckets",
            Request::push([TimeSeries::histograms(&[("__name__", "up")], [spans])]),
            400,
            "bucket",
        ),
        (
            "257 labels",
            with_labels((0..256).map(|n| Label::new(format!("l{n}"), "x"))),
            400,
            "limits.maxLabelsPerSeries",
        ),
        (
            "a label of 16 KiB and a byte",
            with_labels([Label::new("l", "x".repeat(16 << 10))]),
            400,
            "limits.maxLabelBytes",
        ),
        ("a sample an hour ahead", Request::push([floats("up", &[(at(4800), 1.0)])]), 400, "limits.maxFutureSkew"),
        ("a second series", Request::push([floats("other", &[(at(0), 1.0)])]), 400, "limits.maxSeries"),
        ("a regular expression of 100,000 letters", read(vec![regex]), 400, ""),
        ("a form of 2 MiB", Request::form("/api/v1/series", &[("match[]", &"x".repeat(2 << 20))]), 413, ""),
        ("headers of 65 KiB", push([]).header("X-Padding", &"x".repeat(65 << 10)), 431, ""),
        ("70,000 queries", read(vec![query(&[]); 70_000]), 400, ""),
    ];
    let declared = b"POST /api/v1/write HTTP/1.1\r\nHost: store\r\nContent-Length: 4000000000\r\n\r\n".to_vec();
    let cases = cases.into_iter().map(|(name, request, status, text)| (name, request.to_bytes(), status, text));
    cases.chain([("a Content-Length of 4 GB", declared, 413, too_large)]).collect()
}

#[test]
#[ignore = "needs root; run it with `make cgroup`"]
fn input_past_each_limit_is_refused_with_its_status_in_little_memory() {
    let confined = Confined::new(LIMIT_BYTES);
    confined.folder.write_config("{limits: {maxSeries: 1}}");
    let (_process, client) = confined.serve(LIMIT_BYTES);
    client.push("up", &[(at(0), 1.0)]).expect(204);
    let mut wrong = Vec::new();
    for (name, bytes, status, text) in cases() {
        let mut times = [(); 5].map(|()| {
            let (mut connection, sent) = (client.connect(), Instant::now());
            // The answer may come before the store has taken all of the request.
            let _ = connection.send(&bytes);
            let response = connection.receive().expect(name);
            let took = sent.elapsed();
            if response.status != status || !response.text().contains(text) {
                wrong.push(format!("{name}: {} {}", response.status, response.text()));
            }
            took
        });
        times.sort();
        println!("{status} in {:.1?} (slowest of five {:.1?}): {name}", times[2], times[4]);
        assert!(confined.cgroup.anonymous_bytes() < 128 * MIB, "after {name}");
    }
    wrong.dedup();
    assert_eq!(wrong, [""; 0]);
    client.push("up", &[(at(1), 2.0)]).expect(204);
    assert_eq!((client.samples("up").len(), confined.cgroup.oom_kills()), (2, 0));
}
