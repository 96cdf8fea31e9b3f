//! The `tombstones` file: the deleted times of each series.
//!
//! A deletion may name millions of series, so the entries are read where they lie in the mapped file.

use super::file::{CUT_SHORT, MappedFile, Reader};
use super::output::Output;
use crate::codec::Put;
use crate::fs::FileSystem;
use crate::{Damage, StorageError};
use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use std::path::Path;
use tenantstore_chunks::TimeRange;

/// The magic number and the version.
const HEADER: [u8; 5] = [0x01, 0x30, 0xba, 0x30, 1];
const ENTRIES_PER_MARK: u64 = 32;

/// A deleted range of one series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tombstone {
    pub(crate) series: u32,
    pub(crate) range: TimeRange,
}

impl Tombstone {
    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let series = u32::try_from(reader.unsigned()?).ok()?;
        Some(Self { series, range: TimeRange { min_ms: reader.signed()?, max_ms: reader.signed()? } })
    }

    fn put(self, out: &mut Vec<u8>) {
        out.put_uvarint(self.series.into());
        out.put_varint(self.range.min_ms);
        out.put_varint(self.range.max_ms);
    }

    fn order(&self) -> (u32, i64) {
        (self.series, self.range.min_ms)
    }

    fn is_empty(&self) -> bool {
        self.range.min_ms > self.range.max_ms
    }

    /// Whether `later`, which does not sort before it, overlaps or touches it.
    fn joins(&self, later: &Self) -> bool {
        self.series == later.series && later.range.min_ms <= self.range.max_ms.saturating_add(1)
    }
}

/// Where an entry lies.
#[derive(Debug, Clone, Copy)]
struct Mark {
    series: u32,
    offset: usize,
}

/// Sorted by series and then by time. The ranges of one series neither overlap nor touch.
#[derive(Debug, Default)]
pub(crate) struct Tombstones {
    entries: Bytes,
    count: u64,
    marks: Vec<Mark>,
}

impl Tombstones {
    pub(super) fn parse(file: &MappedFile) -> Result<Self, Damage> {
        if !file.bytes().starts_with(&HEADER) {
            return Err(file.damage(0, "it does not start like a tombstones file of version 1"));
        }
        let start = HEADER.len() as u64;
        let body = file.at(start).checked(file.len().checked_sub(start + 4));
        let body = body.map_err(|problem| file.damage(start, problem))?;
        let (mut reader, mut last, mut is_in_order) = (Reader(body), None::<Tombstone>, true);
        while !reader.is_empty() {
            let entry = Tombstone::read(&mut reader).ok_or_else(|| file.damage(start, CUT_SHORT))?;
            is_in_order &=
                !entry.is_empty() && last.is_none_or(|last| last.order() < entry.order() && !last.joins(&entry));
            last = Some(entry);
        }
        if body.is_empty() {
            // Holding no part of the file lets its map go.
            return Ok(Self::default());
        } else if is_in_order {
            return Ok(Self::marked(file.bytes().slice_ref(body)));
        }
        // Prometheus writes the series in no order.
        let mut all = Vec::from_iter(entries(body).filter(|entry| !entry.is_empty()));
        all.sort_unstable_by_key(Tombstone::order);
        let mut sorted = Vec::with_capacity(body.len());
        joined(all.into_iter()).for_each(|entry| entry.put(&mut sorted));
        Ok(Self::marked(sorted.into()))
    }

    fn marked(entries: Bytes) -> Self {
        let (mut reader, mut count, mut marks) = (Reader(&entries), 0, Vec::new());
        loop {
            let offset = entries.len() - reader.0.len();
            let Some(Tombstone { series, .. }) = Tombstone::read(&mut reader) else { break };
            if count % ENTRIES_PER_MARK == 0 {
                marks.push(Mark { series, offset });
            }
            count += 1;
        }
        Self { entries, count, marks }
    }

    /// Creates a durable file with these tombstones and with `added`, which are sorted in the same way.
    pub(super) fn write_with(
        &self,
        added: impl Iterator<Item = Tombstone>,
        fs: &dyn FileSystem,
        path: &Path,
    ) -> Result<(), StorageError> {
        let (mut own, mut added) = (self.iter().peekable(), added.filter(|entry| !entry.is_empty()).peekable());
        let merged = std::iter::from_fn(|| {
            let next_added = added.peek().map(Tombstone::order);
            own.next_if(|entry| next_added.is_none_or(|other| entry.order() <= other)).or_else(|| added.next())
        });
        let mut output = Output::starting_with(fs, path.to_owned(), &HEADER)?;
        let (mut digest, mut bytes) = (Digest::new(CrcAlgorithm::Crc32Iscsi), Vec::new());
        for entry in joined(merged) {
            bytes.clear();
            entry.put(&mut bytes);
            digest.update(&bytes);
            output.write(&bytes)?;
        }
        output.write(&(digest.finalize() as u32).to_be_bytes())?;
        output.finish()
    }

    /// Creates a durable file with these tombstones.
    pub(super) fn write(&self, fs: &dyn FileSystem, path: &Path) -> Result<(), StorageError> {
        self.write_with(std::iter::empty(), fs, path)
    }

    pub(super) fn file_bytes(&self) -> u64 {
        (HEADER.len() + self.entries.len() + 4) as u64
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn len(&self) -> u64 {
        self.count
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Tombstone> {
        entries(&self.entries)
    }

    /// The deleted ranges of a series, in order.
    #[inline]
    pub(super) fn of(&self, series: u32) -> Vec<TimeRange> {
        let before = self.marks.partition_point(|mark| mark.series < series).saturating_sub(1);
        let Some(mark) = self.marks.get(before) else { return Vec::new() };
        let from_series = entries(&self.entries[mark.offset..]).skip_while(|entry| entry.series < series);
        from_series.take_while(|entry| entry.series == series).map(|entry| entry.range).collect()
    }
}

fn entries(bytes: &[u8]) -> impl Iterator<Item = Tombstone> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || Tombstone::read(&mut reader))
}

/// Makes one of each run of sorted tombstones that overlap or touch.
fn joined(sorted: impl Iterator<Item = Tombstone>) -> impl Iterator<Item = Tombstone> {
    let mut sorted = sorted.peekable();
    std::iter::from_fn(move || {
        let mut run = sorted.next()?;
        while let Some(next) = sorted.next_if(|next| run.joins(next)) {
            run.range.max_ms = run.range.max_ms.max(next.range.max_ms);
        }
        Some(run)
    })
}

/// Whether some time that is in both `chunk` and `wanted` is in none of the ranges of one series.
#[inline]
pub(super) fn leaves_any(deleted: &[TimeRange], chunk: TimeRange, wanted: TimeRange) -> bool {
    let (first, last) = (chunk.min_ms.max(wanted.min_ms), chunk.max_ms.min(wanted.max_ms));
    first <= last && !deleted.iter().any(|range| range.contains(first) && range.contains(last))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::SimFs;
    use std::collections::BTreeSet;

    #[test]
    fn each_series_has_the_times_of_all_its_deletions() {
        let seed = 0x746f_6d62;
        let (mut rng, fs, path) = (fastrand::Rng::with_seed(seed), SimFs::new(1), Path::new("/tombstones"));
        for _ in 0..40 {
            let (mut tombstones, mut expected) = (Tombstones::default(), BTreeSet::new());
            for _ in 0..6 {
                let min_ms = rng.i64(-20..20);
                let range = TimeRange::new(min_ms, min_ms + rng.i64(0..6));
                let series = Vec::from_iter((0..100).filter(|_| rng.bool()));
                expected.extend(series.iter().flat_map(|&series| (min_ms..=range.max_ms).map(move |ms| (series, ms))));
                tombstones.write_with(series.into_iter().map(|series| Tombstone { series, range }), &fs, path).unwrap();
                tombstones = Tombstones::parse(&MappedFile::open(&fs, path.to_owned()).unwrap()).unwrap();
            }
            let mut found = BTreeSet::new();
            for series in 0..101 {
                let ranges = tombstones.of(series);
                assert!(ranges.is_sorted_by(|a, b| a.max_ms + 1 < b.min_ms), "seed {seed}: {ranges:?}");
                found.extend(ranges.iter().flat_map(|range| range.min_ms..=range.max_ms).map(|ms| (series, ms)));
            }
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}
