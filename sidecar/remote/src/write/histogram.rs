//! Native histograms. Both versions share the message, but only 2.0 has a start timestamp.

use std::mem;

use tenantstore_chunks::{Count, CountKind, Histogram, ResetHint, Sample, Span, Value};

use super::{MAX_BUCKETS, release_if_large};
use crate::WriteVersion;
use crate::protobuf::decode::{Cause, Field, Fields, WireFault, unzigzag};

/// Decodes one histogram after another into the same buffers.
#[derive(Default)]
pub(super) struct HistogramDecoder {
    histogram: Histogram,
    // The field that tells integer from float may come last, so float buckets wait here until the end.
    negative_floats: Vec<Count>,
    positive_floats: Vec<Count>,
}

impl HistogramDecoder {
    pub(super) fn decode(&mut self, message: &[u8], version: WriteVersion) -> Result<Sample<'_>, WireFault> {
        let Self { histogram, negative_floats, positive_floats } = self;
        histogram.clear();
        negative_floats.clear();
        positive_floats.clear();
        let mut count = (CountKind::Integer, Count::integer(0));
        let mut zero_count = count;
        let (mut time_ms, mut start_ms) = (0, 0);

        let mut fields = Fields::of(message);
        while let Some(field) = fields.read()? {
            match field.number {
                1 => count = (CountKind::Integer, Count::integer(field.uint64()?)),
                2 => count = (CountKind::Float, Count::float(field.double()?)),
                3 => histogram.sum = field.double()?,
                4 => histogram.schema = field.sint32()?,
                5 => histogram.zero_threshold = field.double()?,
                6 => zero_count = (CountKind::Integer, Count::integer(field.uint64()?)),
                7 => zero_count = (CountKind::Float, Count::float(field.double()?)),
                8 => add_span(&field, &mut histogram.negative.spans)?,
                9 => add_deltas(&field, &mut histogram.negative.counts)?,
                10 => add_doubles(&field, negative_floats, Count::float)?,
                11 => add_span(&field, &mut histogram.positive.spans)?,
                12 => add_deltas(&field, &mut histogram.positive.counts)?,
                13 => add_doubles(&field, positive_floats, Count::float)?,
                14 => histogram.hint = hint(field.int32()?),
                15 => time_ms = field.int64()?,
                16 => add_doubles(&field, &mut histogram.custom_bounds, |bound| bound)?,
                17 => start_ms = field.int64()?,
                _ => {}
            }
        }

        // As in Prometheus, `count` decides the kind, and fields of the other kind are ignored.
        (histogram.kind, histogram.count) = count;
        histogram.zero_count = if zero_count.0 == histogram.kind { zero_count.1 } else { Count::integer(0) };
        if histogram.kind == CountKind::Float {
            mem::swap(&mut histogram.negative.counts, negative_floats);
            mem::swap(&mut histogram.positive.counts, positive_floats);
        }
        let start_ms = if version == WriteVersion::V2 { start_ms } else { 0 };
        Ok(Sample { time_ms, start_ms, value: Value::Histogram(histogram) })
    }

    pub(super) fn release_large_buffers(&mut self) {
        for side in [&mut self.histogram.negative, &mut self.histogram.positive] {
            release_if_large(&mut side.spans);
            release_if_large(&mut side.counts);
        }
        release_if_large(&mut self.histogram.custom_bounds);
        release_if_large(&mut self.negative_floats);
        release_if_large(&mut self.positive_floats);
    }
}

/// A running count that goes negative wraps, and validation refuses it later.
fn add_deltas(field: &Field<'_>, counts: &mut Vec<Count>) -> Result<(), WireFault> {
    let mut running = counts.last().map_or(0, |count| count.as_integer());
    field.varints(|delta| {
        running = running.wrapping_add_signed(unzigzag(delta));
        push_bounded(counts, Count::integer(running));
    })?;
    check_length(field, counts)
}

fn add_doubles<T>(field: &Field<'_>, list: &mut Vec<T>, convert: impl Fn(f64) -> T) -> Result<(), WireFault> {
    field.doubles(|value| push_bounded(list, convert(value)))?;
    check_length(field, list)
}

fn add_span(field: &Field<'_>, spans: &mut Vec<Span>) -> Result<(), WireFault> {
    spans.push(span(field.bytes()?)?);
    check_length(field, spans)
}

/// Stops one past the bound, which is enough for [`check_length`] to fail.
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() <= MAX_BUCKETS as usize {
        list.push(item);
    }
}

fn check_length<T>(field: &Field<'_>, list: &[T]) -> Result<(), WireFault> {
    if list.len() > MAX_BUCKETS as usize { Err(field.fault(Cause::TooManyBuckets(MAX_BUCKETS))) } else { Ok(()) }
}

fn span(message: &[u8]) -> Result<Span, WireFault> {
    let mut span = Span { offset: 0, length: 0 };
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => span.offset = field.sint32()?,
            2 => span.length = field.uint32()?,
            _ => {}
        }
    }
    Ok(span)
}

fn hint(number: i32) -> ResetHint {
    match number {
        1 => ResetHint::Reset,
        2 => ResetHint::NoReset,
        3 => ResetHint::Gauge,
        _ => ResetHint::Unknown,
    }
}
