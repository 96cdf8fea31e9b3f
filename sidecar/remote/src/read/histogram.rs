//! A native histogram in a sampled response. The message is the one of remote write 1.0.

use tenantstore_chunks::{Buckets, Count, CountKind, Histogram, ResetHint};

use crate::protobuf::encode::{
    put_double, put_double_always, put_header, put_uint, put_uint_always, put_varint, uint_len, varint_len, zigzag,
};

pub(super) fn put_fields(out: &mut Vec<u8>, time_ms: i64, histogram: &Histogram) {
    // The two counts are choices between an integer and a float field, so a count of 0 is written too.
    let put_count = |out: &mut Vec<u8>, integer_number, count: Count| match histogram.kind {
        CountKind::Integer => put_uint_always(out, integer_number, count.as_integer()),
        CountKind::Float => put_double_always(out, integer_number + 1, count.as_float()),
    };
    put_count(out, 1, histogram.count);
    put_double(out, 3, histogram.sum);
    put_uint(out, 4, zigzag(histogram.schema.into()));
    put_double(out, 5, histogram.zero_threshold);
    put_count(out, 6, histogram.zero_count);
    put_buckets(out, 8, histogram.kind, &histogram.negative);
    put_buckets(out, 11, histogram.kind, &histogram.positive);
    put_uint(out, 14, hint_number(histogram.hint).into());
    put_uint(out, 15, time_ms.cast_unsigned());
    put_doubles(out, 16, histogram.custom_bounds.iter().copied());
}

fn hint_number(hint: ResetHint) -> u8 {
    match hint {
        ResetHint::Unknown => 0,
        ResetHint::Reset => 1,
        ResetHint::NoReset => 2,
        ResetHint::Gauge => 3,
    }
}

/// One side takes three field numbers in a row: spans, integer deltas and float counts.
fn put_buckets(out: &mut Vec<u8>, spans_number: u32, kind: CountKind, buckets: &Buckets) {
    for span in &buckets.spans {
        let (offset, length) = (zigzag(span.offset.into()), span.length.into());
        put_header(out, spans_number, uint_len(offset) + uint_len(length));
        put_uint(out, 1, offset);
        put_uint(out, 2, length);
    }
    match kind {
        CountKind::Integer if buckets.counts.is_empty() => {}
        CountKind::Integer => {
            let deltas = buckets.counts.iter().scan(0, |previous, count| {
                let delta = count.as_integer().wrapping_sub(*previous);
                *previous = count.as_integer();
                Some(zigzag(delta.cast_signed()))
            });
            put_header(out, spans_number + 1, deltas.clone().map(varint_len).sum());
            deltas.for_each(|delta| put_varint(out, delta));
        }
        CountKind::Float => put_doubles(out, spans_number + 2, buckets.counts.iter().map(|count| count.as_float())),
    }
}

fn put_doubles(out: &mut Vec<u8>, number: u32, values: impl ExactSizeIterator<Item = f64>) {
    if values.len() > 0 {
        put_header(out, number, values.len() * size_of::<f64>());
        values.for_each(|value| out.extend_from_slice(&value.to_le_bytes()));
    }
}
