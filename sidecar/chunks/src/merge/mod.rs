//! Decoding the chunks of one series, and joining those that overlap.
//!
//! A reader gives the first sample of a counter chunk the hint "unknown" and the others "no reset". That is true of a
//! chunk that overlaps nothing, since no other sample falls between two of its own. Overlapping chunks are encoded
//! again, which finds the resets again.

mod cursor;
mod interleave;
mod pool;
mod source;

use crate::codec::histogram::{self, forget_predecessor};
use crate::codec::{xor_columns, xor_from_columns};
use crate::{ChunkCutter, ChunkList, ChunkView, Columns, DecodeError, Encoding, EncodingSet, Sample, TimeRange, dense};
use cursor::Batch;
use interleave::{ActiveChunk, Interleaver};
use source::{Listed, Single};

pub use source::{ChunkHandle, ChunkSource};

/// What [`Merger::merge`] keeps, and in which form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MergeOptions {
    /// Chunks wholly outside it are dropped.
    pub range: TimeRange,
    /// Whether samples outside `range` are also removed from the chunks that reach into it.
    pub trim: bool,
    /// Chunks of other encodings are converted, and lose their start timestamps.
    pub encodings: EncodingSet,
}

impl MergeOptions {
    /// Whether a merge of `chunks` is sure to give the same list.
    #[inline]
    pub fn changes_nothing(self, chunks: &ChunkList) -> bool {
        let mut last_ms = None;
        chunks.iter().all(|chunk @ ChunkView { encoding, range, .. }| {
            let is_whole = self.range.contains(range.min_ms) && self.range.contains(range.max_ms);
            last_ms.replace(range.max_ms) < Some(range.min_ms)
                && (is_whole || (!self.trim && range.overlaps(self.range)))
                && self.encodings.contains(encoding)
                && chunk.sample_count() > 0
        })
    }
}

/// A chunk of a [`ChunkSource`] that breaks its format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Undecodable {
    /// Which one.
    pub chunk: ChunkHandle,
    /// What is wrong with it.
    pub cause: DecodeError,
}

/// How far [`Merger::resume`] has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merged {
    /// There may be more chunks.
    Part,
    /// There are no more.
    All,
}

/// What the memory of a merge depends on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MergeSize {
    /// The most chunks that can overlap at one instant.
    pub overlapping: usize,
    largest_data_bytes: usize,
    largest_decoder_bytes: usize,
    largest_dense_decoder_bytes: usize,
}

impl MergeSize {
    /// Takes account of the size of a chunk.
    #[inline]
    pub fn add(&mut self, chunk: ChunkView<'_>) {
        self.largest_data_bytes = self.largest_data_bytes.max(chunk.converted_bytes());
        let decoder_bytes = chunk.decoder_bytes();
        self.largest_decoder_bytes = self.largest_decoder_bytes.max(decoder_bytes);
        if chunk.encoding.is_dense() {
            self.largest_dense_decoder_bytes = self.largest_dense_decoder_bytes.max(decoder_bytes);
        }
    }

    /// About the most that a [`Merger`] and its output take, if it is resumed for `part_bytes` at a time.
    pub fn bytes(self, part_bytes: usize) -> usize {
        let decoders = pool::most_bytes(self.overlapping, self.largest_decoder_bytes, self.largest_dense_decoder_bytes)
            + self.largest_decoder_bytes;
        let encoder = histogram::Encoder::most_bytes(self.largest_decoder_bytes, self.largest_data_bytes);
        // Lists double as they grow.
        decoders + encoder + 2 * (self.overlapping * size_of::<ActiveChunk>() + part_bytes + self.largest_data_bytes)
    }
}

/// All the scratch for decoding, merging and encoding again, to be lent to one series at a time.
///
/// A new one holds no memory, and [`MergeSize`] says how far it grows. The chunks of a [`ChunkList`] may come in any
/// order of time, and at equal times the one earlier in the list wins.
#[derive(Debug, Default)]
pub struct Merger {
    order: Vec<usize>,
    stream: Stream,
    buffer: Vec<u8>,
}

/// A merge that is under way.
#[derive(Debug, Default)]
struct Stream {
    interleaver: Interleaver,
    cutter: ChunkCutter,
    /// The times to which chunks are trimmed.
    trimmed: Option<TimeRange>,
    last: Last,
    recent_times: dense::RecentTimes,
    /// The samples of the dense chunk that is being converted.
    times_ms: Vec<i64>,
    values: Vec<f64>,
}

/// Where the last chunk of the output came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Last {
    #[default]
    Nothing,
    Copied {
        rank: u64,
    },
    Encoded,
}

impl Merger {
    /// Lends `work` a buffer in which to put a chunk together, beside the rest of the scratch.
    #[inline]
    pub fn with_buffer<T>(&mut self, work: impl FnOnce(&mut Self, &mut Vec<u8>) -> T) -> T {
        let mut buffer = std::mem::take(&mut self.buffer);
        let result = work(self, &mut buffer);
        self.buffer = buffer;
        result
    }

    /// Replaces `out` with the samples of `input`, in chunks that are in time order and do not overlap. After an
    /// error, `out` is empty.
    ///
    /// A chunk that overlaps nothing is copied without being decoded. If it is a counter histogram chunk that now
    /// follows another chunk than it did in `input`, its header no longer says whether there was a reset in between.
    pub fn merge(&mut self, input: &ChunkList, options: MergeOptions, out: &mut ChunkList) -> Result<(), DecodeError> {
        out.clear();
        let mut source = sorted(input, options.range, &mut self.order);
        self.stream.begin(&mut source, options);
        self.stream.resume(&mut source, usize::MAX, out).map(drop).map_err(|error| {
            out.clear();
            error.cause
        })
    }

    /// Starts a merge like [`Self::merge`], whose output comes in parts. All chunks of `source` must reach into the
    /// range of `options`.
    pub fn begin(&mut self, source: &mut impl ChunkSource, options: MergeOptions) {
        self.stream.begin(source, options);
    }

    /// Appends the next chunks of the merge that was begun last, until `out` has about `part_bytes`. After an error it
    /// can be resumed again, and goes on without the rest of that chunk.
    pub fn resume(
        &mut self,
        source: &mut impl ChunkSource,
        part_bytes: usize,
        out: &mut ChunkList,
    ) -> Result<Merged, Undecodable> {
        self.stream.resume(source, part_bytes, out)
    }

    /// Visits the samples of `input` within `range`, in time order. A histogram has the hint "no reset" only if it is
    /// not the first of its chunk, and the sample visited before it, if any, is from that chunk too. A chunk that
    /// cannot be decoded gives an error after all other samples.
    pub fn for_each(
        &mut self,
        input: &ChunkList,
        range: TimeRange,
        mut visit: impl FnMut(Sample<'_>),
    ) -> Result<(), DecodeError> {
        let mut source = sorted(input, range, &mut self.order);
        self.stream.for_each_batch(&mut source, range, |batch| batch.for_each(&mut visit)).map_err(|error| error.cause)
    }

    /// Like [`Self::for_each`], for chunks that lie elsewhere.
    pub fn for_each_in(
        &mut self,
        source: &mut impl ChunkSource,
        range: TimeRange,
        mut visit: impl FnMut(Sample<'_>),
    ) -> Result<(), Undecodable> {
        self.stream.for_each_batch(source, range, |batch| batch.for_each(&mut visit))
    }

    /// Appends the samples that [`Self::for_each`] would visit to `out`.
    pub fn decode(&mut self, input: &ChunkList, range: TimeRange, out: &mut Columns) -> Result<(), DecodeError> {
        let known = out.times_ms.len();
        if decode_plain(sorted(input, range, &mut self.order), range, &mut self.stream.recent_times, out).is_some() {
            return Ok(());
        }
        out.times_ms.truncate(known);
        out.values.truncate(known);
        let mut source = sorted(input, range, &mut self.order);
        self.stream.for_each_batch(&mut source, range, |batch| batch.append_to(out)).map_err(|error| error.cause)
    }

    /// Like [`Self::decode`], for chunks that lie elsewhere.
    pub fn decode_from(
        &mut self,
        source: &mut impl ChunkSource,
        range: TimeRange,
        out: &mut Columns,
    ) -> Result<(), Undecodable> {
        self.stream.for_each_batch(source, range, |batch| batch.append_to(out))
    }

    /// Appends to `out` what is left of `chunk` without the `deleted` ranges, which may come in any order. It is copied
    /// as it is if they miss it. After an error, `out` is as it was.
    pub fn push_without(
        &mut self,
        chunk: ChunkView<'_>,
        deleted: &[TimeRange],
        out: &mut ChunkList,
    ) -> Result<(), DecodeError> {
        let (mut source, before) = (Single { chunk, deleted, is_taken: false }, out.len());
        let options = MergeOptions { range: TimeRange::ALL, trim: false, encodings: EncodingSet::Stored };
        self.stream.begin(&mut source, options);
        self.stream.resume(&mut source, usize::MAX, out).map(drop).map_err(|error| {
            out.truncate(before);
            error.cause
        })
    }
}

/// The usual case: sound XOR or dense chunks of floats that do not overlap, and no start timestamps.
fn decode_plain(
    source: Listed<'_>,
    range: TimeRange,
    recent: &mut dense::RecentTimes,
    out: &mut Columns,
) -> Option<()> {
    let chunks = source.order.map(|&index| source.list.get(index));
    let is_plain = chunks.clone().all(|chunk| matches!(chunk.encoding, Encoding::Xor | Encoding::DenseFloats))
        && chunks.clone().zip(chunks.clone().skip(1)).all(|(chunk, next)| chunk.range.max_ms < next.range.min_ms);
    (is_plain && out.start_times_ms.is_empty()).then_some(())?;
    { chunks }.try_for_each(|chunk| match chunk.encoding {
        Encoding::Xor => xor_columns::append(chunk, range, &mut out.times_ms, &mut out.values),
        _ => dense::append_floats(chunk, range, recent, &mut out.times_ms, &mut out.values),
    })
}

/// The chunks that reach into `range`, by first time.
#[inline]
fn sorted<'a>(list: &'a ChunkList, range: TimeRange, order: &'a mut Vec<usize>) -> Listed<'a> {
    order.clear();
    order.extend((0..list.len()).filter(|index| list.get(*index).range.overlaps(range)));
    order.sort_unstable_by_key(|index| (list.get(*index).range.min_ms, *index));
    Listed { list, order: order.iter() }
}

impl Stream {
    #[inline]
    fn begin(&mut self, source: &mut impl ChunkSource, options: MergeOptions) {
        (self.trimmed, self.last) = (options.trim.then_some(options.range), Last::Nothing);
        self.cutter.restart(options.encodings);
        self.interleaver.begin(source, self.trimmed.unwrap_or(TimeRange::ALL));
    }

    #[inline]
    fn resume(
        &mut self,
        source: &mut impl ChunkSource,
        part_bytes: usize,
        out: &mut ChunkList,
    ) -> Result<Merged, Undecodable> {
        while out.bytes() < part_bytes {
            if self.interleaver.is_between_chunks() {
                if self.last == Last::Encoded {
                    self.cutter.finish(out);
                }
                let Some(chunk) = self.interleaver.take_upcoming(source) else { return Ok(Merged::All) };
                self.interleaver.skip_copies_of(source, &chunk);
                if self.interleaver.stands_alone(&chunk) && self.pass_on(source, &chunk, out) {
                    continue;
                }
                self.interleaver.admit(chunk);
                self.last = Last::Encoded;
            }
            let cutter = &mut self.cutter;
            self.interleaver.step(source, |batch| match batch {
                Batch::Floats(points) => points.iter().for_each(|point| cutter.push_point(*point, out)),
                Batch::Histogram(sample) => cutter.push(sample, out),
            })?;
        }
        Ok(Merged::Part)
    }

    /// Deals with a chunk that overlaps nothing. Returns false if it must go sample by sample.
    #[inline]
    fn pass_on(&mut self, source: &impl ChunkSource, handle: &ChunkHandle, out: &mut ChunkList) -> bool {
        if source.is_mask(handle) {
            return true;
        }
        let chunk = source.view(handle);
        if source.deleted(handle).iter().any(|gap| gap.overlaps(chunk.range)) || chunk.sample_count() == 0 {
            return false;
        }
        let is_whole =
            self.trimmed.is_none_or(|kept| kept.contains(chunk.range.min_ms) && kept.contains(chunk.range.max_ms));
        if !is_whole || !self.cutter.encodings.contains(chunk.encoding) {
            return chunk.encoding == Encoding::DenseFloats && self.convert_to_xor(chunk, out);
        }
        let has_moved = match std::mem::replace(&mut self.last, Last::Copied { rank: handle.rank }) {
            Last::Nothing => false,
            Last::Copied { rank } => rank + 1 != handle.rank,
            Last::Encoded => true,
        };
        out.push_with(chunk.encoding, chunk.range, |data| {
            let start = data.len();
            data.extend_from_slice(chunk.data);
            if has_moved && chunk.encoding.count_kind().is_some() {
                forget_predecessor(chunk.encoding, &mut data[start..]);
            }
        });
        true
    }

    /// The usual conversion: a sound dense chunk of floats without start timestamps. Returns false for any other.
    fn convert_to_xor(&mut self, chunk: ChunkView<'_>, out: &mut ChunkList) -> bool {
        let Self { recent_times, times_ms, values, trimmed, .. } = self;
        times_ms.clear();
        values.clear();
        let is_plain =
            dense::append_floats(chunk, trimmed.unwrap_or(TimeRange::ALL), recent_times, times_ms, values).is_some();
        if is_plain {
            xor_from_columns::append(times_ms, values, out);
            self.last = Last::Encoded;
        }
        is_plain
    }

    /// A chunk that cannot be decoded costs only its own samples. The first such chunk is returned at the end.
    #[inline]
    fn for_each_batch(
        &mut self,
        source: &mut impl ChunkSource,
        range: TimeRange,
        mut visit: impl FnMut(Batch<'_>),
    ) -> Result<(), Undecodable> {
        let mut outcome = Ok(());
        self.interleaver.begin(source, range);
        while !self.interleaver.is_done() {
            #[expect(clippy::redundant_closure, reason = "a call through `&mut` is not inlined")]
            let step = self.interleaver.step(source, |batch| visit(batch));
            outcome = outcome.and(step);
        }
        outcome
    }
}
