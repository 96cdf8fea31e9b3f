//! Samples that are made from a number and checked against it, and how they get in and out of an engine.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::Columns;
use tenantstore_chunks::*;
use tenantstore_engine::sim::{ManualClock, SimFs};
use tenantstore_engine::*;
use tenantstore_engine::{ReadContext, StorageError};

pub const MINUTE_MS: i64 = 60_000;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;
/// The start of a block's range.
pub const START_MS: i64 = 480_000 * HOUR_MS;

/// A series' number and a time.
pub type Place = (u32, i64);
/// Tells a sample from every other that was sent.
pub type Tag = u32;
pub type Contents = BTreeMap<Place, Tag>;

pub fn data_dir() -> &'static Path {
    Path::new("/data")
}

pub fn environment(fs: &SimFs, clock: &Arc<ManualClock>) -> Environment {
    Environment { fs: Arc::new(fs.clone()), clock: clock.clone(), maintenance: Maintenance::Manual }
}

/// Of five series, two have floats, two have a kind of histogram each, and one keeps changing its type.
fn histogram(series: u32, tag: Tag) -> Option<Histogram> {
    let (kind, count): (_, fn(u32) -> Count) = match if series % 5 == 4 { 1 + tag / 7 % 3 } else { series % 5 } {
        2 => (CountKind::Integer, |n| Count::integer(n.into())),
        3 => (CountKind::Float, |n| Count::float(n.into())),
        _ => return None,
    };
    // The counts are reset now and then.
    let counts = [1 + tag % 50, 1 + tag / 9];
    let positive = Buckets { spans: vec![Span { offset: -1, length: 2 }], counts: counts.map(count).into() };
    Some(Histogram { kind, count: count(counts[0] + counts[1]), sum: tag.into(), positive, ..Histogram::default() })
}

/// Every other series has start timestamps, which now and then change or are left out.
fn start_ms(series: u32, tag: Tag) -> i64 {
    if series % 2 == 1 && !tag.is_multiple_of(13) { (tag / 20).into() } else { 0 }
}

fn tag_of(series: u32, sample: Sample<'_>, encodings: EncodingSet) -> Result<Tag, String> {
    let (number, read) = match sample.value {
        Value::Float(number) => (number, None),
        Value::Histogram(read) => (read.sum, Some(Histogram { hint: ResetHint::Unknown, ..read.clone() })),
    };
    let tag = number as Tag;
    let keeps_start = encodings.contains(if read.is_some() { Encoding::HistogramSt } else { Encoding::Xor2 });
    let is_whole = f64::from(tag) == number
        && read == histogram(series, tag)
        && sample.start_ms == if keeps_start { start_ms(series, tag) } else { 0 };
    if is_whole { Ok(tag) } else { Err(format!("series {series} has a sample that nobody sent: {sample:?}")) }
}

fn labels(series: u32) -> [(&'static str, String); 3] {
    [("__name__", format!("m{}", series % 3)), ("id", series.to_string()), ("pod", format!("p{}", series / 2))]
}

pub fn query(series: &[u32], range: TimeRange) -> Query {
    let selector = |series: &u32| vec![Matcher::new(MatchKind::Equal, "id", &series.to_string()).unwrap()];
    Query::new(series.iter().map(selector).collect(), range)
}

pub fn push(engine: &Engine, samples: &[(Place, Tag)]) -> Result<Outcome, Unavailable> {
    let entries: Vec<_> = samples.chunk_by(|a, b| a.0.0 == b.0.0).map(|run| (labels(run[0].0.0), run)).collect();
    let Ok(push) = engine.prepare(PushOptions::default(), |push| {
        for (labels, run) in &entries {
            push.series(&labels.each_ref().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
            for &((series, time_ms), tag) in *run {
                let histogram = histogram(series, tag);
                let value = histogram.as_ref().map_or(Value::Float(tag.into()), Value::Histogram);
                push.sample(Sample { time_ms, start_ms: start_ms(series, tag), value });
            }
        }
        Ok::<_, Infallible>(())
    });
    engine.commit(push).wait()
}

/// Everything within `range`. The sorted series, read as samples or as chunks, must agree with the columns of a set.
pub fn read(engine: &Engine, range: TimeRange, as_chunks: bool) -> Result<Contents, String> {
    // Whoever calls this checks the reports of damage.
    let context = ReadContext::new(true);
    let sorted = read_sorted(engine, range, as_chunks, &context)?;
    let columns = read_columns(engine, range, &context).map_err(|error| error.to_string())?;
    if columns.iter().eq(sorted.keys()) {
        Ok(sorted)
    } else {
        Err("a series set differs from the sorted series".into())
    }
}

fn read_columns(engine: &Engine, range: TimeRange, context: &ReadContext) -> Result<Vec<Place>, StorageError> {
    let snapshot = engine.snapshot(range, context)?;
    let (set, mut numbers, mut places) = (snapshot.select(&Query::new(vec![], range))?, Vec::new(), Vec::new());
    set.for_each_labels(0..set.len(), |_, labels| {
        numbers.push(labels.get("id").and_then(|id| id.parse().ok()).unwrap_or(u32::MAX))
    })?;
    let (mut scratch, mut columns) = (ReadScratch::default(), Columns::default());
    for (position, series) in numbers.into_iter().enumerate() {
        set.samples(position, &mut scratch)?.decode_into(&mut columns)?;
        places.extend(columns.times_ms.iter().chain(&columns.histogram_times_ms).map(|&time_ms| (series, time_ms)));
    }
    places.sort_unstable();
    Ok(places)
}

fn read_sorted(engine: &Engine, range: TimeRange, as_chunks: bool, context: &ReadContext) -> Result<Contents, String> {
    let (mut selection, mut scratch) = (engine.select(Query::new(vec![], range), context), ReadScratch::default());
    let (mut contents, mut seen) = (Contents::new(), Vec::new());
    while let Some(mut found) = selection.next(&mut scratch).map_err(|error| error.to_string())? {
        let series = found.labels.get("id").and_then(|id| id.parse().ok()).unwrap_or(u32::MAX);
        let expected = labels(series);
        if !found.labels.iter().eq(expected.iter().map(|(name, value)| (*name, &**value))) || seen.contains(&series) {
            return Err(format!("the series {:?} is invented or repeated", found.labels));
        }
        seen.push(series);
        let mut samples = Vec::new();
        let sets = [EncodingSet::All, EncodingSet::WithXor2, EncodingSet::Basic];
        let encodings = if as_chunks { sets[seen.len() % sets.len()] } else { EncodingSet::All };
        let visit = |sample: Sample<'_>| samples.push((sample.time_ms, tag_of(series, sample, encodings)));
        if as_chunks {
            let chunks = found.samples.chunks(encodings).map_err(|error| error.to_string())?;
            if !chunks.iter().is_sorted_by(|a, b| a.range.max_ms < b.range.min_ms) {
                return Err(format!("the chunks of series {series} overlap"));
            }
            Merger::default().for_each(chunks, range, visit).map_err(|error| error.to_string())?;
        } else {
            found.samples.for_each(visit).map_err(|error| error.to_string())?;
        }
        if !samples.is_sorted_by(|a, b| a.0 < b.0) || samples.iter().any(|(time_ms, _)| !range.contains(*time_ms)) {
            return Err(format!("the samples of series {series} are out of order or of range"));
        }
        for (time_ms, tag) in samples {
            contents.insert((series, time_ms), tag?);
        }
    }
    Ok(contents)
}
