//! Any sample within retention is kept, whatever came before it.

use crate::support::*;
use fastrand::Rng;
use std::time::Duration;
use tenantstore_engine::{Reason, Settings, Unavailable};

const DAY: i64 = 24 * HOUR;

fn refusal(rig: &Rig, time_ms: i64) -> (Reason, String) {
    let outcome = rig.send(&[("a", float(time_ms, 1.0))]).wait().unwrap();
    (outcome.refusals()[0].reason, outcome.refusals()[0].example.clone())
}

#[test]
fn senders_that_catch_up_one_after_the_other_lose_nothing() {
    let rig = Rig::new(Settings::default());
    let times = Vec::from_iter((0..440).map(|step| T0 + HOUR - 110 * MINUTE + step * 15_000));
    for sender in ["first", "second"] {
        for part in times.chunks(20) {
            rig.write(&Vec::from_iter(part.iter().map(|&time_ms| (sender, float(time_ms, 1.0)))));
            rig.engine.maintain().unwrap();
        }
    }
    // Both get full chunks, and not the small ones of samples that come out of order.
    assert!(rig.engine.stats().head_chunks <= 10, "{:?}", rig.engine.stats());
    let rig = rig.after_power_loss();
    for sender in ["first", "second"] {
        assert_eq!(rig.numbers(sender), Vec::from_iter(times.iter().map(|time_ms| (time_ms - T0, 1.0))));
    }
}

#[test]
fn a_week_is_backfilled_in_any_order_within_the_budget_while_current_samples_go_on() {
    let (seed, head_bytes) = (0x7765_656b, 256 << 10);
    let rig = Rig::new(settings(|settings| settings.memory.head_bytes = head_bytes));
    let names = Vec::from_iter((0..20).map(|series| format!("m,id={series:02}")));
    let mut old = Vec::from_iter((0..7 * 24 * 6).map(|step| T0 - 7 * DAY + step * 10 * MINUTE));
    Rng::with_seed(seed).shuffle(&mut old);
    let mut times = old.clone();
    for part in old.chunks(24) {
        rig.clock.advance(MINUTE);
        times.push(T0 + HOUR + (times.len() - old.len()) as i64 * MINUTE);
        for push in [part, &times[times.len() - 1..]] {
            let samples = names.iter().flat_map(|name| push.iter().map(move |&ms| (name, float(ms, ms as f64))));
            rig.write(&Vec::from_iter(samples));
        }
        assert!(rig.engine.stats().head_bytes <= head_bytes as u64, "seed {seed}");
        rig.engine.maintain().unwrap();
    }
    rig.clock.advance(10 * MINUTE);
    rig.engine.maintain().unwrap();
    let stats = rig.engine.stats();
    assert!(stats.head_range.unwrap().min_ms >= T0 && stats.blocks <= 16, "seed {seed}: {stats:?}");
    assert!(stats.checkpoints <= 6, "seed {seed}: late samples gather before they are flushed: {stats:?}");
    times.sort_unstable();
    let points = Vec::from_iter(times.iter().map(|&ms| float(ms, ms as f64)));
    assert!(rig.after_power_loss().dump() == Vec::from_iter(names.into_iter().map(|name| (name, points.clone()))));
}

#[test]
fn a_backfill_of_more_series_than_fit_waits_and_leaves_space_for_current_ones() {
    let rig = Rig::new(settings(|settings| settings.memory.head_bytes = 1 << 20));
    let (mut waits, mut current) = (0, 0);
    rig.write(&[("up", float(T0 + HOUR, 1.0))]);
    for hour in 0..100 {
        let time_ms = T0 - 7 * DAY + hour * HOUR;
        let pods = Vec::from_iter((0..50).map(|pod| (format!("old,pod={hour}-{pod}"), float(time_ms, 1.0))));
        let outcome = loop {
            match rig.send(&pods).wait() {
                Err(Unavailable::ShortOfMemory) => waits += 1,
                answer => break answer.unwrap(),
            }
            current += 1;
            rig.write(&[(format!("new,id={current}"), float(T0 + HOUR, 1.0))]);
            rig.clock.advance(3000);
            rig.engine.maintain().unwrap();
        };
        assert_eq!(outcome.refusals(), [], "hour {hour}");
    }
    assert!((1..20).contains(&waits), "{waits}");
    assert_eq!(rig.after_power_loss().dump().len(), 1 + 5000 + current);
}

#[test]
fn a_backfill_waits_while_the_head_holds_very_many_windows() {
    let rig = Rig::new(settings(|settings| {
        (settings.memory.head_bytes, settings.retention.time) = (1 << 20, Duration::from_hours(2 * 10_000));
    }));
    let in_window = |back: i64| [("a", float(T0 - back * 2 * HOUR, 1.0))];
    rig.write(&Vec::from_iter((10..1035).flat_map(in_window)));
    assert!(matches!(rig.send(&in_window(5)).wait(), Err(Unavailable::ShortOfMemory)));
    rig.write(&[("a", float(T0 + HOUR, 1.0))]);
    rig.engine.maintain().unwrap();
    rig.write(&in_window(5));
    assert_eq!(rig.after_power_loss().numbers("a").len(), 1027);
}

#[test]
fn a_backfill_waits_for_two_minutes_at_most_where_live_series_fill_the_head() {
    let rig = Rig::new(settings(|settings| settings.memory.head_bytes = 1 << 20));
    rig.write(&[("old,id=1", float(T0 - DAY, 1.0))]);
    let full = (0..).find_map(|id| rig.verdict(&format!("live,id={id}"), float(T0 + HOUR, 1.0)));
    assert_eq!(full, Some(Reason::MemoryLimit));
    assert!(matches!(rig.send(&[("old,id=2", float(T0 - DAY, 1.0))]).wait(), Err(Unavailable::ShortOfMemory)));
    rig.clock.advance(2 * MINUTE);
    assert_eq!(rig.verdict("old,id=2000000", float(T0 - DAY, 1.0)), Some(Reason::MemoryLimit));
}

#[test]
fn a_sample_from_tomorrow_holds_up_no_current_one() {
    for mut settings in [Settings::default(), window(60), window(0)] {
        let takes_late = settings.out_of_order_window != Some(Duration::ZERO);
        settings.max_future_skew = Duration::from_hours(48);
        let mut rig = Rig::new(settings);
        rig.write(&[("a", float(T0 + DAY, 9.0))]);
        for step in 0..2 {
            rig.write(&[("b", float(T0 + HOUR - 1 + step, 1.0))]);
            assert_eq!(rig.verdict("a", float(T0 + HOUR - 1 + step, 1.0)).is_none(), takes_late);
            rig = rig.after_close();
        }
        // Once that sample is in a block, its own series is in order again.
        rig.engine.maintain().unwrap();
        rig.write(&[("a", float(T0 + HOUR + 1, 2.0))]);
        assert_eq!(rig.engine.stats().samples_late, 0);
        assert_eq!(rig.after_power_loss().numbers("a").last_chunk(), Some(&[(HOUR + 1, 2.0), (DAY, 9.0)]));
    }
}

#[test]
fn lateness_counts_from_the_newest_sample_where_that_is_before_the_clock() {
    let rig = Rig::new(window(60));
    rig.write(&[("a", float(T0 - 5 * HOUR, 1.0)), ("a", float(T0 - 6 * HOUR, 1.0))]);
    assert_eq!(rig.verdict("a", float(T0 - 6 * HOUR - 1, 1.0)), Some(Reason::TooOld));
}

#[test]
fn a_timestamp_that_retention_would_remove_is_refused_with_its_likely_cause() {
    let (rig, now_ms) = (Rig::new(Settings::default()), T0 + HOUR);
    for (time_ms, reason, cause) in [
        (now_ms / 1000, Reason::PastRetention, "looks like seconds"),
        (0, Reason::PastRetention, "no timestamp"),
        (now_ms - 15 * DAY - 1, Reason::PastRetention, "when it is"),
        (now_ms * 1000, Reason::TooFarInFuture, "looks like microseconds"),
        (now_ms * 1_000_000, Reason::TooFarInFuture, "looks like nanoseconds"),
    ] {
        let (found, example) = refusal(&rig, time_ms);
        assert!(found == reason && example.contains(cause), "{found:?}: {example}");
    }
    assert_eq!(rig.verdict("a", histogram(now_ms / 1000, 1)), Some(Reason::PastRetention));
    assert_eq!(rig.engine.stats().head_series, 0);
    assert_eq!(rig.verdict("a", float(now_ms - 15 * DAY, 1.0)), None);
}

/// Each range cost a walk through all others, a block, and a sixteenth of a checkpoint that listed all others.
#[test]
fn thousands_of_ranges_are_flushed_in_one_pass_to_a_few_blocks() {
    let rig = Rig::new(settings(|settings| settings.retention.time = Duration::from_hours(100 * 365 * 24)));
    let points = Vec::from_iter((-5000..0).map(|step| float(T0 + step * 2 * HOUR, step as f64)));
    let mut shuffled = Vec::from_iter(points.iter().map(|point| ("a", point.clone())));
    Rng::with_seed(1).shuffle(&mut shuffled);
    rig.write(&[("now", float(T0 + HOUR, 1.0))]);
    rig.write(&shuffled);
    rig.engine.maintain().unwrap();
    let stats = rig.engine.stats();
    assert_eq!((stats.flushes, stats.checkpoints, stats.compactions), (5000, 1, 0));
    assert!(stats.blocks <= 5000 / 243 + 2, "{stats:?}");
    assert!(rig.after_power_loss().dump()[0] == ("a".to_owned(), points));
}
