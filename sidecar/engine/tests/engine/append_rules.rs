//! The verdicts and results that Prometheus gave for the scenarios in `vectors/append-rules.jsonl`.

use crate::support::*;
use serde_json::Value as Json;
use std::time::Duration;
use tenantstore_chunks::{Buckets, Count, CountKind, Histogram, ResetHint, Span};
use tenantstore_engine::Reason;

/// Steps that Prometheus refuses and we accept, each an exact repeat of its series' newest sample. Prometheus compares
/// with what it stored and not with what it was sent, or has stopped comparing because the head moved on.
const ACCEPTED_REPEATS: [(&str, usize); 5] = [
    ("newest_repeated_after_head_moved_window_0", 4),
    ("newest_repeated_after_head_moved_window_10m", 4),
    ("stale_float_after_histogram_window_0", 2),
    ("stale_float_after_histogram_window_10m", 2),
    ("histogram_repeated_after_padding", 2),
];

fn bits(json: &Json) -> u64 {
    u64::from_str_radix(json.as_str().unwrap(), 16).unwrap()
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn parse_histogram(json: &Json, kind: CountKind) -> Histogram {
    let number = |json: &Json| f64::from_bits(bits(json));
    let count = |json: &Json| json.as_u64().map_or_else(|| Count::float(number(json)), Count::integer);
    let side = |name: &str| {
        let span =
            |span: &Json| Span { offset: span[0].as_i64().unwrap() as i32, length: span[1].as_u64().unwrap() as u32 };
        let integers = list(&json[format!("{name}_deltas")]).iter().scan(0, |sum, delta| {
            *sum += delta.as_i64().unwrap();
            Some(Count::integer(*sum as u64))
        });
        let counts = integers.chain(list(&json[format!("{name}_counts")]).iter().map(count)).collect();
        Buckets { spans: list(&json[format!("{name}_spans")]).iter().map(span).collect(), counts }
    };
    let hints = [
        ("unknown", ResetHint::Unknown),
        ("reset", ResetHint::Reset),
        ("no_reset", ResetHint::NoReset),
        ("gauge", ResetHint::Gauge),
    ];
    Histogram {
        kind,
        hint: hints.into_iter().find(|(name, _)| json["hint"] == *name).unwrap().1,
        schema: json["schema"].as_i64().unwrap() as i32,
        zero_threshold: number(&json["zero_threshold"]),
        zero_count: count(&json["zero_count"]),
        count: count(&json["count"]),
        sum: number(&json["sum"]),
        positive: side("pos"),
        negative: side("neg"),
        custom_bounds: list(&json["custom_values"]).iter().map(number).collect(),
    }
}

fn parse_point(json: &Json) -> Point {
    let value = match (json.get("h"), json.get("fh")) {
        (Some(integer), _) => Stored::Histogram(parse_histogram(integer, CountKind::Integer)),
        (_, Some(float)) => Stored::Histogram(parse_histogram(float, CountKind::Float)),
        _ => Stored::Float(bits(&json["v"])),
    };
    Point { time_ms: json["t"].as_i64().unwrap(), start_ms: json["st"].as_i64().unwrap_or(0), value }
}

/// Prometheus's result, except at a tie: there its merge order picks the winner, and for us the first stored wins.
fn expected_result(scenario: &Json) -> Dump {
    let series = |(name, points): (&String, &Json)| {
        let winner = |recorded: &Json| {
            let here = |entry: &&Json| entry["series"] == *name && entry["t"] == recorded["t"];
            let first = list(&scenario["steps"]).iter().find(here);
            parse_point(first.filter(|_| list(&scenario["ties"]).iter().any(|tie| here(&tie))).unwrap_or(recorded))
        };
        (name.clone(), list(points).iter().map(winner).collect())
    };
    scenario["result"].as_object().unwrap().iter().map(series).collect()
}

#[test]
fn every_scenario_gives_the_recorded_verdicts_and_samples() {
    let (mut scenarios, mut departures) = (0, 0);
    for line in include_str!("../vectors/append-rules.jsonl").lines() {
        let scenario: Json = serde_json::from_str(line).unwrap();
        let name = scenario["name"].as_str().unwrap();
        let rig = Rig::new(settings(|settings| {
            settings.out_of_order_window = scenario["ooo_window_ms"].as_u64().map(Duration::from_millis);
            settings.retention.time = Duration::MAX;
        }));
        for (position, step) in list(&scenario["steps"]).iter().enumerate() {
            let before = rig.engine.stats();
            let verdict = rig.verdict(step["series"].as_str().unwrap(), parse_point(step)).map_or("ok", Reason::as_str);
            if ACCEPTED_REPEATS.contains(&(name, position)) {
                assert!(verdict == "ok" && step["verdict"] != "ok", "{name}, step {position}: {verdict}");
                departures += 1;
            } else {
                assert_eq!(step["verdict"], verdict, "{name}, step {position}");
            }
            let after = rig.engine.stats();
            let in_order =
                (after.samples_appended - after.samples_late) - (before.samples_appended - before.samples_late);
            assert_eq!(in_order == 1, step["stored"] == "in_order", "{name}, step {position}");
        }
        let expected = expected_result(&scenario);
        assert_eq!(rig.dump(), expected, "{name}");
        let rig = rig.after_power_loss();
        assert_eq!(rig.dump(), expected, "{name}, replayed");
        assert_eq!(rig.after_close().dump(), expected, "{name}, from a checkpoint");
        scenarios += 1;
    }
    assert_eq!((scenarios, departures), (70, ACCEPTED_REPEATS.len()));
}
