//! The limits on series and the memory guard, as senders and operators meet them.

use super::*;
use serde_json::json;
use std::time::Duration;
use tenantstore_remote::messages::TimeSeries;

const MIB: usize = 1 << 20;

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
fn under_pressure_new_series_are_put_off_and_then_refused_and_known_ones_flow() {
    let server = Setup::default().flag("--memory-limit=256Mi").start();
    server.push("known", &[(at(0), 1.0)]).expect(204);
    for (step, used_bytes, pressure, level) in [(1, 192 * MIB, "High", 1.0), (2, 218 * MIB, "Critical", 2.0)] {
        server.store.memory.advance(Duration::from_secs(59));
        server.store.observe_memory(used_bytes);
        server.push("new", &[(at(0), 1.0)]).expect_retry("no new series or backfill for the moment");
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
    assert_eq!(server.refused("memory_pressure"), 2.0);
    server.store.memory.advance(Duration::from_secs(1));
    server.store.observe_memory(192 * MIB);
    assert!(server.push("new", &[(at(0), 1.0)]).expect(400).text().contains("--memory-limit"));
    server.push("known", &[(at(3), 1.0)]).expect(204);
    server.store.observe_memory(191 * MIB);
    server.push("new", &[(at(0), 1.0)]).expect(204);
}

#[test]
fn every_share_follows_a_limit_that_changes() {
    let (server, root) = (Setup::default().start(), TempDir::new().unwrap());
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    };
    write("proc/self/cgroup", "0::/\n");
    write("proc/self/mountinfo", "35 24 0:30 / /cgroup rw - cgroup2 cgroup2 rw\n");
    let resize = |limit_mib: usize| {
        write("cgroup/memory.max", &(limit_mib * MIB).to_string());
        server.store.follow_memory_limit(root.path());
    };
    let in_mib = || {
        let gauges = ["memory_limit_bytes", "head_series_limit_bytes", "inflight_limit_bytes", "request_limit_bytes"];
        gauges.map(|name| server.metric(name) as usize / MIB)
    };
    let admission = &server.store.admission;
    let of_reads = || {
        (
            server.store.serving_engine().unwrap().read_memory().limit_bytes() / MIB,
            admission.max_concurrent_reads(),
            admission.read_sizes().batch >> 10,
        )
    };
    resize(1024);
    assert_eq!((in_mib(), of_reads()), ([1024, 272, 63, 38], (137, 16, 256)));
    resize(256);
    assert_eq!((in_mib(), of_reads()), ([256, 62, 14, 8], (31, 9, 72)));
    assert_eq!(admission.push_sessions.capacity() / admission.session_bytes, 106);

    // Each of these series counts some 75 kB, and together they pass the share of 64 MiB.
    let push = |number: usize| {
        let value = format!("{number:016000}");
        server.call(&Request::push([TimeSeries::floats(&[("__name__", "m"), ("l", &value)], [(at(0), 1.0)])]))
    };
    (0..200).for_each(|number| _ = push(number).expect(204));
    resize(64);
    assert!(push(200).expect(400).text().contains("memory_limit"));
    server.store.observe_memory(50 * MIB);
    assert_eq!(server.status()["memory"]["pressure"], "High");
    resize(256);
    assert_eq!(server.status()["memory"]["pressure"], "Normal");
    server.store.observe_memory(50 * MIB);
    push(200).expect(204);

    // A limit that cannot be read is not taken for none.
    fs::remove_file(root.path().join("cgroup/memory.max")).unwrap();
    fs::create_dir(root.path().join("cgroup/memory.max")).unwrap();
    server.store.follow_memory_limit(root.path());
    assert_eq!(in_mib()[0], 256);
}
