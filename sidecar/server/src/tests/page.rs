use super::*;
use serde_json::{Value, json};
use tenantstore_remote::messages::TimeSeries;

fn overview(server: &TestServer) -> Value {
    server.get("/page/overview").data()
}

fn plot(server: &TestServer, selector: &str, [start, end]: [i64; 2]) -> Response {
    let [start, end] = [start, end].map(|time_ms| format!("{:.3}", time_ms as f64 / 1000.0));
    server.call(&Request::get_with("/page/plot", &[("match[]", selector), ("start", &start), ("end", &end)]))
}

#[test]
fn the_page_and_its_parts_come_with_the_policy_and_only_by_name() {
    let server = Setup::default().start();
    for (path, media_type) in
        [("/", "text/html"), ("/page/main.js", "text/javascript"), ("/page/overview", "application/json")]
    {
        let response = server.get(path).expect(200);
        assert!(response.header("Content-Type").unwrap().starts_with(media_type), "{path}");
        let policy = response.header("Content-Security-Policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    server.get("/page/absent.js").expect(404);
}

#[test]
fn the_first_look_shows_the_pushes_that_came_before_it() {
    let server = Setup::default().start();
    server.push("a", &[(at(0), 1.0), (at(1), 1.0)]).expect(204);
    server.push("a", &[(at(1), 2.0)]).expect(400);
    server.call(&Request::new("POST", "/api/v1/write", "not snappy")).expect(400);
    assert_eq!(server.metric("push_duration_seconds_count"), 2.0);
    assert!(server.metric("push_duration_seconds_sum") > 0.0);

    wait_until("a reading is taken", || overview(&server)["batches"][0] == json!({"upTo": 1, "commits": 2}));
    let overview = overview(&server);
    let newest = overview["rates"].as_array().unwrap().last().unwrap();
    let [samples, refused, p50, p99] = ["samples", "refused", "p50", "p99"].map(|name| newest[name].as_f64().unwrap());
    assert!(refused > 0.0 && samples == 2.0 * refused && 0.0 < p50 && p50 <= p99, "{newest}");

    let [whole, part] = &overview["refused"].as_array().unwrap()[..] else { panic!("{}", overview["refused"]) };
    assert_eq!([&whole["status"], &part["reason"], &part["count"]], [&json!(400), &json!("duplicate"), &json!(1)]);
    assert!(part["example"].as_str().unwrap().contains(r#"__name__="a""#), "{part}");
}

#[test]
fn the_overview_and_the_metrics_agree_on_the_disk() {
    let server = Setup::default().spec("{retention: {size: 1Gi}}").start();
    server.push("a", &[(at(0), 1.0)]).expect(204);
    server.call(&Request::form("/api/v1/admin/flush", &[])).expect(204);
    let disk = &overview(&server)["disk"];
    let [block] = &disk["blocks"].as_array().unwrap()[..] else { panic!("{disk}") };
    assert_eq!([&block["range"], &block["series"]], [&json!([at(0), at(0)]), &json!(1)]);
    assert_eq!(block["bytes"].as_f64(), Some(server.metric("block_bytes")));
    assert_eq!(disk["bytes"].as_f64(), Some(server.metric("disk_bytes")));
    assert!(server.metric("disk_bytes") > server.metric("block_bytes"));
    assert_eq!(server.metric("disk_limit_bytes"), f64::from(1 << 30));
}

#[test]
fn the_overview_says_why_a_store_cannot_start() {
    let server = Setup::default().flag("--stay-up").spec("{durability: Never}").launch();
    let overview = overview(&server);
    assert!(overview["status"]["configError"].as_str().unwrap().contains("durability"), "{overview}");
    assert!(overview["head"].is_null() && overview["disk"].is_null());
}

#[test]
fn a_plot_has_the_raw_samples_of_its_range_with_gaps_for_what_cannot_be_drawn() {
    let server = Setup::default().start();
    server
        .push("a", &[(at(0), 1.0), (at(1), 2.5), (at(2), f64::NAN), (at(3), f64::INFINITY), (at(4), 5.0)])
        .expect(204);
    let points = json!([[at(1), 2.5], [at(2), null], [at(3), null]]);
    let series = json!([{"labels": {"__name__": "a"}, "samples": 3, "histogram": false, "points": points}]);
    assert_eq!(plot(&server, "a", [at(1), at(3)]).data(), json!({"series": series, "more": false}));
    assert!(plot(&server, "a{", [at(0), at(1)]).expect(400).text().contains("end of input inside braces"));
}

#[test]
fn a_plot_is_bounded_in_series_and_points_and_keeps_the_spikes() {
    let server = Setup::default().start();
    let value = |step| [(1_234, 9.0), (3_333, -9.0)].iter().find(|spike| spike.0 == step).map_or(0.0, |spike| spike.1);
    for id in 0..21 {
        let samples = (0..5_000).map(|step| (at(0) + step, value(step)));
        let series = TimeSeries::floats(&[("__name__", "a"), ("id", &id.to_string())], samples);
        server.call(&Request::push([series])).expect(204);
    }
    for (selector, more) in [("a", true), (r#"a{id!="0"}"#, false)] {
        let data = plot(&server, selector, [at(0), at(5)]).data();
        assert_eq!((data["series"].as_array().unwrap().len(), &data["more"]), (20, &json!(more)));
        let points = data["series"][0]["points"].as_array().unwrap();
        assert!((300..=600).contains(&points.len()), "{}", points.len());
        assert!(points.contains(&json!([at(0) + 1_234, 9.0])) && points.contains(&json!([at(0) + 3_333, -9.0])));
    }
    let unbounded = server.call(&Request::get_with("/page/plot", &[("match[]", "a")])).data();
    assert_eq!(unbounded["series"][0]["points"], json!([[at(0) + 1_234, 9.0], [at(0) + 3_333, -9.0]]));
}
