//! Encoded chunks and the names of their encodings.

use crate::codec::histogram;
use crate::error::ChunkFault;
use crate::{CountKind, DecodeError, TimeRange};

/// How a stored chunk is encoded, with the byte that says so in a file. Remote read has a type of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Encoding {
    /// Floats. Every reader knows it.
    Xor = 1,
    /// Histograms with integer counts.
    Histogram = 2,
    /// Histograms with float counts.
    FloatHistogram = 3,
    /// Floats with start timestamps. Prometheus reads it from 3.11.
    Xor2 = 4,
    /// Integer histograms with start timestamps. Prometheus reads it from 3.14.
    HistogramSt = 5,
    /// Float histograms with start timestamps. Prometheus reads it from 3.14.
    FloatHistogramSt = 6,
    /// Floats in columns. Only this program reads it.
    DenseFloats = 64,
    /// Histograms of either kind in columns. Only this program reads it.
    DenseHistograms = 65,
}

impl Encoding {
    /// Whether it holds floats, and not histograms.
    #[inline]
    pub fn holds_floats(self) -> bool {
        matches!(self, Self::Xor | Self::Xor2 | Self::DenseFloats)
    }

    /// The time of the first sample in a chunk's `data`, if this encoding has it at a fixed place.
    #[inline]
    pub fn first_ms(self, data: &[u8]) -> Option<i64> {
        let front_bytes = match self {
            Self::Xor => 2,
            Self::Xor2 => 3,
            _ => return None,
        };
        crate::varint::take_signed(&mut data.get(front_bytes..)?).ok()
    }

    /// Whether it is none of Prometheus's.
    #[inline]
    pub fn is_dense(self) -> bool {
        matches!(self, Self::DenseFloats | Self::DenseHistograms)
    }

    /// The encoding with this number, which may be dense. `try_from` knows only those of Prometheus.
    #[inline]
    pub fn stored(number: u8) -> Result<Self, DecodeError> {
        let dense = [Self::DenseFloats, Self::DenseHistograms].into_iter().find(|&dense| dense as u8 == number);
        dense.map_or_else(|| number.try_into(), Ok)
    }

    /// The kind of its histograms, where the encoding decides that.
    #[inline]
    pub(crate) fn count_kind(self) -> Option<CountKind> {
        match self {
            Self::Xor | Self::Xor2 | Self::DenseFloats | Self::DenseHistograms => None,
            Self::Histogram | Self::HistogramSt => Some(CountKind::Integer),
            Self::FloatHistogram | Self::FloatHistogramSt => Some(CountKind::Float),
        }
    }

    /// Whether it can hold start timestamps.
    #[inline]
    pub(crate) fn has_starts(self) -> bool {
        !EncodingSet::Basic.contains(self)
    }
}

impl TryFrom<u8> for Encoding {
    type Error = DecodeError;

    fn try_from(number: u8) -> Result<Self, DecodeError> {
        match number {
            1 => Ok(Self::Xor),
            2 => Ok(Self::Histogram),
            3 => Ok(Self::FloatHistogram),
            4 => Ok(Self::Xor2),
            5 => Ok(Self::HistogramSt),
            6 => Ok(Self::FloatHistogramSt),
            _ => Err(ChunkFault::Encoding(number).into()),
        }
    }
}

/// The encodings that a reader knows. Samples lose their start timestamps where none of them can hold those.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum EncodingSet {
    /// Those without start timestamps, which every reader knows.
    Basic,
    /// Those and XOR2, so floats keep their start timestamps.
    WithXor2,
    /// Every encoding of Prometheus, so nothing is lost.
    #[default]
    All,
    /// Those and the dense ones, so no chunk is converted.
    Stored,
}

impl EncodingSet {
    /// Whether it has `encoding`.
    #[inline]
    pub fn contains(self, encoding: Encoding) -> bool {
        match encoding {
            Encoding::Xor | Encoding::Histogram | Encoding::FloatHistogram => true,
            Encoding::Xor2 => self != Self::Basic,
            Encoding::HistogramSt | Encoding::FloatHistogramSt => matches!(self, Self::All | Self::Stored),
            Encoding::DenseFloats | Encoding::DenseHistograms => self == Self::Stored,
        }
    }
}

/// The encoding of an open chunk whose first float has no start timestamp. With one, it is always XOR2.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum FloatEncoding {
    /// [`Encoding::Xor`].
    #[default]
    Xor,
    /// [`Encoding::Xor2`].
    Xor2,
}

/// An encoded chunk whose bytes lie elsewhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ChunkView<'a> {
    /// How `data` is encoded.
    pub encoding: Encoding,
    /// The times of the first and the last sample. Decoding fails on a sample outside it.
    pub range: TimeRange,
    /// The data, without the length, encoding byte and checksum that frame it in a file.
    pub data: &'a [u8],
}

impl ChunkView<'_> {
    /// The number of samples that the chunk's header states, or 0 if it has no header.
    #[inline]
    pub fn sample_count(&self) -> u16 {
        let count = self.data.first_chunk().map_or(0, |count| u16::from_be_bytes(*count));
        // These keep their header in the top two bits.
        if matches!(self.encoding, Encoding::HistogramSt | Encoding::FloatHistogramSt) { count & 0x3fff } else { count }
    }

    /// The heap that decoding it takes. For histograms that can be 200 times its data.
    #[inline]
    pub fn decoder_bytes(&self) -> usize {
        if self.encoding.is_dense() {
            let numbers = usize::from(self.sample_count()) * (1 + self.dense_width());
            // The lists of the layout double as they grow, and the bounds pass through one more.
            return numbers * size_of::<u64>() + 3 * self.dense_layout_bytes();
        }
        self.histogram_bytes()
    }

    /// About the heap of one of its samples.
    #[inline]
    pub(crate) fn histogram_bytes(&self) -> usize {
        match self.encoding {
            Encoding::Xor | Encoding::Xor2 | Encoding::DenseFloats => 0,
            Encoding::DenseHistograms => self.dense_width() * size_of::<u64>() + self.dense_layout_bytes(),
            _ => histogram::decoder_bytes(self.data),
        }
    }

    /// About its size in one of Prometheus's encodings, which a reader may want.
    #[inline]
    pub fn converted_bytes(&self) -> usize {
        if !self.encoding.is_dense() {
            return self.data.len();
        }
        // Each of Prometheus's chunks states the layout again, and may have as few as ten histograms.
        let samples = usize::from(self.sample_count());
        self.data.len().max(2 * samples * self.dense_width() + samples.div_ceil(10) * self.dense_layout_bytes())
    }

    #[inline]
    pub(crate) fn holds_floats(&self) -> bool {
        self.encoding.holds_floats()
    }
}
