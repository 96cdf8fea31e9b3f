//! PromQL expressions.

use tenantstore_engine::Matcher;
use tenantstore_promql::syntax::{Expr, Features, MAX_DEPTH, ParseError, parse_with};

/// Patterns have a target of their own, so large ones are cut short here.
const MAX_PATTERN_BYTES: usize = 16 << 10;

fn parse(text: &str) -> Result<Expr, ParseError> {
    parse_with(text, Features::ALL, &|kind, name, value| {
        Matcher::within(MAX_PATTERN_BYTES, kind, name, value).map_err(|invalid| invalid.to_string())
    })
}

pub(super) fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let expr = match parse(text) {
        Ok(expr) => expr,
        Err(error) => return assert!(text.get(error.span.start..error.span.end).is_some(), "{error:?}"),
    };
    assert!(expr.to_json()["type"].is_string());
    let line = expr.to_string();
    for printed in [&line, &expr.pretty()] {
        match parse(printed) {
            Ok(again) => assert_eq!((&again.to_string(), again.value_type()), (&line, expr.value_type())),
            // Printing may add a sign or a parenthesis to a tree that was at the limit.
            Err(error) => assert!(error.to_string().contains(&format!("{MAX_DEPTH} levels")), "{printed}: {error}"),
        }
    }
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        r#"sum by (job, "a.b") (rate(a{b=~"c|d", e!='\u00e9\101\x41\n', f!~`\d`,}[5m] offset -1h30m)) # comment"#,
        r#"a > bool on (b) group_left (c) fill_left (0) fill_right (-Inf) {"d"} unless ignoring () e @ start()"#,
        "-0x1f ^ 1_0.5e-3 atan2 NaN % +(017 </ a) >/ 2 or b and c <= d * fill (1) e",
        "max_over_time((a @ 1.5)[(range() - 1d) * 2:min_of(step(), 1m) ^ -1] @ end() offset (1w % 7))",
        "increase(a[1y2ms] anchored offset +max_of(1, 2)) / b smoothed offset -(step()) != c offset --1",
        r#"topk(3, count_values("v", info(a:b, {})) without (on)) == label_join(limitk(1, a), "b", "", "c")"#,
    ];
    seeds.map(Vec::from).into()
}
