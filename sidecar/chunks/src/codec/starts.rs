//! Start timestamps, which encodings 4 to 6 write after each sample in the same way.
//!
//! They cost nothing while they stay the same. The chunk's flag byte says from which sample on they are written.

use super::bits::{BitReader, BitWriter};
use super::varbit;
use crate::error::ChunkFault;
use crate::varint;

/// In the flag byte: the first sample has a start timestamp.
const FIRST_HAS_START: u8 = 0x80;
/// The rest of the flag byte is the index from which every sample has a start field, or 0. The fields begin at the
/// largest index that fits at the latest, because a later change could not be announced.
const FIELDS_FROM: u8 = 0x7f;

/// What both directions know of start timestamps. The flag byte lies with the owner, where it needs no padding.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Starts {
    pub last_ms: i64,
    /// How long before the previous sample the latest start lies. A field holds the change of this.
    pub lead_ms: i64,
}

impl Starts {
    /// Writes the start of a chunk's first sample. Returns the flag byte too.
    pub fn put_first(writer: &mut BitWriter<'_>, time_ms: i64, start_ms: i64) -> (Self, u8) {
        if start_ms == 0 {
            return Default::default();
        }
        writer.put_varint(varint::zigzag(time_ms.wrapping_sub(start_ms)));
        (Self { last_ms: start_ms, lead_ms: 0 }, FIRST_HAS_START)
    }

    /// Writes the start of a later sample, which follows the one at `previous_ms`.
    #[inline]
    pub fn put(&mut self, writer: &mut BitWriter<'_>, flags: &mut u8, index: u16, previous_ms: i64, start_ms: i64) {
        if *flags & FIELDS_FROM == 0 {
            if start_ms == self.last_ms && index < FIELDS_FROM.into() {
                return;
            }
            *flags |= index as u8;
        }
        let lead_ms = previous_ms.wrapping_sub(start_ms);
        varbit::put_signed(writer, lead_ms.wrapping_sub(self.lead_ms));
        *self = Self { last_ms: start_ms, lead_ms };
    }

    /// The inverse of [`put_first`](Self::put_first).
    #[inline(always)]
    pub fn take_first(reader: &mut BitReader<'_>, flags: u8, time_ms: i64) -> Result<Self, ChunkFault> {
        if flags & FIRST_HAS_START == 0 {
            return Ok(Self::default());
        }
        Ok(Self { last_ms: time_ms.wrapping_sub(varint::unzigzag(reader.take_varint()?)), lead_ms: 0 })
    }

    /// The inverse of [`put`](Self::put).
    #[inline(always)]
    pub fn take(&mut self, reader: &mut BitReader<'_>, flags: u8, index: usize, previous_ms: i64) {
        if (1..=index).contains(&usize::from(flags & FIELDS_FROM)) {
            self.lead_ms = self.lead_ms.wrapping_add(varbit::take_signed(reader));
            self.last_ms = previous_ms.wrapping_sub(self.lead_ms);
        }
    }

    /// Whether an encoder can have `flags` after so many samples.
    pub fn flags_fit(flags: u8, samples: u16) -> bool {
        match flags & FIELDS_FROM {
            0 => samples <= FIELDS_FROM.into(),
            from => samples > from.into(),
        }
    }
}
