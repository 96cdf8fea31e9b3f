//! Random series, and plain ways to encode, decode and compare them.

use fastrand::Rng;
use std::collections::BTreeMap;
use tenantstore_chunks::*;

/// Runs `test` once for each seed, and names the seed that fails.
pub fn for_seeds(seeds: u64, mut test: impl FnMut(&mut Rng)) {
    for seed in 0..seeds {
        let run = std::panic::AssertUnwindSafe(|| test(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed} failed");
    }
}

/// A sample that owns its value.
#[derive(Debug, Clone, PartialEq)]
pub struct Owned {
    pub time_ms: i64,
    pub start_ms: i64,
    pub bits: u64,
    pub histogram: Option<Histogram>,
}

impl From<Sample<'_>> for Owned {
    fn from(Sample { time_ms, start_ms, value }: Sample<'_>) -> Self {
        match value {
            Value::Float(value) => Self { time_ms, start_ms, bits: value.to_bits(), histogram: None },
            Value::Histogram(histogram) => Self { time_ms, start_ms, bits: 0, histogram: Some(histogram.clone()) },
        }
    }
}

impl Owned {
    pub fn sample(&self) -> Sample<'_> {
        let value = self.histogram.as_ref().map_or(Value::Float(f64::from_bits(self.bits)), Value::Histogram);
        Sample { time_ms: self.time_ms, start_ms: self.start_ms, value }
    }

    /// What storing must keep: not the empty buckets, nor a counter's hint, nor the contents of a stale marker.
    pub fn meaning(&self, encodings: EncodingSet) -> Self {
        let histogram = self.histogram.as_ref().map(|histogram| match histogram.is_stale() {
            true => Histogram::stale(histogram.kind),
            false => Histogram {
                hint: if histogram.hint == ResetHint::Gauge { ResetHint::Gauge } else { ResetHint::Unknown },
                positive: buckets(&filled(&histogram.positive)),
                negative: buckets(&filled(&histogram.negative)),
                ..histogram.clone()
            },
        });
        let keeps_start = encodings.contains(if histogram.is_some() { Encoding::HistogramSt } else { Encoding::Xor2 });
        Self { start_ms: if keeps_start { self.start_ms } else { 0 }, histogram, ..*self }
    }
}

pub fn meanings(samples: &[Owned], encodings: EncodingSet) -> Vec<Owned> {
    samples.iter().map(|sample| sample.meaning(encodings)).collect()
}

/// The buckets that are not empty, by index.
pub fn filled(side: &Buckets) -> BTreeMap<i64, Count> {
    let (mut index, mut counts, mut filled) = (0, side.counts.iter(), BTreeMap::new());
    for span in &side.spans {
        index += i64::from(span.offset);
        filled.extend((index..index + i64::from(span.length)).zip(counts.by_ref().copied()));
        index += i64::from(span.length);
    }
    filled.retain(|_, count| *count != Count::default());
    filled
}

/// A span for each bucket.
pub fn buckets(counts: &BTreeMap<i64, Count>) -> Buckets {
    let span = |end: &mut i64, index: &i64| {
        Some(Span { offset: (index - std::mem::replace(end, index + 1)) as i32, length: 1 })
    };
    Buckets { spans: counts.keys().scan(0, span).collect(), counts: counts.values().copied().collect() }
}

/// A counter histogram with `counts` in the buckets from 0 on.
pub fn counter(counts: &[u64]) -> Histogram {
    let spans = vec![Span { offset: 0, length: counts.len() as u32 }];
    let positive = Buckets { spans, counts: counts.iter().copied().map(Count::integer).collect() };
    Histogram { count: Count::integer(counts.iter().sum()), positive, ..Histogram::default() }
}

/// A number of any size, small ones as often as large ones.
fn any_size(rng: &mut Rng) -> i64 {
    rng.i64(..) >> rng.u32(..64)
}

/// A program that exposes a histogram, and now and then restarts or changes its settings.
#[derive(Default)]
struct Instrument {
    shape: Histogram,
    /// By side and index. Side 2 is the zero bucket.
    counts: BTreeMap<(u8, i64), u64>,
}

impl Instrument {
    fn observe(&mut self, rng: &mut Rng) -> Histogram {
        let shape = &mut self.shape;
        match rng.u8(..100) {
            0 => shape.kind = [CountKind::Integer, CountKind::Float][rng.usize(..2)],
            1 => shape.hint = [ResetHint::Gauge, ResetHint::Unknown, ResetHint::NoReset][rng.usize(..3)],
            2 => (shape.schema, shape.zero_threshold) = (rng.i32(-4..=8), [0.0, 0.25, 0.001][rng.usize(..3)]),
            3 => (shape.schema, shape.zero_threshold, shape.sum) = (-53, 0.0, rng.f64()),
            4 => self.counts.clear(),
            5 => self.counts.values_mut().take(1).for_each(|count| *count /= 2),
            6 => return Histogram { hint: shape.hint, ..Histogram::stale(shape.kind) },
            _ => {}
        }
        for _ in 0..rng.u8(..4) {
            let key = [(0, rng.i64(0..12)), (0, rng.i64(-9..30)), (1, rng.i64(-3..3)), (2, 0)][rng.usize(..4)];
            *self.counts.entry(key).or_default() += rng.u64(..1 << 50) >> rng.u32(..200).min(48);
        }
        let (is_custom, is_gauge) = (shape.schema == -53, shape.hint == ResetHint::Gauge);
        self.counts.retain(|(side, index), _| !is_custom || (*side == 0 && (0..12).contains(index)));
        self.counts.retain(|_, count| (*count > 0 && !is_gauge) || rng.u8(..8) > 0);
        let count =
            |n: u64| if shape.kind == CountKind::Float { Count::float(n as f64 / 4.0) } else { Count::integer(n) };
        let side = |wanted| {
            buckets(&self.counts.iter().filter(|it| it.0.0 == wanted).map(|(key, n)| (key.1, count(*n))).collect())
        };
        let mut histogram = Histogram {
            hint: if !is_gauge && rng.u8(..60) == 0 { ResetHint::Reset } else { shape.hint },
            zero_count: count(self.counts.get(&(2, 0)).copied().unwrap_or(0)),
            count: count(self.counts.values().sum()),
            sum: f64::from(rng.i16(..)) / 8.0,
            positive: side(0),
            negative: side(1),
            custom_bounds: (0..if is_custom { 11 } else { 0 }).map(|n| f64::from(n) * (shape.sum + 1.0)).collect(),
            ..shape.clone()
        };
        histogram.normalize().unwrap();
        histogram
    }
}

/// Up to `most` samples of rising time: floats, histograms or both. Unless `is_wild`, times lie close together.
pub fn series(rng: &mut Rng, most: usize, is_wild: bool) -> Vec<Owned> {
    let (mut instrument, mut samples) = (Instrument::default(), Vec::new());
    let (mut is_float, mixes, has_starts) = (rng.bool(), rng.u8(..4) == 0, rng.bool());
    let mut time_ms = if is_wild { [i64::MIN, any_size(rng), i64::MAX - 99][rng.usize(..3)] } else { rng.i64(0..400) };
    let (mut step_ms, mut start_ms, mut bits) = (rng.i64(1..5), 0, 0);
    for _ in 0..rng.usize(1..=most) {
        is_float ^= mixes && rng.u8(..20) == 0;
        if has_starts && rng.u8(..30) == 0 {
            start_ms = [0, time_ms, any_size(rng)][rng.usize(..3)];
        }
        let near = (f64::from_bits(bits) + f64::from(rng.u8(..))).to_bits();
        bits = [bits, bits, near, near, near, 0, any_size(rng) as u64, STALE_NAN_BITS][rng.usize(..8)];
        samples.push(match is_float {
            true => Owned { time_ms, start_ms, bits, histogram: None },
            false => Sample { start_ms, ..Sample::histogram(time_ms, &instrument.observe(rng)) }.into(),
        });
        if rng.u8(..4) == 0 {
            step_ms = if is_wild { (any_size(rng) >> rng.u32(..30)).saturating_abs().max(1) } else { rng.i64(1..5) };
        }
        let Some(next_ms) = time_ms.checked_add(step_ms) else { break };
        time_ms = next_ms;
    }
    samples
}

/// Appends `samples` as a series in memory does, to chunks of at most `most` samples.
pub fn encode(samples: &[Owned], floats: FloatEncoding, most: u16, out: &mut ChunkList) {
    let mut open = OpenChunk::start(samples[0].sample(), floats, None);
    for sample in samples[1..].iter().map(Owned::sample) {
        if open.sample_count() == most || !open.append(sample) {
            out.push_open(&open);
            open = OpenChunk::start(sample, floats, Some(&open));
        }
    }
    out.push_open(&open);
}

pub fn decode(chunks: &ChunkList, range: TimeRange) -> Vec<Owned> {
    let mut samples = Vec::new();
    Merger::default().for_each(chunks, range, |sample| samples.push(sample.into())).unwrap();
    samples
}

/// What a remote reader sees: it decodes each chunk alone and puts the samples in a row.
pub fn concatenate(chunks: &ChunkList) -> Vec<Owned> {
    let alone = |chunk: ChunkView<'_>| {
        let mut one = ChunkList::default();
        one.push(chunk);
        let samples = decode(&one, TimeRange::ALL);
        assert_eq!(chunk.range, TimeRange::new(samples[0].time_ms, samples[samples.len() - 1].time_ms));
        assert_eq!(usize::from(chunk.sample_count()), samples.len());
        samples
    };
    chunks.iter().flat_map(alone).collect()
}

pub fn any_encoding(rng: &mut Rng) -> FloatEncoding {
    if rng.bool() { FloatEncoding::Xor } else { FloatEncoding::Xor2 }
}

pub const ENCODING_SETS: [EncodingSet; 3] = [EncodingSet::Basic, EncodingSet::WithXor2, EncodingSet::All];
