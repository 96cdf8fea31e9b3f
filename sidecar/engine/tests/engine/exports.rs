//! Writing a store's samples as blocks that every Prometheus reads.

use crate::support::*;
use crate::traffic::{random_requests, random_settings};
use fastrand::Rng;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::{ResetHint, TimeRange};
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::{Call, ManualClock, SimFs};
use tenantstore_engine::{MatchKind, Query, ReadContext, StorageError, Ulid, verify};

const TO: &str = "/export";

fn export(rig: &Rig, query: &Query) -> Result<Vec<Ulid>, StorageError> {
    rig.fs.create_dir(Path::new(TO)).unwrap();
    rig.engine.export(query, &ReadContext::default(), Path::new(TO), &mut |_| ())
}

/// Another store, which has only the export. It shares the disk.
fn exported(fs: &SimFs, clock: &Arc<ManualClock>) -> Rig {
    assert_eq!(verify(Path::new(TO), fs, &mut |_| ()).unwrap().damage, []);
    fs.remove(Path::new(DIR)).unwrap();
    fs.rename(Path::new(TO), Path::new(DIR)).unwrap();
    Rig::open(fs.clone(), clock.clone(), Default::default()).unwrap()
}

/// Converted chunks end in other places, so their hints differ.
fn comparable(mut dump: Dump, keeps_starts: bool) -> Dump {
    dump.retain(|(_, points)| !points.is_empty());
    for point in dump.iter_mut().flat_map(|(_, points)| points) {
        point.start_ms *= i64::from(keeps_starts);
        if let Stored::Histogram(histogram) = &mut point.value {
            histogram.hint = ResetHint::Unknown;
        }
    }
    dump
}

#[test]
fn an_export_has_the_selected_samples_of_head_and_blocks_in_the_oldest_encodings() {
    let mut most_blocks = 0;
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let rig = Rig::new(random_settings(rng));
        rig.clock.set(T0 + 100 * HOUR);
        for request in random_requests(rng, 60) {
            rig.engine.commit(request.prepare(&rig)).wait().unwrap();
            match rng.u8(..30) {
                0 | 1 => rig.engine.flush().unwrap(),
                2 => _ = rig.engine.delete(&Query::new(vec![], TimeRange::new(T0 + HOUR, T0 + 3 * HOUR))).unwrap(),
                _ => {}
            }
        }
        let some = vec![selector(&[("__name__", MatchKind::Regex, "a|rare")])];
        let query = if rng.bool() { everything() } else { Query::new(some, TimeRange::new(T0 + 1, T0 + 5 * HOUR)) };
        let (expected, names) = (comparable(rig.read(query.clone()), false), export(&rig, &query).unwrap());

        let copy = exported(&rig.fs.kill(), &rig.clock);
        assert_eq!(comparable(copy.dump(), true), expected, "seed {seed}");
        assert!(copy.chunks().iter().all(|(encoding, _)| *encoding <= 3), "seed {seed}");
        let mut ranges = Vec::from_iter(copy.engine.disk_use().unwrap().blocks.iter().map(|block| block.range));
        ranges.sort_by_key(|range| range.min_ms);
        assert!(ranges.len() == names.len() && ranges.is_sorted_by(|a, b| a.max_ms < b.min_ms), "seed {seed}");
        most_blocks = most_blocks.max(names.len());
    }
    assert!(most_blocks > 3);
}

#[test]
fn a_series_that_is_too_long_to_hold_is_exported_whole() {
    let (rig, mut rng) = (Rig::new(Default::default()), Rng::with_seed(1));
    let point = |step| ("long", Point { start_ms: T0 - 1, ..float(T0 + step, rng.f64()) });
    rig.write(&Vec::from_iter((0..30_000).map(point)));
    let expected = comparable(rig.dump(), false);
    export(&rig, &everything()).unwrap();
    assert!(exported(&rig.fs.kill(), &rig.clock).dump() == expected);
}

#[test]
fn an_export_that_fails_leaves_no_block() {
    let rig = Rig::new(Default::default());
    rig.write(&[("a", float(T0 - 1, 1.0)), ("a", float(T0, 2.0))]);
    let metas = std::sync::atomic::AtomicU32::new(0);
    rig.fs.set_hook(move |call, path| {
        let is_meta = call == Call::Create && path.ends_with("meta.json");
        match is_meta && metas.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 1 {
            true => Err(std::io::ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    });
    export(&rig, &everything()).unwrap_err();
    assert_eq!(rig.fs.list(Path::new(TO)).unwrap(), []);
}
