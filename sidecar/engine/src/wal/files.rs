//! The WAL's files as a set: which of them exist, and what the inventory says about each.

use super::Replayed;
use super::segment::Segment;
use crate::damage::DamageLog;
use crate::error::{IoContext, StorageError};
use crate::format::{HEADER_BYTES, NumberedFiles};
use crate::fs::FileSystem;
use crate::inventory::{Extent, Inventory, Item};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tenantstore_chunks::TimeRange;

#[derive(Debug)]
pub(crate) struct WalFiles {
    pub(super) fs: Arc<dyn FileSystem>,
    pub(super) names: NumberedFiles,
    data_dir: PathBuf,
    inventory: Arc<Inventory>,
    reports: Arc<DamageLog>,
    /// What replay read, until it is durable.
    unsettled: Mutex<Option<Replayed>>,
    /// The lengths of the files that replay read.
    replayed: Vec<(u32, u64)>,
}

impl WalFiles {
    pub(crate) fn new(
        fs: Arc<dyn FileSystem>,
        data_dir: &Path,
        inventory: Arc<Inventory>,
        reports: Arc<DamageLog>,
        mut replayed: Replayed,
    ) -> Self {
        let (names, lengths) = (NumberedFiles::wal(data_dir), std::mem::take(&mut replayed.lengths));
        let (data_dir, unsettled) = (data_dir.to_owned(), Mutex::new(Some(replayed)));
        Self { fs, names, data_dir, inventory, reports, unsettled, replayed: lengths }
    }

    /// Makes what replay read durable, unless that is done. On a read-only volume it has to wait.
    pub(crate) fn settle(&self) -> Result<(), StorageError> {
        let (fs, mut unsettled) = (&*self.fs, self.unsettled.lock());
        let Some(replayed) = &*unsettled else { return Ok(()) };
        for folder in [&self.names.dir, &NumberedFiles::chunks(&self.data_dir).dir] {
            fs.create_dir(folder).context("create", folder)?;
        }
        // A killed process may have left a rename that a power loss would still undo.
        for folder in [&self.data_dir, &self.names.dir] {
            fs.sync_dir(folder).context("sync", folder)?;
        }
        replayed.settle(fs, &self.names)?;
        *unsettled = None;
        Ok(())
    }

    /// Makes the reports of damage durable, before something replaces the files that show it.
    pub(super) fn save_reports(&self) -> Result<(), StorageError> {
        self.reports.save(&*self.fs, &self.inventory)
    }

    /// Creates the first segment of this process, and opens the inventory.
    pub(super) fn create_first(&self, number: u32) -> Result<Segment, StorageError> {
        self.settle()?;
        self.save_reports()?;
        self.inventory.create_folder(&*self.fs)?;
        let segment = self.create(number)?;
        self.replayed.iter().try_for_each(|&(number, length)| self.list(number, length))?;
        self.inventory.sync(&*self.fs)?;
        self.inventory.open();
        Ok(segment)
    }

    /// Creates an empty segment and lists it, durably.
    pub(super) fn create(&self, number: u32) -> Result<Segment, StorageError> {
        let segment = Segment::create(&*self.fs, &self.names, number)?;
        self.list(number, HEADER_BYTES as u64)?;
        self.inventory.sync(&*self.fs).map(|()| segment)
    }

    /// A length never falls, so that a file which has lost its end is found again until a checkpoint replaces it.
    fn list(&self, number: u32, length: u64) -> Result<(), StorageError> {
        self.inventory.update(&*self.fs, Item::Log(number), |old| {
            let old = old.unwrap_or_default();
            Some(Extent { size: old.size.max(length), ..old })
        })
    }

    /// Notes that the first `length` bytes of a segment are durable, unless a checkpoint has removed it meanwhile.
    pub(super) fn note(&self, number: u32, length: u64, head: Option<TimeRange>) -> Result<(), StorageError> {
        let raised = |old: Extent| Extent { size: old.size.max(length), range: head.or(old.range), ..old };
        self.inventory.update(&*self.fs, Item::Log(number), |old| old.map(raised))?;
        self.inventory.sync(&*self.fs)
    }

    /// Removes the segments that a durable checkpoint has made needless.
    pub(crate) fn remove_before(&self, first: u32) -> Result<(), StorageError> {
        self.inventory.remove(&*self.fs, |item| matches!(item, Item::Log(number) if number < first))?;
        self.names.remove(&*self.fs, |number| number < first)
    }
}
