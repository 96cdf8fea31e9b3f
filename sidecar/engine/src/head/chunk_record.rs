//! One record of a chunk file: a header and a chunk. See `docs/formats.md`.
//!
//! Each record points at the one before it in its series, so a series needs eight bytes of memory however many full
//! chunks it has. The header has a short form for chunks of floats, to which the long one would add a third.

use crate::change::SeriesId;
use crate::format::checksum;
use crate::window::Window;
use std::num::NonZeroU64;
use tenantstore_chunks::{ChunkView, Encoding, TimeRange};

/// Where a full chunk lies: 32 bits of file number, then 32 bits of offset. Later chunks have higher references.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HeadChunkRef(NonZeroU64);

impl HeadChunkRef {
    pub(super) fn new(file: u32, offset: usize) -> Option<Self> {
        Self::from_bits(u64::from(file) << 32 | offset as u64)
    }

    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    pub(super) fn bits(reference: Option<Self>) -> u64 {
        reference.map_or(0, |reference| reference.0.get())
    }

    pub(super) fn file(self) -> u32 {
        (self.0.get() >> 32) as u32
    }

    pub(super) fn offset(self) -> usize {
        self.0.get() as u32 as usize
    }
}

pub(crate) const LONG_HEADER_BYTES: usize = 33;
pub(crate) const SHORT_HEADER_BYTES: usize = 16;

/// Some bits of the [`Link`] of a short header.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    width: u32,
}

impl Field {
    #[inline]
    fn get(self, word: u64) -> u64 {
        word >> self.shift & ((1 << self.width) - 1)
    }

    /// `value` in its place, if it fits.
    #[inline]
    fn place(self, value: u64) -> Option<u64> {
        (value >> self.width == 0).then_some(value << self.shift)
    }
}

const PREVIOUS_OFFSET: Field = Field { shift: 0, width: 27 };
const FILES_BACK: Field = Field { shift: 27, width: 3 };
const SPAN_MS: Field = Field { shift: 30, width: 23 };
const DATA_BYTES: Field = Field { shift: 53, width: 9 };
const IS_XOR2: Field = Field { shift: 62, width: 1 };
/// File numbers stay below 2³¹, so a long header never has it set.
const IS_SHORT: Field = Field { shift: 63, width: 1 };

/// The word of a header that says which form it has, and where the chain goes on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Link(u64);

impl Link {
    /// That of the record that `bytes` start with. Until the record is checked, it is only good for a guess.
    #[inline]
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        bytes.get(8..)?.first_chunk().copied().map(u64::from_le_bytes).map(Self)
    }

    #[inline]
    fn is_short(self) -> bool {
        IS_SHORT.get(self.0) == 1
    }

    #[inline]
    pub(super) fn header_bytes(self) -> usize {
        if self.is_short() { SHORT_HEADER_BYTES } else { LONG_HEADER_BYTES }
    }

    /// The chunk before the one at `at`. A link that does not lead backwards ends the chain.
    #[inline]
    pub(super) fn previous(self, at: HeadChunkRef) -> Option<HeadChunkRef> {
        let previous = match PREVIOUS_OFFSET.get(self.0) as usize {
            _ if !self.is_short() => HeadChunkRef::from_bits(self.0),
            0 => None,
            offset => HeadChunkRef::new(at.file().checked_sub(FILES_BACK.get(self.0) as u32)?, offset),
        };
        previous.filter(|&previous| previous < at)
    }
}

/// What a header says about its chunk, apart from the length.
#[derive(Debug, Clone, Copy)]
pub(super) struct NewRecord {
    pub(super) series: SeriesId,
    pub(super) previous: Option<HeadChunkRef>,
    pub(super) encoding: Encoding,
    /// It lies within one window.
    pub(super) range: TimeRange,
}

impl NewRecord {
    /// Appends a record for the file `file`, whose data is what `fill` appends.
    pub(super) fn write(self, out: &mut Vec<u8>, file: u32, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        out.extend_from_slice(&[0; SHORT_HEADER_BYTES]);
        fill(out);
        let data_bytes = out.len() - start - SHORT_HEADER_BYTES;
        if let Some(link) = self.short_link(file, &out[start + SHORT_HEADER_BYTES..]) {
            out[start + 8..][..8].copy_from_slice(&link.to_le_bytes());
        } else {
            out.splice(start..start, [0; LONG_HEADER_BYTES - SHORT_HEADER_BYTES]);
            let header = &mut out[start..];
            header[8..16].copy_from_slice(&HeadChunkRef::bits(self.previous).to_le_bytes());
            header[16..24].copy_from_slice(&self.range.min_ms.to_le_bytes());
            header[24..28].copy_from_slice(&(self.span_ms() as u32).to_le_bytes());
            header[28..32].copy_from_slice(&(data_bytes as u32).to_le_bytes());
            header[32] = self.encoding as u8;
        }
        let record = &mut out[start..];
        record[4..8].copy_from_slice(&self.series.0.to_le_bytes());
        let sum = checksum(&record[4..]);
        record[..4].copy_from_slice(&sum.to_le_bytes());
    }

    fn span_ms(self) -> u64 {
        self.range.max_ms.abs_diff(self.range.min_ms)
    }

    /// The link of a short header, if the chunk itself gives its first time and every field fits.
    fn short_link(self, file: u32, data: &[u8]) -> Option<u64> {
        self.encoding.first_ms(data).filter(|&first_ms| first_ms == self.range.min_ms)?;
        let (files_back, offset) = self.previous.map_or((0, 0), |at| (file.wrapping_sub(at.file()), at.offset()));
        Some(
            PREVIOUS_OFFSET.place(offset as u64)?
                | FILES_BACK.place(files_back.into())?
                | SPAN_MS.place(self.span_ms())?
                | DATA_BYTES.place(data.len() as u64)?
                | IS_XOR2.place((self.encoding == Encoding::Xor2).into())?
                | IS_SHORT.place(1)?,
        )
    }
}

/// The header of an intact record.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub(super) series: SeriesId,
    pub(super) link: Link,
    pub(super) range: TimeRange,
    encoding: Encoding,
    data_bytes: usize,
}

impl Record {
    /// The record that `bytes` start with, if it is intact and `wanted` accepts its series.
    #[inline]
    pub(super) fn read(bytes: &[u8], wanted: impl FnOnce(SeriesId) -> bool) -> Option<Self> {
        let word = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
        let long = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes);
        let (series, link) = (Some(SeriesId(word(4)?)).filter(|&series| wanted(series))?, Link::of(bytes)?);
        let (min_ms, span_ms, data_bytes, encoding) = if link.is_short() {
            let encoding = if IS_XOR2.get(link.0) == 1 { Encoding::Xor2 } else { Encoding::Xor };
            let data = bytes.get(SHORT_HEADER_BYTES..)?.get(..DATA_BYTES.get(link.0) as usize)?;
            (encoding.first_ms(data)?, SPAN_MS.get(link.0), data.len(), encoding)
        } else {
            (long(16)? as i64, word(24)?.into(), word(28)? as usize, Encoding::try_from(*bytes.get(32)?).ok()?)
        };
        let range = TimeRange::new(min_ms, min_ms.checked_add_unsigned(span_ms)?);
        let record = Self { series, link, range, encoding, data_bytes };
        (Window::of(range.min_ms) == Window::of(range.max_ms) && checksum(bytes.get(4..record.bytes())?) == word(0)?)
            .then_some(record)
    }

    /// Its length with the header.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.link.header_bytes() + self.data_bytes
    }

    /// The chunk, given the bytes that this header was read from.
    #[inline]
    pub(super) fn view<'a>(&self, bytes: &'a [u8]) -> ChunkView<'a> {
        ChunkView { encoding: self.encoding, range: self.range, data: &bytes[self.link.header_bytes()..self.bytes()] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tenantstore_chunks::{FloatEncoding, OpenChunk, Sample};

    const FILE: u32 = 20;

    /// A chunk that begins at `first_ms`, made up to `bytes`.
    fn floats(encoding: FloatEncoding, first_ms: i64, bytes: usize) -> Vec<u8> {
        let mut data = Vec::new();
        OpenChunk::start(Sample::float(first_ms, 1.5), encoding, None).write_to(&mut data);
        data.resize(bytes, 0x5a);
        data
    }

    /// Writes a record behind other bytes, checks that it reads back, and returns the length of its header.
    fn header_bytes(record: NewRecord, data: &[u8]) -> usize {
        let mut out = vec![0xff; 3];
        record.write(&mut out, FILE, |out| out.extend_from_slice(data));
        let (bytes, at) = (&out[3..], HeadChunkRef::new(FILE, u32::MAX as usize).unwrap());
        let read = Record::read(bytes, |series| series == record.series).unwrap();
        let view = read.view(bytes);
        assert_eq!(
            (read.link.previous(at), view.encoding, view.range, view.data, read.bytes()),
            (record.previous, record.encoding, record.range, data, bytes.len())
        );
        for bit in 0..8 * bytes.len() {
            let mut damaged = bytes.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Record::read(&damaged, |_| true).is_none(), "bit {bit} of {record:?}");
        }
        assert!((0..bytes.len()).all(|length| Record::read(&bytes[..length], |_| true).is_none()));
        bytes.len() - data.len()
    }

    fn record_at(time_ms: i64) -> NewRecord {
        NewRecord {
            series: SeriesId(u32::MAX),
            previous: None,
            encoding: Encoding::Xor,
            range: Window::of(time_ms).range(),
        }
    }

    #[test]
    fn a_header_is_short_until_a_field_does_not_fit() {
        let usual = record_at(1_800_000_000_000);
        let after = |file, offset| NewRecord { previous: HeadChunkRef::new(file, offset), ..usual };
        let written = |(record, bytes)| header_bytes(record, &floats(FloatEncoding::Xor, usual.range.min_ms, bytes));
        for last_short_and_first_long in [
            [(usual, 511), (usual, 512)],
            [(after(FILE, (1 << 27) - 1), 96), (after(FILE, 1 << 27), 96)],
            [(after(FILE - 7, 16), 96), (after(FILE - 8, 16), 96)],
        ] {
            assert_eq!(last_short_and_first_long.map(written), [16, 33]);
        }
    }

    #[test]
    fn a_header_is_short_only_if_its_chunk_gives_the_first_time() {
        for record in [-1 << 60, -1, 0, 1_800_000_000_000, 1 << 60].map(record_at) {
            let data = |encoding, later_ms| floats(encoding, record.range.min_ms + later_ms, 40);
            let written = |encoding, data: Vec<u8>| header_bytes(NewRecord { encoding, ..record }, &data);
            assert_eq!(written(Encoding::Xor, data(FloatEncoding::Xor, 0)), 16);
            assert_eq!(written(Encoding::Xor2, data(FloatEncoding::Xor2, 0)), 16);
            assert_eq!(written(Encoding::Xor, data(FloatEncoding::Xor, 1)), 33);
            assert_eq!(written(Encoding::Histogram, data(FloatEncoding::Xor, 0)), 33);
        }
    }
}
