//! Decoding the chunks of one series, and joining those that overlap.
//!
//! A reader gives the first sample of a counter chunk the hint "unknown" and the others "no reset". That is true of a
//! chunk that overlaps nothing, since no other sample falls between two of its own. Overlapping chunks are encoded
//! again, which finds the resets again.

mod cursor;
mod interleave;

use crate::codec::histogram::forget_predecessor;
use crate::error::Fault;
use crate::{ChunkCutter, ChunkList, ChunkView, DecodeError, Encoding, FloatEncoding, Sample, TimeRange, Value};
use cursor::Batch;
use interleave::Interleaver;

/// What [`Merger::merge`] keeps, and in which form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MergeOptions {
    /// Chunks wholly outside it are dropped.
    pub range: TimeRange,
    /// Whether samples outside `range` are also removed from the chunks that reach into it.
    pub trim: bool,
    /// With `Xor`, XOR2 chunks become XOR and lose their start timestamps. With `Xor2`, both encodings may occur.
    pub floats: FloatEncoding,
}

/// All the scratch for decoding, merging and encoding again, to be lent to one series at a time.
///
/// A new one holds no memory. It grows with the number of chunks that overlap at one instant, and not with their
/// samples. Input chunks may come in any order of time. At equal times, the one earlier in the list wins.
#[derive(Debug, Default)]
pub struct Merger {
    order: Vec<usize>,
    interleaver: Interleaver,
    cutter: ChunkCutter,
}

impl Merger {
    /// Replaces `out` with the samples of `input`, in chunks that are in time order and do not overlap. After an
    /// error, `out` is empty.
    ///
    /// A chunk that overlaps nothing is copied without being decoded. If it is a counter histogram chunk that now
    /// follows another chunk than it did in `input`, its header no longer says whether there was a reset in between.
    pub fn merge(&mut self, input: &ChunkList, options: MergeOptions, out: &mut ChunkList) -> Result<(), DecodeError> {
        out.clear();
        self.sort(input, options.range);
        let Self { order, interleaver, cutter } = self;
        cutter.floats = options.floats;
        let kept = if options.trim { options.range } else { TimeRange::ALL };
        let mut rest = &order[..];
        let mut copied_last = None;
        while let Some(&index) = rest.first() {
            let chunk = input.get(index);
            let (mut length, mut max_ms) = (1, chunk.range.max_ms);
            while let Some(next) = rest.get(length).map(|next| input.get(*next).range).filter(|it| it.min_ms <= max_ms)
            {
                (length, max_ms) = (length + 1, max_ms.max(next.max_ms));
            }
            let run;
            (run, rest) = rest.split_at(length);

            let is_whole = kept.contains(chunk.range.min_ms) && kept.contains(chunk.range.max_ms);
            let is_readable = chunk.encoding != Encoding::Xor2 || options.floats == FloatEncoding::Xor2;
            if length == 1 && is_whole && is_readable && chunk.sample_count() > 0 {
                let has_moved = !out.is_empty() && copied_last.map(|last| last + 1) != Some(index);
                copy(chunk, has_moved, out);
                copied_last = Some(index);
            } else {
                let result =
                    interleaver.run(run, |at| input.get(at), kept, |batch| encode(batch, |_| true, cutter, out));
                finish(result, cutter, out, 0)?;
                copied_last = None;
            }
        }
        Ok(())
    }

    /// Visits the samples of `input` within `range`, in time order. A histogram has the hint "no reset" only if the
    /// sample visited before it is also the one before it in its chunk. An error may follow some visits.
    pub fn for_each(
        &mut self,
        input: &ChunkList,
        range: TimeRange,
        mut visit: impl FnMut(Sample<'_>),
    ) -> Result<(), DecodeError> {
        self.sort(input, range);
        let emit = |batch: Batch<'_>| match batch {
            Batch::Floats(points) => points.iter().for_each(|point| {
                let value = Value::Float(f64::from_bits(point.bits));
                visit(Sample { time_ms: point.time_ms, start_ms: point.start_ms, value });
            }),
            Batch::Histogram(time_ms, histogram) => visit(Sample::histogram(time_ms, histogram)),
        };
        Ok(self.interleaver.run(&self.order, |index| input.get(index), range, emit)?)
    }

    /// Appends to `out` what is left of `chunk` without the `deleted` ranges, which may come in any order. It is copied
    /// as it is if they miss it. After an error, `out` is as it was.
    pub fn push_without(
        &mut self,
        chunk: ChunkView<'_>,
        deleted: &[TimeRange],
        out: &mut ChunkList,
    ) -> Result<(), DecodeError> {
        let Self { order: hits, interleaver, cutter } = self;
        hits.clear();
        hits.extend((0..deleted.len()).filter(|index| deleted[*index].overlaps(chunk.range)));
        if hits.is_empty() {
            out.push(chunk);
            return Ok(());
        }
        let covers = |index: &usize, time_ms| deleted[*index].contains(time_ms);
        if hits.iter().any(|hit| covers(hit, chunk.range.min_ms) && covers(hit, chunk.range.max_ms)) {
            return Ok(());
        }
        cutter.floats = FloatEncoding::Xor2;
        let (before, keep) = (out.len(), |time_ms| !hits.iter().any(|hit| covers(hit, time_ms)));
        let result = interleaver.run(&[0], |_| chunk, TimeRange::ALL, |batch| encode(batch, keep, cutter, out));
        finish(result, cutter, out, before)
    }

    /// Lists the chunks that reach into `range`, by first time.
    fn sort(&mut self, input: &ChunkList, range: TimeRange) {
        self.order.clear();
        self.order.extend((0..input.len()).filter(|index| input.get(*index).range.overlaps(range)));
        self.order.sort_unstable_by_key(|index| (input.get(*index).range.min_ms, *index));
    }
}

fn copy(chunk: ChunkView<'_>, has_moved: bool, out: &mut ChunkList) {
    out.push_with(chunk.encoding, chunk.range, |data| {
        let start = data.len();
        data.extend_from_slice(chunk.data);
        if has_moved && !chunk.holds_floats() {
            forget_predecessor(&mut data[start..]);
        }
    });
}

#[inline]
fn encode(batch: Batch<'_>, keep: impl Fn(i64) -> bool, cutter: &mut ChunkCutter, out: &mut ChunkList) {
    match batch {
        Batch::Floats(points) => {
            points.iter().filter(|point| keep(point.time_ms)).for_each(|point| cutter.push_point(*point, out));
        }
        Batch::Histogram(time_ms, histogram) if keep(time_ms) => cutter.push_histogram(time_ms, histogram, out),
        Batch::Histogram(..) => {}
    }
}

/// Completes the last chunk of a run. If the run failed, `out` goes back to its first `before` chunks.
fn finish(
    result: Result<(), Fault>,
    cutter: &mut ChunkCutter,
    out: &mut ChunkList,
    before: usize,
) -> Result<(), DecodeError> {
    cutter.finish(out);
    Ok(result.inspect_err(|_| out.truncate(before))?)
}
