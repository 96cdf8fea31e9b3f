//! The `tombstones` file: the deleted times of each series.

use super::file::{CUT_SHORT, MappedFile, Reader, put_checksum};
use crate::Damage;
use crate::codec::Put;
use tenantstore_chunks::TimeRange;

/// The magic number and the version.
const HEADER: [u8; 5] = [0x01, 0x30, 0xba, 0x30, 1];

/// Sorted by series and then by time. The ranges of one series neither overlap nor touch.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Tombstones {
    series: Vec<u32>,
    ranges: Vec<TimeRange>,
    entry_bytes: u64,
}

impl FromIterator<(u32, TimeRange)> for Tombstones {
    fn from_iter<I: IntoIterator<Item = (u32, TimeRange)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().filter(|(_, range)| range.min_ms <= range.max_ms).collect();
        entries.sort_unstable_by_key(|(series, range)| (*series, range.min_ms));
        entries.dedup_by(|(series, range), (kept_series, kept)| {
            let joins = series == kept_series && range.min_ms <= kept.max_ms.saturating_add(1);
            if joins {
                kept.max_ms = kept.max_ms.max(range.max_ms);
            }
            joins
        });
        let (series, ranges) = entries.into_iter().unzip();
        let mut tombstones = Self { series, ranges, entry_bytes: 0 };
        tombstones.entry_bytes = tombstones.encode().len() as u64 - tombstones.file_bytes();
        tombstones
    }
}

impl Tombstones {
    pub(super) fn parse(file: &MappedFile) -> Result<Self, Damage> {
        if !file.bytes().starts_with(&HEADER) {
            return Err(file.damage(0, "it does not start like a tombstones file of version 1"));
        }
        let start = HEADER.len() as u64;
        let body = file.at(start).checked(file.len().checked_sub(start + 4));
        let mut reader = Reader(body.map_err(|problem| file.damage(start, problem))?);
        let read_entry = |reader: &mut Reader<'_>| {
            Some((
                u32::try_from(reader.unsigned()?).ok()?,
                TimeRange { min_ms: reader.signed()?, max_ms: reader.signed()? },
            ))
        };
        let entries = std::iter::from_fn(|| (!reader.is_empty()).then(|| read_entry(&mut reader)));
        entries.collect::<Option<Self>>().ok_or_else(|| file.damage(start, CUT_SHORT))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = HEADER.to_vec();
        for (series, range) in self.iter() {
            bytes.put_uvarint(series.into());
            bytes.put_varint(range.min_ms);
            bytes.put_varint(range.max_ms);
        }
        put_checksum(&mut bytes, HEADER.len());
        bytes
    }

    pub(super) fn file_bytes(&self) -> u64 {
        HEADER.len() as u64 + self.entry_bytes + 4
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    pub(crate) fn len(&self) -> u64 {
        self.series.len() as u64
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, TimeRange)> {
        self.series.iter().copied().zip(self.ranges.iter().copied())
    }

    #[inline]
    pub(super) fn of(&self, series: u32) -> &[TimeRange] {
        &self.ranges[self.series.partition_point(|&id| id < series)..self.series.partition_point(|&id| id <= series)]
    }
}

/// Whether some time that is in both `chunk` and `wanted` is in none of the ranges of one series.
#[inline]
pub(super) fn leaves_any(deleted: &[TimeRange], chunk: TimeRange, wanted: TimeRange) -> bool {
    let (first, last) = (chunk.min_ms.max(wanted.min_ms), chunk.max_ms.min(wanted.max_ms));
    first <= last && !deleted.iter().any(|range| range.contains(first) && range.contains(last))
}
