//! Whatever fills the head, the real heap keeps to the budget, also through a replay, a checkpoint, a flush and a
//! compaction. Alone in its binary, to count the whole heap.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::{Buckets, Count, Histogram, Sample, Span, TimeRange};
use tenantstore_engine::sim::ManualClock;
use tenantstore_engine::{Engine, Environment, Maintenance, MetricKind, PushOptions, Query, ReadScratch, Settings};
use tenantstore_heap::in_process;

const MIB: isize = 1 << 20;
const HEAD_BYTES: isize = 16 * MIB;
/// The start of a two-hour range.
const T0: i64 = 250_000 * 7_200_000;

/// A way to fill the head.
#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    /// The labels of the series with a number, apart from its name.
    labels: fn(usize) -> Vec<(String, String)>,
    series_per_push: usize,
    max_series: usize,
    /// How often each series is sent, and with how many samples.
    rounds: i64,
    samples: i64,
    /// Of each sample, from the second round on. Without any, samples are floats.
    buckets: usize,
    /// Whether each round is older than the one before.
    is_late: bool,
    has_annotations: bool,
}

const PLAIN: Shape = Shape {
    name: "a label for each series",
    labels: |n| vec![("id".into(), format!("{n:020}")), ("pod".into(), format!("pod-{}", n / 100))],
    series_per_push: 1000,
    max_series: usize::MAX,
    rounds: 2,
    samples: 1,
    buckets: 0,
    is_late: false,
    has_annotations: false,
};

const SHAPES: [Shape; 10] = [
    PLAIN,
    Shape {
        name: "label names",
        labels: |n| (0..8).map(|k| (format!("l{k}_{n}"), "x".into())).collect(),
        series_per_push: 200,
        ..PLAIN
    },
    Shape {
        name: "labels with four series each",
        labels: |n| (0..8).map(|k| (format!("l{k}"), ((n + k) / 4).to_string())).collect(),
        ..PLAIN
    },
    Shape {
        name: "long labels",
        labels: |n| (0..4).map(|k| (format!("l{k}"), format!("{n:016000}"))).collect(),
        series_per_push: 4,
        ..PLAIN
    },
    Shape { name: "open chunks", rounds: 5, samples: 20, ..PLAIN },
    Shape { name: "late samples", rounds: 3, samples: 15, is_late: true, ..PLAIN },
    Shape { name: "histograms", buckets: 40, ..PLAIN },
    Shape { name: "huge histograms", buckets: 30_000, max_series: 400, series_per_push: 10, ..PLAIN },
    Shape { name: "one huge series", buckets: 3000, max_series: 1, rounds: 100, samples: 30, ..PLAIN },
    Shape { name: "exemplars and metadata", has_annotations: true, ..PLAIN },
];

fn open(dir: &Path) -> Engine {
    let mut settings = Settings::default();
    (settings.memory.head_bytes, settings.memory.start_bytes) = (HEAD_BYTES as usize, HEAD_BYTES as usize);
    let clock = Arc::new(ManualClock::new(T0 + 7_200_000));
    Engine::open(dir, settings, Environment { clock, maintenance: Maintenance::Manual, ..Environment::default() })
        .unwrap()
}

impl Shape {
    /// Sends one round of the series from `first` on, and returns how many samples were written.
    fn push(self, engine: &Engine, first: usize, round: i64) -> usize {
        let numbers = first..self.max_series.min(first + self.series_per_push);
        let series: Vec<_> = numbers.map(|n| ((self.labels)(n), format!("{n:0100}"))).collect();
        let first_ms = T0 + 600_000 + self.samples * if self.is_late { -round } else { round };
        let mut rng = fastrand::Rng::with_seed(round as u64);
        let Ok(push) = engine.prepare(PushOptions::default(), |push| {
            for (labels, text) in &series {
                let labels = labels.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
                push.series(&[(&b"__name__"[..], &b"m"[..])].into_iter().chain(labels).collect::<Vec<_>>());
                for time_ms in first_ms..first_ms + self.samples {
                    if self.buckets == 0 || round == 0 {
                        push.sample(Sample::float(time_ms, rng.f64()));
                    } else {
                        push.sample(Sample::histogram(time_ms, &random_histogram(self.buckets, &mut rng)));
                    }
                }
                if self.has_annotations {
                    push.exemplar(&[(b"trace", text.as_bytes())], 1.0, first_ms);
                    push.metadata(Some(text.as_bytes()), MetricKind::Gauge, text.as_bytes(), b"");
                }
            }
            Ok::<_, Infallible>(())
        });
        let outcome = engine.commit(push).wait().unwrap();
        (outcome.floats_written() + outcome.histograms_written()) as usize
    }

    /// Sends new series until they are refused, and then the other rounds. Returns the samples written.
    fn fill(self, engine: &Engine) -> usize {
        let firsts = (0..self.max_series).step_by(self.series_per_push);
        let created: Vec<usize> =
            firsts.clone().map(|first| self.push(engine, first, 0)).take_while(|&written| written > 0).collect();
        let later =
            (1..self.rounds).flat_map(|round| firsts.clone().take(created.len()).map(move |first| (first, round)));
        created.iter().sum::<usize>() + later.map(|(first, round)| self.push(engine, first, round)).sum::<usize>()
    }
}

fn random_histogram(buckets: usize, rng: &mut fastrand::Rng) -> Histogram {
    let counts: Vec<u64> = (0..buckets).map(|_| rng.u64(..1 << 20)).collect();
    let (count, spans) = (Count::integer(counts.iter().sum()), vec![Span { offset: 0, length: buckets as u32 }]);
    Histogram {
        count,
        positive: Buckets { spans, counts: counts.into_iter().map(Count::integer).collect() },
        ..Histogram::default()
    }
}

fn count_samples(engine: &Engine) -> usize {
    let (mut all, mut scratch, mut count) =
        (engine.select(Query::new(vec![], TimeRange::ALL), &Default::default()), ReadScratch::default(), 0);
    while let Some(mut series) = all.next(&mut scratch).unwrap() {
        series.samples.for_each(|_| count += 1).unwrap();
    }
    count
}

#[test]
fn the_heap_keeps_to_the_budget_whatever_fills_the_head() {
    let mut failures = Vec::new();
    for shape in SHAPES {
        let dir = tempfile::tempdir().unwrap();
        let (mut written, mut engine) = (0, None);
        let (filling, _) = in_process(|| written = shape.fill(&open(dir.path())));
        let (replaying, held) = in_process(|| engine = Some(open(dir.path())));
        let engine = engine.unwrap();
        let stats = engine.stats();
        let (closing, _) = in_process(|| engine.close().unwrap());
        drop(engine);
        let (restarting, _) = in_process(|| {
            let engine = open(dir.path());
            engine.flush().unwrap();
            // A second block for the same range, which a compaction must merge with the first. Its times are taken.
            shape.push(&engine, 0, 0);
            engine.flush().and_then(|()| engine.maintain()).unwrap();
            assert_eq!((engine.stats().blocks, engine.problems()), (1, vec![]), "{}", shape.name);
        });
        assert_eq!(count_samples(&open(dir.path())), written, "{}", shape.name);

        let figures = [stats.head_bytes as isize, held, filling, replaying, held + closing, restarting];
        let [counted, held, peaks @ ..] = figures.map(|bytes| bytes as f64 / MIB as f64);
        let name = shape.name;
        println!("{name}: {} series, {counted:.1} MiB counted, {held:.1} held, peaks {peaks:.1?}", stats.head_series);
        // Beside the head: unwritten chunks, the log's and a commit's buffers, and a block writer.
        let budget = (HEAD_BYTES / MIB) as f64;
        if counted > budget * 1.01 || held > counted + 3.0 || peaks.iter().any(|&peak| peak > budget + 16.0) {
            failures.push(name);
        }
    }
    assert_eq!(failures, [""; 0]);
}
