//! The three bytes before a histogram chunk's stream.
//!
//! Two bits of them are the header, which says how the first sample relates to the chunk before. They are the top bits
//! of the flag byte. Where start timestamps need that byte, they are the top bits of the sample count.

use crate::error::ChunkFault;
use crate::{Encoding, ResetHint};

pub(super) const FRONT_BYTES: usize = 3;
const HEADER_BITS: u8 = 0xc0;
/// By the value of the header's bits.
const HEADERS: [ResetHint; 4] = [ResetHint::Unknown, ResetHint::NoReset, ResetHint::Reset, ResetHint::Gauge];

/// What those bytes say, apart from the sample count.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Front {
    pub header: ResetHint,
    /// The flag byte, if the encoding has start timestamps.
    pub start_flags: Option<u8>,
}

fn header_at(has_starts: bool) -> usize {
    if has_starts { 0 } else { 2 }
}

impl Front {
    pub fn read(data: &[u8], has_starts: bool) -> Result<Self, ChunkFault> {
        let bytes: &[u8; FRONT_BYTES] = data.first_chunk().ok_or(ChunkFault::Truncated)?;
        let header = HEADERS[usize::from(bytes[header_at(has_starts)] >> 6)];
        Ok(Self { header, start_flags: has_starts.then_some(bytes[2]) })
    }

    /// The limit on a chunk's size keeps `samples` well within 14 bits.
    pub fn to_bytes(self, samples: u16) -> [u8; FRONT_BYTES] {
        let [high, low] = samples.to_be_bytes();
        let mut bytes = [high, low, self.start_flags.unwrap_or(0)];
        let header = HEADERS.iter().position(|header| *header == self.header).unwrap_or(0) as u8;
        bytes[header_at(self.start_flags.is_some())] |= header << 6;
        bytes
    }
}

/// Withdraws what the header of the counter chunk `data` says about the chunk before it.
pub(crate) fn forget_predecessor(encoding: Encoding, data: &mut [u8]) {
    if let Some(byte) = data.get_mut(header_at(encoding.has_starts()))
        && *byte & HEADER_BITS != HEADER_BITS
    {
        *byte &= !HEADER_BITS;
    }
}
