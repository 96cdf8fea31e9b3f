//! However much of one series overlaps, merging it takes a heap that does not follow its size. Alone in its binary, to
//! count the whole heap. The CPU times are printed and not judged.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tenantstore_chunks::{Buckets, Count, EncodingSet, Histogram, ResetHint, Sample, Span, TimeRange, Value};
use tenantstore_engine::sim::ManualClock;
use tenantstore_engine::{
    Engine, Environment, LabelSet, Maintenance, MatchKind, Matcher, PushOptions, Query, ReadScratch, Settings,
};
use tenantstore_heap::in_process;

const MIB: usize = 1 << 20;
const HOUR_MS: i64 = 3_600_000;
/// The start of a two-hour range.
const T0: i64 = 250_000 * 2 * HOUR_MS;
const NOW_MS: i64 = T0 + 8 * 24 * HOUR_MS;

/// One series, whose samples arrive in random order. The sample with the number `n` has the value or count `n`.
#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    samples: usize,
    per_push: usize,
    span_ms: i64,
    /// The buckets of a sample. Without any it is a float.
    buckets: fn(usize) -> usize,
    /// Whether each push becomes a block, with series that no other block has.
    flushes_each_push: bool,
}

const WIDE: Shape = Shape {
    name: "histograms of 60,000 buckets",
    samples: 60,
    per_push: 10,
    span_ms: HOUR_MS,
    buckets: |_| 60_000,
    flushes_each_push: false,
};

const SHAPES: [Shape; 4] = [
    WIDE,
    Shape { name: "a chunk for each sample", samples: 15_000, per_push: 1000, buckets: |n| n % 2, ..WIDE },
    Shape { name: "a week of floats", samples: 15_000, per_push: 1000, span_ms: 168 * HOUR_MS, buckets: |_| 0, ..WIDE },
    Shape { name: "overlapping blocks", samples: 2500, per_push: 100, buckets: |_| 0, flushes_each_push: true, ..WIDE },
];

/// With the shares of a limit of 256 MiB.
fn open(dir: &Path, destination: Option<&str>) -> Engine {
    let mut settings = Settings::default();
    (settings.memory.head_bytes, settings.memory.read_bytes) = (100 * MIB, 18 * MIB);
    // A range goes up once its blocks have been left alone for a while.
    let clock = Arc::new(ManualClock::new(NOW_MS + if destination.is_some() { HOUR_MS } else { 0 }));
    let environment = Environment { clock, maintenance: Maintenance::Manual, ..Environment::default() };
    Engine::open_uploading(dir, settings, environment, destination).unwrap()
}

fn counter(buckets: usize, count: u64) -> Histogram {
    let mut counts = vec![Count::integer(0); buckets];
    counts[0] = Count::integer(count);
    let positive = Buckets { spans: vec![Span { offset: 0, length: buckets as u32 }], counts };
    Histogram { count: Count::integer(count), positive, ..Histogram::default() }
}

impl Shape {
    fn time_ms(self, number: usize) -> i64 {
        T0 + self.span_ms / self.samples as i64 * number as i64
    }

    /// Sends the samples with these numbers, each raised by `raise`, after a current one that makes them late.
    fn send(self, engine: &Engine, numbers: &[usize], raise: usize) {
        for batch in numbers.chunks(self.per_push) {
            let own = Vec::from_iter((0..40).map(|index| format!("{}-{index}", batch[0])));
            let Ok(push) = engine.prepare(PushOptions::default(), |push| {
                if !self.flushes_each_push {
                    push.series(&[(b"__name__", b"now")]);
                    push.sample(Sample::float(NOW_MS, 1.0));
                }
                push.series(&[(b"__name__", b"m")]);
                for &number in batch {
                    let (time_ms, value) = (self.time_ms(number), number + raise);
                    match (self.buckets)(number) {
                        0 => push.sample(Sample::float(time_ms, value as f64)),
                        buckets => push.sample(Sample::histogram(time_ms, &counter(buckets, value as u64))),
                    }
                }
                for id in own.iter().filter(|_| self.flushes_each_push) {
                    push.series(&[(b"__name__", b"own"), (b"id", id.as_bytes())]);
                    push.sample(Sample::float(T0, 1.0));
                }
                Ok::<_, Infallible>(())
            });
            assert_eq!(engine.commit(push).wait().unwrap().refusals(), []);
            if self.flushes_each_push {
                engine.flush().unwrap();
            }
        }
    }

    /// Reads all series, and checks `m` as samples and as chunks.
    fn check(self, engine: &Engine) {
        let not_now = Matcher::new(MatchKind::NotEqual, "__name__", "now").unwrap();
        let mut selection = engine.select(Query::new(vec![vec![not_now]], TimeRange::ALL), &Default::default());
        let (mut scratch, mut number, mut last_was_histogram) = (ReadScratch::default(), 0, false);
        let mut series = selection.next(&mut scratch).unwrap().unwrap();
        let visit = |sample: Sample<'_>| {
            let value = match sample.value {
                Value::Float(value) => value as usize,
                Value::Histogram(histogram) => {
                    assert!(
                        histogram.hint == ResetHint::Unknown
                            || histogram.hint == ResetHint::NoReset && last_was_histogram
                    );
                    histogram.count.as_integer() as usize
                }
            };
            assert_eq!((sample.time_ms, value), (self.time_ms(number), number), "{}", self.name);
            (number, last_was_histogram) = (number + 1, matches!(sample.value, Value::Histogram(_)));
        };
        series.samples.for_each(visit).unwrap();
        let count = |chunks: &tenantstore_chunks::ChunkList| -> usize {
            chunks.iter().map(|chunk| usize::from(chunk.sample_count())).sum()
        };
        let mut in_chunks = 0;
        if series.samples.is_long() {
            series.samples.begin_parts(EncodingSet::Basic);
            while let Some(part) = series.samples.next_part().unwrap() {
                in_chunks += count(part);
            }
        } else {
            in_chunks = count(series.samples.chunks(EncodingSet::Basic).unwrap());
        }
        assert_eq!((number, in_chunks), (self.samples, self.samples), "{}", self.name);
        while selection.next(&mut scratch).unwrap().is_some() {}
    }

    /// Returns the peak heap of each stage that takes more than its bound.
    fn run(self) -> Vec<String> {
        let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
        let (engine, mut numbers) = (open(dir.path(), None), Vec::from_iter(0..self.samples));
        let (mut figures, mut excesses) = (String::new(), Vec::new());
        let mut measure = |stage: &str, work: &dyn Fn()| {
            let began = cpu_time();
            let peak_mib = in_process(work).0 as f64 / MIB as f64;
            figures += &format!(" {stage} {peak_mib:.1} MiB {:.0?};", cpu_time() - began);
            excesses.extend((peak_mib > 12.0).then(|| format!("{}: {stage} took {peak_mib:.1} MiB", self.name)));
        };
        rng.shuffle(&mut numbers);
        let (first, second) = numbers.split_at(self.samples / 4 * 3);
        self.send(&engine, first, 0);
        // These lose, in the head and then in another block.
        let losers = &first[..self.samples / 10];
        self.send(&engine, losers, 1);
        measure("flush", &|| engine.flush().unwrap());
        self.send(&engine, losers, 2);
        self.send(&engine, second, 0);
        measure("read", &|| self.check(&engine));
        engine.flush().unwrap();
        // Blocks that are being uploaded are not merged, so a copy goes up.
        let copy = open(&dir.path().join("snapshots").join(engine.save_snapshot(false).unwrap()), Some("bucket"));
        measure("upload", &|| {
            let upload = copy.uploads().unwrap().begin().unwrap().unwrap();
            let in_range = (0..self.samples).filter(|&number| upload.range().contains(self.time_ms(number))).count();
            let stats = upload.export(&LabelSet::default()).unwrap().unwrap().meta()["stats"].clone();
            let other_series = stats["numSeries"].as_u64().unwrap() - 1;
            assert_eq!(stats["numSamples"], in_range as u64 + other_series, "{}", self.name);
        });
        measure("compaction", &|| engine.maintain().unwrap());
        let blocks = engine.disk_use().unwrap().blocks;
        assert!(blocks.iter().all(|a| blocks.iter().all(|b| a.id == b.id || !a.range.overlaps(b.range))));
        measure("read again", &|| self.check(&engine));
        assert_eq!(engine.problems(), [""; 0]);
        println!("{}, {} samples:{figures}", self.name, self.samples);
        excesses
    }
}

/// That of this thread.
fn cpu_time() -> Duration {
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Duration::from_nanos(text.split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or(0))
}

#[test]
fn reading_flushing_uploading_and_compacting_overlap_take_a_heap_that_does_not_follow_its_size() {
    let scale: usize = std::env::var("TENANTSTORE_MERGE_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let sizes = SHAPES
        .into_iter()
        .flat_map(|shape| [1, 10].map(|factor| Shape { samples: shape.samples * factor * scale, ..shape }));
    assert_eq!(Vec::from_iter(sizes.flat_map(Shape::run)), [""; 0]);
}
