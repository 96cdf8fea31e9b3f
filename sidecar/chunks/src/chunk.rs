//! Encoded chunks and the names of their encodings.

use crate::codec::histogram;
use crate::error::ChunkFault;
use crate::{DecodeError, TimeRange};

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
}

impl TryFrom<u8> for Encoding {
    type Error = DecodeError;

    fn try_from(number: u8) -> Result<Self, DecodeError> {
        match number {
            1 => Ok(Self::Xor),
            2 => Ok(Self::Histogram),
            3 => Ok(Self::FloatHistogram),
            4 => Ok(Self::Xor2),
            _ => Err(ChunkFault::Encoding(number).into()),
        }
    }
}

/// A choice among the encodings of floats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum FloatEncoding {
    /// [`Encoding::Xor`], which drops start timestamps.
    #[default]
    Xor,
    /// [`Encoding::Xor2`], which keeps them.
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
        self.data.first_chunk().map_or(0, |count| u16::from_be_bytes(*count))
    }

    /// The heap that decoding it takes. For histograms that can be 200 times its data.
    #[inline]
    pub fn decoder_bytes(&self) -> usize {
        if self.holds_floats() { 0 } else { histogram::decoder_bytes(self.data) }
    }

    #[inline]
    pub(crate) fn holds_floats(&self) -> bool {
        match self.encoding {
            Encoding::Xor | Encoding::Xor2 => true,
            Encoding::Histogram | Encoding::FloatHistogram => false,
        }
    }
}
