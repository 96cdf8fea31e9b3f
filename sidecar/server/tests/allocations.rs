//! What a push and a read allocate, from the wire to the engine and back. Each test counts on its own thread, on which
//! the engine prepares, commits and reads.

use std::sync::Arc;
use tenantstore::test_support::InlineServer;
use tenantstore_chunks::{EncodingSet, TimeRange};
use tenantstore_engine::sim::{ManualClock, SimFs};
use tenantstore_engine::{
    Engine, Environment, Maintenance, MatchKind, Matcher, Query, ReadScratch, Settings, SortedSeries,
};
use tenantstore_heap::on_thread;
use tenantstore_remote::messages::{BucketSpan, Histogram, HistogramCount, Label, TimeSeries};
use tenantstore_remote::{SampledResponse, WriteVersion, append_frame};
use tenantstore_test_client::Request;

/// The start of a block's range, so that no chunk is cut at the end of one.
const START_MS: i64 = 1_800_000_000_000;

struct Store {
    server: InlineServer,
}

impl Store {
    fn new() -> Self {
        let (fs, clock) = (Arc::new(SimFs::new(1)), Arc::new(ManualClock::new(START_MS + 3_600_000)));
        let environment = Environment { fs, clock, maintenance: Maintenance::Manual };
        let engine = Engine::open("/data".as_ref(), Settings::default(), environment).unwrap();
        Self { server: InlineServer::new(engine) }
    }

    /// Returns the allocations from the bytes of the request to those of the answer.
    fn push(&mut self, version: WriteVersion, series: impl IntoIterator<Item = TimeSeries>) -> u64 {
        let series = Vec::from_iter(series);
        let sent: usize = series.iter().map(|series| series.samples.len() + series.histograms.len()).sum();
        let request = if version == WriteVersion::V1 { Request::push(series) } else { Request::push_v2(series) };
        let (request, before) = (request.to_bytes(), self.server.engine().stats().samples_appended);
        let (answer, usage) = on_thread(|| self.server.push(&request).unwrap());
        assert!(answer.starts_with(b"HTTP/1.1 204 "), "{}", String::from_utf8_lossy(&answer));
        assert_eq!(self.server.engine().stats().samples_appended - before, sent as u64);
        usage.calls
    }
}

fn series(index: usize, extra_labels: usize, times: impl IntoIterator<Item = i64>) -> TimeSeries {
    let samples = times.into_iter().map(|time| (START_MS + time * 1000, 1.0));
    let mut series = TimeSeries::floats(&[("__name__", "m"), ("index", &index.to_string())], samples);
    series.labels.extend((0..extra_labels).map(|label| Label::new(format!("label_{label:02}"), format!("v{index}"))));
    series
}

fn as_histograms(mut series: TimeSeries) -> TimeSeries {
    let histograms = series.samples.drain(..).map(|sample| Histogram {
        timestamp: sample.timestamp,
        count: Some(HistogramCount::Integer(3)),
        positive_spans: vec![BucketSpan { offset: 0, length: 2 }],
        positive_deltas: vec![1, 1],
        ..Histogram::default()
    });
    series.histograms = histograms.collect();
    series
}

/// A push's own few buffers may double a few more times when it is a hundred times as large.
const DOUBLINGS: u64 = 16;
/// All that a push of 20 samples may allocate, its answer included.
const SMALL_PUSH_CALLS: u64 = 5;

#[test]
fn a_push_to_known_series_allocates_nothing_per_sample() {
    for version in [WriteVersion::V1, WriteVersion::V2] {
        for shape in [std::convert::identity, as_histograms] {
            // The series grow their chunks in the same few rounds, and the middle round is none of those.
            let usual_calls = |count| {
                let mut store = Store::new();
                let round = |round| store.push(version, (0..count).map(|index| shape(series(index, 8, [round]))));
                let mut calls: Vec<u64> = (0..11).map(round).collect();
                calls.sort_unstable();
                calls[calls.len() / 2]
            };
            let (small, large) = (usual_calls(20), usual_calls(2000));
            assert!((1..=SMALL_PUSH_CALLS).contains(&small), "{version:?}: {small} for 20 samples");
            assert!(large <= small + DOUBLINGS, "{version:?}: {small} for 20 samples, {large} for 2,000");
        }
    }
}

#[test]
fn chunks_grow_in_amortised_steps() {
    for version in [WriteVersion::V1, WriteVersion::V2] {
        let mut store = Store::new();
        store.push(version, (0..100).map(|index| series(index, 8, [0])));
        let calls = store.push(version, (0..100).map(|index| series(index, 8, 1..=1000)));
        assert!(calls < 100_000 / 10, "{version:?}: {calls} for 100,000 samples");
    }
}

fn everything() -> Query {
    Query::new(vec![vec![Matcher::new(MatchKind::Equal, "__name__", "m").unwrap()]], TimeRange::ALL)
}

fn read_streamed(mut selection: SortedSeries) -> usize {
    let (mut scratch, mut frame, mut count) = (ReadScratch::default(), Vec::new(), 0);
    while let Some(mut series) = selection.next(&mut scratch).unwrap() {
        let (labels, chunks) = (series.labels, series.samples.chunks(EncodingSet::Basic).unwrap());
        frame.clear();
        append_frame(&mut frame, 0, labels.iter(), chunks);
        count += 1;
    }
    count
}

fn read_sampled(mut selection: SortedSeries) -> usize {
    let (mut scratch, mut response, mut count) = (ReadScratch::default(), SampledResponse::default(), 0);
    response.begin_query();
    while let Some(mut series) = selection.next(&mut scratch).unwrap() {
        series.samples.for_each(|sample| response.sample(sample)).unwrap();
        response.end_series(series.labels.iter(), false);
        count += 1;
    }
    response.finish().unwrap();
    count
}

#[test]
fn a_read_allocates_nothing_per_label() {
    const SERIES: usize = 1000;
    // Each series has samples in a block, and those at `later` in the head.
    let calls = |extra_labels, later: [i64; 3]| {
        let mut store = Store::new();
        store.push(WriteVersion::V1, (0..SERIES).map(|index| series(index, extra_labels, [0, 2])));
        store.server.engine().flush().unwrap();
        store.push(WriteVersion::V1, (0..SERIES).map(|index| series(index, extra_labels, later)));
        let mut labelled = everything();
        labelled.external_labels = [("dc", "west")].into_iter().collect();
        let mut calls = Vec::new();
        for query in [everything(), labelled] {
            for read in [read_streamed, read_sampled] {
                let (count, usage) =
                    on_thread(|| read(store.server.engine().select(query.clone(), &Default::default())));
                assert_eq!(count, SERIES);
                calls.push(usage.calls);
            }
        }
        calls
    };
    let (in_order, late) = ([3, 4, 5], [5, 1, 4]);
    for later in [in_order, late] {
        for (few, many) in calls(1, later).into_iter().zip(calls(40, later)) {
            assert!(many <= few + 4 * DOUBLINGS, "{few} with 3 labels, {many} with 42");
            // Only a series that must be encoded again may allocate at all.
            assert!(later == late || few < SERIES as u64 / 4, "{few} for {SERIES} series");
        }
    }
}

#[test]
fn idle_selections_hold_no_merge_buffers() {
    const SELECTIONS: isize = 10_000;
    let bytes_each = |samples: i64| {
        let mut store = Store::new();
        let (in_order, late) = ((0..samples).step_by(2), (1..samples).step_by(2));
        store.push(
            WriteVersion::V1,
            (0..2).map(|index| series(index, 2, in_order.clone().chain([samples]).chain(late.clone()))),
        );
        let (_idle, usage) = on_thread(|| {
            let mut scratch = ReadScratch::default();
            let begin = |_| {
                let mut selection = store.server.engine().select(everything(), &Default::default());
                let mut merged = 0;
                selection.next(&mut scratch).unwrap().unwrap().samples.for_each(|_| merged += 1).unwrap();
                assert_eq!(merged, samples + 1);
                selection
            };
            (0..SELECTIONS).map(begin).collect::<Vec<_>>()
        });
        usage.kept_bytes / SELECTIONS
    };
    let (short, long) = (bytes_each(2), bytes_each(200));
    assert!(long <= short, "each holds {short} bytes after merging 3 samples, and {long} after 201");
}
