//! A tree as one line, as indented lines and as JSON.

use crate::parsed;
use serde_json::json;

fn assert_prints(cases: &[(&str, &str)]) {
    for (text, line) in cases {
        assert_eq!([parsed(text).to_string(), parsed(line).to_string()], [*line; 2], "{text}");
    }
}

#[test]
fn a_line_has_the_form_that_prometheus_gives_it() {
    assert_prints(&[
        ("SUM(kiln)BY(room,'é',a:b,On,)", r#"sum by (room, "é", "a:b", On) (kiln)"#),
        ("max by()(kiln) + min without()(kiln)", "max(kiln) + min without () (kiln)"),
        ("kiln{z='1','a.b'!~`\\d`,m=''}", r#"kiln{"a.b"!~"\\d",m="",z="1"}"#),
        ("{'kiln'}", r#"{__name__="kiln"}"#),
        ("'\\a\\x00\\x7f\"\u{a0}e\u{301}\u{e0001}'", "\"\\a\\x00\\x7f\\\"\\u00a0e\u{301}\\U000e0001\""),
        ("1e21+1e-7+0x10-inf*-0", "1000000000000000000000 + 0.0000001 + 16 - +Inf * -0"),
        ("14d+15d+365d+-90s", "2w + 15d + 1y + -1m30s"),
        ("a>bool ignoring()b", "a > bool b"),
        ("a*ignoring()group_right b", "a * ignoring () group_right () b"),
        ("a*on()2", "a * 2"),
        ("a+fill_right(1e6)fill_left(-1m)b", "a + fill_left (-60) fill_right (1e+06) b"),
        ("a+fill_left(2)fill_right(2)b", "a + fill (2) b"),
        ("a offset -90 smoothed @ 1.2346", "a @ 1.235 smoothed offset -1m30s"),
        ("a anchored offset 0[1.5] offset 1h @ END()", "a[1s500ms] anchored @ end() offset 1h"),
        ("a[((1m))+ +STEP():max_of(-2,range())]", "a[(1m) + step():max_of(-2, range())]"),
    ]);
}

#[test]
fn a_line_keeps_its_meaning_where_that_of_prometheus_would_not() {
    assert_prints(&[
        ("Inf ^ 2", "Inf ^ 2"),
        ("a[0.0001]", "a[0.0001]"),
        ("1s1ms", "1s1ms"),
        ("info(a, {})", "info(a, {})"),
        ("sum by ('without', 'nan') (a)", r#"sum by ("without", "nan") (a)"#),
        (r"'\ufffd'", r#""\ufffd""#),
        ("a offset (1m) @ 0 / b", "a @ 0.000 offset +(1m) / b"),
        ("a offset (1m) * 2 @ 0 / b", "a @ 0.000 offset +((1m) * 2) / b"),
    ]);
}

#[test]
fn only_nodes_of_over_a_hundred_bytes_are_broken_into_lines() {
    let name = "n".repeat(95);
    let pretty = |text: &str| parsed(&text.replace('X', &name)).pretty().replace(&name, "X");
    assert_eq!(pretty("abs( X )"), "abs(X)");
    assert_eq!(pretty("ceil(X)"), "ceil(\n  X\n)");
    assert_eq!(
        pretty("topk by (a) (1, -(X * on (b) c))[1h:]"),
        "topk by (a) (\n  1,\n  -(\n      X\n    * on (b)\n      c\n  )\n)[1h:]"
    );
}

#[test]
fn the_json_has_the_fields_of_parse_query() {
    let selector = json!({
        "type": "matrixSelector", "name": "a", "anchored": true, "smoothed": false,
        "matchers": [{"name": "b", "type": "!~", "value": "c"}, {"name": "__name__", "type": "=", "value": "a"}],
        "range": 60_000, "rangeExpr": null, "offset": 0, "timestamp": 2000, "startOrEnd": null,
        "offsetExpr": {
            "type": "durationExpr", "op": "+", "wrapped": true, "lhs": null,
            "rhs": {"type": "numberLiteral", "val": "3", "duration": true},
        },
    });
    let rate = json!({"name": "rate", "argTypes": ["matrix"], "variadic": 0, "returnType": "vector"});
    assert_eq!(
        parsed("topk without (d) (1, rate(a{b!~'c'}[1m] anchored @ 2 offset (3s)))").to_json(),
        json!({
            "type": "aggregation", "op": "topk", "grouping": ["d"], "without": true,
            "param": {"type": "numberLiteral", "val": "1"},
            "expr": {"type": "call", "func": rate, "args": [selector]},
        })
    );
    let tree = parsed("(-a > bool on (b) group_left (c) fill_left (1) d)[1h:step()] @ start()").to_json();
    let operation = &tree["expr"]["expr"];
    assert_eq!(
        json!([tree["type"], tree["range"], tree["stepExpr"]["op"], tree["startOrEnd"], tree["expr"]["type"]]),
        json!(["subquery", 3_600_000, "step", "start", "parenExpr"])
    );
    assert_eq!(
        json!([operation["op"], operation["bool"], operation["lhs"]["type"], operation["rhs"]["type"]]),
        json!([">", true, "unaryExpr", "vectorSelector"])
    );
    let fill = json!({"lhs": 1.0, "rhs": null});
    assert_eq!(
        operation["matching"],
        json!({"card": "many-to-one", "on": true, "labels": ["b"], "include": ["c"], "fillValues": fill})
    );
}
