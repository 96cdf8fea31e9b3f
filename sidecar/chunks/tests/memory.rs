//! What encoding and decoding allocate, on good bytes and on bad ones.

#[allow(dead_code, reason = "shared with the property tests")]
mod common;

use common::*;
use fastrand::Rng;
use tenantstore_chunks::*;
use tenantstore_heap::{Usage, on_thread};

fn allocated_by(work: impl FnOnce()) -> Usage {
    on_thread(work).1
}

const EVERYTHING: MergeOptions = MergeOptions { range: TimeRange::ALL, trim: false, encodings: EncodingSet::All };

/// Two sources of `samples` each whose times alternate: floats or histograms by `kind`, with starts if that is odd.
fn interleaved(kind: u8, samples: i64) -> ChunkList {
    let (mut chunks, start_ms) = (ChunkList::default(), i64::from(kind % 2));
    for source in 0..2 {
        let sample = |time_ms: i64| match kind {
            0 | 1 => Sample { start_ms, ..Sample::float(time_ms, time_ms as f64) }.into(),
            _ => Sample { start_ms, ..Sample::histogram(time_ms, &counter(&[time_ms as u64; 20])) }.into(),
        };
        let samples: Vec<Owned> = (0..samples).map(|n| sample(2 * n + source)).collect();
        encode(&samples, FloatEncoding::Xor, 120, &mut chunks);
    }
    chunks
}

#[test]
fn idle_mergers_hold_no_memory() {
    let create = || drop(std::hint::black_box(<(Merger, ChunkCutter, ChunkList)>::default()));
    assert_eq!(allocated_by(create), Usage::NONE);
}

#[test]
fn a_used_merger_allocates_nothing() {
    for kind in 0..4 {
        let (chunks, mut merger, mut out) = (interleaved(kind, 5000), Merger::default(), ChunkList::default());
        let mut read = || {
            let mut seen = 0;
            merger.merge(&chunks, EVERYTHING, &mut out).unwrap();
            merger.for_each(&out, TimeRange::ALL, |_| seen += 1).unwrap();
            assert_eq!(seen, 10_000);
        };
        read();
        assert_eq!(allocated_by(read), Usage::NONE, "kind {kind}");
    }
}

#[test]
fn scratch_follows_the_chunks_that_overlap_at_once_and_not_the_samples() {
    for kind in 0..4 {
        let chunks = interleaved(kind, 20_000);
        let bytes = allocated_by(|| Merger::default().for_each(&chunks, TimeRange::ALL, |_| {}).unwrap()).total_bytes;
        assert!(bytes < 8000 + 32 * chunks.len(), "kind {kind} took {bytes} bytes");
    }
}

#[test]
fn appending_allocates_only_to_grow_the_stream() {
    let histogram = counter(&[7; 20]);
    for first in [Sample::float(0, 1.0), Sample::histogram(0, &histogram)] {
        let mut chunk = OpenChunk::start(first, FloatEncoding::Xor, None);
        let calls =
            allocated_by(|| (1..300).for_each(|time_ms| assert!(chunk.append(Sample { time_ms, ..first })))).calls;
        assert!(calls <= 2 + chunk.byte_len() as u64 / 32, "{calls} allocations for {} bytes", chunk.byte_len());
    }
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len()) >> rng.u32(..5);
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => *bytes = (0..rng.usize(..60)).map(|_| rng.u8(..)).collect(),
            2 => _ = bytes.splice(at..at, vec![0xff; rng.usize(1..10)]),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        }
    }
}

/// Runs `read`, which may allocate only in proportion to its input: a bucket of 24 bytes can be stored in one bit.
fn assert_bounded(input: &[u8], read: impl FnOnce()) {
    let bytes = allocated_by(read).total_bytes;
    assert!(bytes <= 8192 + 1024 * input.len(), "{bytes} bytes for {}", hex::encode(input));
}

#[test]
fn damaged_chunks_never_panic_or_allocate_by_their_claims() {
    let (mut merger, mut outcomes) = (Merger::default(), [0; 2]);
    for_seeds(500, |rng| {
        let mut chunks = ChunkList::default();
        encode(&series(rng, 40, true), any_encoding(rng), 40, &mut chunks);
        for chunk in chunks.iter().cycle().take(60) {
            let (mut data, mut damaged, mut out) = (chunk.data.to_vec(), ChunkList::default(), ChunkList::default());
            mutate(&mut data, rng);
            let encoding = Encoding::try_from(rng.u8(..16)).unwrap_or(chunk.encoding);
            let bad = ChunkView { encoding, range: [chunk.range, TimeRange::ALL][rng.usize(..2)], data: &data };
            damaged.push(bad);
            let mut is_readable = false;
            assert_bounded(&data, || {
                is_readable = Merger::default().for_each(&damaged, TimeRange::ALL, |_| {}).is_ok()
            });
            outcomes[usize::from(is_readable)] += 1;

            damaged.push(chunk);
            assert_eq!(merger.merge(&damaged, EVERYTHING, &mut out).is_ok(), is_readable);
            assert_eq!(concatenate(&out).is_empty(), !is_readable);
            let before = out.clone();
            let first = TimeRange::new(chunk.range.min_ms, chunk.range.min_ms);
            assert!(merger.push_without(bad, &[first], &mut out).is_ok() || out == before);
        }
    });
    assert!(outcomes.iter().all(|count| *count > 1000), "{outcomes:?}");
}

#[test]
fn damaged_saved_chunks_and_records_never_panic_or_allocate_by_their_claims() {
    let mut restored_count = 0;
    for_seeds(1000, |rng| {
        let samples = series(rng, 150, true);
        let (early, late) = samples.split_at(rng.usize(1..=samples.len()));
        let mut chunk = OpenChunk::start(early[0].sample(), any_encoding(rng), None);
        early.iter().for_each(|sample| _ = chunk.append(sample.sample()));
        for _ in 0..30 {
            let (mut saved, mut record, mut restored) = (Vec::new(), Vec::new(), None);
            chunk.save(&mut saved);
            mutate(&mut saved, rng);
            assert_bounded(&saved, || restored = OpenChunk::restore(&mut &saved[..]).ok());
            if let Some(mut restored) = restored {
                restored_count += 1;
                late.iter().for_each(|sample| _ = restored.append(sample.sample()));
                ChunkList::default().push_open(&restored);
            }

            early[0].histogram.clone().unwrap_or_else(|| counter(&[1, 2, 3])).write_to(&mut record);
            mutate(&mut record, rng);
            assert_bounded(&record, || {
                let mut histogram = Histogram::default();
                if histogram.read_from(&mut &record[..]).is_ok() && histogram.normalize().is_ok() {
                    OpenChunk::start(Sample::histogram(0, &histogram), FloatEncoding::Xor, Some(&chunk));
                }
            });
        }
    });
    assert!(restored_count > 1000, "{restored_count}");
}
