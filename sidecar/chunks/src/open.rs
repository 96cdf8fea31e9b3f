//! The chunk that a series is filling.

use crate::codec::{Point, histogram, xor, xor2};
use crate::varint::take_byte;
use crate::{DecodeError, Encoding, FloatEncoding, Sample, TimeRange, Value};

#[derive(Debug, Clone)]
enum Encoder {
    /// Inline, because nearly every series has one.
    Xor(xor::Encoder),
    Xor2(Box<xor2::Encoder>),
    Histogram(Box<histogram::Encoder>),
}

/// A chunk being filled. It is never empty.
///
/// Histograms must have passed [`Histogram::normalize`](crate::Histogram::normalize).
#[derive(Debug, Clone)]
pub struct OpenChunk(Encoder);

// There is one for each series in memory, inside an enum.
const _: () = assert!(size_of::<OpenChunk>() == 64 && size_of::<Result<OpenChunk, [u64; 2]>>() == 64);

/// Evaluates the same expression on whichever encoder a chunk has.
macro_rules! on_encoder {
    ($chunk:expr, $encoder:ident => $body:expr) => {
        match &$chunk.0 {
            Encoder::Xor($encoder) => $body,
            Encoder::Xor2($encoder) => $body,
            Encoder::Histogram($encoder) => $body,
        }
    };
}

impl OpenChunk {
    /// A chunk that holds `sample`, in an encoding with start timestamps if that has one. A histogram chunk's header
    /// records whether the counters were reset since `previous`, the series' chunk before it.
    pub fn start(sample: Sample<'_>, floats: FloatEncoding, previous: Option<&OpenChunk>) -> Self {
        let Sample { time_ms, start_ms, value } = sample;
        Self(match (value, floats) {
            (Value::Float(value), FloatEncoding::Xor) if start_ms == 0 => {
                let mut encoder = xor::Encoder::default();
                encoder.start(time_ms, value.to_bits());
                Encoder::Xor(encoder)
            }
            (Value::Float(value), _) => {
                let mut encoder = Box::<xor2::Encoder>::default();
                encoder.start(Point { time_ms, start_ms, bits: value.to_bits() });
                Encoder::Xor2(encoder)
            }
            (Value::Histogram(first), _) => {
                let previous = match previous {
                    Some(Self(Encoder::Histogram(previous))) => Some(&**previous),
                    _ => None,
                };
                let mut encoder = Box::<histogram::Encoder>::default();
                encoder.start(time_ms, start_ms, first, histogram::Encoder::header_for(first, previous));
                Encoder::Histogram(encoder)
            }
        })
    }

    /// Adds `sample`, and rewrites the chunk first if a histogram brings new buckets.
    ///
    /// Returns `false` and changes nothing if the sample needs a new chunk: it has another type, its counters were
    /// reset, its layout or its start timestamp does not fit, it is not later than the last, or the chunk has reached
    /// its size limit.
    #[inline]
    pub fn append(&mut self, sample: Sample<'_>) -> bool {
        let (Encoder::Xor(encoder), Value::Float(value)) = (&mut self.0, sample.value) else {
            return !self.is_oversize() && sample.time_ms > self.last_ms() && self.append_at_any_size(sample);
        };
        let fits = sample.start_ms == 0 && !encoder.is_oversize() && sample.time_ms > encoder.range().max_ms;
        if fits {
            encoder.append(sample.time_ms, value.to_bits());
        }
        fits
    }

    pub(crate) fn append_at_any_size(&mut self, Sample { time_ms, start_ms, value }: Sample<'_>) -> bool {
        match (&mut self.0, value) {
            (Encoder::Xor(encoder), Value::Float(value)) if start_ms == 0 => encoder.append(time_ms, value.to_bits()),
            (Encoder::Xor2(encoder), Value::Float(value)) => {
                encoder.append(Point { time_ms, start_ms, bits: value.to_bits() });
            }
            (Encoder::Histogram(encoder), Value::Histogram(next)) => return encoder.append(time_ms, start_ms, next),
            _ => return false,
        }
        true
    }

    /// Whether it takes no more samples: floats past 1,005 bytes, or histograms past 1,024 bytes and 10 samples, or
    /// past 128 KiB.
    #[inline]
    fn is_oversize(&self) -> bool {
        on_encoder!(self, encoder => encoder.is_oversize())
    }

    /// How it is encoded.
    #[inline]
    pub fn encoding(&self) -> Encoding {
        match &self.0 {
            Encoder::Xor(_) => Encoding::Xor,
            Encoder::Xor2(_) => Encoding::Xor2,
            Encoder::Histogram(encoder) => encoder.encoding(),
        }
    }

    /// The number of samples.
    #[inline]
    pub fn sample_count(&self) -> u16 {
        match &self.0 {
            Encoder::Xor(encoder) => encoder.samples,
            Encoder::Xor2(encoder) => encoder.samples(),
            Encoder::Histogram(encoder) => encoder.samples(),
        }
    }

    /// The number of bytes that [`write_to`](Self::write_to) appends.
    #[inline]
    pub fn byte_len(&self) -> usize {
        on_encoder!(self, encoder => encoder.byte_len())
    }

    /// The memory that it holds beyond its own size.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        on_encoder!(self, encoder => encoder.heap_bytes())
    }

    /// The memory outside itself that copying an XOR chunk reads, for a caller that fetches it ahead. Other encodings
    /// give none.
    #[inline]
    pub fn xor_memory(&self) -> &[u8] {
        if let Encoder::Xor(encoder) = &self.0 { encoder.full_words() } else { &[] }
    }

    /// The times of the first and the last sample.
    #[inline]
    pub fn range(&self) -> TimeRange {
        on_encoder!(self, encoder => encoder.range())
    }

    /// The time of the last sample.
    #[inline]
    pub fn last_ms(&self) -> i64 {
        self.range().max_ms
    }

    /// The last value with its exact bits, stale marker included. `None` for histograms.
    #[inline]
    pub fn last_float(&self) -> Option<f64> {
        match &self.0 {
            Encoder::Xor(encoder) => Some(f64::from_bits(encoder.last_value())),
            Encoder::Xor2(encoder) => Some(f64::from_bits(encoder.last_value())),
            Encoder::Histogram(_) => None,
        }
    }

    /// Appends the chunk's data as it stands.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        on_encoder!(self, encoder => encoder.write_to(out));
    }

    /// Appends a form that marks its own end, and from which appending can go on. The layout is in
    /// `docs/formats-samples.md`.
    pub fn save(&self, out: &mut Vec<u8>) {
        out.push(self.encoding() as u8);
        on_encoder!(self, encoder => encoder.save(out));
    }

    /// Reads what [`save`](Self::save) put at the front of `bytes`, and moves `bytes` past it. Float samples are
    /// copied and not decoded, so the caller's checksum must vouch for them.
    pub fn restore(bytes: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Self(match Encoding::try_from(take_byte(bytes)?)? {
            Encoding::Xor => Encoder::Xor(xor::Encoder::restore(bytes)?),
            Encoding::Xor2 => Encoder::Xor2(Box::new(xor2::Encoder::restore(bytes)?)),
            histograms => Encoder::Histogram(Box::new(histogram::Encoder::restore(histograms, bytes)?)),
        }))
    }
}
