//! The limits on series, labels, time and exemplars, and changes to them while the engine runs.

use crate::support::*;
use std::time::Duration;
use tenantstore_engine::{MetricKind, PushOptions, Reason};

fn each_once<const N: usize>(series: [&str; N], time_ms: i64) -> [(&str, Point); N] {
    series.map(|series| (series, float(time_ms, 1.0)))
}

#[test]
fn the_series_limit_is_exact_within_a_push_and_within_a_batch() {
    let rig = Rig::new(settings(|settings| settings.max_series = Some(3)));
    let outcomes =
        rig.batch([["a", "b", "a"], ["b", "c", "d"], ["d", "c", "e"]].map(|all| rig.prepare(&each_once(all, T0))));
    let refused = |count| vec![(Reason::SeriesLimit, count)];
    assert_eq!(outcomes.iter().map(reasons).collect::<Vec<_>>(), [vec![], refused(1), refused(2)]);
    assert_eq!(outcomes[1].refusals()[0].example, format!(r#"{{__name__="d"}} at {T0}, and the limit is 3"#));
    assert_eq!(rig.after_power_loss().names(everything()), ["a", "b", "c"]);
}

#[test]
fn a_sample_that_is_refused_anyway_takes_no_place_under_the_series_limit() {
    let mut settings = window(60);
    settings.max_series = Some(2);
    let rig = Rig::new(settings);
    rig.write(&[("a", float(T0 + HOUR, 1.0))]);
    assert_eq!(rig.verdict("old", float(T0 - HOUR, 1.0)), Some(Reason::TooOld));
    assert_eq!(rig.verdict("b", float(T0 + HOUR, 1.0)), None);
    assert_eq!(rig.verdict("old", float(T0 - HOUR, 1.0)), Some(Reason::TooOld));
}

#[test]
fn a_lowered_series_limit_keeps_known_series_and_a_raised_one_admits_at_once() {
    let rig = Rig::new(window(10));
    rig.write(&each_once(["a", "b", "c"], T0));
    rig.engine.apply_settings(settings(|settings| settings.max_series = Some(1)));
    rig.write(&each_once(["a", "b", "c"], T0 + 1));
    assert_eq!(rig.verdict("d", histogram(T0, 1)), Some(Reason::SeriesLimit));
    rig.engine.apply_settings(settings(|settings| settings.max_series = Some(4)));
    assert_eq!(rig.verdict("d", histogram(T0, 1)), None);
}

#[test]
fn the_label_limits_are_inclusive_ignore_empty_labels_and_hold_for_known_series() {
    let rig = Rig::new(window(10));
    let [fitting, wide, long] = ["m,a=123456789,b=123456789,empty_and_long=", "m,a=1,b=2,c=3", "m,a=1234567890"];
    rig.write(&each_once([fitting, wide, long], T0));
    rig.engine
        .apply_settings(settings(|settings| (settings.max_labels_per_series, settings.max_label_bytes) = (3, 10)));
    let outcome = rig.send(&each_once([wide, fitting, long, "m,a=1,b=2,new=3"], T0 + 1)).wait().unwrap();
    assert_eq!(reasons(&outcome), [(Reason::TooManyLabels, 2), (Reason::LabelTooLong, 1)]);
    assert!(outcome.refusals()[0].example.ends_with("has 4 labels, and the limit is 3"), "{outcome:?}");
    assert!(outcome.refusals()[1].example.ends_with("has a label of 11 bytes, and the limit is 10"), "{outcome:?}");
    assert_eq!((rig.numbers("m,a=123456789,b=123456789").len(), rig.engine.stats().head_series), (2, 3));
}

#[test]
fn the_future_skew_follows_the_settings() {
    let rig = Rig::new(settings(|settings| settings.max_future_skew = Duration::ZERO));
    assert_eq!(rig.verdict("a", float(T0 + HOUR, 1.0)), None);
    assert_eq!(rig.verdict("a", float(T0 + HOUR + 1, 1.0)), Some(Reason::TooFarInFuture));
    rig.engine.apply_settings(settings(|settings| settings.max_future_skew = Duration::from_millis(1)));
    assert_eq!(rig.verdict("a", float(T0 + HOUR + 1, 1.0)), None);
}

#[test]
fn a_lowered_exemplar_limit_keeps_the_newest_and_zero_drops_them_all() {
    let rig = Rig::new(window(10));
    let send = |steps: std::ops::Range<i64>| {
        let push = rig.build(PushOptions::default(), |push| {
            push.series(&raw_labels("a"));
            push.sample(float(T0, 1.0).sample());
            steps.for_each(|step| push.exemplar(&[], 1.0, T0 + step));
        });
        rig.engine.commit(push).wait().unwrap()
    };
    let kept_under = |limit| {
        rig.engine.apply_settings(settings(|settings| settings.max_exemplars = limit));
        rig.engine.maintain().unwrap();
        rig.exemplars().iter().map(|exemplar| exemplar.time_ms - T0).collect::<Vec<_>>()
    };
    assert_eq!(send(0..5).exemplars_written(), 5);
    assert_eq!((kept_under(2), kept_under(0)), (vec![3, 4], vec![]));
    let outcome = send(5..7);
    assert_eq!((reasons(&outcome), outcome.exemplars_written()), (vec![(Reason::ExemplarDropped, 2)], 0));
    assert!(outcome.refusals()[0].example.contains("limits.maxExemplars"), "{outcome:?}");
}

#[test]
fn a_push_that_expands_past_its_limit_holds_nothing_whatever_fills_it() {
    let (rig, text) = (Rig::new(window(10)), [b'x'; 1000]);
    let names: Vec<String> = (0..10_000).map(|number| format!("m{number}")).collect();
    for kind in ["labels", "floats", "histograms", "exemplars", "metadata"] {
        let prepare = |entries: usize| {
            let mut options = PushOptions::default();
            options.max_prepared_bytes = 100_000;
            rig.build(options, |push| {
                push.series(&raw_labels("m"));
                for (time_ms, name) in (T0..).zip(&names[..entries]) {
                    match kind {
                        "labels" => push.series(&[(b"__name__", name.as_bytes()), (b"text", &text)]),
                        "floats" => push.sample(float(time_ms, 1.0).sample()),
                        "histograms" => push.sample(histogram(time_ms, 1).sample()),
                        "exemplars" => push.exemplar(&[], 1.0, time_ms),
                        _ => push.metadata(Some(name.as_bytes()), MetricKind::Gauge, &text, b""),
                    }
                }
            })
        };
        let (small, large) = (prepare(50), prepare(names.len()));
        assert!(!small.is_too_large() && (1000..100_000).contains(&small.heap_bytes()), "{kind}");
        assert_eq!((large.is_too_large(), large.heap_bytes()), (true, 0), "{kind}");
        assert_eq!(reasons(&rig.engine.commit(large).wait().unwrap()), [(Reason::InvalidEntry, 1)]);
    }
    assert_eq!((rig.dump(), rig.engine.metadata(None)), (vec![], vec![]));
}

#[test]
fn oversized_metadata_is_refused_and_its_samples_are_kept() {
    let (rig, help) = (Rig::new(window(10)), vec![b'x'; 64 << 10]);
    let push = rig.build(PushOptions::default(), |push| {
        push.series(&raw_labels("m"));
        push.metadata(None, MetricKind::Gauge, &help, b"");
        push.sample(float(T0, 1.0).sample());
    });
    let outcome = rig.engine.commit(push).wait().unwrap();
    assert_eq!((reasons(&outcome), outcome.floats_written()), (vec![(Reason::InvalidEntry, 1)], 1));
}
