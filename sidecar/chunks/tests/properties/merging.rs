//! Merging and deleting, against a map in which the first sample at a time stays.

use crate::common::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use tenantstore_chunks::*;

fn any_range(rng: &mut Rng) -> TimeRange {
    let min_ms = rng.i64(-50..700);
    TimeRange::new(min_ms, min_ms + (rng.i64(-9..600) >> rng.u32(..6)))
}

/// The chunks of a few series in any order, and the samples that merging them must give.
fn overlapping(rng: &mut Rng) -> (ChunkList, Vec<Owned>) {
    let (mut sources, mut chunks, mut model) = (ChunkList::default(), ChunkList::default(), BTreeMap::new());
    for _ in 0..rng.usize(0..6) {
        encode(&series(rng, 120, false), any_encoding(rng), rng.u16(1..100), &mut sources);
    }
    let mut shuffled: Vec<_> = sources.iter().collect();
    rng.shuffle(&mut shuffled);
    shuffled.into_iter().for_each(|chunk| chunks.push(chunk));
    for sample in concatenate(&chunks) {
        model.entry(sample.time_ms).or_insert(sample);
    }
    (chunks, model.into_values().collect())
}

fn within(mut samples: Vec<Owned>, range: TimeRange) -> Vec<Owned> {
    samples.retain(|sample| range.contains(sample.time_ms));
    samples
}

/// Whether a reader that compares the two would see no reset.
fn continues(before: &Histogram, after: &Histogram) -> bool {
    // Floats that are not negative have the order of their bits.
    let rose = |before: &Buckets, after: &Buckets| {
        let after = filled(after);
        filled(before)
            .iter()
            .all(|(index, old)| after.get(index).is_some_and(|new| new.as_integer() >= old.as_integer()))
    };
    let shape = |it: &Histogram| (it.kind, it.schema, it.zero_threshold, it.custom_bounds.clone(), it.is_stale());
    shape(before) == shape(after)
        && after.zero_count.as_integer() >= before.zero_count.as_integer()
        && rose(&before.positive, &after.positive)
        && rose(&before.negative, &after.negative)
}

pub fn assert_hints_are_true(samples: &[Owned]) {
    for (index, sample) in samples.iter().enumerate() {
        let Some(histogram) = &sample.histogram else { continue };
        assert_ne!(histogram.hint, ResetHint::Reset);
        if histogram.hint == ResetHint::NoReset && index > 0 {
            let before = samples[index - 1].histogram.as_ref();
            assert!(before.is_some_and(|before| continues(before, histogram)), "at {} ms", sample.time_ms);
        }
    }
}

#[test]
fn visiting_gives_the_first_sample_at_each_time_with_true_hints() {
    let mut merger = Merger::default();
    for_seeds(1500, |rng| {
        let ((chunks, model), mut seen) = (overlapping(rng), Vec::new());
        let range = if rng.bool() { any_range(rng) } else { TimeRange::ALL };
        merger.for_each(&chunks, range, |sample| seen.push(sample.into())).unwrap();
        assert_eq!(meanings(&seen, EncodingSet::All), meanings(&within(model, range), EncodingSet::All));
        assert_hints_are_true(&seen);
    });
}

#[test]
fn merged_chunks_can_be_read_in_a_row_with_true_hints() {
    let (mut merger, mut out) = (Merger::default(), ChunkList::default());
    for_seeds(1500, |rng| {
        let (chunks, model) = overlapping(rng);
        let range = if rng.bool() { any_range(rng) } else { TimeRange::ALL };
        let options = MergeOptions { range, trim: rng.bool(), encodings: ENCODING_SETS[rng.usize(..3)] };
        merger.merge(&chunks, options, &mut out).unwrap();
        let seen = concatenate(&out);
        assert!(seen.is_sorted_by(|a, b| a.time_ms < b.time_ms));
        assert!(out.iter().all(|chunk| options.encodings.contains(chunk.encoding)));
        assert_hints_are_true(&seen);
        let seen = if options.trim { seen } else { within(seen, range) };
        assert_eq!(meanings(&seen, EncodingSet::All), meanings(&within(model, range), options.encodings));
    });
}

#[test]
fn a_merge_that_is_said_to_change_nothing_does_not() {
    let (mut out, mut unchanged) = (ChunkList::default(), 0);
    for_seeds(3000, |rng| {
        let mut chunks = if rng.bool() { overlapping(rng).0 } else { ChunkList::default() };
        encode(&series(rng, 60, false), any_encoding(rng), rng.u16(1..30), &mut chunks);
        let range = if rng.bool() { any_range(rng) } else { TimeRange::ALL };
        let options = MergeOptions { range, trim: rng.bool(), encodings: ENCODING_SETS[rng.usize(..3)] };
        if options.changes_nothing(&chunks) {
            Merger::default().merge(&chunks, options, &mut out).unwrap();
            assert!(out.iter().eq(chunks.iter()));
            unchanged += 1;
        }
    });
    assert!((300..2700).contains(&unchanged), "{unchanged}");
}

#[test]
fn chunks_that_overlap_nothing_keep_their_bytes_even_at_the_edges() {
    for_seeds(300, |rng| {
        let (mut chunks, mut out, floats) = (ChunkList::default(), ChunkList::default(), any_encoding(rng));
        encode(&series(rng, 300, false), floats, 20, &mut chunks);
        let range = any_range(rng);
        Merger::default()
            .merge(&chunks, MergeOptions { range, trim: false, encodings: EncodingSet::All }, &mut out)
            .unwrap();
        assert!(out.iter().eq(chunks.iter().filter(|chunk| chunk.range.overlaps(range))));
    });
}

#[test]
fn samples_at_the_ends_of_time_merge_once() {
    let samples = [i64::MIN, 0, i64::MAX].map(|time_ms| Owned::from(Sample::float(time_ms, 1.0)));
    let mut chunks = ChunkList::default();
    for part in [&samples[..], &samples[..1], &samples[2..], &samples[..]] {
        encode(part, FloatEncoding::Xor, 9, &mut chunks);
    }
    assert_eq!(decode(&chunks, TimeRange::ALL), samples);
}

#[test]
fn deleting_leaves_exactly_the_other_samples() {
    let mut merger = Merger::default();
    for_seeds(600, |rng| {
        let (mut samples, mut chunks, mut out) = (series(rng, 300, false), ChunkList::default(), ChunkList::default());
        encode(&samples, FloatEncoding::Xor2, 90, &mut chunks);
        let deleted: Vec<_> = (0..rng.usize(..4)).map(|_| any_range(rng)).collect();
        for chunk in chunks.iter() {
            merger.push_without(chunk, &deleted, &mut out).unwrap();
            assert!(deleted.iter().any(|range| range.overlaps(chunk.range)) || out.iter().last() == Some(chunk));
        }
        samples.retain(|sample| !deleted.iter().any(|range| range.contains(sample.time_ms)));
        assert_eq!(meanings(&concatenate(&out), EncodingSet::All), meanings(&samples, EncodingSet::All));
        assert_hints_are_true(&concatenate(&out));
    });
}

/// Counts resets as PromQL does: it believes a hint, and compares the counts where there is none.
fn resets(samples: &[Owned]) -> usize {
    let histograms: Vec<_> = samples.iter().map(|sample| sample.histogram.as_ref().unwrap()).collect();
    let is_reset = |pair: &&[&Histogram]| match pair[1].hint {
        ResetHint::Unknown => !continues(pair[0], pair[1]),
        hint => hint == ResetHint::Reset,
    };
    histograms.windows(2).filter(is_reset).count()
}

#[test]
fn counts_40_40_10_30_hold_one_reset_whatever_order_they_came_in() {
    let samples =
        [(1, 40), (2, 40), (3, 10), (4, 30)].map(|(ms, n)| Owned::from(Sample::histogram(ms, &counter(&[n]))));
    // Every way to spread the samples over four sources, each of which encodes its own in time order.
    for spread in 0..256_usize {
        let (mut chunks, mut merged) = (ChunkList::default(), ChunkList::default());
        for source in 0..4 {
            let own: Vec<_> = (0..4).filter(|n| spread >> (2 * n) & 3 == source).map(|n| samples[n].clone()).collect();
            if !own.is_empty() {
                encode(&own, FloatEncoding::Xor, 9, &mut chunks);
            }
        }
        let options = MergeOptions { range: TimeRange::ALL, trim: false, encodings: EncodingSet::Basic };
        Merger::default().merge(&chunks, options, &mut merged).unwrap();
        for seen in [decode(&chunks, TimeRange::ALL), concatenate(&merged)] {
            assert_eq!((seen.len(), resets(&seen)), (4, 1), "spread {spread}");
        }
        // A reader that believed the headers would not find a second reset either.
        let claimed = merged.iter().filter(|chunk| chunk.data[2] == 0x80).map(|chunk| chunk.range.min_ms);
        assert!(claimed.into_iter().all(|time_ms| time_ms == 3), "spread {spread}");
    }
}

#[test]
fn hints_are_those_of_prometheus_in_any_range_and_with_start_timestamps() {
    use ResetHint::{Gauge, NoReset, Unknown};
    for start_ms in [0, 5] {
        let add = |chunks: &mut ChunkList, samples: &[(i64, ResetHint)]| {
            let owned = |&(ms, hint): &(i64, ResetHint)| {
                Sample { start_ms, ..Sample::histogram(ms, &Histogram { hint, ..counter(&[ms as u64]) }) }.into()
            };
            encode(&Vec::from_iter(samples.iter().map(owned)), FloatEncoding::Xor, 9, chunks);
        };
        let hints = |chunks: &ChunkList, min_ms, max_ms| {
            let samples = decode(chunks, TimeRange::new(min_ms, max_ms));
            Vec::from_iter(samples.into_iter().map(|sample| sample.histogram.unwrap().hint))
        };
        let mut chunks = ChunkList::default();
        add(&mut chunks, &[(10, NoReset), (20, Unknown), (30, Unknown), (40, ResetHint::Reset), (50, Unknown)]);
        add(&mut chunks, &[(60, Gauge), (70, Gauge)]);
        assert_eq!(hints(&chunks, 0, 99), [Unknown, NoReset, NoReset, Unknown, NoReset, Gauge, Gauge]);
        assert_eq!(hints(&chunks, 15, 45), [NoReset, NoReset, Unknown]);
        add(&mut chunks, &[(15, Unknown), (25, Unknown), (27, Unknown)]);
        assert_eq!(hints(&chunks, 0, 30), [Unknown, Unknown, Unknown, Unknown, NoReset, Unknown]);
        assert_eq!(hints(&chunks, 20, 20), [Unknown]);
    }
}
