//! A deletion takes what a look-up shows, and cleaning leaves no trace of it.

use crate::support::*;
use std::path::{Path, PathBuf};
use tenantstore_chunks::TimeRange;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::{MatchKind, MetricKind, PushOptions, Query, Settings};

const SECRET: &str = "logins,user=a@example.com";

fn of_secret(range: TimeRange) -> Query {
    Query::new(vec![selector(&[("user", MatchKind::Equal, "a@example.com")])], range)
}

fn files_with(rig: &Rig, dir: &Path, text: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| rig.fs.map(path).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes());
    let within = |entry: tenantstore_engine::fs::Entry| match entry.is_dir {
        true => files_with(rig, &dir.join(entry.name), text),
        false => Vec::from_iter(Some(dir.join(entry.name)).filter(holds)),
    };
    rig.fs.list(dir).unwrap().into_iter().flat_map(within).collect()
}

#[track_caller]
fn assert_erased(mut rig: Rig, texts: &[&str]) -> Rig {
    assert_ne!(files_with(&rig, DIR.as_ref(), texts[0]), [] as [PathBuf; 0]);
    rig.engine.clean_tombstones().unwrap();
    for _ in 0..2 {
        let (engine, all) = (&rig.engine, everything());
        let names = ["__name__", "user"].map(|name| {
            engine.snapshot(TimeRange::ALL, &Default::default()).unwrap().label_values(name, &all).unwrap()
        });
        let answers = format!(
            "{:?}",
            (
                rig.dump(),
                engine.exemplars(&all, &Default::default()).unwrap(),
                engine.metadata(None),
                engine.cardinality(99, &Default::default()).unwrap(),
                names
            )
        );
        for text in texts {
            assert_eq!(files_with(&rig, DIR.as_ref(), text), [] as [PathBuf; 0], "{text}");
            assert!(!answers.contains(text), "{text} in {answers}");
        }
        rig = rig.after_power_loss();
    }
    rig
}

/// Gives a series a sample, an exemplar just before it, and a help text.
fn write_described(rig: &Rig, series: &'static str, time_ms: i64, help: &'static str) {
    let push = rig.build(PushOptions::default(), |push| {
        push.series(&raw_labels(series));
        push.sample(float(time_ms, 1.0).sample());
        push.exemplar(&[(b"trace", help.as_bytes())], 1.0, time_ms - 1);
        push.metadata(None, MetricKind::Counter, help.as_bytes(), b"");
    });
    assert_eq!(rig.engine.commit(push).wait().unwrap().refusals(), []);
}

#[test]
fn a_series_that_is_sent_again_after_its_deletion_is_stored_whole() {
    let restarts: [fn(Rig) -> Rig; 2] = [|rig| rig, Rig::after_power_loss];
    for (settings, restart) in [Settings::default(), window(0)].iter().flat_map(|it| restarts.map(|how| (it, how))) {
        for point in [|time_ms, value| float(time_ms, value as f64), histogram] {
            let rig = Rig::new(settings.clone());
            let send = |rig: &Rig, values: [u64; 3]| {
                rig.write(&Vec::from_iter((0..).zip(values).map(|(step, value)| (SECRET, point(T0 + step, value)))))
            };
            send(&rig, [1, 999, 3]);
            assert_eq!(rig.engine.delete(&of_secret(TimeRange::ALL)).unwrap(), 1);
            let rig = restart(rig);
            send(&rig, [1, 2, 3]);
            assert_eq!(rig.after_power_loss().numbers(SECRET), [(0, 1.0), (1, 2.0), (2, 3.0)]);
        }
    }
}

#[test]
fn a_deleted_series_leaves_no_label_exemplar_or_metadata() {
    for (range, restarts) in [(TimeRange::ALL, false), (TimeRange::ALL, true), (TimeRange::new(T0, T0), false)] {
        let rig = Rig::new(Settings::default());
        write_described(&rig, SECRET, T0, "private");
        write_described(&rig, "other,user=b", T0, "public");
        rig.engine.delete(&of_secret(range)).unwrap();
        let rig =
            assert_erased(if restarts { rig.after_close() } else { rig }, &["a@example.com", "logins", "private"]);
        assert_eq!(rig.names(everything()), ["other,user=b"]);
        assert_eq!(
            (rig.engine.exemplars(&everything(), &Default::default()).unwrap().len(), rig.engine.metadata(None).len()),
            (1, 1)
        );
    }
}

#[test]
fn a_series_that_keeps_samples_keeps_their_exemplars_and_its_metadata() {
    let rig = Rig::new(Settings::default());
    [T0 + 10, T0 + 20].into_iter().for_each(|time_ms| write_described(&rig, SECRET, time_ms, "help"));
    rig.engine.delete(&of_secret(TimeRange::new(T0 + 15, i64::MAX))).unwrap();
    rig.engine.clean_tombstones().unwrap();
    let rig = rig.after_power_loss();
    assert_eq!(rig.numbers(SECRET), [(10, 1.0)]);
    let exemplars = &rig.engine.exemplars(&everything(), &Default::default()).unwrap()[0].exemplars;
    assert_eq!(Vec::from_iter(exemplars.iter().map(|exemplar| exemplar.time_ms)), [T0 + 9]);
    assert_eq!(rig.engine.metadata(None).len(), 1);
}

#[test]
fn a_series_that_is_deleted_sample_by_sample_leaves_no_label() {
    let rig = Rig::new(Settings::default());
    rig.write(&[(SECRET, float(T0, 1.0)), (SECRET, float(T0 + 10, 1.0)), ("other", float(T0, 1.0))]);
    for time_ms in [T0, T0 + 10] {
        rig.engine.delete(&of_secret(TimeRange::new(time_ms, time_ms))).unwrap();
    }
    assert_erased(rig, &["a@example.com"]);
}

/// A flush names the labels of each series that has samples before and after its range.
#[test]
fn a_block_without_samples_of_the_series_keeps_no_label_of_it() {
    let rig = Rig::new(Settings::default());
    rig.write(&[(SECRET, float(T0 - 3 * HOUR, 1.0)), (SECRET, float(T0, 1.0)), ("other", float(T0 - HOUR, 1.0))]);
    rig.engine.delete(&of_secret(TimeRange::new(T0 - HOUR, T0 - HOUR))).unwrap();
    assert_eq!(rig.engine.delete(&of_secret(TimeRange::ALL)).unwrap(), 1);
    assert_erased(rig, &["a@example.com"]);
}
