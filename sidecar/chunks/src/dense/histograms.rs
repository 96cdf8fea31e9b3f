//! Histograms of one layout, as a column for each bucket.

use super::{floats, integers};
use crate::error::ChunkFault;
use crate::histogram::{CUSTOM_SCHEMA, EXPONENTIAL_SCHEMAS};
use crate::varint::{narrow, put_signed, put_unsigned, take_byte, take_length, take_signed, take_unsigned};
use crate::{Buckets, Count, CountKind, Histogram, ResetHint, Span};

/// The numbers of all samples of one chunk, which bounds what decoding it takes.
const MAX_CELLS: usize = 14_000;
/// Histograms with more buckets or bounds stay in Prometheus's encoding, since few would share a chunk.
const MAX_BUCKETS: usize = 500;
/// Before the buckets, a sample has its mark, its sum, its count and its zero count.
const TOTALS: usize = 4;
const MARK: usize = 0;
const SUM: usize = 1;
const COUNT: usize = 2;
const ZERO_COUNT: usize = 3;
/// A mark is a reset hint, or this.
const STALE: u64 = 4;

/// The histograms of one chunk.
#[derive(Debug, Default)]
pub(super) struct Table {
    /// All but its counts, its sum and its hint holds for every sample that is no stale marker.
    layout: Histogram,
    stale: Histogram,
    /// The bits of each sample's numbers, one sample after another.
    cells: Vec<u64>,
}

fn has_same_layout(a: &Histogram, b: &Histogram) -> bool {
    (a.kind, a.schema, a.zero_threshold.to_bits()) == (b.kind, b.schema, b.zero_threshold.to_bits())
        && (&a.positive.spans, &a.negative.spans) == (&b.positive.spans, &b.negative.spans)
        && a.custom_bounds.iter().map(|bound| bound.to_bits()).eq(b.custom_bounds.iter().map(|bound| bound.to_bits()))
}

fn width_of(histogram: &Histogram) -> usize {
    TOTALS + histogram.positive.counts.len() + histogram.negative.counts.len()
}

/// Whether a dense chunk can hold a histogram.
pub(super) fn is_narrow(histogram: &Histogram) -> bool {
    let sizes = [width_of(histogram) - TOTALS, histogram.custom_bounds.len()];
    let spans = [&histogram.positive, &histogram.negative].map(|side| side.spans.len());
    sizes.into_iter().chain(spans).all(|size| size <= MAX_BUCKETS)
}

/// How many numbers each sample has.
#[inline]
pub(super) fn take_width(bytes: &mut &[u8]) -> Result<usize, ChunkFault> {
    let buckets = narrow::<usize, _>(take_unsigned(bytes)?)?;
    (buckets <= MAX_BUCKETS).then_some(TOTALS + buckets).ok_or(ChunkFault::Overflow)
}

/// How many spans and bounds each sample of the chunk in `bytes` has.
pub(super) fn count_listed(mut bytes: &[u8]) -> Result<usize, ChunkFault> {
    let (bytes, mut spans) = (&mut bytes, 0);
    let _width_kind_and_schema = (take_width(bytes)?, take_byte(bytes)?, take_signed(bytes)?);
    for _side in 0..2 {
        for _ in 0..take_length(bytes)?.min(MAX_BUCKETS) {
            let _offset_and_length = (take_signed(bytes)?, take_unsigned(bytes)?);
            spans += 1;
        }
    }
    Ok(spans + take_width(bytes)? - TOTALS)
}

/// What the count of an integer histogram nearly always is.
fn sum_of_buckets(sample: &[u64]) -> u64 {
    sample[ZERO_COUNT..].iter().fold(0, |sum, count| sum.wrapping_add(*count))
}

impl Table {
    pub(super) fn clear(&mut self) {
        self.cells.clear();
    }

    /// Adds a [narrow](is_narrow) histogram, unless it needs a chunk of its own.
    pub(super) fn push(&mut self, histogram: &Histogram) -> bool {
        let (known, width) = (self.cells.len(), width_of(&self.layout));
        if known == 0 {
            self.layout.clone_from(histogram);
        } else if known + width > MAX_CELLS || histogram.kind != self.layout.kind {
            return false;
        } else if histogram.is_stale() {
            // It repeats the numbers before it, which costs nothing.
            self.cells.extend_from_within(known - width..);
            self.cells[known + MARK] = STALE;
            return true;
        } else if !has_same_layout(histogram, &self.layout) {
            return false;
        }
        let mark = if histogram.is_stale() { STALE } else { histogram.hint as u64 };
        self.cells.extend([mark, histogram.sum.to_bits(), histogram.count.0, histogram.zero_count.0]);
        self.cells.extend(histogram.positive.counts.iter().chain(&histogram.negative.counts).map(|count| count.0));
        true
    }

    pub(super) fn put(&mut self, out: &mut Vec<u8>) {
        let (layout, width) = (&self.layout, width_of(&self.layout));
        put_unsigned(out, (width - TOTALS) as u64);
        out.push(layout.kind as u8);
        put_signed(out, layout.schema.into());
        for Buckets { spans, .. } in [&layout.positive, &layout.negative] {
            put_unsigned(out, spans.len() as u64);
            for span in spans {
                put_signed(out, span.offset.into());
                put_unsigned(out, span.length.into());
            }
        }
        put_unsigned(out, layout.custom_bounds.len() as u64);
        floats::put(&[&[layout.zero_threshold], &layout.custom_bounds[..]].concat(), out);
        if layout.kind == CountKind::Integer {
            self.cells.chunks_mut(width).for_each(|it| it[COUNT] = it[COUNT].wrapping_sub(sum_of_buckets(it)));
        }
        let (mut integers, mut floats) = (Vec::new(), Vec::new());
        for field in 0..width {
            let column = self.cells[field..].iter().step_by(width);
            if self.holds_floats(field) {
                floats.splice(.., column.map(|&bits| f64::from_bits(bits)));
                floats::put(&floats, out);
            } else {
                integers.splice(.., column.map(|bits| bits.cast_signed()));
                integers::put(&integers, out);
            }
        }
    }

    fn holds_floats(&self, field: usize) -> bool {
        field == SUM || (field != MARK && self.layout.kind == CountKind::Float)
    }

    /// Replaces all by the `count` histograms at the front of `bytes`, and moves those past them.
    pub(super) fn take(&mut self, bytes: &mut &[u8], count: usize) -> Result<(), ChunkFault> {
        let (width, mut floats, mut integers) = (take_width(bytes)?, Vec::new(), vec![0; count]);
        self.take_layout(bytes, &mut floats)?;
        if width != width_of(&self.layout) || width * count > MAX_CELLS {
            return Err(ChunkFault::Spans);
        }
        self.cells.clear();
        self.cells.reserve_exact(width * count);
        self.cells.resize(width * count, 0);
        for field in 0..width {
            let holds_floats = self.holds_floats(field);
            let column = self.cells[field..].iter_mut().step_by(width);
            if holds_floats {
                floats.clear();
                floats::take(bytes, count, 0..count, &mut integers, &mut floats)?;
                column.zip(&floats).for_each(|(cell, value)| *cell = value.to_bits());
            } else {
                integers::take(bytes, &mut integers[..count])?;
                column.zip(&integers).for_each(|(cell, number)| *cell = number.cast_unsigned());
            }
        }
        if self.layout.kind == CountKind::Integer {
            self.cells.chunks_mut(width).for_each(|it| it[COUNT] = it[COUNT].wrapping_add(sum_of_buckets(it)));
        }
        let is_sound = |it: &[u64]| it[MARK] == STALE || (it[MARK] < STALE && it[SUM] != crate::STALE_NAN_BITS);
        self.cells.chunks(width).all(is_sound).then_some(()).ok_or(ChunkFault::Flags)
    }

    fn take_layout(&mut self, bytes: &mut &[u8], floats: &mut Vec<f64>) -> Result<(), ChunkFault> {
        let layout = &mut self.layout;
        layout.clear();
        layout.kind =
            *[CountKind::Integer, CountKind::Float].get(usize::from(take_byte(bytes)?)).ok_or(ChunkFault::Flags)?;
        self.stale = Histogram::stale(layout.kind);
        let schema = take_signed(bytes)?;
        let is_known = |schema: &i32| *schema == CUSTOM_SCHEMA || EXPONENTIAL_SCHEMAS.contains(schema);
        layout.schema = i32::try_from(schema).ok().filter(is_known).ok_or(ChunkFault::Schema(schema))?;
        for side in [&mut layout.positive, &mut layout.negative] {
            for _ in 0..take_length(bytes)?.min(MAX_BUCKETS + 1) {
                side.spans.push(Span { offset: narrow(take_signed(bytes)?)?, length: narrow(take_unsigned(bytes)?)? });
            }
            if side.spans.len().max(side.spanned() as usize) > MAX_BUCKETS || side.backward_span().is_some() {
                return Err(ChunkFault::Spans);
            }
            side.counts.resize(side.spanned() as usize, Count::default());
        }
        let bounds = take_width(bytes)? - TOTALS;
        floats::take(bytes, 1 + bounds, 0..1 + bounds, &mut Vec::new(), floats)?;
        layout.zero_threshold = floats[0];
        layout.custom_bounds.extend(&floats[1..]);
        Ok(())
    }

    /// Makes a sample the [current](Self::current) one.
    pub(super) fn load(&mut self, position: usize) {
        let (width, layout) = (width_of(&self.layout), &mut self.layout);
        let sample = &self.cells[position * width..][..width];
        let hints = [ResetHint::Unknown, ResetHint::Reset, ResetHint::NoReset, ResetHint::Gauge];
        let Some(&hint) = hints.get(sample[MARK] as usize) else {
            layout.sum = self.stale.sum;
            return;
        };
        (layout.hint, layout.sum) = (hint, f64::from_bits(sample[SUM]));
        (layout.count, layout.zero_count) = (Count(sample[COUNT]), Count(sample[ZERO_COUNT]));
        let counts = layout.positive.counts.iter_mut().chain(&mut layout.negative.counts);
        counts.zip(&sample[TOTALS..]).for_each(|(count, &bits)| count.0 = bits);
        if position == 0 {
            self.forget_predecessor();
        }
    }

    pub(super) fn current(&self) -> &Histogram {
        if self.layout.is_stale() { &self.stale } else { &self.layout }
    }

    /// Withdraws the claim that the current sample continues the one before it.
    pub(super) fn forget_predecessor(&mut self) {
        if self.layout.hint == ResetHint::NoReset {
            self.layout.hint = ResetHint::Unknown;
        }
    }
}
