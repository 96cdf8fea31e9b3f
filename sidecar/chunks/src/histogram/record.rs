//! A histogram on its own, as the log stores it. The layout is in `docs/formats-samples.md`.

use super::{Buckets, Count, CountKind, Histogram, ResetHint, Span};
use crate::DecodeError;
use crate::error::ChunkFault;
use crate::varint::{narrow, put_signed, put_unsigned, take_array, take_byte, take_length, take_signed, take_unsigned};

const FLOAT_FLAG: u8 = 0b100;
/// By their numbers.
const HINTS: [ResetHint; 4] = [ResetHint::Unknown, ResetHint::Reset, ResetHint::NoReset, ResetHint::Gauge];

/// Round floats end in zero bytes, which a varint drops once they come first.
fn put_float(out: &mut Vec<u8>, value: f64) {
    put_unsigned(out, value.to_bits().swap_bytes());
}

fn take_float(bytes: &mut &[u8]) -> Result<f64, ChunkFault> {
    Ok(f64::from_bits(take_unsigned(bytes)?.swap_bytes()))
}

fn put_count(out: &mut Vec<u8>, kind: CountKind, count: Count) {
    match kind {
        CountKind::Integer => put_unsigned(out, count.0),
        CountKind::Float => put_float(out, count.as_float()),
    }
}

fn take_count(bytes: &mut &[u8], kind: CountKind) -> Result<Count, ChunkFault> {
    match kind {
        CountKind::Integer => take_unsigned(bytes).map(Count),
        CountKind::Float => take_float(bytes).map(Count::float),
    }
}

fn put_side(out: &mut Vec<u8>, kind: CountKind, side: &Buckets) {
    put_unsigned(out, side.spans.len() as u64);
    for span in &side.spans {
        put_signed(out, span.offset.into());
        put_unsigned(out, span.length.into());
    }
    put_unsigned(out, side.counts.len() as u64);
    side.counts.iter().for_each(|count| put_count(out, kind, *count));
}

fn take_side(bytes: &mut &[u8], kind: CountKind, side: &mut Buckets) -> Result<(), ChunkFault> {
    for _ in 0..take_length(bytes)? {
        side.spans.push(Span { offset: narrow(take_signed(bytes)?)?, length: narrow(take_unsigned(bytes)?)? });
    }
    for _ in 0..take_length(bytes)? {
        side.counts.push(take_count(bytes, kind)?);
    }
    if side.spanned() == side.counts.len() as u64 && side.backward_span().is_none() {
        Ok(())
    } else {
        Err(ChunkFault::Spans)
    }
}

impl Histogram {
    /// Appends a compact form that keeps every bit and marks its own end.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        out.push(self.hint as u8 | if self.kind == CountKind::Float { FLOAT_FLAG } else { 0 });
        put_signed(out, self.schema.into());
        put_float(out, self.zero_threshold);
        put_count(out, self.kind, self.zero_count);
        put_count(out, self.kind, self.count);
        out.extend_from_slice(&self.sum.to_le_bytes());
        put_side(out, self.kind, &self.positive);
        put_side(out, self.kind, &self.negative);
        put_unsigned(out, self.custom_bounds.len() as u64);
        self.custom_bounds.iter().for_each(|bound| put_float(out, *bound));
    }

    /// Becomes the histogram that [`write_to`](Self::write_to) put at the front of `bytes`, and moves `bytes` past it.
    /// Spans that do not match their counts are an error. After an error the contents are unspecified.
    pub fn read_from(&mut self, bytes: &mut &[u8]) -> Result<(), DecodeError> {
        self.clear();
        let flags = take_byte(bytes)?;
        self.kind = if flags & FLOAT_FLAG == 0 { CountKind::Integer } else { CountKind::Float };
        self.hint = *HINTS.get(usize::from(flags & !FLOAT_FLAG)).ok_or(ChunkFault::Flags)?;
        self.schema = narrow(take_signed(bytes)?)?;
        self.zero_threshold = take_float(bytes)?;
        self.zero_count = take_count(bytes, self.kind)?;
        self.count = take_count(bytes, self.kind)?;
        self.sum = f64::from_le_bytes(take_array(bytes)?);
        take_side(bytes, self.kind, &mut self.positive)?;
        take_side(bytes, self.kind, &mut self.negative)?;
        for _ in 0..take_length(bytes)? {
            self.custom_bounds.push(take_float(bytes)?);
        }
        Ok(())
    }
}
