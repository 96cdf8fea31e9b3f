//! Parameters, and the JSON of answers and errors.

use super::*;

#[test]
fn each_type_of_result_has_prometheuss_text() {
    let server = Setup::default().spec("{externalLabels: {site: \"a\\\"b\"}}").start();
    server.push("m", &[(at(0), 1.0), (at(1) + 50, 2.5e-7)]).expect(204);
    let (t0, t1, t2, labels) = (second(0), second(1), second(2), r#""metric":{"__name__":"m","site":"a\"b"}"#);
    for (request, kind, result) in [
        (instant("1e21", 0, &[]), "scalar", format!(r#"[{t0},"1000000000000000000000"]"#)),
        (Request::get("/api/v1/query?query=-Inf&time=1.5"), "scalar", r#"[1.5,"-Inf"]"#.to_owned()),
        (instant(r#""a\n""#, 0, &[]), "string", format!(r#"[{t0},"a\n"]"#)),
        (instant("absent", 0, &[]), "vector", "[]".to_owned()),
        (instant("m", 2, &[]), "vector", format!(r#"[{{{labels},"value":[{t2},"2.5e-07"]}}]"#)),
        (instant("m[1m]", 2, &[]), "matrix", format!(r#"[{{{labels},"values":[[{t0},"1"],[{t1}.050,"2.5e-07"]]}}]"#)),
        (range("1/0", 1, "1"), "matrix", format!(r#"[{{"metric":{{}},"values":[[{t0},"+Inf"],[{t1},"+Inf"]]}}]"#)),
    ] {
        let expected = format!(r#"{{"status":"success","data":{{"resultType":"{kind}","result":{result}}}}}"#);
        assert_eq!(server.call(&request).expect(200).text(), expected);
    }
}

#[test]
fn histograms_are_listed_apart_from_floats_and_without_empty_buckets() {
    let server = Setup::default().start();
    server.push("h", &[(at(0), 7.0)]).expect(204);
    server.call(&Request::push([TimeSeries::histograms(&[("__name__", "h")], [histogram(at(1))])])).expect(204);
    let value = json!({"count": "5", "sum": "4.5", "buckets": [[3, "-0.25", "0.25", "2"], [0, "1", "2", "3"]]});
    assert_eq!(server.call(&instant("h", 1, &[])).data()["result"][0]["histogram"], json!([second(1), value]));
    assert_eq!(
        server.call(&range("h", 2, "1s")).data()["result"],
        json!([{
            "metric": {"__name__": "h"},
            "values": [[second(0), "7"]],
            "histograms": [[second(1), value], [second(2), value]],
        }])
    );
    let empty = server.call(&instant("h * 0", 1, &[])).data();
    assert_eq!(empty["result"][0]["histogram"][1], json!({"count": "0", "sum": "0"}));
}

#[test]
fn an_answer_of_many_batches_is_whole() {
    let server = Setup::small().start();
    push_numbered(&server, 100);
    let response = server.call(&range("m", 299, "1"));
    assert_eq!(response.header("Transfer-Encoding"), Some("chunked"));
    let series = |n: usize| {
        let values = Vec::from_iter((0..300).map(|step| json!([second(step), n.to_string()])));
        json!({"metric": {"__name__": "m", "n": format!("{n:04}")}, "values": values})
    };
    assert!(response.data()["result"] == Value::from_iter((0..100).map(series)));
}

#[test]
fn limit_lookback_and_stats_apply_to_one_request() {
    let server = Setup::default().start();
    push_numbered(&server, 3);
    let count = |seconds, more| server.call(&instant("m", seconds, more)).data()["result"].as_array().unwrap().len();
    assert_eq!([count(299, &[]), count(300, &[]), count(299, &[("lookback_delta", "0")])], [3, 0, 3]);
    assert_eq!([count(300, &[("lookback_delta", "6m")]), count(9, &[("lookback_delta", "8.5")])], [3, 0]);
    assert_eq!([count(0, &[("limit", "2")]), count(0, &[("limit", "0")])], [2, 3]);
    let warnings = |limit| server.call(&instant("m", 0, &[("limit", limit)])).json()["warnings"].take();
    assert_eq!([warnings("2"), warnings("3")], [json!(["results truncated due to limit"]), Value::Null]);

    let stats = server.call(&instant("sum(m)", 0, &[("stats", "all")])).data()["stats"].take();
    assert_eq!(stats["samples"]["totalQueryableSamples"], 3);
    assert!(stats["timings"]["execTotalTime"].as_f64().unwrap() >= stats["timings"]["evalTotalTime"].as_f64().unwrap());
}

#[test]
fn warnings_and_infos_are_each_cut_after_ten() {
    let server = Setup::default().start();
    let names = Vec::from_iter((0..12).map(|n| format!("m{n}")));
    names.iter().for_each(|name| _ = server.push(name, &[(at(0), 1.0), (at(1), 2.0)]).expect(204));
    let parts = names.iter().zip(2..).map(|(name, quantile)| format!("quantile({quantile}, rate({name}[1m]))"));
    let answer = server.call(&instant(&Vec::from_iter(parts).join(" + "), 1, &[])).expect(200).json();
    for kind in ["warning", "info"] {
        let notes = answer[format!("{kind}s")].as_array().unwrap();
        assert!(notes[..10].iter().all(|note| note.as_str().unwrap().starts_with(&format!("PromQL {kind}"))));
        assert_eq!(notes[10..], [format!("2 more {kind} annotations omitted")]);
    }
}

#[test]
fn each_mistake_has_its_status_and_type() {
    let server = Setup::default().start();
    push_numbered(&server, 2);
    server.call(&range("1", 11_000, "1")).expect(200);
    for (request, status, start) in [
        (Request::get("/api/v1/query"), 400, r#"bad_data: invalid parameter "query": "#),
        (instant("m +", 0, &[]), 400, r#"bad_data: invalid parameter "query": 1:4: parse error: "#),
        (instant("m", 0, &[("timeout", "soon")]), 400, r#"bad_data: invalid parameter "timeout": cannot parse"#),
        (Request::get("/api/v1/query?query=1&time=now"), 400, r#"bad_data: invalid parameter "time""#),
        (Request::get("/api/v1/query_range?query=1&end=1&step=1"), 400, r#"bad_data: invalid parameter "start""#),
        (range("m[1m]", 1, "1"), 400, r#"bad_data: invalid parameter "query": invalid expression type"#),
        (range("1", -1, "1"), 400, r#"bad_data: invalid parameter "end""#),
        (range("1", 1, "-1"), 400, r#"bad_data: invalid parameter "step": zero or negative"#),
        (range("1", 1, "0.0001"), 400, r#"bad_data: invalid parameter "step": zero or negative"#),
        (range("1", 11_001, "1"), 400, "bad_data: exceeded maximum resolution of 11,000 points"),
        (instant("m + on () m", 0, &[]), 422, "execution: found duplicate series"),
        (instant("m", 0, &[("timeout", "0")]), 503, "timeout: query timed out in "),
    ] {
        let text = error(server.call(&request), status);
        assert!(text.starts_with(start), "{text}");
    }
}

#[test]
fn times_at_the_ends_of_the_scale_get_an_answer_or_a_clear_error() {
    let server = Setup::default().start();
    push_numbered(&server, 1);
    for time in ["-Inf", "-9e15", "9e15", "Inf"] {
        for expression in ["m", "rate(m[1y] offset -1y)", "max_over_time(m[1h:] offset 1y)", "hour()"] {
            let more = [("time", time), ("start", time), ("end", time), ("step", "9e9"), ("lookback_delta", "9e9")];
            for route in ["/api/v1/query", "/api/v1/query_range"] {
                let response = server.call(&Request::form(route, &[&[("query", expression)], &more[..]].concat()));
                assert!([200, 400].contains(&response.status), "{expression} at {time}: {}", response.text());
            }
        }
    }
}

#[test]
fn an_expression_is_formatted_and_parsed() {
    let server = Setup::default().start();
    let call = |route, text| server.call(&Request::form(route, &[("query", text)]));
    assert_eq!(call("/api/v1/format_query", "sum(a)by(b)").data(), "sum by (b) (a)");
    assert_eq!(call("/api/v1/parse_query", "-a").data()["expr"]["name"], "a");
    for route in ["/api/v1/format_query", "/api/v1/parse_query"] {
        assert!(error(call(route, "sum("), 400).contains("parse error"));
    }
}

#[test]
fn the_deepest_expression_fits_the_stack_on_every_route_and_a_deeper_one_is_refused() {
    let server = Setup::default().start();
    push_numbered(&server, 1);
    for (depth, status) in [(tenantstore_promql::syntax::MAX_DEPTH - 1, 200), (100_000, 400)] {
        let text = format!("{}m{}", "abs(".repeat(depth), ")".repeat(depth));
        for route in ["query", "format_query", "parse_query", "query_exemplars"] {
            let request =
                Request::form(&format!("/api/v1/{route}"), &[("query", &text), ("time", &second(0).to_string())]);
            assert_eq!(server.call(&request).status, status, "{route}");
        }
    }
}

#[test]
fn features_lookback_and_replica_labels_are_live() {
    let server = Setup::default().spec("{}").start();
    let copy = |replica| TimeSeries::floats(&[("__name__", "m"), ("prometheus_replica", replica)], [(at(0), 1.0)]);
    server.call(&Request::push(["a", "b"].map(copy))).expect(204);
    let value = |text, seconds| server.call(&instant(text, seconds, &[])).data()["result"][0]["value"][1].clone();
    let flags = || {
        let all = server.get("/api/v1/features").data();
        [
            ("promql_functions", "sort_by_label"),
            ("promql", "anchored"),
            ("promql", "fill"),
            ("promql", "delayed_name_removal"),
        ]
        .map(|(category, name)| all[category][name].as_bool().unwrap())
    };
    let experiments = [r#"sort_by_label(m, "a")"#, "increase(m[1m] anchored)", "m + fill(0) m"];
    let statuses = || experiments.map(|text| server.call(&instant(text, 0, &[])).status);
    assert_eq!((flags(), statuses()), ([false; 4], [400; 3]));
    assert_eq!([value("count(m)", 0), value("count(m)", 400)], [json!("1"), Value::Null]);

    let features = "promql-experimental-functions, promql-extended-range-selectors, promql-binop-fill-modifiers, \
                    promql-delayed-name-removal";
    reconfigure(&server, &format!("{{replicaLabels: [], query: {{lookbackDelta: 10m, features: [{features}]}}}}"));
    assert_eq!((flags(), statuses()), ([true; 4], [200; 3]));
    assert_eq!(value("count(m)", 400), "2");
}

#[test]
fn there_are_no_rules_and_grafana_sees_no_ruler() {
    let server = Setup::default().start();
    assert_eq!(server.get("/api/v1/rules?type=Alert").data(), json!({"groups": []}));
    server.get("/api/v1/rules?type=other").expect(400);
    assert_eq!(server.get("/api/v1/alerts").data(), json!({"alerts": []}));
    assert_eq!(server.get("/api/v1/status/buildinfo").data().get("features"), None);
}
