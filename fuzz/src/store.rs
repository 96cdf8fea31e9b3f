//! An engine on a simulated disk, with a little of every kind of data.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use tenantstore_engine::ReadContext;

use tenantstore_chunks::{
    Buckets, Count, CountKind, EncodingSet, FloatEncoding, Histogram, ResetHint, Sample, Span, TimeRange, Value,
};
use tenantstore_engine::sim::{ManualClock, SimFs};
use tenantstore_engine::{
    Engine, Environment, LabelSet, Maintenance, Matcher, MetricKind, PushOptions, Query, ReadScratch, Settings,
    StorageError,
};

use tenantstore::test_support::syntax::Compiler;

pub(crate) const DIR: &str = "/data";
/// Ten minutes into a two-hour range.
pub(crate) const NOW_MS: i64 = 1_800_000_600_000;
/// By then all samples are due to be flushed and uploaded.
pub(crate) const NEXT_DAY_MS: i64 = NOW_MS + 24 * 3_600_000;

const JOBS: [&str; 6] = ["api", "API", "api-2", "node", "é\n", "k"];

/// An engine that nothing changes, with series in a block and in the head.
pub(crate) static FILLED: LazyLock<Engine> = LazyLock::new(|| {
    let engine = open(&SimFs::new(0), DIR, NOW_MS).unwrap();
    scrape(&engine, 0..3, 4);
    engine.flush().unwrap();
    scrape(&engine, 3..6, JOBS.len());
    engine
});

/// Compiles matchers as for one request to a small store.
pub(crate) fn compiler() -> Compiler<'static> {
    Compiler::new(|| false).within(16 << 20, 4 << 20, |_| true)
}

pub(crate) fn environment(fs: &SimFs, now_ms: i64) -> Environment {
    let clock = Arc::new(ManualClock::new(now_ms));
    Environment { fs: Arc::new(fs.clone()), clock, maintenance: Maintenance::Manual }
}

pub(crate) fn settings() -> Settings {
    let mut settings = Settings::default();
    (settings.samples_per_chunk, settings.float_encoding) = (4, FloatEncoding::Xor2);
    settings.memory.start_bytes = 4 << 20;
    settings
}

pub(crate) fn open(fs: &SimFs, dir: &str, now_ms: i64) -> Result<Engine, StorageError> {
    Engine::open(Path::new(dir), settings(), environment(fs, now_ms))
}

/// A valid histogram that grows with `step`, and gains a bucket at every other.
pub(crate) fn histogram(kind: CountKind, is_custom: bool, step: u32) -> Histogram {
    let count = |n: u32| if kind == CountKind::Float { Count::float(n.into()) } else { Count::integer(n.into()) };
    let length = 1 + step / 2;
    let side = Buckets { spans: vec![Span { offset: 1, length }], counts: vec![count(step); length as usize] };
    let mut histogram = Histogram { kind, sum: step.into(), positive: side.clone(), ..Histogram::default() };
    if is_custom {
        (histogram.schema, histogram.hint, histogram.count) = (-53, ResetHint::Gauge, count(step * length));
        histogram.custom_bounds = (0..=length).map(|bound| f64::from(bound) / 3.0).collect();
    } else {
        (histogram.negative, histogram.zero_threshold, histogram.count) = (side, 0.5, count(2 * step * length));
    }
    histogram
}

/// Commits, for each step, one sample of the first `jobs` series, with an exemplar and metadata. A step is a second.
pub(crate) fn scrape(engine: &Engine, steps: impl IntoIterator<Item = u32>, jobs: usize) {
    for step in steps {
        let time_ms = NOW_MS - 60_000 + i64::from(step) * 1000;
        let histograms = [histogram(CountKind::Integer, false, step), histogram(CountKind::Float, true, step)];
        let push = engine.prepare(PushOptions::default(), |push| {
            for (number, job) in JOBS.iter().enumerate().take(jobs) {
                push.series(&[(b"__name__", b"up"), (b"job", job.as_bytes())]);
                push.sample(match number {
                    1 => Sample { start_ms: NOW_MS - 90_000, ..Sample::float(time_ms, 0.1) },
                    2 => Sample::histogram(time_ms, &histograms[0]),
                    3 => Sample { start_ms: time_ms / 4000, ..Sample::histogram(time_ms, &histograms[1]) },
                    _ => Sample::float(time_ms, step.into()),
                });
            }
            push.exemplar(&[(b"trace", b"a")], 1.0, time_ms);
            push.metadata(None, MetricKind::Gauge, b"help", b"");
            Ok::<(), Infallible>(())
        });
        engine.commit(push.unwrap()).wait().unwrap();
    }
}

/// What every encoding keeps of a sample: its time, and the bits of a float or of a histogram's sum.
pub(crate) fn essence(sample: Sample<'_>) -> (i64, u64) {
    match sample.value {
        Value::Float(value) => (sample.time_ms, value.to_bits()),
        Value::Histogram(histogram) => (sample.time_ms, histogram.sum.to_bits()),
    }
}

pub(crate) type Contents = Vec<(LabelSet, Vec<(i64, u64)>)>;

/// Reads the answer to a query both as samples and as chunks. An error comes only after all series were tried.
pub(crate) fn read(engine: &Engine, query: Query) -> Result<Contents, StorageError> {
    let (mut selection, mut scratch) = (engine.select(query, &ReadContext::new(true)), ReadScratch::default());
    let (mut contents, mut outcome) = (Vec::new(), Ok(()));
    while let Some(mut series) = selection.next(&mut scratch)? {
        let mut samples = Vec::new();
        outcome = outcome.and(series.samples.for_each(|sample| samples.push(essence(sample))));
        outcome = outcome.and(series.samples.chunks(EncodingSet::Basic).map(drop));
        assert!(samples.is_sorted_by(|a, b| a.0 < b.0), "{}: {samples:?}", series.labels);
        contents.push((series.labels.clone(), samples));
    }
    outcome.map(|()| contents)
}

pub(crate) fn everything() -> Query {
    Query::new(Vec::new(), TimeRange::ALL)
}

/// Checks that the indexes of [`FILLED`] find just the series that pass every matcher.
pub(crate) fn check_selection(matchers: Vec<Matcher>) {
    static ALL: LazyLock<Contents> = LazyLock::new(|| read(&FILLED, everything()).unwrap());
    let passes = |labels: &&LabelSet| {
        !matchers.is_empty() && matchers.iter().all(|matcher| matcher.matches(labels.get(matcher.name()).unwrap_or("")))
    };
    let expected: Vec<&LabelSet> = ALL.iter().map(|(labels, _)| labels).filter(passes).collect();
    let mut query = Query::new(vec![matchers.clone()], TimeRange::ALL);
    query.series_only = true;
    let found = read(&FILLED, query).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|(labels, _)| labels)), expected, "{matchers:?}");
}
