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
}

impl Encoding {
    /// Whether it holds floats, and not histograms.
    #[inline]
    pub fn holds_floats(self) -> bool {
        self.count_kind().is_none()
    }

    /// The kind of its histograms.
    #[inline]
    pub(crate) fn count_kind(self) -> Option<CountKind> {
        match self {
            Self::Xor | Self::Xor2 => None,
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
    /// Every encoding, so nothing is lost.
    #[default]
    All,
}

impl EncodingSet {
    /// Whether it has `encoding`.
    #[inline]
    pub fn contains(self, encoding: Encoding) -> bool {
        match encoding {
            Encoding::Xor | Encoding::Histogram | Encoding::FloatHistogram => true,
            Encoding::Xor2 => self != Self::Basic,
            Encoding::HistogramSt | Encoding::FloatHistogramSt => self == Self::All,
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
        if self.holds_floats() { 0 } else { histogram::decoder_bytes(self.data) }
    }

    #[inline]
    pub(crate) fn holds_floats(&self) -> bool {
        self.encoding.holds_floats()
    }
}
