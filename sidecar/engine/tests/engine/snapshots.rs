//! The reads of an evaluator: one snapshot, sets of series in no order, columns, and the last sample.

use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::thread;
use tenantstore_chunks::{Columns, Histogram, ResetHint, TimeRange};
use tenantstore_engine::{
    LabelSet, MatchKind, Query, ReadContext, ReadScratch, SeriesSet, Settings, Snapshot, StorageError,
};

fn points(columns: &Columns) -> Vec<Point> {
    let start_ms = |starts: &[i64], row: usize| starts.get(row).copied().unwrap_or(0);
    let floats = columns.times_ms.iter().zip(&columns.values).enumerate().map(|(row, (&time_ms, &value))| Point {
        start_ms: start_ms(&columns.start_times_ms, row),
        ..float(time_ms, value)
    });
    let histograms = columns.histogram_times_ms.iter().zip(&columns.histograms).enumerate();
    let mut all = Vec::from_iter(floats.chain(histograms.map(|(row, (&time_ms, value))| Point {
        time_ms,
        start_ms: start_ms(&columns.histogram_start_times_ms, row),
        value: Stored::Histogram(Histogram { hint: ResetHint::Unknown, ..value.clone() }),
    })));
    all.sort_by_key(|point| point.time_ms);
    all
}

/// The series of a set that have samples, read by several threads, and then sorted.
pub fn decode_all(set: &SeriesSet<'_>, threads: usize) -> Vec<(LabelSet, Vec<Point>)> {
    let decode = |positions| {
        let (mut found, mut scratch, mut columns) = (Vec::new(), ReadScratch::default(), Columns::default());
        set.for_each_labels(positions, |position, labels| found.push((position, LabelSet::from_iter(labels.iter()))))
            .unwrap();
        Vec::from_iter(found.into_iter().map(|(position, labels)| {
            set.samples(position, &mut scratch).unwrap().decode_into(&mut columns).unwrap();
            (labels, points(&columns))
        }))
    };
    let mut all = thread::scope(|scope| {
        let workers = Vec::from_iter(set.split(threads).map(|positions| scope.spawn(move || decode(positions))));
        Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().unwrap()))
    });
    assert_eq!(all.len(), set.len());
    all.retain(|(_, points)| !points.is_empty());
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

pub fn snapshot(rig: &Rig) -> Snapshot {
    rig.engine.snapshot(TimeRange::ALL, &ReadContext::default()).unwrap()
}

pub fn dump(set: &SeriesSet<'_>) -> Dump {
    decode_all(set, 2).into_iter().map(|(labels, points)| (series_name(&labels), points)).collect()
}

fn fifty(name: &str, time_ms: i64) -> Vec<(String, Point)> {
    (0..50).map(|n| (format!("{name},n={n:02}"), float(time_ms, n.into()))).collect()
}

#[test]
fn columns_and_last_samples_agree_with_the_samples_in_any_order_of_arrival() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 4));
        let mut times = Vec::from_iter(T0..T0 + 60);
        (0..rng.usize(..10)).for_each(|_| times.swap(rng.usize(..60), rng.usize(..60)));
        let mut stored = BTreeMap::new();
        for time_ms in times.into_iter().step_by(2) {
            let point = match rng.u8(..8) {
                0 => histogram(time_ms, rng.u64(1..9)),
                2 => Point { start_ms: T0 - 7, ..histogram(time_ms, rng.u64(1..9)) },
                1 => Point { start_ms: T0 - 5, ..float(time_ms, rng.f64()) },
                _ => float(time_ms, rng.f64()),
            };
            rig.write(&[("m", point.clone())]);
            stored.insert(time_ms, point);
            match rng.u8(..20) {
                0 => rig.engine.flush().unwrap(),
                1 => {
                    let deleted = TimeRange::new(time_ms - 3, time_ms);
                    rig.engine.delete(&Query::new(vec![], deleted)).unwrap();
                    stored.retain(|&time_ms, _| !deleted.contains(time_ms));
                }
                _ => {}
            }
        }
        let snapshot = snapshot(&rig);
        let (set, mut scratch, mut columns) =
            (snapshot.select(&everything()).unwrap(), ReadScratch::default(), Columns::default());
        assert_eq!(dump(&set), [("m".to_owned(), Vec::from_iter(stored.values().cloned()))], "seed {seed}");
        for end_ms in T0 - 1..T0 + 62 {
            let range = TimeRange::new(end_ms - rng.i64(0..10), end_ms);
            set.last_sample(0, range, &mut scratch, &mut columns).unwrap();
            let last = stored.range(range.min_ms..=range.max_ms).next_back().map(|(_, point)| point.clone());
            assert_eq!(points(&columns), Vec::from_iter(last), "seed {seed}, {range:?}");
        }
    }
}

#[test]
fn a_snapshot_keeps_its_samples_through_flushes_compactions_and_deletions() {
    let rig = Rig::new(settings(|settings| settings.samples_per_chunk = 3));
    (0..10).for_each(|step| rig.write(&fifty("old", T0 + step)));
    let (expected, snapshot) = (rig.dump(), snapshot(&rig));
    let old = Query::new(vec![], TimeRange::new(T0, T0 + 9));
    let early = snapshot.select(&old).unwrap();
    for round in 1..4 {
        rig.engine.flush().unwrap();
        rig.write(&fifty("old", T0 + 10 * round));
        rig.engine.maintain().unwrap();
        assert_eq!((dump(&early), dump(&snapshot.select(&old).unwrap())), (expected.clone(), expected.clone()));
    }
    assert_eq!(rig.engine.delete(&old).unwrap(), 50);
    assert_eq!((dump(&early), rig.read(old)), (expected, vec![]));
}

#[test]
fn eviction_waits_five_minutes_for_a_snapshot_which_then_expires() {
    let rig = Rig::new(window(10));
    rig.write(&fifty("old", T0));
    let (expected, snapshot) = (rig.dump(), snapshot(&rig));
    let set = snapshot.select(&everything()).unwrap();
    rig.clock.set(T0 + 5 * HOUR);
    rig.write(&fifty("new", T0 + 5 * HOUR));
    rig.engine.maintain().unwrap();
    assert_eq!((rig.engine.stats().blocks, rig.engine.stats().head_series, dump(&set)), (1, 100, expected));

    rig.clock.set(T0 + 5 * HOUR + 5 * MINUTE);
    rig.engine.maintain().unwrap();
    assert_eq!(rig.engine.stats().head_series, 50);
    assert!(matches!(set.for_each_labels(0..1, |_, _| ()), Err(StorageError::SnapshotExpired)));
    assert!(matches!(set.samples(0, &mut ReadScratch::default()), Err(StorageError::SnapshotExpired)));
    assert!(matches!(snapshot.select(&everything()), Err(StorageError::SnapshotExpired)));
}

#[test]
fn cancelling_ends_every_kind_of_read() {
    let (rig, context) = (Rig::new(Settings::default()), ReadContext::default());
    rig.write(&fifty("m", T0));
    let (snapshot, mut sorted) =
        (rig.engine.snapshot(TimeRange::ALL, &context).unwrap(), rig.engine.select(everything(), &context));
    let (set, scratch) = (snapshot.select(&everything()).unwrap(), &mut ReadScratch::default());
    assert_eq!(take(&mut sorted, 1).len(), 1);
    context.cancel();
    let results = [
        set.samples(0, scratch).map(drop),
        set.for_each_labels(0..1, |_, _| ()),
        snapshot.select(&everything()).map(drop),
        snapshot.label_names(&everything()).map(drop),
        sorted.next(scratch).map(drop),
    ];
    assert!(results.iter().all(|result| matches!(result, Err(StorageError::Cancelled))), "{results:?}");
}

#[test]
fn sets_and_columns_are_reserved_from_the_memory_for_reads_and_give_it_back() {
    let rig = Rig::new(settings(|settings| settings.memory.read_bytes = 64 << 10));
    rig.write(&Vec::from_iter((0..5000).map(|n| (format!("wide,n={n}"), float(T0, 1.0)))));
    rig.write(&Vec::from_iter((0..5000).map(|step| ("long", float(T0 + step, 1.0)))));
    let named = |name| Query::new(vec![selector(&[("__name__", MatchKind::Equal, name)])], TimeRange::ALL);
    let (snapshot, mut scratch, mut columns) = (snapshot(&rig), ReadScratch::default(), Columns::default());
    assert!(matches!(snapshot.select(&named("wide")), Err(StorageError::ReadTooLarge { .. })));

    let set = snapshot.select(&named("long")).unwrap();
    let decoded = set.samples(0, &mut scratch).unwrap().decode_into(&mut columns);
    assert!(matches!(decoded, Err(StorageError::ReadTooLarge { .. })));
    set.last_sample(0, TimeRange::ALL, &mut scratch, &mut columns).unwrap();
    assert_eq!(columns.times_ms, [T0 + 4999]);
    assert!(rig.engine.read_memory().reserved_bytes() > 0);
    drop((set, scratch));
    assert_eq!(rig.engine.read_memory().reserved_bytes(), 0);
}
