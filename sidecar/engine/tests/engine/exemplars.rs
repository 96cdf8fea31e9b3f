//! Exemplars and metadata.

use crate::support::*;
use tenantstore_engine::{MetricKind, Outcome, PushOptions, Reason};

fn send(rig: &Rig, series: &str, trace: &str, time_ms: i64) -> Outcome {
    let push = rig.build(PushOptions::default(), |push| {
        push.series(&raw_labels(series));
        push.exemplar(&[(b"trace", trace.as_bytes())], 0.5, time_ms);
    });
    rig.engine.commit(push).wait().unwrap()
}

fn traces(rig: &Rig) -> Vec<String> {
    rig.exemplars().iter().map(|exemplar| exemplar.labels.get("trace").unwrap().to_owned()).collect()
}

#[test]
fn an_exemplar_needs_a_series_short_labels_and_a_time_within_the_window() {
    let rig = Rig::new(window(10));
    rig.write(&[("a", float(T0, 1.0))]);
    let (longest, too_long) = ("é".repeat(123), "é".repeat(124));
    let cases = [
        ("unknown", "x", T0, Some(Reason::ExemplarDropped)),
        ("a", "new", T0, None),
        ("a", "new", T0, None),
        ("a", "late", T0 - 10 * MINUTE + 1, None),
        ("a", "old", T0 - 10 * MINUTE, Some(Reason::ExemplarTooOld)),
        ("a", "future", T0 + 9 * HOUR, Some(Reason::ExemplarDropped)),
        ("a", &too_long, T0 + 1, Some(Reason::ExemplarDropped)),
        ("a", &longest, T0 + 1, None),
    ];
    for (series, trace, time_ms, refused) in cases {
        let outcome = send(&rig, series, trace, time_ms);
        assert_eq!(reasons(&outcome), Vec::from_iter(refused.map(|reason| (reason, 1))), "{trace}");
        assert_eq!(outcome.exemplars_written(), u32::from(refused.is_none()));
    }
    assert_eq!((traces(&rig), rig.engine.stats().head_series), (vec!["late".into(), "new".into(), longest], 1));
}

#[test]
fn the_last_exemplars_to_arrive_are_kept_across_flushes_and_restarts() {
    let rig = Rig::new(settings(|settings| settings.max_exemplars = 3));
    rig.write(&[("a", float(T0, 1.0)), ("b", float(T0, 1.0))]);
    (0..4).for_each(|step| drop(send(&rig, "a", &step.to_string(), T0 + step)));
    rig.engine.flush().unwrap();
    send(&rig, "b", "4", T0);
    rig.clock.advance(20 * HOUR);
    rig.engine.maintain().unwrap();
    let rig = rig.after_power_loss();
    assert_eq!(traces(&rig), ["2", "3", "4"]);
    assert_eq!(traces(&rig.after_close()), ["2", "3", "4"]);
}

#[test]
fn metadata_is_filed_by_family_logged_once_and_forgotten_when_nobody_sends_it() {
    let rig = Rig::new(window(10));
    let describe = |rig: &Rig, series: &str, help: &str| {
        let push = rig.build(PushOptions::default(), |push| {
            push.series(&raw_labels(series));
            push.metadata(None, MetricKind::Histogram, help.as_bytes(), b"seconds");
        });
        rig.engine.commit(push).wait().unwrap();
    };
    let helps =
        |rig: &Rig| rig.engine.metadata(Some("latency")).into_iter().map(|entry| entry.help).collect::<Vec<_>>();
    describe(&rig, "latency_bucket", "new words");
    describe(&rig, "latency_sum", "old words");
    let logged = rig.engine.stats().log_bytes;
    describe(&rig, "latency_count", "old words");
    assert_eq!(rig.engine.stats().log_bytes, logged);
    let rig = rig.after_power_loss().after_close();
    assert_eq!(helps(&rig), ["new words", "old words"]);
    rig.clock.advance(23 * HOUR);
    describe(&rig, "latency", "new words");
    rig.clock.advance(2 * HOUR);
    rig.engine.maintain().unwrap();
    assert_eq!(helps(&rig), ["new words"]);
}
