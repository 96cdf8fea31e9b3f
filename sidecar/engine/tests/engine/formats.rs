//! A data folder of each format version, which every later release must open whole.

use crate::support::*;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::{FloatEncoding, STALE_NAN_BITS, TimeRange};
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::{ManualClock, SimFs};
use tenantstore_engine::{MatchKind, MetricKind, PushOptions, Settings, verify};

fn fixture_settings() -> Settings {
    settings(|settings| (settings.samples_per_chunk, settings.float_encoding) = (8, FloatEncoding::Xor2))
}

/// Pushes one of each kind of thing that the files of `version` can hold.
fn write_round(rig: &Rig, version: u32, round: i64) {
    // Before version 3 only floats kept start timestamps, and only under XOR2, which round 1 does not use.
    let float_start_ms = if version >= 3 || round != 1 { T0 - 5 } else { 0 };
    let histogram =
        |time_ms, count| Point { start_ms: if version >= 3 { T0 - round } else { 0 }, ..histogram(time_ms, count) };
    let (base_ms, own, help) = (T0 + round * 10 * MINUTE, format!("round,größe={round}"), format!("help {round}"));
    for step in 0..20 {
        let time_ms = base_ms + step * 1000;
        rig.write(&[
            ("counter,job=a", Point { start_ms: float_start_ms, ..float(time_ms, (round * 100 + step) as f64) }),
            ("latency", histogram(time_ms, (round * 100 + step) as u64)),
            (&own, float(time_ms, 0.1 * step as f64)),
        ]);
    }
    let stale = float(base_ms + MINUTE, f64::from_bits(STALE_NAN_BITS));
    rig.write(&[("counter,job=a", float(base_ms + 1, -1.0)), ("latency", histogram(base_ms + 1, 7)), (&own, stale)]);
    let push = rig.build(PushOptions::default(), |push| {
        push.series(&raw_labels("latency"));
        push.exemplar(&[(b"trace", help.as_bytes())], 0.25, base_ms);
        push.metadata(None, MetricKind::Histogram, help.as_bytes(), b"seconds");
    });
    rig.engine.commit(push).wait().unwrap();
}

/// Leaves one round in a block with a tombstone, one in the checkpoint and its chunk file, and one in the log.
/// The committed folders hold this history, so it must never change.
fn write_history(version: u32) -> Rig {
    let rig = Rig::new(fixture_settings());
    write_round(&rig, version, 0);
    let counter = [selector(&[("job", MatchKind::Equal, "a")])];
    rig.engine.delete(&tenantstore_engine::Query::new(counter.into(), TimeRange::new(T0 + 3000, T0 + 5000))).unwrap();
    rig.engine.apply_settings(settings(|settings| settings.samples_per_chunk = 8));
    write_round(&rig, version, 1);
    let rig = rig.after_close();
    write_round(&rig, version, 2);
    rig
}

fn load(from: &Path, fs: &SimFs, to: &Path) {
    fs.create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            load(&from, fs, &to)
        } else {
            fs.create(&to).unwrap().write_at(0, &fs::read(from).unwrap()).unwrap()
        }
    }
}

fn save(fs: &SimFs, from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs.list(from).unwrap() {
        let (from, to) = (from.join(&entry.name), to.join(&entry.name));
        if entry.is_dir { save(fs, &from, &to) } else { fs::write(to, fs.map(&from).unwrap()).unwrap() }
    }
}

#[test]
fn the_folder_of_every_format_version_opens_whole_and_takes_more() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats");
    // A new format version adds its folder this way. An existing one is never written again.
    if let Ok(name) = std::env::var("TENANTSTORE_ADD_FORMAT") {
        save(&write_history(name[..1].parse().unwrap()).fs, Path::new(DIR), &fixtures.join(name));
    }
    let everything_in = |rig: &Rig| {
        (rig.dump(), rig.engine.exemplars(&everything(), &Default::default()).unwrap(), rig.engine.metadata(None))
    };
    let folders: Vec<_> = fs::read_dir(&fixtures).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(["1", "2", "3", "3-dense", "4"].iter().all(|version| folders.contains(&fixtures.join(version))));
    for folder in folders {
        let version = folder.file_name().unwrap().to_str().unwrap().split('-').next().unwrap().parse().unwrap();
        let (fs, fresh) = (SimFs::new(1), write_history(version));
        load(&folder, &fs, Path::new(DIR));
        assert_eq!(verify(Path::new(DIR), &fs, &mut |_| ()).unwrap().damage, [], "{folder:?}");
        let old = Rig::open(fs, Arc::new(ManualClock::new(T0 + HOUR)), fixture_settings()).unwrap();
        assert_eq!(everything_in(&old), everything_in(&fresh), "{folder:?}");
        old.engine.maintain().unwrap();
        let is_dense = |dir: std::path::PathBuf| Some(old.fs.map(&dir.join("index")).ok()?.starts_with(b"TSTORIDX"));
        assert_eq!(Vec::from_iter(old.blocks().into_iter().filter_map(is_dense)), [true], "{folder:?}");
        assert_eq!(everything_in(&old), everything_in(&fresh), "{folder:?}, converted");
        assert_eq!(old.dump().iter().map(|(_, points)| points.len()).collect::<Vec<_>>(), [60, 63, 21, 21, 21]);
        for rig in [&old, &fresh] {
            write_round(rig, version, 3);
            rig.engine.flush().and_then(|()| rig.engine.maintain()).unwrap();
        }
        assert_eq!((everything_in(&old), old.engine.problems()), (everything_in(&fresh), vec![]), "{folder:?}");
    }
}
