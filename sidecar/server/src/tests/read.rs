use super::*;
use tenantstore_chunks::Encoding;
use tenantstore_remote::STREAMED_CONTENT_TYPE;
use tenantstore_remote::messages::{
    Label, LabelMatcher, Query, ReadHints, ReadRequest, ReadResponse, TimeSeries, from_body, from_frames,
};

const BOTH_TYPES: [i32; 2] = [ReadRequest::SAMPLES, ReadRequest::STREAMED];

/// Each series of an answer of either type, as `QUERY: NAME=VALUE ... (SAMPLES)`.
fn series_of(response: Response) -> Vec<String> {
    let describe = |query: usize, labels: &[Label], samples: usize| {
        let labels = labels.iter().map(Label::to_strings).map(|(name, value)| format!("{name}={value} "));
        format!("{query}: {}({samples})", labels.collect::<String>().replace("__name__=", ""))
    };
    let (response, mut all) = (response.expect(200), Vec::new());
    if response.header("Content-Type") == Some(STREAMED_CONTENT_TYPE) {
        for frame in from_frames(&response.body).unwrap() {
            let [series] = &frame.chunked_series[..] else { panic!("a frame must hold one series") };
            let samples = series.chunks.iter().map(|chunk| usize::from(chunk.view().unwrap().sample_count())).sum();
            all.push(describe(frame.query_index as usize, &series.labels, samples));
        }
    } else {
        assert_eq!(response.header("Content-Encoding"), Some("snappy"));
        for (query, result) in from_body::<ReadResponse>(&response.body).unwrap().results.iter().enumerate() {
            all.extend(result.timeseries.iter().map(|series| describe(query, &series.labels, series.samples.len())));
        }
    }
    all
}

/// A store whose series of the metric `m` have these other labels, and two samples each.
fn holding(setup: Setup, label_sets: &[&[(&str, &str)]]) -> TestServer {
    let server = setup.start();
    let series =
        |labels: &&[_]| TimeSeries::floats(&[&[("__name__", "m")], *labels].concat(), [(at(0), 1.0), (at(1), 2.0)]);
    server.call(&Request::push(label_sets.iter().map(series))).expect(204);
    server
}

#[test]
fn each_query_of_a_request_gets_its_own_answer() {
    let server = holding(Setup::default(), &[&[("a", "1")], &[("a", "2")]]);
    let by = |kind, value| Query::new(at(0), at(1), [LabelMatcher::new(kind, "a", value)]);
    let queries = [
        by(LabelMatcher::EQUAL, "2"),
        query(&[]),
        by(LabelMatcher::NOT_EQUAL, "2"),
        by(LabelMatcher::REGEX, r"\d"),
        Query::new(at(5), at(9), [LabelMatcher::new(LabelMatcher::EQUAL, "a", "1")]),
        by(LabelMatcher::NOT_REGEX, "1|3"),
    ];
    for response_type in BOTH_TYPES {
        let found = series_of(server.call(&Request::read(response_type, queries.clone())));
        assert_eq!(found, ["0: m a=2 (2)", "2: m a=1 (2)", "3: m a=1 (2)", "3: m a=2 (2)", "5: m a=2 (2)"]);
        assert_eq!(series_of(server.call(&Request::read(response_type, [query(&[("a", "3")])]))), [""; 0]);
    }
}

#[test]
fn a_read_for_series_gets_labels_alone() {
    let server = holding(Setup::default(), &[&[("a", "1")]]);
    let hints = ReadHints { func: "series".to_owned(), start_ms: at(0), end_ms: at(1), ..ReadHints::default() };
    for response_type in BOTH_TYPES {
        let query = Query { hints: Some(hints.clone()), ..query(&[("a", "1")]) };
        assert_eq!(series_of(server.call(&Request::read(response_type, [query]))), ["0: m a=1 (0)"]);
    }
}

#[test]
fn the_url_can_ask_for_samples() {
    let server = holding(Setup::default(), &[&[("a", "1")]]);
    let mut request = Request::read(ReadRequest::STREAMED, [query(&[("a", "1")])]);
    assert_eq!(server.call(&request).header("Content-Type"), Some(STREAMED_CONTENT_TYPE));
    request.path = "/api/v1/read?response=samples".to_owned();
    assert_eq!(server.call(&request).header("Content-Type"), Some("application/x-protobuf"));
    assert_eq!(series_of(server.call(&request)), ["0: m a=1 (2)"]);
    request.path = "/api/v1/read?response=sample".to_owned();
    assert!(server.call(&request).expect(400).text().contains("response"));
}

#[test]
fn samples_that_would_be_too_many_give_way_to_a_stream() {
    let server = holding(Setup::default().spec("{limits: {maxReadSamples: 1}}"), &[&[("a", "1")]]);
    let mut request = Request::read(ReadRequest::STREAMED, [query(&[("a", "1")])]);
    request.path += "?response=samples";
    assert_eq!(server.call(&request).header("Content-Type"), Some(STREAMED_CONTENT_TYPE));
    assert_eq!(series_of(server.call(&request)), ["0: m a=1 (2)"]);
}

#[test]
fn external_labels_are_added_and_matched() {
    let server = holding(Setup::default().spec("{externalLabels: {dc: west}}"), &[&[], &[("dc", "east")]]);
    for response_type in BOTH_TYPES {
        let queries = [query(&[("__name__", "m")]), query(&[("dc", "west")])];
        let found = series_of(server.call(&Request::read(response_type, queries)));
        assert_eq!(found, ["0: m dc=east (2)", "0: m dc=west (2)", "1: m dc=west (2)"]);
    }
}

/// The order of `m{p="1", q="1"}` and `m{a="b", p="1", q="1"}` shows whether both `p` and `q` were left out of it.
#[test]
fn a_stream_is_sorted_without_the_labels_that_its_reader_will_strip() {
    let label_sets: [&[_]; 2] = [&[("p", "1"), ("q", "1")], &[("a", "b"), ("p", "1"), ("q", "1")]];
    let (name, p, q) = (("__name__", "m"), ("p", "1"), ("q", "1"));
    let strips_both = |server: &TestServer, parameters: &str, labels: &[_]| {
        let mut request = Request::read(ReadRequest::STREAMED, [query(labels)]);
        request.path += parameters;
        let found = series_of(server.call(&request));
        assert_eq!(found.len(), 2);
        found[0] == "0: m p=1 q=1 (2)"
    };
    let server = holding(Setup::default().spec("{}"), &label_sets);
    assert!(strips_both(&server, "", &[name, p, q]));
    assert!(strips_both(&server, "", &[name, p, ("pp", ""), q]));
    assert!(strips_both(&server, "?response=samples", &[name, p, q]));
    assert!(!strips_both(&server, "?filter_external_labels=false", &[name, p, q]));
    for labels in [&[name][..], &[name, p], &[p, q], &[p, name, q], &[name, q, p], &[p, q, name], &[name, p, p, q]] {
        assert!(!strips_both(&server, "", labels), "{labels:?}");
    }

    // Only the form of the query, an `up` or the settings can tell that this series is another sender's.
    let [plain, told] = ["{}", "{senderLabels: [p, q]}"].map(|spec| holding(Setup::default().spec(spec), &label_sets));
    for server in [&plain, &told] {
        server.push("other", &[(at(0), 1.0)]).expect(204);
    }
    assert!(!strips_both(&plain, "", &[name, p, q]));
    assert!(strips_both(&plain, "", &[("c", ""), name, p, q]));
    assert!(strips_both(&told, "", &[name, p, q]));
    plain.call(&Request::push([TimeSeries::floats(&[("__name__", "up"), p, q], [(at(0), 1.0)])])).expect(204);
    assert!(strips_both(&plain, "", &[name, p, q]));
    plain.call(&Request::form("/api/v1/admin/flush", &[])).expect(204);
    assert!(strips_both(&plain, "", &[name, p, q]));
}

#[test]
fn streamed_chunks_hold_only_the_samples_in_the_range() {
    let server = Setup::default().start();
    server.push("m", &Vec::from_iter((0..600).map(|second| (at(second), 1.0)))).expect(204);
    let range = Query { start_timestamp_ms: at(100), end_timestamp_ms: at(499), ..query(&[("__name__", "m")]) };
    assert_eq!(series_of(server.call(&Request::read(ReadRequest::STREAMED, [range]))), ["0: m (400)"]);
}

#[test]
fn xor2_goes_only_to_readers_that_know_it() {
    let server = holding(Setup::default().spec("{chunks: {floatEncoding: xor2}}"), &[&[("a", "1")]]);
    for (agent, encoding) in
        [("Prometheus/3.11.0", Encoding::Xor2), ("Prometheus/3.5.3", Encoding::Xor), ("Thanos/9.0", Encoding::Xor)]
    {
        let request = Request::read(ReadRequest::STREAMED, [query(&[("a", "1")])]).header("User-Agent", agent);
        let frames = from_frames(&server.call(&request).expect(200).body).unwrap();
        assert_eq!(frames[0].chunked_series[0].chunks[0].encoding, encoding as i32, "{agent}");
    }
}

#[test]
fn a_bad_request_gets_a_status_and_no_frame() {
    let server = holding(Setup::default(), &[&[("a", "1")]]);
    let bad_pattern = Query::new(0, 1, [LabelMatcher::new(LabelMatcher::REGEX, "a", "(x")]);
    for (request, status, text) in [
        (Request::read(ReadRequest::STREAMED, [query(&[("a", "1")]), bad_pattern]), 400, "(x"),
        (Request::read(7, [query(&[("a", "1")])]), 400, "response"),
        (Request::new("POST", "/api/v1/read", "junk"), 400, "snappy"),
        (Request::read(ReadRequest::SAMPLES, []).header("Content-Encoding", "br"), 415, "br"),
        (Request::get("/api/v1/read"), 405, ""),
    ] {
        let answer = server.call(&request).expect(status).text();
        assert!(answer.contains(text), "{answer}");
    }
}

/// Prometheus opens the reads of all selectors of a query before it consumes any.
#[test]
fn unread_streams_hold_up_no_push_and_no_other_read() {
    let server = Setup::default().spec("{limits: {maxConcurrentReads: 2}}").start();
    let series =
        (0..100).map(|n| TimeSeries::floats(&[("__name__", "m"), ("n", &format!("{n:4000}"))], [(at(0), 1.0)]));
    server.call(&Request::push(series)).expect(204);
    // 40 MB each, which is more than the sockets take.
    let wide = Request::read(ReadRequest::STREAMED, vec![query(&[("__name__", "m")]); 100]);
    let stall = |_| {
        let mut connection = server.begin(&wide);
        (connection.receive_head().unwrap().expect(200), connection)
    };
    let mut stalled: Vec<_> = (0..6).map(stall).collect();

    server.push("a", &[(at(0), 1.0)]).expect(204);
    server.get("/api/v1/labels").expect(200);

    let (mut response, mut connection) = stalled.remove(0);
    connection.receive_body(&mut response).unwrap();
    assert_eq!(from_frames(&response.body).unwrap().len(), 100 * 100);
}

#[test]
fn the_matchers_of_a_request_share_one_budget() {
    let server = Setup::default().start();
    let one_read = Query::new(0, 1, [LabelMatcher::new(LabelMatcher::REGEX, "a", "a{3}b+c")]);
    let selector = r#"{a=~"a{3}b+c"}"#;
    let requests = |count| {
        [
            Request::read(ReadRequest::STREAMED, vec![one_read.clone(); count]),
            Request::form("/api/v1/labels", &vec![("match[]", selector); count]),
            Request::form(
                "/api/v1/query_exemplars",
                &[("query", &vec![format!("({})", [selector; 50].join(" or ")); count / 50].join(" or "))],
            ),
        ]
    };
    for (modest, greedy) in requests(100).into_iter().zip(requests(5000)) {
        server.call(&modest).expect(200);
        assert!(server.call(&greedy).expect(400).text().contains("bytes together"));
    }
}
