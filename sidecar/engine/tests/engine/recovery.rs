//! Restarts: checkpoints, torn tails, damage, and folders that must be refused.

use crate::support::*;
use crate::traffic::*;
use fastrand::Rng;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::{Call, ManualClock, SimFs};
use tenantstore_engine::{Engine, Environment, Maintenance, StorageError, Unavailable, verify};

const LOG: &str = "/data/log/00000001.log";

fn edit(fs: &SimFs, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs.map(Path::new(path)).unwrap().to_vec();
    change(&mut bytes);
    let file = fs.open(Path::new(path)).unwrap();
    file.truncate(0).and_then(|()| file.write_at(0, &bytes)).and_then(|()| file.sync()).unwrap();
}

fn restart_after_edit(rig: Rig, path: &str, change: impl FnOnce(&mut Vec<u8>)) -> Rig {
    rig.restart(|rig| {
        let fs = rig.fs.power_loss();
        edit(&fs, path, change);
        fs
    })
}

/// Every file under `dir` with its contents.
fn tree(fs: &SimFs, dir: &Path) -> Vec<(String, Vec<u8>)> {
    let visit = |entry: tenantstore_engine::fs::Entry| match dir.join(entry.name) {
        path if entry.is_dir => tree(fs, &path),
        path => vec![(path.display().to_string(), fs.map(&path).unwrap().to_vec())],
    };
    fs.list(dir).unwrap().into_iter().flat_map(visit).collect()
}

#[test]
fn appending_after_a_checkpoint_gives_the_same_bytes_as_with_no_restart() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (settings, requests) = (random_settings(rng), random_requests(rng, 30));
        let (steady, mut restarted) = (Rig::new(settings.clone()), Rig::new(settings));
        [&steady, &restarted].iter().for_each(|rig| rig.clock.set(T0 + 100 * HOUR));
        for request in requests {
            let [expected, answer] =
                [&steady, &restarted].map(|rig| rig.engine.commit(request.prepare(rig)).wait().unwrap());
            assert_eq!(answer, expected, "seed {seed}");
            if rng.bool() {
                restarted = restarted.after_close();
                assert_eq!(restarted.engine.stats().log_bytes, 0);
            }
        }
        assert_eq!(contents(&restarted), contents(&steady), "seed {seed}");
    }
}

#[test]
fn commits_in_the_middle_of_a_checkpoint_are_replayed_for_just_the_series_that_missed_them() {
    let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 2));
    let round = |step: i64, series: usize| {
        let name = |n: usize| format!("m,n={n:05}-{}", "x".repeat(100));
        rig.write(&(0..series).map(|n| (name(n), float(T0 + 2 * HOUR + step, 1.0))).collect::<Vec<_>>());
    };
    rig.clock.set(T0 + 2 * HOUR);
    rig.write(&[("flushed", float(T0, 1.0))]);
    round(0, 6000);
    // The draft is large enough to be written in parts, and is held at the first of them.
    let (pause, paused) = std::sync::mpsc::sync_channel(0);
    rig.fs.set_hook(move |call, path| {
        if call == Call::Write && path.ends_with("checkpoint.tmp") {
            pause.send(()).and_then(|()| pause.send(())).unwrap();
        }
        Ok(())
    });
    let mut step = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            let nothing = [selector(&[])];
            rig.engine
                .delete(&tenantstore_engine::Query::new(nothing.to_vec(), tenantstore_chunks::TimeRange::new(T0, T0)))
                .unwrap();
            rig.fs.clear_hook();
        });
        while paused.recv().is_ok() {
            step += 1;
            round(step, 6000 + 300 * step as usize);
            paused.recv().unwrap();
        }
    });
    let (expected, stats) = (contents(&rig), rig.engine.stats());
    assert!(step >= 3 && stats.checkpoints == 1, "{step} writes");
    let rig = rig.after_power_loss();
    assert_eq!((contents(&rig), rig.engine.problems()), (expected, vec![]));
}

fn records_end(log: &[u8]) -> usize {
    log.iter().rposition(|&byte| byte != 0).unwrap() + 1
}

/// Three pushes of 100 samples each to one series. Returns where their records end.
fn three_records() -> (Rig, Vec<usize>) {
    three_records_on(SimFs::new(1))
}

fn three_records_on(fs: SimFs) -> (Rig, Vec<usize>) {
    let rig = Rig::open(fs, Arc::new(ManualClock::new(T0 + HOUR)), window(60)).unwrap();
    rig.write(&[("a", float(T0 - 1, 0.1))]);
    let mut push = |record: i64| {
        rig.write(&(0..100).map(|step| ("a", float(T0 + 100 * record + step, 0.1))).collect::<Vec<_>>());
        records_end(&rig.fs.map(Path::new(LOG)).unwrap())
    };
    let ends = (0..3).map(&mut push).collect();
    (rig, ends)
}

#[test]
fn blank_space_is_cut_off_durably_before_the_next_file_gets_a_record() {
    for seed in 0..20 {
        let (rig, ends) = three_records_on(SimFs::new(seed));
        assert!(rig.fs.map(Path::new(LOG)).unwrap().len() > ends[2]);
        // The checkpoint begins the next file and then fails, so both stay.
        rig.fs.set_hook(
            |_, path| if path.ends_with("checkpoint.tmp") { Err(std::io::Error::other("no")) } else { Ok(()) },
        );
        assert!(rig.engine.flush().is_err());
        rig.write(&[("b", float(T0 + 1000, 0.1))]);
        let fs = rig.fs.power_loss();
        assert!(fs.map(Path::new("/data/log/00000002.log")).unwrap().len() > 16);
        assert_eq!(fs.map(Path::new(LOG)).unwrap().len(), ends[2]);
    }
}

#[test]
fn a_torn_tail_is_cut_silently_and_other_damage_is_reported_with_both_sides_kept() {
    type Edit = fn(&mut Vec<u8>, &[usize]);
    // The last field says whether it is reported although the inventory has not noted the synced length.
    let cases: [(&str, Edit, &[i64], bool); 10] = [
        ("cut in the last record", |log, ends| log.truncate(ends[2] - 7), &[0, 1], false),
        ("cut in its header", |log, ends| log.truncate(ends[1] + 3), &[0, 1], false),
        ("stopped in the last record", |log, ends| log[ends[2] - 7..].fill(0), &[0, 1], false),
        ("zeros after the end", |log, ends| log.resize(ends[2] + 900, 0), &[0, 1, 2], false),
        (
            "a blank sector in the last record",
            |log, ends| log[ends[2] / 512 * 512 - 512..][..512].fill(0),
            &[0, 1],
            false,
        ),
        (
            "a blank sector in a synced record",
            |log, ends| log[ends[1] / 512 * 512 - 512..][..512].fill(0),
            &[0, 2],
            true,
        ),
        ("a flipped sample", |log, ends| log[ends[1] - 30] ^= 1, &[0, 2], true),
        ("a flipped length", |log, ends| log[ends[0] + 2] ^= 0x40, &[0, 2], true),
        ("a flipped byte in the last record", |log, ends| log[ends[2] - 30] ^= 1, &[0, 1], false),
        ("a flipped file header", |log, _| log[9] ^= 1, &[0, 1, 2], true),
    ];
    for ((name, change, kept, always), is_noted) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let (rig, ends) = three_records();
        let (name, reported) = (format!("{name}, noted: {is_noted}"), always || (is_noted && kept.len() < 3));
        if is_noted {
            rig.engine.record_integrity().unwrap();
        }
        let rig = restart_after_edit(rig, LOG, |log| change(log, &ends));
        let times = |rig: &Rig| rig.numbers("a").into_iter().skip(1).map(|(time_ms, _)| time_ms).collect::<Vec<_>>();
        let mut expected: Vec<i64> = kept.iter().flat_map(|record| 100 * record..100 * record + 100).collect();
        assert_eq!(times(&rig), expected, "{name}");
        let problems = rig.engine.problems();
        assert_eq!(
            problems.iter().map(|problem| problem.starts_with(LOG)).collect::<Vec<_>>(),
            [true][..reported.into()],
            "{name}"
        );
        rig.write(&[("a", float(T0 + 1000, 0.1))]);
        rig.engine.maintain().unwrap();
        assert_eq!(rig.fs.map(Path::new("/data/damaged/00000001.log")).is_ok(), reported, "{name}");
        let rig = rig.after_power_loss();
        expected.push(1000);
        assert_eq!((times(&rig), rig.engine.problems()), (expected, problems), "{name}, second start");
    }
}

/// Spoils the first `copies` places where the series `lost` is named.
fn spoil_name(file: &mut [u8], copies: usize) {
    let places: Vec<usize> = (0..file.len()).filter(|&at| file[at..].starts_with(b"lost")).collect();
    assert_eq!(places.len(), 2);
    places[..copies].iter().for_each(|&at| file[at] ^= 1);
}

#[test]
fn a_series_outlives_one_damaged_definition_and_after_two_its_samples_go_to_no_other() {
    for (copies, expected) in [(1, vec![(1, 1.0)]), (2, vec![])] {
        let rig = Rig::new(window(60));
        for (series, step) in [("kept", 0), ("lost", 0), ("lost", 1), ("kept", 1)] {
            rig.write(&[(series, float(T0 + step, 1.0))]);
        }
        let rig = restart_after_edit(rig, LOG, |log| spoil_name(log, copies));
        rig.write(&[("new", float(T0 - 1, 2.0))]);
        let rig = rig.after_power_loss();
        assert_eq!(
            (rig.numbers("lost"), rig.numbers("new"), rig.numbers("kept").len()),
            (expected, vec![(-1, 2.0)], 2)
        );
    }
}

#[test]
fn a_flipped_byte_in_the_checkpoint_costs_no_sample_that_is_stored_elsewhere() {
    for offset in 0.. {
        let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 2));
        rig.write(&(0..3).map(|step| ("a", float(T0 + step, 1.0))).collect::<Vec<_>>());
        let rig = rig.after_close();
        rig.write(&[("a", float(T0 + 3, 1.0))]);
        if offset == rig.fs.map(Path::new("/data/checkpoint")).unwrap().len() {
            return assert!(offset > 100);
        }
        let rig = restart_after_edit(rig, "/data/checkpoint", |file| file[offset] ^= 8);
        let times: Vec<i64> = rig.numbers("a").into_iter().map(|(time_ms, _)| time_ms).collect();
        // The third sample was in the open chunk.
        assert!(times == [0, 1, 2, 3] || times == [0, 1, 3], "offset {offset}: {times:?}");
        assert!(rig.engine.problems()[0].starts_with("/data/checkpoint is damaged"), "offset {offset}");
    }
}

#[test]
fn a_damaged_chunk_costs_none_of_the_others_of_its_series() {
    const RECORD_BYTES: usize = 32;
    for offset in 0..RECORD_BYTES {
        let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 1));
        rig.write(&(0..4).map(|step| ("a", float(T0 + step, 1.0))).collect::<Vec<_>>());
        let rig = restart_after_edit(rig.after_close(), "/data/head/00000001.chunks", |file| {
            assert_eq!(file.len(), 16 + 3 * RECORD_BYTES);
            file[16 + RECORD_BYTES + offset] ^= 4;
        });
        assert_eq!(rig.numbers("a"), [(0, 1.0), (2, 1.0), (3, 1.0)]);
        assert!(rig.engine.problems()[0].starts_with("/data/head/00000001.chunks is damaged"));
        rig.engine.flush().unwrap();
        assert_eq!((rig.numbers("a").len(), rig.files("damaged").len(), rig.files("head").len()), (3, 1, 0));
    }
}

#[test]
fn a_checkpoint_that_has_lost_its_end_still_gives_its_series() {
    let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 1));
    rig.write(&(0..4).map(|step| ("a", float(T0 + step, 1.0))).collect::<Vec<_>>());
    let rig = rig.after_close();
    rig.write(&[("a", float(T0 + 4, 1.0))]);
    let rig = restart_after_edit(rig, "/data/checkpoint", |file| file.truncate(file.len() - 45));
    assert_eq!(rig.numbers("a").len(), 5);
    assert!(rig.engine.problems()[0].starts_with("/data/checkpoint is damaged"));
}

#[test]
fn a_missing_file_is_reported() {
    for path in ["/data/checkpoint", "/data/log/00000002.log", "/data/head/00000001.chunks"] {
        let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 1));
        rig.write(&[("a", float(T0, 1.0)), ("a", float(T0 + 1, 1.0))]);
        let rig = rig.after_close().restart(|rig| {
            rig.fs.remove(Path::new(path)).unwrap();
            rig.fs.kill()
        });
        assert!(rig.engine.problems().iter().any(|problem| problem.starts_with(path) && problem.contains("missing")));
        rig.write(&[("b", float(T0, 1.0))]);
        assert_eq!(rig.after_power_loss().numbers("b"), [(0, 1.0)]);
    }
}

fn refusal(fs: &SimFs) -> StorageError {
    let before = tree(fs, Path::new(DIR));
    let error = Rig::open(fs.clone(), Arc::new(ManualClock::new(T0)), window(0)).err().unwrap();
    assert_eq!(tree(fs, Path::new(DIR)), before, "a refused folder is untouched");
    error
}

#[test]
fn a_newer_format_in_any_file_is_refused_untouched() {
    for path in ["/data/checkpoint", "/data/log/00000002.log", "/data/head/00000001.chunks"] {
        let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 1));
        rig.write(&[("a", float(T0, 1.0)), ("a", float(T0 + 1, 1.0))]);
        rig.engine.close().unwrap();
        edit(&rig.fs, path, |file| {
            file[8] = 5;
            let sum = crc_fast::crc32_iscsi(&file[..12]);
            file[12..16].copy_from_slice(&sum.to_le_bytes());
        });
        assert!(
            matches!(refusal(&rig.fs), StorageError::NewerFormat { path: own, found: 5, .. } if own == Path::new(path))
        );
    }
}

#[test]
fn a_prometheus_folder_is_refused_with_a_pointer_to_import() {
    let fs = SimFs::new(1);
    [DIR, "/data/wal"].iter().for_each(|dir| fs.create_dir(Path::new(dir)).unwrap());
    fs.create(Path::new("/data/wal/00000000")).unwrap();
    assert!(refusal(&fs).to_string().contains("tenantstore import"));
}

#[test]
fn a_folder_in_use_is_refused_until_it_is_closed() {
    let rig = Rig::new(window(0));
    assert!(matches!(refusal(&rig.fs), StorageError::Locked(_)));
    rig.engine.close().unwrap();
    assert!(Rig::open(rig.fs.clone(), rig.clock.clone(), window(0)).is_ok());
    assert!(matches!(rig.engine.flush(), Err(StorageError::Stopping)));
}

#[test]
fn reading_and_verifying_change_nothing() {
    let (rig, ends) = three_records();
    let fs = rig.fs.power_loss();
    edit(&fs, LOG, |log| log.truncate(ends[2] - 1));
    let before = tree(&fs, Path::new(DIR));
    assert_eq!(verify(Path::new(DIR), &fs, &mut |_| ()).unwrap().damage, []);
    let environment =
        Environment { fs: Arc::new(fs.clone()), clock: rig.clock.clone(), maintenance: Maintenance::Background };
    let engine = Engine::open_read_only(Path::new(DIR), environment).unwrap();
    assert_eq!(take(&mut engine.select(everything(), &Default::default()), 9)[0].1.len(), 201);
    let push = engine.prepare(Default::default(), |_| Ok::<(), ()>(())).unwrap();
    assert!(matches!(engine.commit(push).wait(), Err(Unavailable::Stopping)) && engine.flush().is_err());
    engine.close().unwrap();
    assert_eq!(tree(&fs, Path::new(DIR)), before);
}
