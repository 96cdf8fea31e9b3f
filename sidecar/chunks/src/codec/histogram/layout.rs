//! The layout at the front of a histogram chunk's stream.

use super::BUCKET_BYTES;
use crate::codec::bits::{BitReader, BitWriter};
use crate::codec::varbit::{put_signed, put_unsigned, take_signed, take_unsigned};
use crate::error::ChunkFault;
use crate::histogram::{CUSTOM_SCHEMA, EXPONENTIAL_SCHEMAS};
use crate::varint::narrow;
use crate::{Histogram, Span};

/// A threshold that is a power of two from 2^-243 to 2^10 is one byte: its IEEE 754 exponent field less this.
const THRESHOLD_BIAS: u64 = 779;
/// The byte before any other threshold but zero.
const RAW_THRESHOLD: u64 = 255;
const FRACTION_BITS: u32 = 52;
/// The largest custom bound, in thousandths, that has a short form.
const MAX_SHORT_BOUND: f64 = 33_554_430.0;

pub(super) fn put(writer: &mut BitWriter<'_>, layout: &Histogram) {
    let threshold = layout.zero_threshold.to_bits();
    let short = (threshold >> FRACTION_BITS).wrapping_sub(THRESHOLD_BIAS);
    if layout.zero_threshold == 0.0 {
        writer.put(0, 8);
    } else if threshold.trailing_zeros() >= FRACTION_BITS && (1..RAW_THRESHOLD).contains(&short) {
        writer.put(short, 8);
    } else {
        writer.put(RAW_THRESHOLD, 8);
        writer.put(threshold, 64);
    }
    put_signed(writer, layout.schema.into());
    for spans in [&layout.positive.spans, &layout.negative.spans] {
        put_unsigned(writer, spans.len() as u64);
        for span in spans {
            put_unsigned(writer, span.length.into());
            put_signed(writer, span.offset.into());
        }
    }
    if layout.schema == CUSTOM_SCHEMA {
        put_unsigned(writer, layout.custom_bounds.len() as u64);
        for &bound in &layout.custom_bounds {
            let thousandths = bound * 1000.0;
            if (0.0..=MAX_SHORT_BOUND).contains(&thousandths) && thousandths.round() / 1000.0 == bound {
                put_unsigned(writer, thousandths.round() as u64 + 1);
            } else {
                put_unsigned(writer, 0);
                writer.put(bound.to_bits(), 64);
            }
        }
    }
}

/// Reads a layout into the cleared `layout`. Every list, and the buckets that the spans call for, must fit in the
/// rest of the chunk at a bit an item, which bounds what they allocate.
pub(super) fn take(reader: &mut BitReader<'_>, layout: &mut Histogram) -> Result<(), ChunkFault> {
    layout.zero_threshold = f64::from_bits(match reader.take(8) {
        0 => 0,
        RAW_THRESHOLD => reader.take(64),
        short => (short + THRESHOLD_BIAS) << FRACTION_BITS,
    });
    let schema = take_signed(reader);
    let is_known = |schema: &i32| *schema == CUSTOM_SCHEMA || EXPONENTIAL_SCHEMAS.contains(schema);
    layout.schema = schema.try_into().ok().filter(is_known).ok_or(ChunkFault::Schema(schema))?;
    for side in [&mut layout.positive, &mut layout.negative] {
        for _ in 0..take_length(reader)? {
            side.spans.push(Span { length: narrow(take_unsigned(reader))?, offset: narrow(take_signed(reader))? });
        }
        if side.backward_span().is_some() {
            return Err(ChunkFault::Spans);
        }
    }
    if layout.schema == CUSTOM_SCHEMA {
        for _ in 0..take_length(reader)? {
            layout.custom_bounds.push(match take_unsigned(reader) {
                0 => f64::from_bits(reader.take(64)),
                short => (short - 1) as f64 / 1000.0,
            });
        }
    }
    reader.require(layout.positive.spanned().saturating_add(layout.negative.spanned()))
}

/// The heap that the layout at the front of `stream` and its buckets take once they are read. Like [`take`], it believes
/// no more items than the stream has bits.
pub(super) fn state_bytes(stream: &[u8]) -> usize {
    let (mut reader, most_items) = (BitReader::new(stream, 0), stream.len() as u64 * 8);
    if reader.take(8) == RAW_THRESHOLD {
        reader.take(64);
    }
    let has_bounds = take_signed(&mut reader) == i64::from(CUSTOM_SCHEMA);
    let (mut listed, mut buckets) = (0, 0u64);
    for _side in 0..2 {
        let spans = take_length(&mut reader).unwrap_or(0);
        listed += spans;
        for _ in 0..spans {
            buckets = buckets.saturating_add(take_unsigned(&mut reader));
            take_signed(&mut reader);
        }
    }
    if has_bounds {
        listed += take_length(&mut reader).unwrap_or(0);
    }
    // A span is as large as a bound, and their lists double as they grow.
    listed as usize * 2 * size_of::<Span>() + buckets.min(most_items) as usize * BUCKET_BYTES
}

fn take_length(reader: &mut BitReader<'_>) -> Result<u64, ChunkFault> {
    let length = take_unsigned(reader);
    reader.require(length).map(|()| length)
}
