//! XOR2 chunks: one control code for time and value together, a short code for the stale marker, and start timestamps.

use super::bits::{BitReader, BitWriter, low_bits};
use super::starts::Starts;
use super::window::BitWindow;
use super::{FULL_FLOAT_BYTES, Point, xor};
use crate::error::ChunkFault;
use crate::varint::{self, take_array, take_signed};
use crate::{STALE_NAN_BITS, TimeRange};

/// Fills an XOR2 chunk.
#[derive(Debug, Clone, Default)]
pub(crate) struct Encoder {
    /// Its base is never the stale marker.
    core: xor::Encoder,
    starts: Starts,
    flags: u8,
    last_is_stale: bool,
}

impl Encoder {
    /// Starts a chunk in the memory of the last one.
    pub fn start(&mut self, Point { time_ms, start_ms, bits }: Point) {
        self.core.start(time_ms, bits);
        self.last_is_stale = bits == STALE_NAN_BITS;
        if self.last_is_stale {
            self.core.base = 0;
        }
        let mut writer = self.core.stream.writer(self.core.len.into());
        (self.starts, self.flags) = Starts::put_first(&mut writer, time_ms, start_ms);
        self.core.len = writer.len as u16;
    }

    pub fn append(&mut self, Point { time_ms, start_ms, bits }: Point) {
        let core = &mut self.core;
        let mut writer = core.stream.writer(core.len.into());
        let previous_ms = core.pace.last_ms;
        let step_change = core.pace.reach(time_ms);
        self.last_is_stale = bits == STALE_NAN_BITS;
        let change = (!self.last_is_stale).then_some(bits ^ core.base);
        core.base ^= change.unwrap_or(0);

        if core.samples == 1 {
            writer.put_varint(step_change as u64);
            put_value(&mut writer, &mut core.window, change);
        } else if step_change != 0 {
            put_time(&mut writer, step_change);
            put_value(&mut writer, &mut core.window, change);
        } else {
            match change {
                Some(0) => writer.put(0, 1),
                Some(change) => core.window.put_change(&mut writer, change, (0b100, 3), (0b101, 3)),
                None => writer.put(0b11111, 5),
            }
        }

        self.starts.put(&mut writer, &mut self.flags, core.samples, previous_ms, start_ms);
        core.len = writer.len as u16;
        core.samples += 1;
    }

    pub fn samples(&self) -> u16 {
        self.core.samples
    }

    /// With its own box.
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.core.heap_bytes()
    }

    pub fn byte_len(&self) -> usize {
        self.core.byte_len() + 1
    }

    pub fn is_oversize(&self) -> bool {
        self.byte_len() > FULL_FLOAT_BYTES
    }

    pub fn range(&self) -> TimeRange {
        self.core.range()
    }

    pub fn last_value(&self) -> u64 {
        if self.last_is_stale { STALE_NAN_BITS } else { self.core.base }
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.core.samples.to_be_bytes());
        out.push(self.flags);
        self.core.stream.write_to(self.core.len.into(), out);
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        self.core.save(out);
        out.extend_from_slice(&[self.flags, self.last_is_stale.into()]);
        varint::put_signed(out, self.starts.last_ms);
        varint::put_signed(out, self.starts.lead_ms);
    }

    pub fn restore(bytes: &mut &[u8]) -> Result<Self, ChunkFault> {
        let core = xor::Encoder::restore(bytes)?;
        let [flags, stale] = take_array(bytes)?;
        if stale > 1 || !Starts::flags_fit(flags, core.samples) {
            return Err(ChunkFault::SavedState);
        }
        let starts = Starts { last_ms: take_signed(bytes)?, lead_ms: take_signed(bytes)? };
        Ok(Self { core, starts, flags, last_is_stale: stale == 1 })
    }
}

/// Unlike every other signed field, these are plain two's complement.
#[inline]
fn put_time(writer: &mut BitWriter<'_>, change: i64) {
    match change {
        -0x1000..0x1000 => writer.put(0b110 << 13 | low_bits(change, 13), 16),
        -0x8_0000..0x8_0000 => writer.put(0b1110 << 20 | low_bits(change, 20), 24),
        _ => {
            writer.put(0b11110, 5);
            writer.put(change as u64, 64);
        }
    }
}

/// Writes the value that follows a time field. `None` is the stale marker.
#[inline]
fn put_value(writer: &mut BitWriter<'_>, window: &mut BitWindow, change: Option<u64>) {
    match change {
        Some(0) => writer.put(0, 1),
        Some(change) => window.put_change(writer, change, (0b10, 2), (0b110, 3)),
        None => writer.put(0b111, 3),
    }
}

#[inline(always)]
fn take_value(reader: &mut BitReader<'_>, window: &mut BitWindow) -> Result<Option<u64>, ChunkFault> {
    match reader.take_ones(3) {
        0 => Ok(Some(0)),
        3 => Ok(None),
        ones => window.take_change(reader, ones == 2).map(Some),
    }
}

/// Reads a sample from the third on: the change of its step, and that of its value.
#[inline(always)]
fn take_joint(reader: &mut BitReader<'_>, window: &mut BitWindow) -> Result<(i64, Option<u64>), ChunkFault> {
    let width = match reader.take_ones(5) {
        0 => return Ok((0, Some(0))),
        1 => {
            let moved = reader.take(1) == 1;
            return Ok((0, Some(window.take_change(reader, moved)?)));
        }
        2 => 13,
        3 => 20,
        4 => 64,
        _ => return Ok((0, None)),
    };
    let step_change = (reader.take(width) << (64 - width)) as i64 >> (64 - width);
    Ok((step_change, take_value(reader, window)?))
}

/// A place in an XOR2 chunk.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Decoder {
    core: xor::Decoder,
    starts: Starts,
}

impl Decoder {
    /// Fills `points` with the next samples of the chunk `data`.
    pub fn read(&mut self, data: &[u8], points: &mut [Point]) -> Result<(), ChunkFault> {
        let &[_, _, flags, ref stream @ ..] = data else { return Err(ChunkFault::Truncated) };
        let Self { mut core, mut starts } = *self;
        let mut reader = BitReader::new(stream, core.position);
        for point in points {
            let previous_ms = core.pace.last_ms;
            let is_stale = if core.decoded == 0 {
                core.take_first(&mut reader)?;
                starts = Starts::take_first(&mut reader, flags, core.pace.last_ms)?;
                let is_stale = core.base == STALE_NAN_BITS;
                core.base = if is_stale { 0 } else { core.base };
                is_stale
            } else {
                let (step_change, change) = match core.decoded {
                    1 => (reader.take_varint()? as i64, take_value(&mut reader, &mut core.window)?),
                    _ => take_joint(&mut reader, &mut core.window)?,
                };
                core.pace.follow(step_change);
                core.base ^= change.unwrap_or(0);
                change.is_none()
            };
            starts.take(&mut reader, flags, core.decoded, previous_ms);
            core.decoded += 1;
            let bits = if is_stale { STALE_NAN_BITS } else { core.base };
            *point = Point { time_ms: core.pace.last_ms, start_ms: starts.last_ms, bits };
        }
        core.position = reader.finish()?;
        *self = Self { core, starts };
        Ok(())
    }
}
