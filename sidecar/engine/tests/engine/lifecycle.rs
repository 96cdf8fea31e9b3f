//! From the head to blocks, and out of memory.

use crate::support::*;
use crate::traffic::{random_requests, random_settings};
use fastrand::Rng;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::{Call, ManualClock, SimFs};
use tenantstore_engine::{Engine, Environment, Maintenance, MatchKind, Reason, SizeLimit};

/// Moves the clock and the head to `time_ms` with a sample of the series `tick`, and does what is due.
fn tick(rig: &Rig, time_ms: i64) {
    rig.clock.set(time_ms);
    rig.write(&[("tick", float(time_ms, 0.0))]);
    rig.engine.maintain().unwrap();
}

/// The range of each block, from its `meta.json`.
fn block_ranges(rig: &Rig) -> Vec<(i64, i64)> {
    let metas =
        rig.fs.list(Path::new(DIR)).unwrap().into_iter().map(|entry| Path::new(DIR).join(entry.name).join("meta.json"));
    let range = |bytes: &[u8]| {
        let meta: serde_json::Value = serde_json::from_slice(bytes).unwrap();
        (meta["minTime"].as_i64().unwrap() - T0, meta["maxTime"].as_i64().unwrap() - T0)
    };
    let mut ranges: Vec<_> = metas.filter_map(|path| rig.fs.map(&path).ok()).map(|bytes| range(&bytes)).collect();
    ranges.sort_unstable();
    ranges
}

#[test]
fn in_steady_running_each_range_is_written_once_with_its_late_samples() {
    let rig = Rig::new(window(60));
    for step in 0..=6 * 7 {
        let now_ms = T0 + step * 10 * MINUTE;
        tick(&rig, now_ms);
        rig.write(&[("tick", float(T0.max(now_ms - HOUR), 0.0)), ("tick", float(T0.max(now_ms - HOUR + 1), 0.0))]);
        assert!(block_ranges(&rig).windows(2).all(|pair| pair[0].1 <= pair[1].0));
    }
    let stats = rig.engine.stats();
    assert_eq!((stats.flushes, stats.head_range.unwrap().min_ms), (3, T0 + 6 * HOUR));
    assert_eq!(rig.numbers("tick").len(), 43 + 37);
    assert_eq!(rig.files("log").len(), 1);
}

#[test]
fn a_quiet_tenant_is_flushed_and_its_series_leave_memory() {
    let rig = Rig::new(window(60));
    rig.write(&[("a,job=x", float(T0 + HOUR, 1.0))]);
    rig.clock.set(T0 + 3 * HOUR);
    rig.engine.maintain().unwrap();
    assert_eq!(rig.engine.stats().blocks, 0, "late samples may still come");
    rig.clock.set(T0 + 6 * HOUR);
    rig.engine.maintain().unwrap();
    let stats = rig.engine.stats();
    assert_eq!((stats.blocks, stats.head_series, stats.head_chunks, stats.log_bytes), (1, 0, 0, 0));
    assert_eq!((rig.engine.cardinality(1, &Default::default()).unwrap().label_pairs, rig.files("head").len()), (0, 0));
    assert_eq!(rig.after_power_loss().numbers("a,job=x"), [(HOUR, 1.0)]);
}

#[test]
fn the_engines_own_threads_flush_and_expire() {
    let (fs, clock) = (SimFs::new(1), Arc::new(ManualClock::new(T0)));
    let environment =
        Environment { fs: Arc::new(fs.clone()), clock: clock.clone(), maintenance: Maintenance::Background };
    let rig = Rig::open(fs, clock.clone(), window(60)).unwrap();
    rig.write(&[("a", float(T0, 1.0))]);
    drop(rig);
    let engine = Engine::open(Path::new(DIR), window(60), environment).unwrap();
    clock.advance(6 * HOUR);
    eventually(|| engine.stats().blocks == 1 && engine.stats().head_series == 0);
    clock.advance(15 * 24 * HOUR);
    eventually(|| engine.stats().blocks_expired == 1);
}

#[test]
fn flushes_compactions_and_restarts_change_no_verdict_and_no_sample() {
    let numbers = |rig: &Rig| -> Vec<_> {
        let plain = |point: &Point| (point.time_ms, point.start_ms, point.number().to_bits());
        rig.dump().into_iter().map(|(name, points)| (name, points.iter().map(plain).collect::<Vec<_>>())).collect()
    };
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (settings, requests) = (random_settings(rng), random_requests(rng, 25));
        let (calm, mut busy) = (Rig::new(settings.clone()), Rig::new(settings));
        [&calm, &busy].iter().for_each(|rig| rig.clock.set(T0 + 100 * HOUR));
        // Otherwise a power loss would make the time that has passed look like a jump of the clock.
        busy.engine.maintain().unwrap();
        let mut evicted = false;
        for request in requests {
            let [expected, answer] = [&calm, &busy].map(|rig| rig.engine.commit(request.prepare(rig)).wait().unwrap());
            if evicted {
                // A series that has left memory has no newest sample to repeat, and nothing to hang an exemplar on.
                let in_bounds = |outcome| {
                    let mut refused = reasons(outcome);
                    refused.retain(|(reason, _)| matches!(reason, Reason::Duplicate | Reason::OutOfOrder));
                    refused
                };
                assert_eq!(in_bounds(&answer), in_bounds(&expected), "seed {seed}");
            } else {
                assert_eq!(answer, expected, "seed {seed}");
            }
            match rng.u8(..8) {
                0 => busy.engine.flush().unwrap(),
                1 => busy.engine.maintain().unwrap(),
                2 => busy = busy.after_power_loss(),
                3 => busy = busy.after_close(),
                _ => {}
            }
            evicted |= busy.engine.stats().head_series < calm.engine.stats().head_series;
        }
        assert_eq!(numbers(&busy), numbers(&calm), "seed {seed}");
    }
}

#[test]
fn the_sample_stored_first_wins_wherever_the_two_are() {
    let mut rig = Rig::new(window(60));
    rig.write(&[("a", float(T0 + 1, 1.0)), ("a", float(T0 + 1000, 1.0)), ("a", float(T0 + 2, 1.0))]);
    for value in 2..7 {
        // Enough late samples to leave the heap, while the first round's in-order chunk is still open.
        rig.write(&(1..=40).map(|step| ("a", float(T0 + step, value.into()))).collect::<Vec<_>>());
        match value {
            2 => rig = rig.after_power_loss(),
            3 => rig = rig.after_close(),
            4 | 5 => rig.engine.flush().unwrap(),
            _ => rig.engine.maintain().unwrap(),
        }
        assert_eq!(rig.numbers("a")[..3], [(1, 1.0), (2, 1.0), (3, 2.0)], "after value {value}");
    }
    assert_eq!(rig.engine.stats().compactions, 1);
}

#[test]
fn pushes_go_on_during_a_flush_and_stay_in_the_head() {
    let rig = Rig::new(window(60));
    rig.write(&[("a", float(T0 + 5, 1.0))]);
    let hold = rig.hold(Call::Sync, "chunks");
    thread::scope(|scope| {
        scope.spawn(|| rig.engine.flush().unwrap());
        hold.wait();
        rig.write(&[("a", float(T0 + 6, 2.0)), ("a", float(T0 + 4, 3.0)), ("b", float(T0, 4.0))]);
        drop(hold);
    });
    assert_eq!((block_ranges(&rig), rig.engine.stats().head_range.unwrap().min_ms), (vec![(5, 6)], T0));
    let rig = rig.after_power_loss();
    assert_eq!((rig.numbers("a"), rig.numbers("b")), (vec![(4, 3.0), (5, 1.0), (6, 2.0)], vec![(0, 4.0)]));
}

#[test]
fn a_sample_on_a_boundary_is_in_a_block_before_its_series_leaves_memory() {
    let rig = Rig::new(window(60));
    rig.clock.set(T0 + 2 * HOUR);
    rig.write(&[("before", float(T0 + 2 * HOUR - 1, 1.0)), ("on", float(T0 + 2 * HOUR, 2.0))]);
    for (hours, series_in_memory) in [(3, 2), (5, 1)] {
        tick(&rig, T0 + hours * HOUR);
        assert_eq!(rig.engine.stats().head_series, series_in_memory);
        assert_eq!((rig.numbers("before"), rig.numbers("on")), (vec![(2 * HOUR - 1, 1.0)], vec![(2 * HOUR, 2.0)]));
    }
    assert_eq!(rig.after_power_loss().numbers("on"), [(2 * HOUR, 2.0)]);
}

#[test]
fn a_series_that_comes_back_keeps_its_late_sample_through_restarts_and_checkpoints() {
    let rig = Rig::new(window(90));
    rig.write(&[("a", float(T0, 1.0))]);
    tick(&rig, T0 + 5 * HOUR);
    assert_eq!(rig.engine.stats().head_series, 1);
    rig.write(&[("a", float(T0 + 4 * HOUR - 1, 2.0))]);
    assert_eq!(rig.engine.stats().samples_late, 1);
    let rig = rig.after_power_loss();
    rig.engine.maintain().unwrap();
    let rig = rig.after_close().after_power_loss();
    tick(&rig, T0 + 9 * HOUR);
    assert_eq!(rig.after_power_loss().numbers("a"), [(0, 1.0), (4 * HOUR - 1, 2.0)]);
}

#[test]
fn a_label_is_recalled_only_once_every_block_has_been_asked_about_it() {
    let rig = Rig::new(window(60));
    rig.write(&[("a,replica=r", float(T0, 1.0))]);
    let recalled = || ["replica", "other"].map(|name| rig.engine.recall_label(name));
    assert_eq!(recalled(), [Some(true), Some(false)]);
    (1..5).for_each(|step| tick(&rig, T0 + step * 5 * HOUR));
    assert_eq!((rig.engine.stats().head_series, recalled()), (1, [None, None]));
    let snapshot = rig.engine.snapshot(TimeRange::ALL, &Default::default()).unwrap();
    for _ in 0..2 {
        assert_eq!(["replica", "other"].map(|name| snapshot.may_have_label(name)), [true, false]);
        assert_eq!(recalled(), [Some(true), Some(false)]);
    }
}

#[test]
fn a_series_is_not_evicted_under_a_prepared_push() {
    let rig = Rig::new(window(60));
    rig.write(&[("a", float(T0, 1.0)), ("b", float(T0, 1.0))]);
    rig.clock.set(T0 + 20 * HOUR);
    let before_marking = rig.prepare(&[("a", float(T0 + 20 * HOUR, 2.0))]);
    (1..4).for_each(|step| tick(&rig, T0 + step * 5 * HOUR));
    rig.clock.set(T0 + 20 * HOUR);
    let after_marking = rig.prepare(&[("b", float(T0 + 20 * HOUR, 3.0))]);
    rig.engine.commit(before_marking).wait().unwrap();
    rig.engine.maintain().unwrap();
    assert_eq!(rig.metric_names(), ["a", "b", "tick"]);
    assert_eq!(
        rig.engine
            .cardinality(9, &Default::default())
            .unwrap()
            .series_by_metric
            .iter()
            .filter(|(name, _)| name == "b")
            .count(),
        0
    );
    rig.engine.commit(after_marking).wait().unwrap();
    let rig = rig.after_power_loss();
    assert_eq!((rig.numbers("a")[1], rig.numbers("b")[1]), ((20 * HOUR, 2.0), (20 * HOUR, 3.0)));
}

/// A checkpoint frees the numbers of evicted series. It once did so between a commit's choice of a number and its use,
/// which left that number on the free list and gave the next series' samples to its owner.
#[test]
fn a_checkpoint_that_ends_in_the_middle_of_a_commit_gives_no_number_out_twice() {
    let rig = Rig::new(window(60));
    rig.write(&["second", "first,n=1", "first,n=2", "tick"].map(|series| (series, float(T0, 1.0))));
    rig.clock.set(T0 + 5 * HOUR);
    rig.write(&[("second", float(T0 + 5 * HOUR, 1.0))]);
    [5, 10].into_iter().for_each(|hours| tick(&rig, T0 + hours * HOUR));
    let (before, now_ms) = (rig.engine.stats(), T0 + 10 * HOUR);
    assert_eq!(before.head_series, 1);

    let checkpoint = rig.hold_where(|call, path| call == Call::Rename && path.to_string_lossy().contains("checkpoint"));
    thread::scope(|scope| {
        let flush = scope.spawn(|| rig.engine.flush().unwrap());
        checkpoint.wait();
        let write = rig.hold(Call::Write, "log");
        scope.spawn(|| rig.write(&[("new,n=0", float(now_ms, 0.0))]));
        write.wait();
        drop(checkpoint);
        // The checkpoint must wait for the commit. This is its chance not to.
        thread::sleep(std::time::Duration::from_millis(300));
        assert!(!flush.is_finished());
    });
    (1..5).for_each(|n| rig.write(&[(format!("new,n={n}"), float(now_ms + n, n as f64))]));
    let rig = rig.after_power_loss();
    (0..5).for_each(|n| assert_eq!(rig.numbers(&format!("new,n={n}")), [(10 * HOUR + n, n as f64)]));
}

#[test]
fn a_range_that_has_passed_retention_in_the_head_makes_no_block() {
    let rig = Rig::new(settings(|settings| settings.retention.time = std::time::Duration::from_hours(10)));
    rig.write(&[("a", float(T0 - 8 * HOUR - 1, 1.0)), ("a", float(T0 - 2 * HOUR, 2.0))]);
    rig.clock.advance(2 * HOUR);
    rig.engine.maintain().unwrap();
    assert_eq!((rig.engine.stats().flushes, rig.engine.stats().blocks_expired), (1, 0));
    assert_eq!(rig.numbers("a"), [(-2 * HOUR, 2.0)]);
}

#[test]
fn deleted_samples_stay_deleted_and_later_ones_are_not_hidden() {
    let rig = Rig::new(window(60));
    rig.write(
        &(0..5).flat_map(|step| [("a", float(T0 + step, 1.0)), ("b", float(T0 + step, 1.0))]).collect::<Vec<_>>(),
    );
    let only_a = [selector(&[("__name__", MatchKind::Equal, "a")])];
    rig.engine.delete(&tenantstore_engine::Query::new(only_a.to_vec(), TimeRange::new(T0 + 1, T0 + 3))).unwrap();
    rig.write(&[("a", float(T0 + 2, 2.0))]);
    let rig = rig.after_power_loss();
    for step in [Engine::flush, Engine::clean_tombstones, Engine::maintain] {
        step(&rig.engine).unwrap();
        assert_eq!((rig.numbers("a"), rig.numbers("b").len()), (vec![(0, 1.0), (2, 2.0), (4, 1.0)], 5));
    }
}

#[test]
fn retention_by_size_counts_the_log_and_runs_when_nothing_can_be_written() {
    let rig = Rig::new(window(60));
    (0..3).for_each(|step| tick(&rig, T0 + step * 3 * HOUR));
    let (before, mut settings) = (rig.engine.stats(), window(60));
    settings.retention.size = SizeLimit::Bytes(before.block_bytes + 5000);
    rig.engine.apply_settings(settings);
    rig.engine.maintain().unwrap();
    assert_eq!((before.blocks, rig.engine.stats().blocks), (2, 2));
    rig.write(&(1..1000).map(|step| ("tick", float(T0 + 6 * HOUR + step, 0.1))).collect::<Vec<_>>());
    rig.fs.set_capacity(0);
    rig.clock.advance(9 * HOUR);
    assert!(rig.engine.maintain().is_err() && rig.engine.problems()[0].contains("writing a block failed"));
    assert_eq!(rig.engine.stats().blocks_expired, 2);
    rig.fs.set_capacity(1 << 30);
    rig.engine.apply_settings(window(60));
    rig.engine.maintain().unwrap();
    assert_eq!((rig.engine.problems(), rig.numbers("tick").len()), (vec![], 1000));
}
