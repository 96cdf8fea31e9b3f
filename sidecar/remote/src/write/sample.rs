//! Float samples: 1 value, 2 timestamp and, in 2.0, 3 start timestamp.

use tenantstore_chunks::{Sample, Value};

use crate::WriteVersion;
use crate::protobuf::decode::{Fields, WireFault, split_varint};
use crate::protobuf::{FIXED64, VARINT, key};

const VALUE: u8 = key(1, FIXED64);
const TIME: u8 = key(2, VARINT);
const START: u8 = key(3, VARINT);

#[inline(always)]
pub(super) fn decode(message: &[u8], version: WriteVersion) -> Result<Sample<'static>, WireFault> {
    match canonical(message, version) {
        Some(sample) => Ok(sample),
        None => general(message, version),
    }
}

/// A sample whose fields are in order. Senders leave out a value of 0.
#[inline(always)]
pub(super) fn canonical(message: &[u8], version: WriteVersion) -> Option<Sample<'static>> {
    let (value, rest) = match message {
        [VALUE, rest @ ..] => rest.split_first_chunk().map(|(bytes, rest)| (f64::from_le_bytes(*bytes), rest))?,
        _ => (0.0, message),
    };
    let [TIME, rest @ ..] = rest else { return None };
    let (time_ms, rest) = split_timestamp(rest)?;
    let (start_ms, rest) = match rest {
        [START, rest @ ..] if version == WriteVersion::V2 => split_timestamp(rest)?,
        _ => (0, rest),
    };
    rest.is_empty().then_some(Sample { time_ms, start_ms, value: Value::Float(value) })
}

/// Every time from 1971 to 2109 is a varint of six bytes, which this decodes without a branch per byte.
#[inline(always)]
fn split_timestamp(bytes: &[u8]) -> Option<(i64, &[u8])> {
    if let [a, b, c, d, e, f, ref rest @ ..] = *bytes {
        let word = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]);
        if word & 0x8080_8080_8080 == 0x0080_8080_8080 {
            let pairs = word & 0x007f_007f_007f | (word & 0x7f00_7f00_7f00) >> 1;
            let time = pairs & 0x3fff | (pairs & 0x3fff_0000) >> 2 | (pairs & 0x3fff_0000_0000) >> 4;
            return Some((time.cast_signed(), rest));
        }
    }
    split_varint(bytes).map(|(time, rest)| (time.cast_signed(), rest))
}

#[inline(never)]
fn general(message: &[u8], version: WriteVersion) -> Result<Sample<'static>, WireFault> {
    let mut sample = Sample::float(0, 0.0);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => sample.value = Value::Float(field.double()?),
            2 => sample.time_ms = field.int64()?,
            3 if version == WriteVersion::V2 => sample.start_ms = field.int64()?,
            _ => {}
        }
    }
    Ok(sample)
}
