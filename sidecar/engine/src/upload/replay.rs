//! Applies recorded deletions to the blocks that come back from a destination.
//!
//! An upload whose range a deletion overlaps gets a record of its own, which names the deletion and gives the span of
//! each series. A compactor may merge that block with the ones that the deletion covers, but lists it among the sources.

use super::record::{self, RecordWriter};
use super::{Export, Upload};
use crate::codec::{Put, RecordReader};
use crate::error::IoContext;
use crate::query::Rename;
use crate::{LabelSet, StorageError};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use tenantstore_chunks::TimeRange;
use ulid::Ulid;

impl Upload {
    /// The record which says that the samples of `export` were stored after `deletions`, or survived them.
    pub fn later_record(
        &self,
        export: &Export,
        deletions: &[Ulid],
        external: &LabelSet,
    ) -> Result<Bytes, StorageError> {
        let (catalog, block) = (&self.uploads.store.catalog, &export.block);
        let mut heading = Vec::new();
        heading.put_count(deletions.len());
        heading.extend(deletions.iter().flat_map(Ulid::to_bytes));
        let draft = catalog.temporary_name();
        let (mut writer, mut labels) = (RecordWriter::create(catalog, draft.path(), heading)?, LabelSet::default());
        for series in block.series_ids() {
            let series = series?;
            block.read_labels(series, &mut labels)?;
            Rename::BACK.apply(&mut labels);
            let mut span = None::<TimeRange>;
            block.chunk_ranges(series, |chunk| span.get_or_insert(chunk).max_ms = chunk.max_ms)?;
            let Some(span) = span else { continue };
            writer.add(|out| {
                out.extend(labels.digest_without(external).to_be_bytes());
                out.put_varint(span.min_ms);
                out.put_varint(span.max_ms);
            })?;
        }
        writer.finish()?;
        catalog.fs().map(draft.path()).context("read", draft.path())
    }
}

/// The samples of one upload that some deletions do not cover.
#[derive(Debug)]
pub struct LaterSamples {
    deletions: BTreeSet<Ulid>,
    /// Sorted by the series' digest.
    spans: Vec<(u128, TimeRange)>,
}

impl LaterSamples {
    /// Reads a [record](Upload::later_record). `path` names it in an error.
    pub fn parse(path: &Path, file: &[u8]) -> Result<Self, StorageError> {
        let mut spans = Vec::new();
        let heading = |cursor: &mut RecordReader<'_>| {
            (0..cursor.count()?).map(|_| cursor.array().map(Ulid::from_bytes)).collect::<Result<BTreeSet<_>, _>>()
        };
        let deletions = record::read(path, file, heading, |cursor| {
            let digest = u128::from_be_bytes(cursor.array()?);
            spans.push((digest, TimeRange { min_ms: cursor.varint()?, max_ms: cursor.varint()? }));
            Ok(())
        })?;
        spans.sort_unstable_by_key(|(digest, _)| *digest);
        Ok(Self { deletions, spans })
    }

    fn spans_of(&self, series: u128) -> impl Iterator<Item = TimeRange> {
        let rest = &self.spans[self.spans.partition_point(|(digest, _)| *digest < series)..];
        rest.iter().take_while(move |(digest, _)| *digest == series).map(|(_, span)| *span)
    }
}

/// The records of some deletions.
#[derive(Debug, Default)]
pub struct Deletions {
    ranges: BTreeMap<Ulid, TimeRange>,
    /// Each deleted series' digest, with a deletion that took it.
    series: BTreeSet<(u128, Ulid)>,
}

impl Deletions {
    /// Adds a [record](super::Uploads::deletion_record), and returns the deletion's id. `path` names it in an error.
    pub fn add(&mut self, path: &Path, file: &[u8]) -> Result<Ulid, StorageError> {
        let mut series = Vec::new();
        let heading = |cursor: &mut RecordReader<'_>| {
            let id = Ulid::from_bytes(cursor.array()?);
            Ok((id, TimeRange { min_ms: cursor.varint()?, max_ms: cursor.varint()? }))
        };
        let (id, range) = record::read(path, file, heading, |cursor| {
            cursor.array().map(|digest| series.push(u128::from_be_bytes(digest)))
        })?;
        self.ranges.insert(id, range);
        self.series.extend(series.into_iter().map(|digest| (digest, id)));
        Ok(id)
    }

    /// The deletions that reach into `range`.
    pub fn within(&self, range: TimeRange) -> impl Iterator<Item = Ulid> {
        self.ranges.iter().filter(move |(_, deleted)| deleted.overlaps(range)).map(|(id, _)| *id)
    }

    /// The deleted times of a series in a block that the deletions `among` concern, and whose sources have the records
    /// `later`. `external` are the external labels of the store that uploaded it.
    pub fn times_of(
        &self,
        labels: &LabelSet,
        external: &LabelSet,
        among: &BTreeSet<Ulid>,
        later: &[LaterSamples],
    ) -> Vec<TimeRange> {
        // The store may have had other external labels when it deleted.
        let digests = BTreeSet::from([labels.digest_without(external), labels.digest()]);
        let taken =
            digests.iter().flat_map(|&digest| self.series.range((digest, Ulid::nil())..=(digest, u128::MAX.into())));
        let mut times = Vec::new();
        for (_, id) in taken.filter(|(_, id)| among.contains(id)) {
            let later = later.iter().filter(|later| later.deletions.contains(id));
            let spans = later.flat_map(|later| digests.iter().flat_map(move |&digest| later.spans_of(digest)));
            times.extend(spans.fold(vec![self.ranges[id]], without));
        }
        times
    }
}

/// What remains of `ranges` outside `span`.
fn without(ranges: Vec<TimeRange>, span: TimeRange) -> Vec<TimeRange> {
    let parts = ranges.into_iter().flat_map(|TimeRange { min_ms, max_ms }| {
        let before = span.min_ms.checked_sub(1).map(|end_ms| TimeRange { min_ms, max_ms: max_ms.min(end_ms) });
        let after = span.max_ms.checked_add(1).map(|start_ms| TimeRange { min_ms: min_ms.max(start_ms), max_ms });
        before.into_iter().chain(after)
    });
    parts.filter(|part| part.min_ms <= part.max_ms).collect()
}
