//! No slip of a setting or of the clock erases history.

use crate::support::*;
use std::path::Path;
use std::time::Duration;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::Call;
use tenantstore_engine::{Clock, MetricKind, Owner, PushOptions, Settings, SizeLimit, verify};

const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;

fn keeping(time_ms: i64) -> Settings {
    settings(|settings| settings.retention.time = Duration::from_millis(time_ms as u64))
}

fn limited(time_ms: i64, bytes: u64) -> Settings {
    let mut settings = keeping(time_ms);
    settings.retention.size = SizeLimit::Bytes(bytes);
    settings
}

/// A store with a block for each of `days`, and one sample in its head. Each day has one sample of `daily`, so the
/// samples count the blocks. A block is large next to the store's other files, and too far from the next for a merge.
fn with_days(days: i64, settings: Settings) -> Rig {
    let rig = Rig::new(settings);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..days {
        let now_ms = rig.clock.now_ms();
        rig.write(&Vec::from_iter((0..3000).map(|ms| ("noise", float(now_ms + ms, random.f64())))));
        rig.write(&[("daily", float(now_ms, 1.0))]);
        rig.engine.flush().unwrap();
        rig.clock.advance(DAY);
    }
    rig.write(&[("daily", float(rig.clock.now_ms(), 1.0))]);
    rig.engine.maintain().unwrap();
    rig
}

/// Does what is due, and counts the days that are left.
#[track_caller]
fn days_left(rig: &Rig) -> usize {
    rig.engine.maintain().unwrap();
    rig.numbers("daily").len()
}

fn hours_held(rig: &Rig) -> Option<u64> {
    rig.engine.retention().held_for.map(|wait| wait.as_secs() / 3600)
}

#[track_caller]
fn expect_problem(rig: &Rig, parts: &[&str]) {
    let problems = rig.engine.problems();
    assert!(problems.iter().any(|problem| parts.iter().all(|part| problem.contains(part))), "{problems:#?}");
}

fn reopen(rig: Rig, settings: Settings) -> Rig {
    rig.engine.close().unwrap();
    Rig::open(rig.fs.power_loss(), rig.clock.clone(), settings).unwrap()
}

/// Lets others take all of the volume but `free_bytes`.
fn fill_volume(rig: &Rig, free_bytes: u64) {
    rig.fs.set_foreign_bytes(0);
    let volume = rig.fs.volume(Path::new(DIR)).unwrap();
    let used_bytes = volume.total_bytes - volume.available_bytes;
    rig.fs.set_capacity(used_bytes + free_bytes);
    rig.fs.set_foreign_bytes(used_bytes);
}

#[test]
fn minutes_for_months_wait_for_a_day_of_running_across_restarts() {
    let mut rig = with_days(8, keeping(9 * DAY));
    rig.engine.apply_settings(keeping(6 * MINUTE));
    assert_eq!((days_left(&rig), hours_held(&rig)), (9, Some(24)));
    expect_problem(
        &rig,
        &["from 2027-01-15T09:00Z to 2027-01-24T08:54Z", "8 of 8 blocks", "go at 2027-01-24T09:00Z", "/apply"],
    );
    rig.write(&[("late", float(rig.clock.now_ms() - 2 * DAY, 1.0))]);

    for hours_left in [16, 8] {
        rig.clock.advance(8 * HOUR);
        assert!(days_left(&rig) >= 8);
        // The time between two runs does not count.
        let (disk, clock) = (rig.fs.power_loss(), rig.clock.clone());
        clock.advance(5 * HOUR);
        rig = Rig::open(disk, clock, keeping(6 * MINUTE)).unwrap();
        assert_eq!((rig.numbers("late").len(), hours_held(&rig)), (1, Some(hours_left)));
    }
    rig.clock.advance(8 * HOUR - 1);
    assert_eq!(days_left(&rig), 9);
    rig.clock.advance(1);
    assert_eq!((days_left(&rig), rig.engine.problems()), (0, vec![]));
}

#[test]
fn undoing_the_cause_cancels_a_hold_and_a_second_slip_waits_anew() {
    let rig = with_days(8, keeping(10 * DAY));
    for _ in 0..2 {
        rig.engine.apply_settings(keeping(6 * MINUTE));
        rig.clock.advance(20 * HOUR);
        assert_eq!((days_left(&rig), hours_held(&rig)), (9, Some(4)));
        rig.engine.apply_settings(keeping(10 * DAY));
        assert_eq!((days_left(&rig), rig.engine.problems()), (9, vec![]));
    }
}

#[test]
fn applying_removes_at_once_and_leaves_no_licence_for_the_next_slip() {
    let rig = with_days(8, keeping(9 * DAY));
    rig.engine.apply_settings(keeping(4 * DAY + HOUR));
    rig.engine.apply_retention().unwrap();
    assert_eq!((rig.numbers("daily").len(), rig.engine.problems()), (5, vec![]));
    rig.engine.apply_retention().unwrap();
    let rig = reopen(rig, keeping(6 * MINUTE));
    assert_eq!((days_left(&rig), hours_held(&rig)), (5, Some(24)));
}

#[test]
fn a_slip_at_the_end_of_a_hold_does_not_ride_on_it() {
    let rig = with_days(8, keeping(9 * DAY));
    rig.engine.apply_settings(keeping(5 * DAY + HOUR));
    rig.clock.advance(23 * HOUR);
    rig.engine.apply_settings(keeping(6 * MINUTE));
    expect_problem(&rig, &["go at 2027-01-24T09:00Z", "5.0 days more later"]);
    rig.clock.advance(HOUR);
    assert_eq!((days_left(&rig), hours_held(&rig)), (5, Some(24)));
}

#[test]
fn small_steps_are_followed_until_they_add_up_to_a_leap() {
    // The second step takes the oldest block. By the time that the cut reaches the next, the steps make a leap.
    let rig = with_days(8, keeping(8 * DAY + HOUR));
    for step in 1..=100 {
        rig.engine.apply_settings(keeping(8 * DAY + HOUR - step * HOUR));
        assert_eq!(hours_held(&rig).is_some(), step > 25, "step {step}");
        rig.engine.maintain().unwrap();
    }
    assert_eq!(days_left(&rig), 8);
}

#[test]
fn a_clock_that_is_a_year_off_for_seconds_costs_nothing() {
    for (jump_ms, at_start) in [(YEAR, false), (-YEAR, false), (YEAR, true), (-YEAR, true)] {
        let mut rig = with_days(8, keeping(8 * DAY + HOUR));
        let describe = |push: &mut tenantstore_engine::PushBuilder<'_, '_>| {
            push.metadata(Some(b"daily"), MetricKind::Gauge, b"help", b"");
        };
        rig.engine.commit(rig.build(PushOptions::default(), describe)).wait().unwrap();
        rig.clock.advance(20 * MINUTE);
        rig.engine.maintain().unwrap();
        let true_ms = rig.clock.now_ms();
        rig.clock.jump(jump_ms);
        if at_start {
            rig = rig.after_power_loss();
        }
        for second in 1..=3 {
            rig.clock.advance(1000);
            rig.write(&[("live", float(true_ms + second * 1000, 1.0))]);
            assert_eq!((days_left(&rig), hours_held(&rig).is_some()), (9, jump_ms > 0));
        }
        rig.engine.flush().unwrap();
        rig.clock.jump(-jump_ms);
        assert_eq!((days_left(&rig), rig.numbers("live").len(), rig.engine.problems()), (9, 3, vec![]));
        assert_eq!(rig.engine.metadata(None).len(), 1);
        // Readers of a bucket ignore a block whose name says that it is from the future.
        let named_ms = |id: &str| id.parse::<tenantstore_engine::Ulid>().unwrap().timestamp_ms() as i64;
        assert!(rig.engine.disk_use().unwrap().blocks.iter().all(|block| named_ms(&block.id) <= rig.clock.now_ms()));

        rig.clock.advance(DAY + HOUR);
        assert_eq!((days_left(&rig), rig.engine.metadata(None).len()), (7, 0));
    }
}

#[test]
fn a_clock_that_stays_ahead_is_held_like_any_leap() {
    let rig = with_days(3, keeping(9 * DAY));
    let true_ms = rig.clock.now_ms();
    rig.clock.jump(YEAR);
    for hour in 0..24 {
        assert_eq!((days_left(&rig), hours_held(&rig)), (4, Some(24 - hour as u64)));
        rig.write(&[("live", float(true_ms + hour * HOUR, 1.0))]);
        rig.clock.advance(HOUR);
    }
    assert_eq!(days_left(&rig), 0);
}

#[test]
fn a_store_that_was_stopped_for_a_month_keeps_its_history_for_a_day() {
    let rig = with_days(3, keeping(15 * DAY));
    rig.engine.close().unwrap();
    rig.clock.advance(30 * DAY);
    let rig = Rig::open(rig.fs.power_loss(), rig.clock.clone(), keeping(15 * DAY)).unwrap();
    rig.write(&[("daily", float(rig.clock.now_ms(), 1.0))]);
    assert_eq!((days_left(&rig), hours_held(&rig)), (5, Some(24)));
    rig.clock.advance(DAY);
    assert_eq!((days_left(&rig), rig.engine.problems()), (1, vec![]));
}

#[test]
fn a_leap_over_no_stored_sample_is_not_held() {
    let rig = with_days(3, keeping(YEAR));
    rig.engine.apply_settings(keeping(4 * DAY));
    assert_eq!((days_left(&rig), rig.engine.problems()), (4, vec![]));
}

#[test]
fn a_new_store_takes_true_samples_as_soon_as_its_clock_is_set() {
    for error_ms in [YEAR, -50 * YEAR] {
        let clock = std::sync::Arc::new(tenantstore_engine::sim::ManualClock::new(T0 + error_ms));
        let rig = Rig::open(tenantstore_engine::sim::SimFs::new(1), clock, keeping(15 * DAY)).unwrap();
        rig.engine.maintain().unwrap();
        rig.clock.jump(-error_ms);
        rig.engine.maintain().unwrap();
        for count in 1..=3 {
            rig.write(&[("daily", float(rig.clock.now_ms(), 1.0))]);
            assert_eq!((days_left(&rig), rig.engine.problems()), (count, vec![]), "{error_ms}");
            rig.clock.advance(11 * MINUTE);
        }
    }
}

#[test]
fn a_folder_without_a_record_is_judged_by_its_data() {
    let stored_bytes = with_days(8, keeping(9 * DAY)).engine.disk_use().unwrap().bytes();
    for (settings, is_held) in [
        (keeping(9 * DAY), false),
        (keeping(2 * DAY), true),
        (limited(9 * DAY, 2 * stored_bytes), false),
        (limited(9 * DAY, stored_bytes / 4), true),
    ] {
        let rig = with_days(8, keeping(9 * DAY));
        rig.engine.close().unwrap();
        rig.fs.remove(&Path::new(DIR).join("retention")).unwrap();
        let rig = Rig::open(rig.fs.kill(), rig.clock.clone(), settings).unwrap();
        assert_eq!((days_left(&rig), hours_held(&rig).is_some()), (9, is_held));
    }
}

#[test]
fn nothing_goes_during_the_first_hold_of_a_folder_without_a_record() {
    for is_undone in [false, true] {
        let rig = with_days(8, keeping(9 * DAY));
        rig.engine.close().unwrap();
        rig.fs.remove(&Path::new(DIR).join("retention")).unwrap();
        let rig = Rig::open(rig.fs.kill(), rig.clock.clone(), keeping(2 * DAY)).unwrap();
        rig.clock.advance(23 * HOUR);
        assert_eq!(days_left(&rig), 9);
        let rig = rig.after_power_loss();
        assert_eq!((days_left(&rig), hours_held(&rig)), (9, Some(1)));
        if is_undone {
            rig.engine.apply_settings(keeping(10 * DAY));
        }
        rig.clock.advance(HOUR);
        assert_eq!((days_left(&rig), rig.engine.problems()), (if is_undone { 9 } else { 2 }, vec![]));
    }
}

#[test]
fn a_size_below_what_is_stored_is_held_and_then_says_how_much_fits() {
    let rig = with_days(8, keeping(10 * DAY));
    let disk = rig.engine.disk_use().unwrap();
    rig.engine.apply_settings(limited(10 * DAY, 2 * disk.bytes()));
    assert_eq!((days_left(&rig), rig.engine.problems()), (9, vec![]));

    let small = limited(10 * DAY, 50);
    rig.engine.apply_settings(small.clone());
    assert_eq!((days_left(&rig), rig.engine.disk_use().unwrap().limit_bytes), (9, Some(2 * disk.bytes())));
    expect_problem(&rig, &["retention.size comes to 50 bytes", "go at 2027-01-24T09:00Z"]);
    rig.clock.advance(20 * HOUR);
    let rig = reopen(rig, small);
    assert_eq!((days_left(&rig), hours_held(&rig)), (9, Some(4)));

    let disk = rig.engine.disk_use().unwrap();
    let fitting = limited(10 * DAY, disk.bytes() - disk.blocks[0].bytes * 5 / 2);
    rig.engine.apply_settings(fitting.clone());
    rig.clock.advance(4 * HOUR);
    assert_eq!((days_left(&rig), hours_held(&rig)), (6, None));
    let rig = reopen(rig, fitting);
    expect_problem(&rig, &["fits 6.0 days of the 10.0 days of retention.time"]);
    assert_eq!(rig.engine.retention().fits.map(|span| (span.as_secs() + 60) / 86_400), Some(6));

    rig.engine.apply_settings(keeping(10 * DAY));
    assert_eq!((days_left(&rig), rig.engine.problems()), (6, vec![]));
}

#[test]
fn a_full_volume_takes_only_the_oldest_held_blocks_that_it_needs() {
    for slip in [limited(6 * MINUTE, u64::MAX), limited(9 * DAY, 50)] {
        let rig = with_days(8, limited(9 * DAY, u64::MAX));
        fill_volume(&rig, 0);
        let _ = rig.engine.maintain();
        assert_eq!(rig.numbers("daily").len(), 9, "nothing is held, so nothing is to go");

        rig.engine.apply_settings(slip);
        let mut counts = Vec::new();
        for _ in 0..4 {
            let _ = rig.engine.maintain();
            counts.push(rig.numbers("daily").len());
            rig.clock.advance(2 * MINUTE);
        }
        assert!((5..9).contains(&counts[0]) && counts.iter().all(|&count| count == counts[0]), "{counts:?}");
        assert_eq!(rig.numbers("daily")[0].0, HOUR + (9 - counts[0] as i64) * DAY);
        rig.write(&[("live", float(rig.clock.now_ms(), 1.0))]);
        assert!(hours_held(&rig).is_some());
    }
}

#[test]
fn a_full_volume_takes_no_block_that_a_snapshot_holds_and_names_the_snapshots() {
    let rig = with_days(8, limited(9 * DAY, u64::MAX));
    rig.engine.save_snapshot(false).unwrap();
    rig.engine.apply_settings(limited(4 * DAY + HOUR, u64::MAX));
    fill_volume(&rig, 0);
    let _ = rig.engine.maintain();
    assert_eq!(rig.numbers("daily").len(), 9);
    rig.engine.apply_retention().unwrap();
    assert_eq!(rig.numbers("daily").len(), 5);
    expect_problem(&rig, &["snapshots keep", "/data/snapshots"]);
}

#[test]
fn a_hold_lasts_and_can_be_applied_while_its_record_cannot_be_written() {
    let rig = with_days(8, keeping(9 * DAY));
    rig.fail(Call::Write, "tmp");
    rig.engine.apply_settings(keeping(4 * DAY + HOUR));
    assert_eq!(days_left(&rig), 9);
    expect_problem(&rig, &["a restart would make retention wait longer", "on fire"]);
    rig.engine.apply_retention().unwrap();
    assert_eq!((rig.numbers("daily").len(), rig.engine.problems()), (5, vec![]));
    let rig = Rig::open(rig.fs.power_loss(), rig.clock.clone(), keeping(4 * DAY + HOUR)).unwrap();
    assert_eq!((days_left(&rig), rig.engine.problems()), (5, vec![]));
}

#[test]
fn a_strangers_file_in_the_folder_pushes_no_history_out() {
    let rig = with_days(3, limited(9 * DAY, 1 << 20));
    rig.fs.create(&Path::new(DIR).join("backup.tar")).unwrap().write_at(0, &vec![1; 2 << 20]).unwrap();
    assert_eq!(days_left(&rig), 4);
}

#[test]
fn a_share_is_of_the_lesser_of_the_claim_and_the_volume() {
    for (claim_bytes, total_bytes) in [(20_000_000, 20_000_000), (u64::MAX, 300_000_000)] {
        let rig = Rig::new(settings(|settings| settings.retention.volume_bytes = Some(claim_bytes)));
        rig.fs.set_capacity(300_000_000);
        rig.engine.maintain().unwrap();
        let disk = rig.engine.disk_use().unwrap();
        assert_eq!((disk.limit_bytes, disk.volume.total_bytes), (Some(total_bytes / 5 * 4), total_bytes));
    }
}

#[test]
fn a_folder_remembers_its_owner_through_a_damaged_copy() {
    let (rig, dir) = (Rig::new(Settings::default()), Path::new(DIR));
    let owner = Owner { tenant: "shop".into(), settings: "{}".into() };
    rig.engine.set_owner(owner.clone());
    rig.engine.save_owner();
    let disk = rig.fs.power_loss();
    disk.open(&dir.join("tenant")).unwrap().write_at(31, b"X").unwrap();
    assert_eq!(Owner::of_folder(&disk, dir).unwrap(), Some(owner));
    assert_eq!(verify(dir, &disk, &mut |_| {}).unwrap().damage[0].path, dir.join("tenant"));
}

#[test]
fn samples_from_between_two_jumps_of_the_clock_are_kept_although_the_cut_had_passed_them() {
    for crashes in [false, true] {
        let rig = Rig::new(keeping(9 * DAY));
        // With nothing stored, the cut follows a clock that stays wrong.
        rig.clock.jump(YEAR);
        for _ in 0..3 {
            rig.clock.advance(HOUR);
            rig.engine.maintain().unwrap();
        }
        rig.clock.jump(-YEAR);
        rig.write(&[("daily", float(rig.clock.now_ms(), 1.0))]);
        rig.engine.flush().unwrap();
        rig.clock.jump(YEAR);
        let rig = if crashes { rig.after_power_loss() } else { rig };
        rig.clock.advance(2 * HOUR);
        assert_eq!((days_left(&rig), hours_held(&rig).is_some()), (1, true), "crashes: {crashes}");
    }
}

#[test]
fn a_full_volume_leaves_a_held_block_that_overlaps_one_which_is_to_stay() {
    let rig = with_days(8, limited(9 * DAY, u64::MAX));
    rig.write(&[("staying", float(T0 + HOUR + 1, 1.0)), ("staying", float(T0 + 2 * HOUR - 1, 2.0))]);
    rig.engine.flush().unwrap();
    fill_volume(&rig, 0);
    // The cut is to pass the oldest block, and to end within the one that overlaps it.
    rig.engine.apply_settings(limited(8 * DAY - 30 * MINUTE, u64::MAX));
    let _ = rig.engine.maintain();
    assert_eq!((hours_held(&rig), rig.numbers("staying").len()), (Some(24), 2));
}
