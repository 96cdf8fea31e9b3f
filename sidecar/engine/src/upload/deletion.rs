//! Records each deletion for the destination, whose blocks never change.
//!
//! A record waits in `deletions/` until the destination has it. It covers every block there, except the samples of
//! uploads that say that they came after it (see `replay`). So no clock decides what a deletion covers.

use super::record::RecordWriter;
use super::{Deletions, Exports, Uploads};
use crate::codec::Put;
use crate::damage::or_report;
use crate::error::IoContext;
use crate::fs::{FileSystem, entries};
use crate::merge::SeriesMerge;
use crate::query::Order;
use crate::store::Store;
use crate::{Damage, LabelSet, Query, StorageError};
use bytes::Bytes;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::{fmt, iter};
use tenantstore_chunks::TimeRange;
use ulid::Ulid;

const DELETIONS_DIR: &str = "deletions";

/// The name of a deletion's record. It holds the range, so that a listing shows which uploads the deletion concerns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DeletionName {
    /// Unique to the deletion.
    pub id: Ulid,
    /// The deleted times, up to the newest that was stored.
    pub range: TimeRange,
}

impl DeletionName {
    /// The reverse of its `Display`.
    pub fn parse(text: &str) -> Option<Self> {
        let (id, range) = text.split_once('_')?;
        let (min_ms, max_ms) = range.split_once('_')?;
        let range = TimeRange::new(min_ms.parse().ok()?, max_ms.parse().ok()?);
        Some(Self { id: Ulid::from_string(id).ok()?, range }).filter(|name| name.to_string() == text)
    }

    fn path(self, data_dir: &Path) -> PathBuf {
        data_dir.join(DELETIONS_DIR).join(self.to_string())
    }
}

impl fmt::Display for DeletionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.id, self.range.min_ms, self.range.max_ms)
    }
}

pub(crate) fn has_had_destination(store: &Store) -> bool {
    store.catalog.destination().is_some() || store.catalog.ledger().destinations().next().is_some()
}

/// Durably records the deletion of what `query` selects in the blocks, if the folder has ever had a destination.
///
/// The caller holds the lock on block work, and hides the samples afterwards: a retry would not find hidden ones.
pub(crate) fn record_deletion(store: &Store, exports: &Exports, query: &Query) -> Result<(), StorageError> {
    if !has_had_destination(store) {
        return Ok(());
    }
    let (catalog, fs) = (&store.catalog, &*store.fs);
    let (blocks, ledger) = (catalog.blocks(), catalog.ledger());
    // Blocks that seem not to have gone up count too, because the ledger may have been lost.
    let mut selected = Vec::new();
    for block in blocks.iter().filter(|block| block.range().overlaps(query.range)) {
        let mut series =
            or_report(block.matching(query, &mut |_| true), &*store.reports).unwrap_or_default().into_iter();
        let is_in_range = |&series: &u32| or_report(block.overlaps(series, query.range), &*store.reports) == Some(true);
        selected.extend(series.find(is_in_range).map(|first| (block, iter::once(first).chain(series))));
    }
    let Some(newest_ms) = selected.iter().map(|(block, _)| block.range().max_ms).max() else { return Ok(()) };
    let name = DeletionName {
        id: catalog.new_id(),
        range: TimeRange::new(query.range.min_ms, query.range.max_ms.min(newest_ms)),
    };

    let claim = catalog.destination().and_then(|destination| ledger.account(destination).claim.as_ref());
    if let Some(claimed) = claim.map(|claim| claim.window.range())
        && claimed.overlaps(query.range)
        && selected.iter().any(|(block, _)| block.range().overlaps(claimed))
    {
        exports.deletions.fetch_add(1, Ordering::SeqCst);
        drop(exports.writing.lock());
    }

    let mut heading = name.id.to_bytes().to_vec();
    heading.put_varint(name.range.min_ms);
    heading.put_varint(name.range.max_ms);
    let draft = catalog.temporary_name();
    let (mut writer, mut merge) =
        (RecordWriter::create(catalog, draft.path(), heading)?, SeriesMerge::new(selected.len()));
    // The record names series by their stored labels.
    let mut advance = |source: usize, labels: &mut LabelSet| {
        let (block, rest) = &mut selected[source];
        let is_wanted =
            |&series: &u32| or_report(block.labels_if_in(series, query.range, labels), &*store.reports) == Some(true);
        store.check_running().map(|()| rest.find(is_wanted))
    };
    while let Some(series) = merge.next(Order::STORED, &mut advance)? {
        writer.add(|out| out.extend(series.labels.digest_without(&query.external_labels).to_be_bytes()))?;
    }
    writer.finish()?;
    let dir = store.dir.join(DELETIONS_DIR);
    fs.create_dir(&dir).context("create", &dir)?;
    draft.rename(&name.path(&store.dir))?;
    [&dir, &store.dir].into_iter().try_for_each(|dir| fs.sync_dir(dir).context("sync", dir))
}

fn list(fs: &dyn FileSystem, data_dir: &Path) -> Result<Vec<DeletionName>, StorageError> {
    let entries = entries(fs, &data_dir.join(DELETIONS_DIR))?;
    Ok(entries.iter().filter_map(|entry| DeletionName::parse(&entry.name)).collect())
}

/// Reads the records that wait in a data folder, and hands on the damage of those that cannot be read.
pub(crate) fn load_deletions(
    fs: &dyn FileSystem,
    data_dir: &Path,
    damaged: &mut dyn FnMut(Damage),
) -> Result<Deletions, StorageError> {
    let mut deletions = Deletions::default();
    for path in list(fs, data_dir)?.into_iter().map(|name| name.path(data_dir)) {
        match deletions.add(&path, &fs.map(&path).context("read", &path)?) {
            Err(StorageError::Damaged(damage)) => damaged(damage),
            added => drop(added?),
        }
    }
    Ok(deletions)
}

impl Uploads {
    /// The deletions that the destination may lack.
    pub fn deletions(&self) -> Result<Vec<DeletionName>, StorageError> {
        list(&*self.store.fs, &self.store.dir)
    }

    /// The record of a deletion. It is mapped, and takes no heap.
    pub fn deletion_record(&self, name: DeletionName) -> Result<Bytes, StorageError> {
        let path = name.path(&self.store.dir);
        self.store.fs.map(&path).context("read", &path)
    }

    /// Notes that the destination has a record. It stays in the folder while a former destination may need it.
    pub fn finish_deletion(&self, name: DeletionName) -> Result<(), StorageError> {
        if self.store.catalog.ledger().destinations().any(|other| other != self.destination) {
            return Ok(());
        }
        let path = name.path(&self.store.dir);
        self.store.fs.remove(&path).context("remove", &path)
    }
}
