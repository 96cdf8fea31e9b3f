//! Days of series churn on real files, under a clock that is set by hand. Alone in its binary, so that it can count
//! the whole process's heap, open files and maps.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tenantstore_chunks::{Histogram, Sample, TimeRange};
use tenantstore_engine::sim::ManualClock;
use tenantstore_engine::{
    Clock, Engine, Environment, Maintenance, MetricKind, PushOptions, Query, ReadScratch, Settings,
};

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const SERIES: i64 = 1000;

/// Each measure, with the growth from one day to the next that counts as flat, in percent.
const MEASURES: [(&str, usize); 7] = [
    ("heap bytes", 3),
    ("series in memory", 0),
    ("open files", 0),
    ("maps", 0),
    ("log bytes", 3),
    ("bytes of full chunks", 3),
    ("checkpoint bytes", 3),
];

fn measure(engine: &Engine, dir: &Path) -> [usize; MEASURES.len()] {
    let heap_bytes = tenantstore_heap::held_bytes().cast_unsigned();
    let entries = |dir: &Path| std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let size = |file: &Path| file.metadata().map_or(0, |metadata| metadata.len() as usize);
    let folder_size = |name| entries(&dir.join(name)).map(|file| size(&file)).sum();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    [
        heap_bytes,
        engine.stats().head_series as usize,
        entries(Path::new("/proc/self/fd")).count(),
        maps.matches(dir.to_str().unwrap()).count(),
        folder_size("log"),
        folder_size("head"),
        size(&dir.join("checkpoint")),
    ]
}

/// Five minutes of the series that are alive in `hour`: each lives for two hours, so half are replaced every hour.
/// Some have histograms, late samples, exemplars and metadata, which all have memory of their own.
fn scrape(engine: &Engine, hour: i64, now_ms: i64) {
    let ids = hour * SERIES / 2..(hour + 2) * SERIES / 2;
    let names: Vec<_> = ids.map(|id| (id, format!("pod-{id:06}"), format!("team_{:04}", id / 100))).collect();
    let histogram = Histogram::default();
    let Ok(push) = engine.prepare(PushOptions::default(), |push| {
        for (id, pod, team) in &names {
            push.series(&[(b"__name__", b"requests"), (b"pod", pod.as_bytes()), (team.as_bytes(), b"yes")]);
            for time_ms in (0..5).rev().map(|back| now_ms - back * MINUTE_MS) {
                let float = Sample::float(time_ms, (time_ms % HOUR_MS) as f64);
                push.sample(if id % 10 == 0 { Sample::histogram(time_ms, &histogram) } else { float });
            }
            if id % 10 == 1 {
                push.sample(Sample::float(now_ms - 20 * MINUTE_MS - 1, 1.0));
                push.exemplar(&[(b"trace", pod.as_bytes())], 1.0, now_ms);
                push.metadata(None, MetricKind::Counter, b"Requests served.", b"");
            }
        }
        Ok::<_, Infallible>(())
    });
    assert!(engine.commit(push).wait().unwrap().refusals().is_empty());
}

fn count_series(engine: &Engine, range: TimeRange) -> i64 {
    let (mut selection, mut scratch) =
        (engine.select(Query::new(vec![], range), &Default::default()), ReadScratch::default());
    std::iter::from_fn(|| selection.next(&mut scratch).unwrap().map(|_| 1)).sum()
}

#[test]
fn three_days_of_hourly_churn_leave_heap_files_and_log_flat() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, clock) = (folder.path().canonicalize().unwrap(), Arc::new(ManualClock::new(480_000 * HOUR_MS)));
    let mut settings = Settings::default();
    // Blocks and exemplars are meant to pile up to their limits, which must be reached on the first day.
    (settings.retention.time, settings.max_exemplars) = (Duration::from_hours(12), 2000);
    let environment = Environment { clock: clock.clone(), maintenance: Maintenance::Manual, ..Environment::default() };
    let engine = Engine::open(&dir, settings, environment).unwrap();

    let mut peaks = [[0; MEASURES.len()]; 3];
    for hour in 0..72 {
        for _ in 0..12 {
            clock.advance(5 * MINUTE_MS);
            scrape(&engine, hour, clock.now_ms());
            engine.maintain().unwrap();
            let peak = &mut peaks[hour as usize / 24];
            peak.iter_mut().zip(measure(&engine, &dir)).for_each(|(peak, now)| *peak = now.max(*peak));
        }
        if hour >= 6 {
            // Seven hours of series, from the head and from blocks.
            let range = TimeRange::new(clock.now_ms() - 6 * HOUR_MS + 1, clock.now_ms());
            assert_eq!(count_series(&engine, range), 7 * SERIES / 2);
        }
    }

    let stats = engine.stats();
    assert!(stats.flushes >= 34 && stats.blocks_expired >= 20, "{stats:?}");
    assert_eq!(engine.problems(), Vec::<String>::new());
    for (index, (name, percent)) in MEASURES.into_iter().enumerate() {
        let [first, second, third] = peaks.map(|day| day[index]);
        println!("peak {name} by day: {first}, {second}, {third}");
        assert!(first > 0 && third * 100 <= second * (100 + percent), "the {name} grew from {second} to {third}");
        assert!(third * 4 <= first * 5, "the {name} grew from {first} to {third}");
    }
}
