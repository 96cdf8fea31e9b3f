//! The limits on the size and number of requests.

use super::waiting::with_impatient_reads;
use super::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tenantstore_remote::messages::{LabelMatcher, Query, ReadRequest, TimeSeries, from_frames, to_body, v2};

const BODY_ROUTES: [&str; 2] = ["/api/v1/write", "/api/v1/read"];

/// A push of one series that decodes to a little over `bytes`, and hardly compresses.
pub(super) fn push_of(name: &str, bytes: usize) -> Request {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples: Vec<_> = (0..bytes as i64 / 18).map(|step| (at(0) + step, rng.f64())).collect();
    Request::push([floats(name, &samples)])
}

/// A read whose answer is about 40 MB, which is more than the sockets take.
pub(super) fn wide_read(server: &TestServer, response_type: i32) -> Request {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = || String::from_iter((0..4000).map(|_| rng.alphanumeric()));
    let series = (0..100).map(|_| TimeSeries::floats(&[("__name__", "wide"), ("n", &text())], [(at(0), 1.0)]));
    server.call(&Request::push(series)).expect(204);
    Request::read(response_type, vec![query(&[("__name__", "wide")]); 100])
}

fn reconfigure(server: &TestServer, field: &str, value: u32) {
    let before = server.store.config().unwrap();
    server.files.write("config", &manifest(&format!("{{limits: {{{field}: {value}}}}}")));
    wait_until("the limit is in force", || !Arc::ptr_eq(&before, &server.store.config().unwrap()));
}

/// A zstd frame of 256 MiB of zeros that asks for a window of 2 GiB.
fn zstd_bomb(declared: Option<u64>) -> Vec<u8> {
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, if declared.is_some() { 0xc0 } else { 0 }, 0xa8];
    frame.extend(declared.into_iter().flat_map(u64::to_le_bytes));
    frame.extend([0x02, 0x00, 0x10, 0].repeat(2047));
    frame.extend([0x03, 0x00, 0x10, 0]);
    frame
}

#[test]
fn a_request_over_the_limit_gets_413_however_it_says_so() {
    const LIMIT: usize = 3 << 20;
    let server = Setup::default().spec("{limits: {maxRequestBytes: 3Mi}}").start();
    for path in BODY_ROUTES {
        let zstd = |body| Request::new("POST", path, body).header("Content-Encoding", "zstd");
        for request in [
            // Snappy's header, declaring 256 MiB, and then more than the format allows.
            Request::new("POST", path, [0x80, 0x80, 0x80, 0x80, 0x01, 0]),
            Request::new("POST", path, [0x80, 0x80, 0x80, 0x80, 0x10, 0]),
            zstd(zstd_bomb(Some(4 << 30))),
            zstd(zstd_bomb(None)),
        ] {
            let text = server.call(&request).expect(413).text();
            assert!(text.contains("limits.maxRequestBytes") && text.contains(&LIMIT.to_string()), "{text}");
        }
        let over = LIMIT + 1;
        let chunked = format!("Transfer-Encoding: chunked\r\n\r\n{over:x}\r\n");
        for (head, sent) in [(format!("Content-Length: {over}\r\n\r\n"), 0), (chunked, over)] {
            let mut connection = server.connect();
            connection.send(format!("POST {path} HTTP/1.1\r\n{head}").as_bytes()).unwrap();
            connection.send(&vec![0; sent]).unwrap();
            assert_eq!(connection.receive().unwrap().expect(413).header("Connection"), Some("close"));
        }
    }
    assert_eq!(server.refused("request_too_large"), 12.0);
    server.call(&push_of("a", LIMIT - 100)).expect(204);
}

#[test]
fn the_size_limit_is_live_and_exact() {
    let server = Setup::default().spec("{}").start();
    let push = push_of("a", 200_000);
    let decoded = tenantstore_remote::claimed_len(tenantstore_remote::Compression::Snappy, &push.body).unwrap() as u32;
    for field in ["maxRequestBytes", "maxInflightBytes"] {
        reconfigure(&server, field, decoded - 1);
        assert!(server.call(&push).expect(413).text().contains(field));
        reconfigure(&server, field, decoded);
        server.call(&push).expect(204);
    }
}

#[test]
fn limits_shrink_to_fit_the_memory() {
    let in_mib = |memory: &str| {
        let server = Setup::default().flag(&format!("--memory-limit={memory}")).start();
        ["request_limit_bytes", "inflight_limit_bytes"].map(|name| server.metric(name) as usize >> 20)
    };
    assert_eq!([in_mib("256Mi"), in_mib("2Gi")], [[8, 14], [64, 129]]);
}

#[test]
fn symbols_cannot_expand_past_the_limit() {
    let server = Setup::small().start();
    let push = |message: &v2::Request| {
        let request = Request::new("POST", "/api/v1/write", to_body(message));
        server.call(&request.header("Content-Type", v2::CONTENT_TYPE))
    };
    let padding = "x".repeat(10_000);
    let new_series = |count: usize| {
        let labelled =
            |n: usize| TimeSeries::floats(&[("__name__", "a"), ("n", &n.to_string()), ("p", &padding)], [(at(0), 1.0)]);
        v2::Request::from(&tenantstore_remote::messages::WriteRequest::new((0..count).map(labelled)))
    };
    let empty_symbols = v2::Request { symbols: vec![Vec::new(); 600_000], timeseries: Vec::new() };
    for message in [new_series(2000), empty_symbols] {
        assert!(push(&message).expect(413).text().contains("expand to more than"));
    }
    assert_eq!(server.metric("head_series"), 0.0);
    // More than an async thread may prepare.
    push(&new_series(400)).expect(204);
    assert_eq!(server.metric("head_series"), 400.0);
}

#[test]
fn pushes_past_the_inflight_limit_are_told_to_retry() {
    let server = Setup::default().spec("{limits: {maxInflightBytes: 100k}}").start();
    let hold = Hold::new(&server.disk, Call::Sync);
    let mut first = server.begin(&push_of("first", 40_000));
    wait_until("it is in flight", || server.metric("inflight_bytes") >= 40_000.0);
    let second = push_of("second", 70_000);
    server.call(&second).expect_retry("limits.maxInflightBytes");
    assert_eq!((server.refused("inflight_limit"), server.samples("second")), (1.0, vec![]));
    let mut small = server.begin(&push_of("small", 100));
    assert!(small.stays_silent());

    drop(hold);
    first.receive().unwrap().expect(204);
    small.receive().unwrap().expect(204);
    server.call(&second).expect(204);
    assert_eq!(server.metric("inflight_bytes"), 0.0);
}

#[test]
fn a_push_that_needs_the_whole_inflight_limit_passes_beside_small_ones() {
    let server = Setup::default().spec("{limits: {maxInflightBytes: 4Mi}}").start();
    server.disk.set_hook(|call, _| {
        thread::sleep(Duration::from_millis(if call == Call::Sync { 20 } else { 0 }));
        Ok(())
    });
    let (client, large, done) = (*server, push_of("large", 3 << 20), AtomicBool::new(false));
    let status = thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let done = &done;
            scope.spawn(move || {
                (at(0)..).any(|time| client.push(name, &[(time, 1.0)]).status == 400 || done.load(Relaxed))
            });
        }
        wait_until("small pushes flow", || server.metric("pushes_total") > 8.0);
        let status = server.call(&large).status;
        done.store(true, Relaxed);
        status
    });
    assert_eq!(status, 204);
}

#[test]
fn the_sample_limit_is_live_and_covers_all_queries_of_a_sampled_read() {
    let server = Setup::default().spec("{limits: {maxReadSamples: 4}}").start();
    server.push("a", &[(at(0), 1.0), (at(1), 1.0)]).expect(204);
    let read = |kind| server.call(&Request::read(kind, vec![query(&[("__name__", "a")]); 2]));
    read(ReadRequest::SAMPLES).expect(200);
    reconfigure(&server, "maxReadSamples", 3);
    assert!(read(ReadRequest::SAMPLES).expect(400).text().contains("3 samples (limits.maxReadSamples)"));
    read(ReadRequest::STREAMED).expect(200);
    assert_eq!(server.refused("read_sample_limit"), 1.0);
}

#[test]
fn the_number_of_working_reads_is_live_and_fits_the_memory() {
    let server = Setup::small().spec("{}").start();
    assert_eq!(server.store.admission.max_concurrent_reads(), 9);
    reconfigure(&server, "maxConcurrentReads", 1);
    assert_eq!(server.store.admission.max_concurrent_reads(), 1);
}

#[test]
fn a_small_store_refuses_reads_that_it_cannot_hold() {
    let server = Setup::small().start();
    let pattern = |text: &str, count| {
        Request::read(
            ReadRequest::STREAMED,
            vec![Query::new(0, 1, [LabelMatcher::new(LabelMatcher::REGEX, "a", text)]); count],
        )
    };
    let long_value = "x".repeat(2 << 20);
    for (request, status, text) in [
        (wide_read(&server, ReadRequest::SAMPLES), 400, "memory limit"),
        (pattern(r"\pL{200}", 1), 400, "too large"),
        (pattern("a{3}b+c", 1000), 400, "bytes together"),
        (Request::read(ReadRequest::STREAMED, vec![Query::default(); 70_000]), 400, "65536"),
        (Request::form("/api/v1/labels", &[("match[]", &long_value)]), 413, "form"),
    ] {
        let answer = server.call(&request).expect(status).text();
        assert!(answer.contains(text), "{answer}");
    }
    assert_eq!([server.refused("read_too_large"), server.refused("matchers_too_large")], [1.0, 2.0]);

    let hosts = Vec::from_iter((0..3000).map(|n| format!("host-{n}\\.example"))).join("|");
    server.call(&pattern(&hosts, 1)).expect(200);
    server.call(&pattern(r"\pL{5}", 1)).expect(200);
    wait_until("all capacity is free", || server.store.serving_engine().unwrap().read_memory().reserved_bytes() == 0);
}

#[test]
fn a_look_up_takes_memory_for_its_answer() {
    let server = Setup::default().start();
    wide_read(&server, ReadRequest::SAMPLES);
    // The list of the values takes 400 kB, which leaves too little for an answer with all of them.
    let mut settings = tenantstore_engine::Settings::default();
    settings.memory.read_bytes = 700_000;
    server.store.serving_engine().unwrap().apply_settings(settings);
    assert!(server.get("/api/v1/label/n/values").expect(400).text().contains("memory limit"));
    server.get("/api/v1/label/n/values?limit=50").expect(200);
}

#[test]
fn unread_streams_leave_capacity_for_pushes_and_narrow_reads() {
    let server = with_impatient_reads().start();
    let wide = wide_read(&server, ReadRequest::STREAMED);
    let stall = || {
        let mut connection = server.begin(&wide);
        let head = connection.receive_head().unwrap();
        (head.status == 200).then_some((head, connection))
    };
    let mut stalled: Vec<_> = std::iter::from_fn(stall).take(100).collect();
    assert!((60..100).contains(&stalled.len()), "{} streams", stalled.len());
    assert_eq!(server.refused("reads_busy"), 1.0);

    server.call(&push_of("large", 3 << 20)).expect(204);
    server.push("a", &[(at(0), 1.0)]).expect(204);
    assert_eq!(server.samples("a"), [(at(0), 1.0)]);
    let (mut response, mut connection) = stalled.remove(0);
    connection.receive_body(&mut response).unwrap();
    assert_eq!(from_frames(&response.body).unwrap().len(), 100 * 100);
    drop(stalled);
    wait_until("all capacity is free", || server.store.serving_engine().unwrap().read_memory().reserved_bytes() == 0);
}

#[test]
fn near_the_memory_limit_only_small_pushes_are_taken() {
    let server = with_impatient_reads().start();
    server.push("a", &[(at(0), 1.0)]).expect(204);
    server.store.observe_memory(250 << 20);
    server.push("a", &[(at(1), 1.0)]).expect(204);
    server.get("/-/ready").expect(200);
    let shed = [push_of("a", 3 << 20), Request::get("/api/v1/labels"), Request::read(ReadRequest::SAMPLES, [])];
    for request in &shed {
        server.call(request).expect_retry("close to its memory limit");
    }
    assert_eq!(server.refused("memory_pressure"), 3.0);
    server.store.observe_memory(0);
    assert!(shed.iter().all(|request| server.call(request).status != 503));
}
