//! Where chunks end.

use crate::common::*;
use tenantstore_chunks::*;

fn cut<'a>(encodings: EncodingSet, samples: impl IntoIterator<Item = Sample<'a>>) -> ChunkList {
    let (mut cutter, mut chunks) = (ChunkCutter::new(encodings), ChunkList::default());
    samples.into_iter().for_each(|sample| cutter.push(sample, &mut chunks));
    cutter.finish(&mut chunks);
    chunks
}

fn shapes(chunks: &ChunkList) -> Vec<(Encoding, u16)> {
    chunks.iter().map(|chunk| (chunk.encoding, chunk.sample_count())).collect()
}

#[test]
fn a_change_of_type_cuts() {
    let (integer, float) = (Histogram::default(), Histogram { kind: CountKind::Float, ..Histogram::default() });
    let samples = [Sample::float(1, 0.0), Sample::histogram(2, &integer), Sample::histogram(3, &float)];
    let expected = [(Encoding::Xor, 1), (Encoding::Histogram, 1), (Encoding::FloatHistogram, 1)];
    assert_eq!(shapes(&cut(EncodingSet::All, samples)), expected);
}

#[test]
fn a_first_start_timestamp_cuts_and_a_return_to_none_does_not() {
    let (integer, float) = (Histogram::default(), Histogram { kind: CountKind::Float, ..Histogram::default() });
    for (value, without, with) in [
        (Value::Float(0.0), Encoding::Xor, Encoding::Xor2),
        (Value::Histogram(&integer), Encoding::Histogram, Encoding::HistogramSt),
        (Value::Histogram(&float), Encoding::FloatHistogram, Encoding::FloatHistogramSt),
    ] {
        let samples =
            [(1, 0), (2, 0), (3, 1), (4, 0), (5, 2)].map(|(time_ms, start_ms)| Sample { time_ms, start_ms, value });
        let mut appended = ChunkList::default();
        encode(&samples.map(Owned::from), FloatEncoding::Xor, 9, &mut appended);
        assert_eq!(shapes(&appended), [(without, 2), (with, 3)]);
        for encodings in ENCODING_SETS {
            let expected = if encodings.contains(with) { shapes(&appended) } else { vec![(without, 5)] };
            assert_eq!(shapes(&cut(encodings, samples)), expected);
        }
    }
}

#[test]
fn floats_are_cut_at_the_first_sample_past_1005_bytes_and_by_nothing_else() {
    for has_starts in [0, 1] {
        let samples = || {
            (1..20_000).map(|n| Sample { start_ms: has_starts * (n * 60_000 - 1), ..Sample::float(n * 60_000, 1.0) })
        };
        let mut appended = ChunkList::default();
        encode(&samples().map(Owned::from).collect::<Vec<_>>(), FloatEncoding::Xor, u16::MAX, &mut appended);
        let sizes: Vec<_> = appended.iter().rev().skip(1).map(|chunk| chunk.data.len()).collect();
        assert!(sizes.len() > 1 && sizes.iter().all(|size| *size == 1006), "{sizes:?}");
        assert_eq!(cut(EncodingSet::All, samples()), appended);
    }
}

#[test]
fn histograms_are_cut_past_both_1024_bytes_and_10_samples() {
    let (small, large) = (counter(&[1]), counter(&[1; 9000]));
    let chunks = cut(EncodingSet::All, (0..3000).map(|ms| Sample::histogram(ms, &small)));
    assert_eq!((chunks.len(), chunks.iter().next().unwrap().data.len()), (2, 1025));
    let chunks = cut(EncodingSet::All, (0..12).map(|ms| Sample::histogram(ms, &large)));
    assert_eq!(shapes(&chunks), [(Encoding::Histogram, 11), (Encoding::Histogram, 1)]);
}

#[test]
fn a_huge_histogram_does_not_pad_many_small_ones() {
    let (small, huge) = (counter(&[1]), counter(&[1; 100_000]));
    let chunks =
        cut(EncodingSet::All, (0..=100).map(|ms| Sample::histogram(ms, if ms < 100 { &small } else { &huge })));
    assert_eq!(shapes(&chunks), [(Encoding::Histogram, 100), (Encoding::Histogram, 1)]);
}

#[test]
fn large_histograms_are_cut_past_128_kib_and_before_their_layout_is_widened() {
    let uneven = Vec::from_iter((1..=4).map(|n| counter(&Vec::from_iter((0..40_000).map(|at| at % 2 * 1000 * n * n)))));
    let chunks = cut(EncodingSet::All, (0..).zip(&uneven).map(|(ms, histogram)| Sample::histogram(ms, histogram)));
    assert_eq!(shapes(&chunks), [(Encoding::Histogram, 2); 2]);
    let growing = [8000, 8192, 8193].map(|buckets| counter(&vec![1; buckets]));
    let chunks = cut(EncodingSet::All, (0..).zip(&growing).map(|(ms, histogram)| Sample::histogram(ms, histogram)));
    assert_eq!(shapes(&chunks), [(Encoding::Histogram, 2), (Encoding::Histogram, 1)]);
}

#[test]
fn buckets_too_far_apart_for_a_span_cut() {
    let [low, high] = [i32::MIN, i32::MAX].map(|offset| {
        let mut gauge = Histogram { hint: ResetHint::Gauge, ..counter(&[1]) };
        gauge.positive.spans[0].offset = offset;
        gauge
    });
    let samples = [Sample::histogram(1, &low), Sample::histogram(2, &high)];
    assert_eq!(concatenate(&cut(EncodingSet::All, samples)), samples.map(Owned::from));
}

#[test]
fn a_sample_that_is_not_later_starts_a_chunk() {
    let histogram = counter(&[1]);
    for start_ms in [0, 1] {
        for value in [Value::Float(1.0), Value::Histogram(&histogram)] {
            let sample = Sample { time_ms: 5, start_ms, value };
            assert!(!OpenChunk::start(sample, FloatEncoding::Xor, None).append(sample));
            assert_eq!(cut(EncodingSet::All, [sample, sample]).len(), 2);
        }
    }
}
