use super::*;
use serde_json::{Value, json};
use tenantstore_remote::messages::{Exemplar, Label, MetricMetadata, TimeSeries, WriteRequest, to_body};

fn filled(setup: Setup) -> TestServer {
    let server = setup.start();
    let exemplar = |id, value, timestamp| Exemplar { labels: Label::list(&[("trace_id", id)]), value, timestamp };
    let described = |kind, family: &str, help: &str| MetricMetadata {
        kind,
        family: family.into(),
        help: help.into(),
        unit: vec![],
    };
    let mut request = WriteRequest::new([
        TimeSeries::floats(&[("__name__", "up"), ("job", "api")], [(at(0), 1.0)]),
        TimeSeries::floats(&[("__name__", "up"), ("job", "db")], [(at(100), 1.0)]),
        TimeSeries::floats(&[("__name__", "http.requests"), ("url/path", "\"<北>\"\n")], [(at(200), 1.0)]),
    ]);
    request.timeseries[0].exemplars = vec![exemplar("a", 6.0, at(0) + 479), exemplar("b", f64::INFINITY, at(50))];
    request.metadata = vec![described(2, "up", "Whether it is up."), described(1, "http.requests", "Requests.")];
    server.call(&Request::new("POST", "/api/v1/write", to_body(&request))).expect(204);
    server
}

/// The whole answer, which must be the same by GET and by POST.
fn ask(server: &TestServer, route: &str, params: &[(&str, &str)]) -> Value {
    let path = format!("/api/v1/{route}");
    let [by_get, by_post] =
        [Request::get_with(&path, params), Request::form(&path, params)].map(|request| server.call(&request));
    assert_eq!((by_get.status, by_get.json()), (by_post.status, by_post.json()));
    assert_eq!(by_get.status, if by_get.json()["status"] == "success" { 200 } else { 400 });
    by_get.json()
}

fn success(data: Value) -> Value {
    json!({"status": "success", "data": data})
}

fn truncated(data: Value) -> Value {
    json!({"status": "success", "data": data, "warnings": ["results truncated due to limit"]})
}

fn seconds(offset: i64) -> String {
    (at(offset) / 1000).to_string()
}

#[test]
fn label_names_and_values_follow_match_and_limit() {
    let server = filled(Setup::default());
    for (route, params, answer) in [
        ("labels", &[][..], success(json!(["__name__", "job", "url/path"]))),
        ("labels", &[("match[]", "up"), ("limit", "2"), ("start", "")], success(json!(["__name__", "job"]))),
        ("labels", &[("limit", "1")], truncated(json!(["__name__"]))),
        ("labels", &[("end", "1")], success(json!([]))),
        ("label/job/values", &[("limit", "0")], success(json!(["api", "db"]))),
        ("label/job/values", &[("limit", "1")], truncated(json!(["api"]))),
        ("label/job/values", &[("match[]", r#"{job=~"d.*"}"#)], success(json!(["db"]))),
        ("label/absent/values", &[], success(json!([]))),
        ("label/U__url_2f_path/values", &[], success(json!(["\"<北>\"\n"]))),
        ("label/url%2Fpath/values", &[], success(json!(["\"<北>\"\n"]))),
    ] {
        assert_eq!(ask(&server, route, params), answer, "{route} {params:?}");
    }
}

#[test]
fn series_are_the_union_of_the_selectors_within_the_range() {
    let server = filled(Setup::default());
    let [api, db] = ["api", "db"].map(|job| json!({"__name__": "up", "job": job}));
    let odd = json!({"__name__": "http.requests", "url/path": "\"<北>\"\n"});
    let in_rfc3339 = jiff::Timestamp::from_millisecond(at(100)).unwrap().to_string();
    let (fractional, all) = (format!("{}.999", seconds(99)), ("match[]", r#"{__name__!=""}"#));
    for (params, answer) in [
        (&[("match[]", "up"), ("match[]", r#"{job="db"}"#)][..], success(json!([api, db]))),
        (&[("match[]", r#"{"http.requests", "url/path"=~".*北.*"}"#)], success(json!([odd]))),
        (&[all, ("start", &in_rfc3339), ("end", &in_rfc3339)], success(json!([db]))),
        (&[all, ("end", &fractional)], success(json!([api]))),
        (&[all, ("start", &seconds(200)), ("end", &seconds(0))], success(json!([]))),
        (&[all, ("limit", "2")], truncated(json!([odd, api]))),
        (&[all, ("limit", "3")], success(json!([odd, api, db]))),
        (&[("match[]", "absent")], success(json!([]))),
    ] {
        assert_eq!(ask(&server, "series", params), answer, "{params:?}");
    }
}

#[test]
fn a_list_of_series_longer_than_a_batch_is_whole() {
    let server = Setup::default().start();
    let series =
        (0..1000).map(|n| TimeSeries::floats(&[("__name__", "m"), ("n", &format!("{n:900}"))], [(at(0), 1.0)]));
    server.call(&Request::push(series)).expect(204);
    assert_eq!(server.get("/api/v1/series?match[]=m").data().as_array().unwrap().len(), 1000);
}

#[test]
fn look_ups_see_external_labels() {
    let server = filled(Setup::default().spec("{externalLabels: {dc: west}}"));
    let selector = r#"{dc="west", job="api"}"#;
    let labels = json!({"__name__": "up", "dc": "west", "job": "api"});
    assert_eq!(ask(&server, "series", &[("match[]", selector)])["data"], json!([labels]));
    assert_eq!(ask(&server, "labels", &[("match[]", selector)])["data"], json!(["__name__", "dc", "job"]));
    assert_eq!(ask(&server, "label/dc/values", &[])["data"], json!(["west"]));
    assert_eq!(ask(&server, "query_exemplars", &[("query", selector)])["data"][0]["seriesLabels"], labels);
}

#[test]
fn exemplars_are_those_of_the_expressions_selectors() {
    let server = filled(Setup::default());
    let first = json!({"labels": {"trace_id": "a"}, "value": "6", "timestamp": (at(0) + 479) as f64 / 1000.0});
    let second = json!({"labels": {"trace_id": "b"}, "value": "+Inf", "timestamp": at(50) as f64 / 1000.0});
    let of_api = |exemplars| json!([{"seriesLabels": {"__name__": "up", "job": "api"}, "exemplars": exemplars}]);
    for (params, data) in [
        (&[("query", "sum by (job) (rate(up[5m])) / up")][..], of_api(json!([first, second]))),
        (&[("query", "up"), ("start", &seconds(1))], of_api(json!([second]))),
        (&[("match[]", "up"), ("end", &seconds(1))], of_api(json!([first]))),
        (&[("query", r#"up{job="db"}"#)], json!([])),
        (&[("query", "1 + 1")], json!([])),
    ] {
        assert_eq!(ask(&server, "query_exemplars", params), success(data), "{params:?}");
    }
}

#[test]
fn metadata_is_grouped_by_family() {
    let server = filled(Setup::default());
    let up = json!([{"type": "gauge", "help": "Whether it is up.", "unit": ""}]);
    let requests = json!([{"type": "counter", "help": "Requests.", "unit": ""}]);
    for (params, data) in [
        (&[("limit", "-1"), ("limit_per_metric", "0")][..], json!({"up": up, "http.requests": requests})),
        (&[("metric", "up"), ("limit_per_metric", "1")], json!({"up": up})),
        (&[("limit", "1")], json!({"http.requests": requests})),
        (&[("metric", "absent")], json!({})),
    ] {
        assert_eq!(ask(&server, "metadata", params), success(data), "{params:?}");
    }
}

#[test]
fn status_describes_the_head_and_the_build() {
    let server = filled(Setup::default());
    let status = ask(&server, "status/tsdb", &[("limit", "1")])["data"].take();
    let head = json!({"numSeries": 3, "numLabelPairs": 5, "chunkCount": 3, "minTime": at(0), "maxTime": at(200)});
    assert_eq!(status["headStats"], head);
    assert_eq!(status["seriesCountByMetricName"], json!([{"name": "up", "value": 2}]));
    assert_eq!(status["seriesCountByLabelValuePair"], json!([{"name": "__name__=up", "value": 2}]));
    assert_eq!(status["labelValueCountByLabelName"][0]["value"], 2);
    assert_eq!(status["memoryInBytesByLabelName"][0]["name"], "__name__");
    assert_eq!(ask(&server, "status/buildinfo", &[])["data"]["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn bad_parameters_are_named() {
    let server = filled(Setup::default());
    for (route, params, problem) in [
        ("series", &[][..], "at least one match[]"),
        ("series", &[("match[]", "up{")], r#"parameter "match[]": 1:4: parse error: unexpected end"#),
        ("series", &[("match[]", "up"), ("match[]", r#"{job=~".*"}"#)], "an absent label fails"),
        ("labels", &[("match[]", "{}")], "an absent label fails"),
        ("labels", &[("start", "yesterday")], r#"parameter "start": "yesterday" is not a time"#),
        ("label/a/values", &[("end", "now")], r#"parameter "end""#),
        ("labels", &[("limit", "-1")], "0 for no limit"),
        ("labels", &[("limit", "1.5")], r#"parameter "limit""#),
        ("label/U__/values", &[], "label name in the path"),
        ("label/%ff/values", &[], "label name in the path"),
        ("metadata", &[("limit_per_metric", "x")], "limit_per_metric"),
        ("query_exemplars", &[], r#"parameter "query""#),
        ("query_exemplars", &[("query", "rate(up[5m]")], "unclosed left parenthesis"),
        ("query_exemplars", &[("query", "up"), ("start", "5"), ("end", "1")], "start is later than end"),
        ("status/tsdb", &[("limit", "0")], "at least 1"),
        ("query_exemplars", &[("query", "up"), ("start", "NaN")], r#"parameter "start""#),
    ] {
        let answer = ask(&server, route, params);
        assert_eq!([&answer["status"], &answer["errorType"]], ["error", "bad_data"], "{route} {params:?}");
        assert!(answer["error"].as_str().unwrap().contains(problem), "{answer}");
    }
}

#[test]
fn a_form_is_bounded_in_size_and_in_parameters() {
    let server = Setup::default().start();
    let post = |params: &[(&str, &str)]| server.call(&Request::form("/api/v1/labels", params));
    post(&vec![("a", ""); 10_000]).expect(200);
    assert!(post(&vec![("a", ""); 10_001]).expect(400).text().contains("at most 10000 parameters"));
    post(&[("a", &"x".repeat(2 << 20))]).expect(413);
}
