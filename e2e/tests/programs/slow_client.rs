//! A wide streamed read by a client that does not keep up.

use std::io::{BufRead, BufReader, Read};
use std::thread;
use std::time::Duration;

use tenantstore_e2e::messages::{ChunkedReadResponse, Message, TimeSeries, WriteRequest};
use tenantstore_e2e::{Api, ReadKind, Store};

use crate::fixtures::{metric, minutes_ago};

const SERIES: usize = 1_000_000;
const SERIES_PER_PUSH: usize = 10_000;
const HEAP_BUDGET: u64 = 64_000_000;

/// The values of the labels `a` and `b` of the series at this place in the answer.
fn labels(index: usize) -> [String; 2] {
    [format!("{:03}", index / 1000), format!("{:03}", index % 1000)]
}

/// Writes every series, in another order than that of the answer. Patching the placeholders of one encoded entry takes
/// a fraction of the time of encoding a million in a debug build.
fn load(store: &Api, template: TimeSeries) {
    let mut entry = WriteRequest::new([template]).encode_to_vec();
    let places = [b"AAA", b"BBB"].map(|placeholder| entry.windows(3).position(|bytes| bytes == placeholder).unwrap());
    for first in (0..SERIES).step_by(SERIES_PER_PUSH) {
        let mut message = Vec::new();
        for index in first..first + SERIES_PER_PUSH {
            let [a, b] = labels(index * 7919 % SERIES);
            entry[places[0]..][..3].copy_from_slice(a.as_bytes());
            entry[places[1]..][..3].copy_from_slice(b.as_bytes());
            message.extend_from_slice(&entry);
        }
        store.post(Api::WRITE, &Api::HEADERS, &snap::raw::Encoder::new().compress_vec(&message).unwrap()).expect(204);
    }
}

/// Replaces `message` with that of the next frame, if there is one.
fn read_frame(body: &mut impl BufRead, message: &mut Vec<u8>) -> Option<()> {
    let mut len = 0;
    for shift in (0..).step_by(7) {
        let byte = body.bytes().next()?.unwrap();
        len |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    message.resize(len, 0);
    body.read_exact(&mut [0; 4]).and_then(|()| body.read_exact(message)).unwrap();
    Some(())
}

/// Heap is the store's `RssAnon`, which leaves out the files that it maps.
#[test]
fn a_million_series_stream_to_a_slow_client_in_under_64_mb_while_writes_flow() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    let padding = "p".repeat(80);
    let template = [("__name__", "wide"), ("a", "AAA"), ("b", "BBB"), ("c", &padding)];
    load(&store, TimeSeries::floats(&template, [(time_ms, 1.0)]));

    let heap_before = store.process.heap_bytes();
    let (mut heap_peak, mut pushes) = (heap_before, 0);
    // The reader and the writer are this one thread, so a write that waited for the read would never be answered.
    let mut write_and_measure = || {
        pushes += 1;
        let known = [("__name__", "wide"), ("a", "999"), ("b", "999"), ("c", &padding)];
        let new = [("__name__", "meanwhile"), ("push", &*pushes.to_string())];
        store.write([&known[..], &new].map(|labels| TimeSeries::floats(labels, [(time_ms + pushes, 2.0)]))).expect(204);
        heap_peak = heap_peak.max(store.process.heap_bytes());
    };

    let request = ReadKind::Streamed.request(&[metric("wide")]);
    let mut body = BufReader::with_capacity(1 << 16, store.post_streaming(Api::READ, &Api::HEADERS, &request));
    let (mut message, mut frames, mut bytes) = (Vec::new(), 0, 0);
    while read_frame(&mut body, &mut message).is_some() {
        if frames == 0 {
            // A store without back-pressure would now run ahead.
            for _ in 0..60 {
                write_and_measure();
                thread::sleep(Duration::from_millis(50));
            }
        }
        if frames % 9_973 == 0 {
            write_and_measure();
            let series = ChunkedReadResponse::decode(&*message).unwrap().chunked_series.remove(0);
            assert_eq!([1, 2].map(|position| series.labels[position].to_strings().1), labels(frames));
        }
        frames += 1;
        bytes += message.len() as u64;
    }
    let added = heap_peak - heap_before;
    println!("{bytes} bytes in {frames} frames added {added} bytes to a heap of {heap_before}");
    assert_eq!(frames, SERIES);
    assert!(bytes > 2 * HEAP_BUDGET, "the answer must be too large to hold");
    assert!(added < HEAP_BUDGET, "the read added {added} bytes of heap");
}
