//! `/federate` in text. The tests with real programs have a Prometheus scrape it by protobuf.

use super::*;

const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

fn federating() -> TestServer {
    Setup::default().spec("{externalLabels: {site: a}, query: {lookbackDelta: 30m}}").start()
}

#[test]
fn each_live_series_comes_once_with_its_newest_sample_and_the_time_of_that() {
    let server = federating();
    let custom =
        Histogram { schema: -53, custom_values: vec![0.5, 2.0], positive_deltas: vec![2, 1], ..histogram(at(0)) };
    let custom = Histogram { zero_threshold: 0.0, zero_count: None, ..custom };
    let series = [
        TimeSeries::floats(&[("Zone", "x\n\"y\\"), ("__name__", "b"), ("instance", "i")], [(at(0), 1.0), (at(1), 2e6)]),
        TimeSeries::floats(&[("__name__", "b"), ("site", "own")], [(at(2), f64::NAN)]),
        floats("a", &[(at(3), 3.0)]),
        floats("ended", &[(at(0), 1.0), (at(1), STALE)]),
        floats("old", &[(at(-1000), 1.0)]),
        TimeSeries::histograms(&[("__name__", "custom")], [custom]),
        TimeSeries::histograms(&[("__name__", "exponential")], [histogram(at(0))]),
    ];
    server.call(&Request::push_v2(series)).expect(204);
    let response = server.call(&Request::get_with("/federate", &[("match[]", "b"), ("match[]", r#"{site=~".+"}"#)]));
    let [t0, t1, t2, t3] = [0, 1, 2, 3].map(at);
    let expected = format!(
        r#"# TYPE a untyped
a{{site="a",instance=""}} 3 {t3}
# TYPE b untyped
b{{Zone="x\n\"y\\",instance="i",site="a"}} 2e+06 {t1}
b{{site="own",instance=""}} NaN {t2}
# TYPE custom histogram
custom_bucket{{site="a",instance="",le="0.5"}} 2 {t0}
custom_bucket{{site="a",instance="",le="2"}} 5 {t0}
custom_bucket{{site="a",instance="",le="+Inf"}} 5 {t0}
custom_sum{{site="a",instance=""}} 4.5 {t0}
custom_count{{site="a",instance=""}} 5 {t0}
"#
    );
    assert_eq!(response.expect(200).text(), expected);
    assert_eq!(server.get("/federate").expect(200).text(), "");
    for selector in ["sum(a)", "a[5m]", "a offset 1m", "{"] {
        server.call(&Request::get_with("/federate", &[("match[]", selector)])).expect(400);
    }
}

#[test]
fn a_pair_comes_as_one_series_unless_the_selector_names_its_label() {
    let server = federating();
    let copy = |(replica, time_ms)| {
        TimeSeries::floats(&[("__name__", "m"), ("prometheus_replica", replica)], [(time_ms, 1.0)])
    };
    server.call(&Request::push([("x", at(1190)), ("y", at(1191))].map(copy))).expect(204);
    let scrape = |selector| server.call(&Request::get_with("/federate", &[("match[]", selector)])).expect(200).text();
    assert_eq!(scrape("m"), format!("# TYPE m untyped\nm{{site=\"a\",instance=\"\"}} 1 {}\n", at(1190)));
    assert_eq!(scrape(r#"m{prometheus_replica=~".+"}"#).matches("prometheus_replica").count(), 2);
    assert_eq!(scrape(r#"{__name__=~".*"}"#), scrape("m"));
    let both = Request::get_with("/federate", &[("match[]", "m"), ("match[]", r#"m{prometheus_replica="x"}"#)]);
    assert_eq!(server.call(&both).expect(200).text(), scrape(r#"m{prometheus_replica=~".+"}"#));
}

#[test]
fn many_selectors_take_only_the_memory_of_what_they_find() {
    let server = Setup::small().start();
    server.push("m", &[(at(1190), 1.0)]).expect(204);
    let scrape = server.call(&Request::form("/federate", &[("match[]", "m"); 2000])).expect(200);
    assert_eq!(scrape.text().lines().count(), 2);
}

#[test]
fn an_unusual_name_is_escaped_unless_the_scraper_allows_it() {
    let server = federating();
    server.call(&Request::push([TimeSeries::floats(&[("__name__", "a.b"), ("c.d", "é")], [(at(0), 1.0)])])).expect(204);
    let scrape = |accept| server.call(&Request::get(r#"/federate?match[]={"a.b"}"#).header("Accept", accept)).text();
    let rest = format!("=\"é\",site=\"a\",instance=\"\"}} 1 {}\n", at(0));
    assert_eq!(scrape("*/*"), format!("# TYPE a_b untyped\na_b{{c_d{rest}"));
    let modern =
        "application/openmetrics-text;q=0.5,text/plain;version=0.0.4;q=0.2,text/plain;escaping=allow-utf-8;q=0.3";
    assert_eq!(scrape(modern), format!("# TYPE \"a.b\" untyped\n{{\"a.b\",\"c.d\"{rest}"));
}
