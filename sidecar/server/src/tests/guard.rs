//! The limits on series and the memory guard, as senders and operators meet them.

use super::*;
use crate::memory;
use serde_json::json;
use tenantstore_remote::messages::TimeSeries;

#[test]
fn each_limit_on_series_applies_live_and_is_named_and_counted() {
    let server = Setup::default().spec("{}").start();
    let push = |labels: &[(&str, &str)], time_ms| {
        let known = floats("known", &[(at(0), 1.0)]);
        server.call(&Request::push([known, TimeSeries::floats(labels, [(time_ms, 1.0)])]))
    };
    let cases: [(&[_], i64, &str, &str); 4] = [
        (&[("__name__", "new")], at(0), "series_limit", "limits.maxSeries"),
        (&[("__name__", "m"), ("a", "1"), ("b", "2")], at(0), "too_many_labels", "limits.maxLabelsPerSeries"),
        (&[("__name__", "a_rather_long_name")], at(0), "label_too_long", "limits.maxLabelBytes"),
        (
            &[("__name__", "known")],
            jiff::Timestamp::now().as_millisecond() + 500_000,
            "too_far_in_future",
            "limits.maxFutureSkew",
        ),
    ];
    let apply = |spec: &str, max_labels: u32| {
        server.files.write("config", &manifest(spec));
        wait_until("it applies", || server.status()["settings"]["limits"]["maxLabelsPerSeries"] == max_labels);
    };
    apply("{limits: {maxSeries: 1, maxLabelsPerSeries: 2, maxLabelBytes: 16, maxFutureSkew: 1m}}", 2);
    for (labels, time_ms, reason, field) in cases {
        let text = push(labels, time_ms).expect(400).text();
        assert!(text.starts_with(&format!("refused 1 {reason};")) && text.contains(field), "{text}");
        assert_eq!(server.metric(&format!(r#"samples_discarded_total{{reason="{reason}"}}"#)), 1.0);
    }
    assert_eq!((server.metric("head_series"), server.metric("head_series_limit")), (1.0, 1.0));
    apply("{}", 256);
    for (labels, time_ms, ..) in cases {
        push(labels, time_ms).expect(204);
    }
}

#[test]
fn under_pressure_new_series_are_refused_and_known_ones_flow() {
    const MIB: usize = 1 << 20;
    let server = Setup::default().flag("--memory-limit=256Mi").start();
    server.push("known", &[(at(0), 1.0)]).expect(204);
    for (step, used_bytes, pressure, level) in [(1, 192 * MIB, "High", 1.0), (2, 218 * MIB, "Critical", 2.0)] {
        memory::observe(&server.store, used_bytes);
        assert!(server.push("new", &[(at(0), 1.0)]).expect(400).text().contains("--memory-limit"));
        server.push("known", &[(at(step), 1.0)]).expect(204);
        let expected = json!({
            "limitBytes": 256 * MIB,
            "usedBytes": used_bytes,
            "pressure": pressure,
            "seriesBytes": server.metric("head_series_bytes") as u64,
            "seriesLimitBytes": 100 * MIB / 8 * 5,
        });
        assert_eq!((&server.status()["memory"], server.metric("memory_pressure")), (&expected, level));
    }
    memory::observe(&server.store, 191 * MIB);
    server.push("new", &[(at(0), 1.0)]).expect(204);
}
