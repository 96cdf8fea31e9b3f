//! The expressions of real dashboards and rules, each on series that are made for it.

mod series;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::Value;

use super::panel::{MIDNIGHT_MS, Panel, Times, given};
use crate::fixtures::MINUTE;
use series::{LENGTH_MS, Needs};

/// How often series are drawn for an expression that gives nothing, as an alert mostly does.
const ATTEMPTS: usize = 40;

/// Collects every `expr` in the JSON and YAML files below `path`.
fn collect(path: &Path, all: &mut BTreeSet<String>) {
    let text = || fs::read_to_string(path).unwrap();
    let mut pending: Vec<Value> = match path.extension().and_then(|ending| ending.to_str()) {
        Some("json") => vec![serde_json::from_str(&text()).unwrap()],
        Some("yaml") => vec![serde_saphyr::from_str(&text()).unwrap()],
        _ if path.is_file() => return,
        _ => return fs::read_dir(path).unwrap().for_each(|entry| collect(&entry.unwrap().path(), all)),
    };
    while let Some(value) = pending.pop() {
        all.extend(value["expr"].as_str().map(fill_variables));
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_values()),
            _ => {}
        }
    }
}

/// Gives each of Grafana's variables one value, or in a pattern two. `$1` belongs to `label_replace`.
fn fill_variables(expr: &str) -> String {
    let expr = expr.trim().replace("$__rate_interval", "2m15s");
    let mut parts = expr.split('$');
    let mut filled = parts.next().unwrap().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(char::is_alphabetic);
        filled += match filled.ends_with("~\"") {
            _ if rest == part => "$",
            true => "(x0|x1)",
            false => "x0",
        };
        filled += rest;
    }
    filled
}

#[test]
#[ignore = "needs a folder of queries: `make differential`"]
fn real_dashboards_and_rules_get_the_answers_of_prometheus() {
    let mut expressions = BTreeSet::new();
    collect(&given("real-world"), &mut expressions);
    let (mut panel, mut rng, mut start_ms) = (Panel::start(1), Rng::with_seed(1), MIDNIGHT_MS);
    let mut gives_values = |expr: &str| {
        let needs = Needs::of(expr);
        (0..ATTEMPTS).any(|attempt| {
            // The series of the last attempt have gone stale by then.
            start_ms += LENGTH_MS + 6 * MINUTE;
            panel.write(needs.draw(&mut rng, start_ms, attempt == 0));
            let end_ms = start_ms + LENGTH_MS;
            let range = panel.compare(expr, Times::Range { start_ms, end_ms, step_ms: MINUTE });
            if range.has_values() {
                panel.compare(expr, Times::Instant(end_ms));
            }
            range.has_values()
        })
    };
    let empty = Vec::from_iter(expressions.iter().filter(|expr| !gives_values(expr)));
    empty.iter().for_each(|expr| println!("no values: {}", Vec::from_iter(expr.split_whitespace()).join(" ")));
    println!("{} of {} expressions gave values", expressions.len() - empty.len(), expressions.len());
    panel.finish();
    assert!(!expressions.is_empty() && empty.len() * 100 <= expressions.len() * 3);
}
