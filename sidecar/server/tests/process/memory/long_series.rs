//! Series that are far larger than the memory for reads, as they are stored or once they are decoded.

use super::{Confined, LIMIT_BYTES, MIB};
use tenantstore_chunks::{ChunkList, Merger, Sample, TimeRange, Value};
use tenantstore_remote::messages::{BucketSpan, Histogram, HistogramCount, ReadRequest, TimeSeries, from_frames};
use tenantstore_test_client::{Client, Request, at, floats, query};

/// The time and the value or count of each sample of a streamed series, and the size of the answer.
fn stream(client: Client, name: &str) -> (Vec<(i64, f64)>, usize) {
    let response = client.call(&Request::read(ReadRequest::STREAMED, [query(&[("__name__", name)])])).expect(200);
    let frames = from_frames(&response.body).unwrap();
    assert_eq!(frames.len(), 1, "Prometheus would take each frame for a series");
    let (mut merger, mut one, mut samples) = (Merger::default(), ChunkList::default(), Vec::new());
    for chunk in &frames[0].chunked_series[0].chunks {
        one.clear();
        one.push(chunk.view().unwrap());
        let visit = |sample: Sample<'_>| match sample.value {
            Value::Float(value) => samples.push((sample.time_ms, value)),
            Value::Histogram(histogram) => samples.push((sample.time_ms, histogram.count.as_integer() as f64)),
        };
        merger.for_each(&one, TimeRange::ALL, visit).unwrap();
    }
    (samples, response.body.len())
}

/// Reads the series from the head, kills the store, and reads it after the replay and after a flush.
fn assert_survives(confined: &Confined, fill: impl FnOnce(Client), expected: &[(i64, f64)]) -> usize {
    let (process, client) = confined.serve(LIMIT_BYTES);
    fill(client);
    let (samples, bytes) = stream(client, "m");
    assert!(samples == expected);
    drop(process);
    let (_process, client) = confined.serve(LIMIT_BYTES);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| assert!(stream(client, "m").0 == expected)));
    });
    client.call(&Request::new("POST", "/api/v1/admin/flush", [])).expect(204);
    assert!(stream(client, "m").0 == expected);
    println!("{bytes} bytes streamed; {} MiB in use at the end", confined.cgroup.anonymous_bytes() / MIB);
    assert_eq!(confined.cgroup.oom_kills(), 0);
    bytes
}

#[test]
#[ignore = "needs root; run it with `make cgroup`"]
fn six_hundred_shuffled_late_histograms_of_60_000_buckets_are_read_and_flushed() {
    const BUCKETS: usize = 60_000;
    let histogram = |second: i64| {
        let mut positive_deltas = vec![0; BUCKETS];
        (positive_deltas[0], positive_deltas[1]) = (second, -second);
        let message = Histogram {
            count: Some(HistogramCount::Integer(second as u64)),
            positive_spans: vec![BucketSpan { offset: 0, length: BUCKETS as u32 }],
            positive_deltas,
            timestamp: at(second),
            ..Histogram::default()
        };
        Request::push([TimeSeries::histograms(&[("__name__", "m")], [message])])
    };
    let mut late = Vec::from_iter(0..600);
    fastrand::Rng::with_seed(1).shuffle(&mut late);
    let fill =
        |client: Client| [600].iter().chain(&late).for_each(|&second| _ = client.call(&histogram(second)).expect(204));
    let expected = Vec::from_iter((0..=600).map(|second| (at(second), second as f64)));
    assert_survives(&Confined::new(LIMIT_BYTES), fill, &expected);
}

#[test]
#[ignore = "needs root; run it with `make cgroup`"]
fn a_series_of_9_mb_is_streamed() {
    let mut rng = fastrand::Rng::with_seed(2);
    let samples = Vec::from_iter((0..1_200_000).map(|step| (at(0) + step, rng.f64())));
    let fill = |client: Client| {
        samples.chunks(20_000).for_each(|batch| _ = client.call(&Request::push([floats("m", batch)])).expect(204));
    };
    assert!(assert_survives(&Confined::new(LIMIT_BYTES), fill, &samples) > 9_000_000);
}
