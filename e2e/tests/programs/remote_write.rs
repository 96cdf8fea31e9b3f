//! What senders in the field do to a receiver.

use std::sync::Barrier;
use std::thread;

use serde_json::json;
use tenantstore_e2e::messages::{self, Message, TimeSeries, WriteRequest, v2};
use tenantstore_e2e::{Api, Response, Store, now_ms};

use crate::fixtures::{MINUTE, histogram, minutes_ago, stored_floats};

fn sample(name: &str, time_ms: i64, value: f64) -> TimeSeries {
    TimeSeries::floats(&[("__name__", name)], [(time_ms, value)])
}

fn stored(name: &str, samples: &[(i64, f64)]) -> (String, Vec<(i64, f64)>) {
    (format!("__name__={name}"), samples.to_vec())
}

/// Runs `push` on several threads that start together, and returns the answers in the order of the threads.
fn at_once<T: Send>(threads: usize, push: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let barrier = Barrier::new(threads);
    let run = |index| {
        barrier.wait();
        push(index)
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
fn assert_refused(response: Response, status: u16, words: &[&str]) {
    let text = response.expect(status).text();
    assert!(text.len() < 1024 && words.iter().all(|word| text.contains(word)), "{words:?} are not all in {text:?}");
}

#[test]
fn malformed_snappy_or_protobuf_gets_400_with_the_cause_and_harms_no_other_push() {
    let (store, start_ms) = (Store::start(), minutes_ago(5));
    let intact = WriteRequest::new([sample("doomed", start_ms, 1.0)]).encode_to_vec();
    let compress = |message: &[u8]| snap::raw::Encoder::new().compress_vec(message).unwrap();
    let at_the_end = format!("at byte {}", intact.len());
    let bad: [(Vec<u8>, &[&str]); 4] = [
        (Vec::new(), &["snappy", "empty"]),
        (compress(&intact)[..12].to_vec(), &["snappy", "corrupt"]),
        (compress(&[&intact, &intact[..9]].concat()), &["protobuf", "runs past the end", &at_the_end]),
        (compress(&[&intact[..], b"\x08\x01"].concat()), &["protobuf", "wrong wire type", &at_the_end]),
    ];
    let samples: Vec<_> = (0..30).map(|step| (start_ms + step, step as f64)).collect();
    at_once(2 * bad.len(), |thread| {
        for &(time_ms, value) in &samples {
            match bad.get(thread) {
                Some((body, words)) => assert_refused(store.post(Api::WRITE, &Api::HEADERS, body), 400, words),
                None => _ = store.write([sample(&format!("good{thread}"), time_ms, value)]).expect(204),
            }
        }
    });
    assert_eq!(stored_floats(&store), ["good4", "good5", "good6", "good7"].map(|name| stored(name, &samples)));
}

#[test]
fn zstd_is_decoded_under_a_size_cap_and_an_unknown_encoding_gets_415() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    let post = |encoding, body: &[u8]| store.post(Api::WRITE, &[("Content-Encoding", encoding)], body);
    let message = |name| WriteRequest::new([sample(name, time_ms, 1.0)]).encode_to_vec();
    post("zstd", &zstd::bulk::compress(&message("kept"), 1).unwrap()).expect(204);

    // 65 frames of 1 MiB each, so no header gives the size away.
    let bomb = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap().repeat(65);
    post("zstd", &bomb).expect(413);
    assert_refused(post("zstd", &message("plain")), 400, &["zstd"]);
    assert_refused(post("br", &message("plain")), 415, &["br", "snappy"]);
    assert_eq!(stored_floats(&store), [stored("kept", &[(time_ms, 1.0)])]);
}

#[test]
fn labels_in_any_order_are_one_series() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    let [name, kiln, site] = [("__name__", "heat"), ("kiln", "north"), ("site", "quay")];
    store.write([TimeSeries::floats(&[site, name, kiln], [(time_ms, 1.0)])]).expect(204);
    store.write([TimeSeries::floats(&[name, kiln, site], [(time_ms + 1, 2.0)])]).expect(204);
    let with_an_empty_label = TimeSeries::floats(&[kiln, ("gone", ""), site, name], [(time_ms + 2, 3.0)]);
    store.write_v2(&(&WriteRequest::new([with_an_empty_label])).into()).expect(204);
    let samples = [(time_ms, 1.0), (time_ms + 1, 2.0), (time_ms + 2, 3.0)];
    assert_eq!(stored_floats(&store), [stored("heat,kiln=north,site=quay", &samples)]);
}

#[test]
fn a_body_without_a_content_type_or_with_an_old_one_is_stored_as_1_0() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    let body = |name| messages::to_body(&WriteRequest::new([sample(name, time_ms, 1.0)]));
    store.post(Api::WRITE, &[], &body("bare")).expect(204);
    store.post(Api::WRITE, &[("Content-Type", "application/vnd.google.protobuf")], &body("old")).expect(204);
    assert_eq!(stored_floats(&store), ["bare", "old"].map(|name| stored(name, &[(time_ms, 1.0)])));
}

#[test]
fn the_proto_parameter_picks_the_decoder_and_no_2xx_goes_to_a_body_that_was_not_understood() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    let waits = TimeSeries::histograms(&[("__name__", "waits")], [histogram(time_ms, &[1])]);
    let request = WriteRequest::new([sample("heat", time_ms, 1.0), sample("heat", time_ms + 1, 2.0), waits]);
    let (v1_body, v2_body) = (messages::to_body(&request), messages::to_body(&v2::Request::from(&request)));
    let post = |content_type, body| store.post(Api::WRITE, &[("Content-Type", content_type)], body);

    assert_refused(post("application/x-protobuf;proto=io.prometheus.write.v3.Request", &v2_body), 415, &["v3"]);
    assert_refused(post("application/x-protobuf", &v2_body), 400, &["2.0", "Content-Type"]);
    let mislabelled = post(v2::CONTENT_TYPE, &v1_body);
    assert_eq!(mislabelled.written(), Some([0, 0, 0]));
    assert_refused(mislabelled, 400, &["1.0", "Content-Type"]);
    assert_eq!(stored_floats(&store), []);

    // The second time all are repeats. A sender takes counts of 0 for a failure.
    for content_type in ["application/x-protobuf; proto=io.prometheus.write.v2.Request", v2::CONTENT_TYPE] {
        assert_eq!(post(content_type, &v2_body).expect(204).written(), Some([2, 1, 0]));
    }
}

#[test]
fn a_conflicting_sample_is_refused_by_name_and_the_rest_and_other_requests_are_stored() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    store.write([sample("contested", time_ms, 0.0)]).expect(204);
    let answers = at_once(16, |thread| {
        let conflict = (thread % 2 == 1).then(|| sample("contested", time_ms, thread as f64));
        store.write(conflict.into_iter().chain([sample(&format!("own{thread:02}"), time_ms, 1.0)]))
    });
    let mut expected = vec![stored("contested", &[(time_ms, 0.0)])];
    for (thread, answer) in answers.into_iter().enumerate() {
        match thread % 2 {
            1 => assert_refused(answer, 400, &["contested", "duplicate"]),
            _ => _ = answer.expect(204),
        }
        expected.push(stored(&format!("own{thread:02}"), &[(time_ms, 1.0)]));
    }
    assert_eq!(stored_floats(&store), expected);
}

#[test]
fn a_sample_a_year_ahead_is_refused_and_moves_neither_the_accepted_range_nor_retention() {
    let (mut store, time_ms) = (Store::start(), minutes_ago(30));
    store.write([sample("steady", time_ms, 1.0)]).expect(204);
    let ahead = sample("wrong_clock", now_ms() + 365 * 24 * 60 * MINUTE, 1.0);
    assert_refused(store.write([ahead]), 400, &["wrong_clock", "maxFutureSkew"]);

    store.write([sample("steady", time_ms + 1, 2.0)]).expect(204);
    store.flush();
    store.stop_and_restart();
    store.write([sample("steady", time_ms - 1, 0.0)]).expect(204);
    assert_eq!(stored_floats(&store), [stored("steady", &[(time_ms - 1, 0.0), (time_ms, 1.0), (time_ms + 1, 2.0)])]);
}

#[test]
fn a_get_on_the_write_url_is_a_health_check() {
    Store::start().get(Api::WRITE, &[]).expect(200);
}

#[test]
fn the_first_pushes_to_an_empty_store_may_all_arrive_at_once() {
    for _ in 0..5 {
        let (store, start_ms) = (Store::with_spec(json!({ "outOfOrderWindow": "0s" })), minutes_ago(40));
        at_once(32, |thread| {
            store.write([sample(&format!("first{thread}"), start_ms + thread as i64 * MINUTE, 1.0)]).expect(204)
        });
        assert_eq!(stored_floats(&store).len(), 32);
    }
}
