//! Samples of any series and type in two flat buffers.

use super::SeriesId;
use crate::codec::{Malformed, Put, RecordReader};
use tenantstore_chunks::{Histogram, Sample, Value};

/// A sample's value as lists hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SampleValue<'a> {
    /// The bits of a float.
    Float(u64),
    /// What [`Histogram::write_to`] wrote for a valid histogram.
    Histogram(&'a [u8]),
}

impl SampleValue<'_> {
    /// Zero for a float.
    pub(crate) fn histogram_bytes(self) -> usize {
        if let Self::Histogram(bytes) = self { bytes.len() } else { 0 }
    }

    /// The value as chunks take it. A histogram is decoded into `scratch`.
    #[inline]
    pub(crate) fn unpack(self, scratch: &mut Histogram) -> Value<'_> {
        match self {
            Self::Float(bits) => Value::Float(f64::from_bits(bits)),
            Self::Histogram(mut bytes) => {
                scratch.read_from(&mut bytes).expect("a histogram is checked before it enters a list");
                Value::Histogram(scratch)
            }
        }
    }

    /// Takes a histogram from bytes that were read from disk.
    pub(crate) fn checked_histogram<'a>(bytes: &'a [u8], scratch: &mut Histogram) -> Result<&'a [u8], Malformed> {
        let mut rest = RecordReader(bytes);
        scratch.read_from(&mut rest.0)?;
        let schema = scratch.schema;
        if scratch.normalize().is_err() || scratch.schema != schema {
            return Err(Malformed::Record("a histogram is invalid"));
        }
        rest.finish().map(|()| bytes)
    }
}

/// One sample of a [`SampleList`]. `S` names its series.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ListedSample<S> {
    pub(crate) series: S,
    /// Whether it was accepted out of order.
    pub(crate) late: bool,
    is_histogram: bool,
    pub(crate) time_ms: i64,
    pub(crate) start_ms: i64,
    /// A float's bits, or a histogram's offset and length in the list's second buffer, 32 bits each.
    value: u64,
}

const _: () = assert!(size_of::<ListedSample<SeriesId>>() == 32);

/// Whoever fills a list keeps its histograms under 4 GiB.
#[derive(Debug, Clone)]
pub(crate) struct SampleList<S> {
    samples: Vec<ListedSample<S>>,
    histograms: Vec<u8>,
}

impl<S> Default for SampleList<S> {
    fn default() -> Self {
        Self { samples: Vec::new(), histograms: Vec::new() }
    }
}

impl<S: Copy> SampleList<S> {
    pub(crate) fn clear(&mut self) {
        self.samples.clear();
        self.histograms.clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.samples.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&self.samples[..]) + self.histograms.len()
    }

    /// With the space to grow.
    pub(crate) fn allocated_bytes(&self) -> usize {
        self.samples.capacity() * size_of::<ListedSample<S>>() + self.histograms.capacity()
    }

    pub(crate) fn histogram_bytes(&self) -> usize {
        self.histograms.len()
    }

    #[inline]
    pub(crate) fn samples(&self) -> &[ListedSample<S>] {
        &self.samples
    }

    #[inline]
    pub(crate) fn value(&self, sample: &ListedSample<S>) -> SampleValue<'_> {
        if sample.is_histogram {
            SampleValue::Histogram(&self.histograms[(sample.value >> 32) as usize..][..sample.value as u32 as usize])
        } else {
            SampleValue::Float(sample.value)
        }
    }

    #[inline]
    pub(crate) fn unpack<'h>(&self, sample: &ListedSample<S>, scratch: &'h mut Histogram) -> Sample<'h> {
        Sample { time_ms: sample.time_ms, start_ms: sample.start_ms, value: self.value(sample).unpack(scratch) }
    }

    #[inline]
    pub(crate) fn push(&mut self, series: S, late: bool, time_ms: i64, start_ms: i64, value: SampleValue<'_>) {
        let (is_histogram, value) = match value {
            SampleValue::Float(bits) => (false, bits),
            SampleValue::Histogram(bytes) => {
                let offset = self.histograms.len() as u64;
                self.histograms.extend_from_slice(bytes);
                (true, offset << 32 | bytes.len() as u64)
            }
        };
        self.samples.push(ListedSample { series, late, is_histogram, time_ms, start_ms, value });
    }

    /// Moves the last sample to `position`.
    pub(crate) fn move_last_to(&mut self, position: usize) {
        self.samples[position..].rotate_right(1);
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&ListedSample<S>) -> bool) {
        self.samples.retain(keep);
    }
}

/// The low bits of a sample's tag: how many leading bytes of a float follow, or this.
const HISTOGRAM: u8 = 9;
const VALUE_MASK: u8 = 0x0f;
const LATE: u8 = 0x10;
const HAS_START: u8 = 0x20;
const NEW_TIME: u8 = 0x40;

impl SampleList<SeriesId> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_count(self.len());
        let (mut series, mut time_ms) = (0, 0);
        for sample in &self.samples {
            // Counters and round numbers end in zero bytes, which are left out.
            let float_bytes = 8 - sample.value.trailing_zeros() as u8 / 8;
            let flag = |set: bool, flag: u8| if set { flag } else { 0 };
            out.push(
                if sample.is_histogram { HISTOGRAM } else { float_bytes }
                    | flag(sample.late, LATE)
                    | flag(sample.start_ms != 0, HAS_START)
                    | flag(sample.time_ms != time_ms, NEW_TIME),
            );
            out.put_varint(i64::from(sample.series.0) - i64::from(series));
            if sample.time_ms != time_ms {
                out.put_varint(sample.time_ms.wrapping_sub(time_ms));
            }
            if sample.start_ms != 0 {
                out.put_varint(sample.time_ms.wrapping_sub(sample.start_ms));
            }
            match self.value(sample) {
                SampleValue::Float(bits) => {
                    let end = out.len() + usize::from(float_bytes);
                    out.extend_from_slice(&bits.to_be_bytes());
                    out.truncate(end);
                }
                SampleValue::Histogram(bytes) => out.put_bytes(bytes),
            }
            (series, time_ms) = (sample.series.0, sample.time_ms);
        }
    }

    /// Replaces the contents.
    pub(crate) fn decode(&mut self, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        self.clear();
        let (mut series, mut time_ms, mut scratch) = (0u32, 0i64, Histogram::default());
        for _ in 0..cursor.count()? {
            let tag = cursor.byte()?;
            series = series.wrapping_add(cursor.varint()? as u32);
            if tag & NEW_TIME != 0 {
                time_ms = time_ms.wrapping_add(cursor.varint()?);
            }
            let start_ms = if tag & HAS_START != 0 { time_ms.wrapping_sub(cursor.varint()?) } else { 0 };
            let value = match tag & VALUE_MASK {
                length @ 0..=8 => {
                    // A whole word is read without a branch on the length, which no processor can predict.
                    let (word, bytes) = (cursor.0.first_chunk().copied(), cursor.take(length.into())?);
                    let word = word.unwrap_or_else(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
                    SampleValue::Float(u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * u32::from(length)))
                }
                HISTOGRAM => SampleValue::Histogram(SampleValue::checked_histogram(cursor.bytes()?, &mut scratch)?),
                _ => return Err(Malformed::Record("a sample has an unknown type")),
            };
            self.push(SeriesId(series), tag & LATE != 0, time_ms, start_ms, value);
        }
        Ok(())
    }
}
