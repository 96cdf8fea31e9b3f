//! A float as the bits in which it differs from the one before.

use super::bits::{BitReader, BitWriter};
use crate::error::ChunkFault;

/// Control bits and their number.
pub(super) type Code = (u64, u32);

/// The zeros on each side of the bits that changed. A change that fits is written without naming them again.
/// A chunk starts with no window.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct BitWindow {
    leading: u8,
    trailing: u8,
    is_set: bool,
}

impl BitWindow {
    fn new(leading: u32, width: u32) -> Result<Self, ChunkFault> {
        let trailing = 64_u32.checked_sub(leading + width).ok_or(ChunkFault::BitWindow)?;
        Ok(Self { leading: leading as u8, trailing: trailing as u8, is_set: true })
    }

    #[inline(always)]
    fn width(self) -> u32 {
        64 - u32::from(self.leading) - u32::from(self.trailing)
    }

    /// Writes a `change` that is not zero: after `kept` if it fits the window, else after `moved` and a new window.
    #[inline(always)]
    pub fn put_change(&mut self, writer: &mut BitWriter<'_>, change: u64, kept: Code, moved: Code) {
        let (leading, trailing) = (change.leading_zeros().min(31) as u8, change.trailing_zeros() as u8);
        let (code, code_width) = if self.is_set && leading >= self.leading && trailing >= self.trailing {
            kept
        } else {
            *self = Self { leading, trailing, is_set: true };
            (moved.0 << 11 | u64::from(leading) << 6 | u64::from(self.width() % 64), moved.1 + 11)
        };
        writer.put(code, code_width);
        writer.put(change >> self.trailing, self.width());
    }

    /// Reads a change, after a new window if it has `moved`. With no window yet all 64 bits follow, which Prometheus
    /// writes when it resumes a chunk.
    #[inline(always)]
    pub fn take_change(&mut self, reader: &mut BitReader<'_>, moved: bool) -> Result<u64, ChunkFault> {
        if moved {
            let fields = reader.take(11) as u32;
            *self = Self::new(fields >> 6, (fields + 63) % 64 + 1)?;
        }
        Ok(reader.take(self.width()) << self.trailing)
    }

    /// Writes `prefix`, then any `change` in the code that XOR and histogram chunks share.
    #[inline(always)]
    pub fn put(&mut self, writer: &mut BitWriter<'_>, (prefix, width): Code, change: u64) {
        if change == 0 {
            writer.put(prefix << 1, width + 1);
        } else {
            self.put_change(writer, change, (prefix << 2 | 0b10, width + 2), (prefix << 2 | 0b11, width + 2));
        }
    }

    /// Reads the change that [`put`](Self::put) wrote.
    #[inline(always)]
    pub fn take(&mut self, reader: &mut BitReader<'_>) -> Result<u64, ChunkFault> {
        let word = reader.peek();
        if word >> 63 == 0 {
            reader.skip(1);
            return Ok(0);
        }
        reader.skip(2);
        self.take_change(reader, word >> 62 == 0b11)
    }

    /// Reads a zero bit and then what [`take`](Self::take) would, with one look at the stream. That covers a sample that
    /// keeps its step and its window. For any other it reads nothing.
    #[inline(always)]
    pub fn take_usual(self, reader: &mut BitReader<'_>) -> Option<u64> {
        let (word, width) = (reader.peek(), self.width());
        if word >> 62 == 0 {
            reader.skip(2);
            Some(0)
        } else if word >> 61 == 0b010 && 3 + width <= BitReader::PEEKED {
            reader.skip(3 + width);
            Some(word << 3 >> (64 - width) << self.trailing)
        } else {
            None
        }
    }

    pub fn to_bytes(self) -> [u8; 2] {
        if self.is_set { [self.leading, self.width() as u8] } else { [0, 0] }
    }

    pub fn from_bytes(bytes: [u8; 2]) -> Result<Self, ChunkFault> {
        match bytes {
            [0, 0] => Ok(Self::default()),
            [leading @ 0..32, width @ 1..=64] => Self::new(leading.into(), width.into()),
            _ => Err(ChunkFault::BitWindow),
        }
    }
}
