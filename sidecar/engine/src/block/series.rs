//! A series' entry in the index: its labels as symbol ids, and the times and places of its chunks.

use super::file::{MappedFile, Reader};
use super::segments::ChunkPlace;
use crate::Damage;
use crate::codec::Put;
use tenantstore_chunks::TimeRange;

/// Entries start at multiples of this, and a series' id is its offset divided by it.
pub(super) const ALIGNMENT: u64 = 16;

pub(super) fn offset_of(id: u32) -> u64 {
    u64::from(id) * ALIGNMENT
}

#[derive(Debug, Clone, Copy)]
pub(super) struct ChunkMeta {
    pub(super) range: TimeRange,
    pub(super) place: ChunkPlace,
}

/// An entry whose checksum has matched.
pub(super) struct SeriesEntry<'a> {
    index: &'a MappedFile,
    id: u32,
    body: Reader<'a>,
    end: u64,
}

impl<'a> SeriesEntry<'a> {
    #[inline]
    pub(super) fn read(index: &'a MappedFile, id: u32) -> Result<Self, Damage> {
        let mut reader = index.at(offset_of(id));
        let length = reader.unsigned();
        let body = Reader(reader.checked(length).map_err(|problem| index.damage(offset_of(id), problem))?);
        Ok(Self { index, id, body, end: index.offset_of(reader) })
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    /// The offset just past the entry.
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn damage(&self, problem: &str) -> Damage {
        self.index.damage(offset_of(self.id), problem)
    }

    /// Visits the ids of each name and value. `visit` answers `None` to an id that names no symbol.
    #[inline]
    pub(super) fn labels(&self, visit: impl FnMut(u32, u32) -> Option<()>) -> Result<(), Damage> {
        read_labels(&mut { self.body }, visit).ok_or_else(|| self.damage("the labels of a series are malformed"))
    }

    #[inline]
    pub(super) fn chunks(&self, visit: impl FnMut(ChunkMeta)) -> Result<(), Damage> {
        let mut reader = self.body;
        read_labels(&mut reader, |_, _| Some(()))
            .and_then(|()| read_chunks(reader, visit))
            .ok_or_else(|| self.damage("the list of chunks of a series is malformed"))
    }
}

#[inline]
fn read_labels(reader: &mut Reader<'_>, mut visit: impl FnMut(u32, u32) -> Option<()>) -> Option<()> {
    let mut previous = None;
    for _ in 0..reader.unsigned()? {
        let name = u32::try_from(reader.unsigned()?).ok().filter(|&name| Some(name) > previous)?;
        visit(name, reader.unsigned()?.try_into().ok()?)?;
        previous = Some(name);
    }
    Some(())
}

/// The differences wrap, because one chunk may span more than half of all times.
#[inline]
fn read_chunks(mut reader: Reader<'_>, mut visit: impl FnMut(ChunkMeta)) -> Option<()> {
    let mut previous: Option<ChunkMeta> = None;
    for _ in 0..reader.unsigned()? {
        let min_ms = match previous {
            None => reader.signed()?,
            Some(previous) => previous.range.max_ms.wrapping_add_unsigned(reader.unsigned()?),
        };
        let max_ms = min_ms.checked_add_unsigned(reader.unsigned()?)?;
        let place = ChunkPlace(match previous {
            None => reader.unsigned()?,
            Some(previous) => previous.place.0.wrapping_add_signed(reader.signed()?),
        });
        visit(*previous.insert(ChunkMeta { range: TimeRange::new(min_ms, max_ms), place }));
    }
    reader.is_empty().then_some(())
}

/// Appends the body of an entry, which is what lies between its length and its checksum.
pub(super) fn write_body(labels: &[(u32, u32)], chunks: &[ChunkMeta], out: &mut Vec<u8>) {
    out.put_uvarint(labels.len() as u64);
    for &(name, value) in labels {
        out.put_uvarint(name.into());
        out.put_uvarint(value.into());
    }
    out.put_uvarint(chunks.len() as u64);
    if let Some(first) = chunks.first() {
        out.put_varint(first.range.min_ms);
        out.put_uvarint(first.range.max_ms.abs_diff(first.range.min_ms));
        out.put_uvarint(first.place.0);
    }
    for [previous, chunk] in chunks.array_windows() {
        out.put_uvarint(chunk.range.min_ms.abs_diff(previous.range.max_ms));
        out.put_uvarint(chunk.range.max_ms.abs_diff(chunk.range.min_ms));
        out.put_varint(chunk.place.0.wrapping_sub(previous.place.0) as i64);
    }
}
