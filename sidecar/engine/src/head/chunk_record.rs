//! One record of a chunk file: a header and a chunk. See `docs/formats.md`.
//!
//! Each record points at the one before it in its series, so a series needs eight bytes of memory however many full
//! chunks it has. The header has a short form, since the long one would add a third to a chunk of floats.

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
pub(crate) const SHORT_HEADER_BYTES: usize = 22;

/// Some bits of a word in a short header.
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

// The fields of the link. File numbers stay below 2³¹, so a long header never has the last one set.
const PREVIOUS_OFFSET: Field = Field { shift: 0, width: 28 };
const FILES_BACK: Field = Field { shift: 28, width: 3 };
const SPAN_MS: Field = Field { shift: 31, width: 23 };
const DATA_BYTES: Field = Field { shift: 54, width: 9 };
const IS_SHORT: Field = Field { shift: 63, width: 1 };
// The fields of the six bytes after it.
const MIN_MS: Field = Field { shift: 0, width: 45 };
const ENCODING: Field = Field { shift: 45, width: 3 };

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
        if let Some([link, rest]) = self.short_words(file, data_bytes) {
            out[start + 8..][..8].copy_from_slice(&link.to_le_bytes());
            out[start + 16..][..6].copy_from_slice(&rest.to_le_bytes()[..6]);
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

    /// The words of a short header, if every field fits.
    fn short_words(self, file: u32, data_bytes: usize) -> Option<[u64; 2]> {
        let (files_back, offset) = self.previous.map_or((0, 0), |at| (file.wrapping_sub(at.file()), at.offset()));
        let link = PREVIOUS_OFFSET.place(offset as u64)?
            | FILES_BACK.place(files_back.into())?
            | SPAN_MS.place(self.span_ms())?
            | DATA_BYTES.place(data_bytes as u64)?
            | IS_SHORT.place(1)?;
        Some([link, MIN_MS.place(self.range.min_ms as u64)? | ENCODING.place(self.encoding as u64)?])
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
            let rest = long(SHORT_HEADER_BYTES - 8)? >> 16;
            (MIN_MS.get(rest), SPAN_MS.get(link.0), DATA_BYTES.get(link.0) as usize, ENCODING.get(rest) as u8)
        } else {
            (long(16)?, word(24)?.into(), word(28)? as usize, *bytes.get(32)?)
        };
        let range = TimeRange::new(min_ms as i64, (min_ms as i64).checked_add_unsigned(span_ms)?);
        let record = Self { series, link, range, encoding: Encoding::try_from(encoding).ok()?, data_bytes };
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

    const FILE: u32 = 20;

    /// Writes a record behind other bytes, checks that it reads back, and returns the length of its header.
    fn header_bytes(record: NewRecord, data_bytes: usize) -> usize {
        let (mut out, data) = (vec![0xff; 3], Vec::from_iter((0..data_bytes).map(|at| at as u8)));
        record.write(&mut out, FILE, |out| out.extend_from_slice(&data));
        let (bytes, at) = (&out[3..], HeadChunkRef::new(FILE, u32::MAX as usize).unwrap());
        let read = Record::read(bytes, |series| series == record.series).unwrap();
        let view = read.view(bytes);
        assert_eq!(
            (read.link.previous(at), view.encoding, view.range, view.data, read.bytes()),
            (record.previous, record.encoding, record.range, &data[..], bytes.len())
        );
        for bit in 0..8 * bytes.len() {
            let mut damaged = bytes.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Record::read(&damaged, |_| true).is_none(), "bit {bit} of {record:?}");
        }
        assert!((0..bytes.len()).all(|length| Record::read(&bytes[..length], |_| true).is_none()));
        bytes.len() - data_bytes
    }

    #[test]
    fn a_header_is_short_until_a_field_does_not_fit() {
        let range = Window::of(1_800_000_000_000).range();
        let usual =
            NewRecord { series: SeriesId(u32::MAX), previous: None, encoding: Encoding::FloatHistogramSt, range };
        let after = |file, offset| NewRecord { previous: HeadChunkRef::new(file, offset), ..usual };
        let at = |time_ms| NewRecord { range: TimeRange::new(time_ms, time_ms), ..usual };
        for (last_short, first_long) in [
            ((usual, 511), (usual, 512)),
            ((after(FILE, (1 << 28) - 1), 0), (after(FILE, 1 << 28), 0)),
            ((after(FILE - 7, 16), 96), (after(FILE - 8, 16), 96)),
            ((at(0), 96), (at(-1), 96)),
            ((at((1 << 45) - 1), 96), (at(1 << 45), 96)),
        ] {
            assert_eq!([last_short, first_long].map(|(record, bytes)| header_bytes(record, bytes)), [22, 33]);
        }
    }
}
