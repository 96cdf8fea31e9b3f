//! Merging in parts from a source, with more overlap than the merger has cursors for.

use super::merging::assert_hints_are_true;
use crate::common::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use tenantstore_chunks::*;

/// Chunks that rank by their position. The first `masks` are masks, and every third has `deleted`.
struct Source<'a> {
    chunks: &'a ChunkList,
    order: std::vec::IntoIter<usize>,
    masks: usize,
    deleted: &'a [TimeRange],
}

impl<'a> Source<'a> {
    fn new(chunks: &'a ChunkList, masks: usize, deleted: &'a [TimeRange]) -> Self {
        let mut order = Vec::from_iter(0..chunks.len());
        order.sort_by_key(|&index| chunks.get(index).range.min_ms);
        Self { chunks, order: order.into_iter(), masks, deleted }
    }
}

impl ChunkSource for Source<'_> {
    fn next_chunk(&mut self) -> Option<ChunkHandle> {
        self.order.next().map(|index| ChunkHandle::new(self.chunks.get(index), index as u64, index as u64))
    }

    fn data(&self, chunk: &ChunkHandle) -> &[u8] {
        self.chunks.get(chunk.place as usize).data
    }

    fn deleted(&self, chunk: &ChunkHandle) -> &[TimeRange] {
        if chunk.rank.is_multiple_of(3) { self.deleted } else { &[] }
    }

    fn is_mask(&self, chunk: &ChunkHandle) -> bool {
        chunk.rank < self.masks as u64
    }
}

/// Each sample of `source` that is the first at its time, unless it is a mask's.
fn model(mut source: Source<'_>) -> Vec<Owned> {
    let mut handles = Vec::from_iter(std::iter::from_fn(|| source.next_chunk()));
    handles.sort_by_key(|chunk| chunk.rank);
    let mut first = BTreeMap::new();
    for chunk in handles {
        let mut one = ChunkList::default();
        one.push(source.view(&chunk));
        for sample in concatenate(&one) {
            if !source.deleted(&chunk).iter().any(|gap| gap.contains(sample.time_ms)) {
                first.entry(sample.time_ms).or_insert((!source.is_mask(&chunk)).then_some(sample));
            }
        }
    }
    first.into_values().flatten().collect()
}

/// A few chunks or several hundred, spread so that many overlap and yet most samples have their time to themselves.
fn crowd(rng: &mut Rng) -> ChunkList {
    let (mut chunks, sources) = (ChunkList::default(), if rng.bool() { rng.usize(..5) } else { 500 });
    for _ in 0..sources {
        let (mut samples, shift_ms) = (series(rng, 20, false), rng.i64(0..200));
        samples.iter_mut().for_each(|sample| sample.time_ms = sample.time_ms * 200 + shift_ms);
        for _copy in 0..rng.usize(1..3) {
            encode(&samples, FloatEncoding::Xor2, 20, &mut chunks);
        }
    }
    chunks
}

#[test]
fn parts_hold_the_first_sample_at_each_time_without_masked_and_deleted_ones() {
    let mut merger = Merger::default();
    for_seeds(30, |rng| {
        let chunks = crowd(rng);
        let starts = Vec::from_iter((0..rng.usize(..4)).map(|_| rng.i64(-9000..60_000)));
        let deleted = Vec::from_iter(starts.into_iter().map(|ms| TimeRange::new(ms, ms + rng.i64(-9..9000))));
        let masks = rng.usize(..=chunks.len() / 2);
        let new_source = || Source::new(&chunks, masks, &deleted);
        let expected = meanings(&model(new_source()), EncodingSet::All);

        let (mut source, mut part, mut merged) = (new_source(), ChunkList::default(), Vec::new());
        merger.begin(&mut source, MergeOptions { range: TimeRange::ALL, trim: true, encodings: EncodingSet::All });
        loop {
            part.clear();
            let progress = merger.resume(&mut source, rng.usize(1..500), &mut part).unwrap();
            merged.extend(concatenate(&part));
            if progress == Merged::All {
                break;
            }
        }
        let mut visited = Vec::new();
        merger.for_each_in(&mut new_source(), TimeRange::ALL, |sample| visited.push(sample.into())).unwrap();
        for samples in [merged, visited] {
            assert!(meanings(&samples, EncodingSet::All) == expected);
            assert_hints_are_true(&samples);
        }
    });
}

#[test]
fn a_merge_goes_on_without_a_chunk_that_cannot_be_decoded() {
    let floats = |times: &[i64]| Vec::from_iter(times.iter().map(|&ms| Owned::from(Sample::float(ms, 1.0))));
    let (mut chunks, mut merger, mut out) = (ChunkList::default(), Merger::default(), ChunkList::default());
    encode(&floats(&[1, 5, 9]), FloatEncoding::Xor, 9, &mut chunks);
    chunks.push(ChunkView { encoding: Encoding::Xor, range: TimeRange::new(3, 7), data: &[0] });
    let mut source = Source::new(&chunks, 0, &[]);
    merger.begin(&mut source, MergeOptions { range: TimeRange::ALL, trim: false, encodings: EncodingSet::Basic });
    assert_eq!(merger.resume(&mut source, usize::MAX, &mut out).unwrap_err().chunk.rank, 1);
    assert_eq!(merger.resume(&mut source, usize::MAX, &mut out), Ok(Merged::All));
    assert_eq!(concatenate(&out), floats(&[1, 5, 9]));
}
