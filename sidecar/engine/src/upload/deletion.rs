//! Records each deletion for the destination, whose blocks never change.
//!
//! A record waits in `deletions/` until the destination has it. It covers every block there, except the samples of
//! uploads that say that they came after it (see `replay`). So no clock decides what a deletion covers.

use super::record::RecordWriter;
use super::{Deletions, Uploads};
use crate::block::Block;
use crate::codec::Put;
use crate::damage::{DamageLog, IoContext};
use crate::fs::FileSystem;
use crate::query::block_series::{matching, or_report};
use crate::store::Store;
use crate::{Damage, Engine, LabelSet, Query, StorageError};
use bytes::Bytes;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::{fmt, io};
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

fn has_had_destination(store: &Store) -> bool {
    store.catalog.destination().is_some() || store.catalog.ledger().destinations().next().is_some()
}

/// Durably records the deletion of what `query` selects in the blocks, if the folder has ever had a destination.
///
/// The caller holds the lock on block work, and hides the samples afterwards: a retry would not find hidden ones.
pub(crate) fn record_deletion(store: &Store, query: &Query) -> Result<(), StorageError> {
    if !has_had_destination(store) {
        return Ok(());
    }
    let (catalog, fs) = (&store.catalog, &*store.fs);
    let (blocks, ledger) = (catalog.blocks(), catalog.ledger());
    // Blocks that seem not to have gone up count too, because the ledger may have been lost.
    let in_range = blocks.iter().filter(|block| block.range().overlaps(query.range));
    let mut cursors = Vec::from_iter(in_range.map(|block| Selected::start(block, query, &store.reports)));
    cursors.retain(|cursor| cursor.labels.is_some());
    let Some(newest_ms) = cursors.iter().map(|cursor| cursor.block.range().max_ms).max() else { return Ok(()) };
    let name = DeletionName {
        id: catalog.new_id(),
        range: TimeRange::new(query.range.min_ms, query.range.max_ms.min(newest_ms)),
    };

    let claim = catalog.destination().and_then(|destination| ledger.account(destination).claim.as_ref());
    if let Some(claimed) = claim.map(|claim| claim.window.range())
        && claimed.overlaps(query.range)
        && cursors.iter().any(|cursor| cursor.block.range().overlaps(claimed))
    {
        store.exports.deletions.fetch_add(1, Ordering::SeqCst);
        drop(store.exports.writing.lock());
    }

    let mut heading = name.id.to_bytes().to_vec();
    heading.put_varint(name.range.min_ms);
    heading.put_varint(name.range.max_ms);
    let draft = catalog.temporary_name();
    let (mut writer, mut labels) = (RecordWriter::create(catalog, draft.path(), heading)?, LabelSet::default());
    while let Some(lowest) = cursors.iter().filter_map(|cursor| cursor.labels.as_ref()).min() {
        store.check_running()?;
        labels.clone_from(lowest);
        writer.add(|out| out.extend(labels.digest_without(&query.external_labels).to_be_bytes()))?;
        cursors.iter_mut().filter(|cursor| cursor.labels.as_ref() == Some(&labels)).for_each(Selected::advance);
    }
    writer.finish()?;
    let dir = store.dir.join(DELETIONS_DIR);
    fs.create_dir(&dir).context("create", &dir)?;
    draft.rename(&name.path(&store.dir))?;
    [&dir, &store.dir].into_iter().try_for_each(|dir| fs.sync_dir(dir).context("sync", dir))
}

/// Walks the selected series of one block in the order of their stored labels.
struct Selected<'a> {
    block: &'a Block,
    range: TimeRange,
    reports: &'a DamageLog,
    remaining: roaring::bitmap::IntoIter,
    labels: Option<LabelSet>,
}

impl<'a> Selected<'a> {
    fn start(block: &'a Block, query: &Query, reports: &'a DamageLog) -> Self {
        let remaining = matching(block, query, reports).into_iter();
        let mut cursor = Self { block, range: query.range, reports, remaining, labels: None };
        cursor.advance();
        cursor
    }

    fn advance(&mut self) {
        let mut labels = self.labels.take().unwrap_or_default();
        let found = self.remaining.find(|&series| {
            labels.clear();
            or_report(self.block.overlaps(series, self.range), self.reports) == Some(true)
                && or_report(self.block.labels(series, |name, value| labels.push(name, value)), self.reports).is_some()
        });
        self.labels = found.map(|_| labels);
    }
}

fn list(fs: &dyn FileSystem, data_dir: &Path) -> Result<Vec<DeletionName>, StorageError> {
    let dir = data_dir.join(DELETIONS_DIR);
    let entries = match fs.list(&dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries.context("list", &dir)?,
    };
    Ok(entries.iter().filter_map(|entry| DeletionName::parse(&entry.name)).collect())
}

/// Reads the records that wait in a data folder, and hands on the damage of those that cannot be read.
fn load(fs: &dyn FileSystem, data_dir: &Path, damaged: &mut dyn FnMut(Damage)) -> Result<Deletions, StorageError> {
    let mut deletions = Deletions::default();
    for path in list(fs, data_dir)?.into_iter().map(|name| name.path(data_dir)) {
        match deletions.add(&path, &fs.map(&path).context("read", &path)?) {
            Err(StorageError::Damaged(damage)) => damaged(damage),
            added => drop(added?),
        }
    }
    Ok(deletions)
}

/// Adds what is wrong with the records in a data folder to `damage`.
pub(crate) fn verify_deletions(fs: &dyn FileSystem, dir: &Path, damage: &mut Vec<Damage>) -> Result<(), StorageError> {
    load(fs, dir, &mut |found| damage.push(found)).map(drop)
}

impl Engine {
    /// Whether the folder has a destination or remembers one. That may also hold samples that the folder has let go.
    pub fn has_had_destination(&self) -> bool {
        has_had_destination(&self.store)
    }

    /// The deletions whose records wait in the folder. `damaged` hears of those that cannot be read.
    pub fn waiting_deletions(&self, damaged: &mut dyn FnMut(Damage)) -> Result<Deletions, StorageError> {
        load(&*self.store.fs, &self.store.dir, damaged)
    }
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
