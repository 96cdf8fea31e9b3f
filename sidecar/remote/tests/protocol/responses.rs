//! The direct encoders write the bytes that prost writes.

use fastrand::Rng;
use tenantstore_chunks::{Buckets, ChunkList, Count, CountKind, Histogram, ResetHint, Sample, Span};
use tenantstore_remote::Labels;
use tenantstore_remote::messages::{
    self, Chunk, ChunkedReadResponse, ChunkedSeries, Label, Message, QueryResult, ReadResponse, TimeSeries,
};
use tenantstore_remote::{SampledResponse, append_frame};

use tenantstore_oracle::generate::{integer, text, time};

fn list<T>(rng: &mut Rng, max_len: usize, mut element: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=max_len)).map(|_| element(rng)).collect()
}

fn labels(rng: &mut Rng) -> Vec<Label> {
    list(rng, 5, |rng| Label::new(text(rng), text(rng)))
}

fn pairs(labels: &[Label]) -> impl Labels<'_> {
    labels.iter().map(|label| (str::from_utf8(&label.name).unwrap(), str::from_utf8(&label.value).unwrap()))
}

fn double(rng: &mut Rng) -> f64 {
    if rng.u8(..5) == 0 { 0.0 } else { f64::from_bits(rng.u64(..)) }
}

fn histogram(rng: &mut Rng) -> Histogram {
    let count = |rng: &mut Rng| Count::integer(integer(rng));
    let side = |rng: &mut Rng| Buckets {
        spans: list(rng, 3, |rng| Span { offset: integer(rng) as i32, length: integer(rng) as u32 }),
        counts: list(rng, 20, count),
    };
    Histogram {
        kind: if rng.bool() { CountKind::Integer } else { CountKind::Float },
        hint: rng.choice([ResetHint::Unknown, ResetHint::Reset, ResetHint::NoReset, ResetHint::Gauge]).unwrap(),
        schema: rng.choice([-53, -4, 0, 8]).unwrap(),
        zero_threshold: double(rng),
        zero_count: count(rng),
        count: count(rng),
        sum: double(rng),
        positive: side(rng),
        negative: side(rng),
        custom_bounds: list(rng, 3, double),
    }
}

#[test]
fn frames_equal_prost() {
    for seed in 0..2_000 {
        let mut rng = Rng::with_seed(seed);
        let frames = list(&mut rng, 3, |rng| {
            let chunks = list(rng, 4, |rng| Chunk {
                min_time_ms: time(rng).cast_signed(),
                max_time_ms: time(rng).cast_signed(),
                encoding: rng.i32(1..=4),
                data: list(rng, 300, |rng| rng.u8(..)),
            });
            let chunked_series = vec![ChunkedSeries { labels: labels(rng), chunks }];
            ChunkedReadResponse { chunked_series, query_index: rng.choice([0, 1, 200]).unwrap() }
        });

        let (mut encoded, mut expected) = (Vec::new(), Vec::new());
        for frame in &frames {
            let mut chunks = ChunkList::default();
            frame.chunked_series[0].chunks.iter().for_each(|chunk| chunks.push(chunk.view().unwrap()));
            append_frame(&mut encoded, frame.query_index as usize, pairs(&frame.chunked_series[0].labels), &chunks);

            let message = frame.encode_to_vec();
            prost::encode_length_delimiter(message.len(), &mut expected).unwrap();
            expected.extend(crc32c(&message).to_be_bytes());
            expected.extend(message);
        }
        assert_eq!(encoded, expected, "seed {seed}");
        assert_eq!(messages::from_frames(&encoded).unwrap(), frames, "seed {seed}");
    }
}

/// Bit by bit from the Castagnoli polynomial, so that a wrong choice among the library's checksums shows.
fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0x82f6_3b78 } else { 0 };
    !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
}

/// Sends a random series to `response`, and returns it if it belongs in the result.
fn add_series(rng: &mut Rng, response: &mut SampledResponse, max_samples: usize) -> Option<TimeSeries> {
    let mut series = TimeSeries { labels: labels(rng), ..TimeSeries::default() };
    let samples = rng.usize(..=max_samples);
    for _ in 0..samples {
        let timestamp = time(rng).cast_signed();
        if rng.u8(..8) == 0 {
            let histogram = histogram(rng);
            response.sample(Sample::histogram(timestamp, &histogram));
            series.histograms.push(messages::Histogram::from_model(timestamp, &histogram));
        } else {
            let value = double(rng);
            response.sample(Sample { start_ms: 5, ..Sample::float(timestamp, value) });
            series.samples.push(messages::Sample { value, timestamp });
        }
    }
    let keep_if_empty = rng.bool();
    response.end_series(pairs(&series.labels), keep_if_empty);
    (samples > 0 || keep_if_empty).then_some(series)
}

#[test]
fn sampled_responses_equal_prost() {
    for seed in 0..2_000 {
        let mut rng = Rng::with_seed(seed);
        // Some responses span many of the pieces that are compressed one by one.
        let max_samples = if seed % 50 == 0 { 6_000 } else { 4 };
        let mut response = SampledResponse::default();
        let results = list(&mut rng, 3, |rng| {
            response.begin_query();
            let series = list(rng, 5, |rng| add_series(rng, &mut response, max_samples));
            QueryResult { timeseries: series.into_iter().flatten().collect() }
        });
        let encoded = snap::raw::Decoder::new().decompress_vec(&response.finish().unwrap()).unwrap();
        assert!(encoded == ReadResponse { results }.encode_to_vec(), "seed {seed}");
    }
}

#[test]
fn a_sampled_response_keeps_the_sign_of_zero() {
    let mut response = SampledResponse::default();
    response.begin_query();
    response.sample(Sample::float(1, -0.0));
    response.end_series(pairs(&[Label::new("a", "b")]), false);
    let decoded: ReadResponse = messages::from_body(&response.finish().unwrap()).unwrap();
    assert!(decoded.results[0].timeseries[0].samples[0].value.is_sign_negative());
}

#[test]
fn labels_of_any_length_have_the_bytes_that_prost_writes() {
    let text: String = (0..16_400).map(|at| char::from(b'a' + (at % 23) as u8)).collect();
    let lens = || (0..135).chain(16_370..16_390);
    for (name_len, value_len) in lens().flat_map(|name| lens().map(move |value| (name, value))) {
        let labels = vec![Label::new("a", "1"), Label::new(&text[1..1 + name_len], &text[2..2 + value_len])];
        let mut frame = Vec::new();
        append_frame(&mut frame, 0, pairs(&labels), &ChunkList::default());
        let series = ChunkedSeries { labels, chunks: Vec::new() };
        assert!(frame.ends_with(&series.encode_length_delimited_to_vec()), "{name_len}, {value_len}");
    }
}
