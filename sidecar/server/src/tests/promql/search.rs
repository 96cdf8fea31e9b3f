//! The search routes.

use super::*;
use tenantstore_remote::messages::{MetricMetadata, WriteRequest, to_body};

fn searched() -> TestServer {
    let server = Setup::default().start();
    let series = [("go_threads", "Api"), ("http_requests", "api"), ("node_http", "db")]
        .map(|(name, job)| TimeSeries::floats(&[("__name__", name), ("job", job)], [(at(0), 1.0)]));
    let old = floats("http_old", &[(at(-7200), 1.0)]);
    let metadata =
        MetricMetadata { kind: 2, family: "go_threads".into(), help: "Threads.".into(), ..Default::default() };
    let push = WriteRequest { metadata: vec![metadata], ..WriteRequest::new([old].into_iter().chain(series)) };
    server.call(&Request::new("POST", "/api/v1/write", to_body(&push))).expect(204);
    server
}

fn lines(server: &TestServer, route: &str) -> Vec<Value> {
    let response = server.get(&format!("/api/v1/search/{route}")).expect(200);
    assert_eq!(response.header("Content-Type"), Some("application/x-ndjson; charset=utf-8"));
    response.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_search_filters_and_sorts_what_the_last_hour_has() {
    let server = searched();
    let names = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
    for (route, results) in [
        ("metric_names", names(&["go_threads", "http_requests", "node_http"])),
        (
            "metric_names?search[]=http&start=0&sort_by=alpha&sort_dir=dsc",
            names(&["node_http", "http_requests", "http_old"]),
        ),
        ("metric_names?search[]=ht&search[]=no&match[]={job!=\"\",job!=\"db\"}", names(&["http_requests"])),
        ("metric_names?search[]=hre&sort_by=score", names(&["go_threads", "http_requests"])),
        ("metric_names?search[]=http&search[]=ths&sort_by=score", names(&["http_requests", "node_http", "go_threads"])),
        ("metric_names?search[]=go_thraeds&fuzz_alg=jarowinkler&fuzz_threshold=90", names(&["go_threads"])),
        (
            "metric_names?search[]=go&include_metadata=true",
            json!([{"name": "go_threads", "type": "gauge", "help": "Threads."}]),
        ),
        ("label_names?search[]=j&include_score=true", json!([{"name": "job", "score": 1.0}])),
        ("label_values?label=job&search[]=A", json!([{"value": "Api"}])),
        ("label_values?label=job&search[]=A&case_sensitive=false", json!([{"value": "Api"}, {"value": "api"}])),
        ("label_values?label=none", json!([])),
    ] {
        assert_eq!(
            lines(&server, route),
            [json!({"results": results}), json!({"status": "success", "has_more": false})],
            "{route}"
        );
    }
    assert_eq!(
        lines(&server, "metric_names?limit=2&batch_size=1"),
        [
            json!({"results": names(&["go_threads"])}),
            json!({"results": names(&["http_requests"])}),
            json!({"status": "success", "has_more": true}),
        ]
    );
}

#[test]
fn a_bad_parameter_of_a_search_is_named() {
    let server = Setup::default().start();
    for (params, name) in [
        ("", "label"),
        ("label=a&limit=0", "limit"),
        ("label=a&limit=10001", "limit"),
        ("label=a&batch_size=0", "batch_size"),
        ("label=a&fuzz_threshold=101", "fuzz_threshold"),
        ("label=a&fuzz_alg=other", "fuzz_alg"),
        ("label=a&sort_by=score", "sort_by"),
        ("label=a&sort_dir=asc", "sort_dir"),
        (&format!("label=a{}", "&search[]=a".repeat(33)), "search[]"),
    ] {
        let text = error(server.get(&format!("/api/v1/search/label_values?{params}")), 400);
        assert!(text.contains(&format!("parameter \"{name}\"")), "{text}");
    }
}
