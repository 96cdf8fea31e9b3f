//! What uploads need of the catalog: the ledger, and blocks that come back from a destination.

use super::ledger::{Account, Claim, Ledger, Mark};
use super::{Catalog, ImportReport, LeftBehind, State};
use crate::StorageError;
use crate::block::{Block, Meta};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tenantstore_chunks::TimeRange;
use ulid::Ulid;

/// Allowed for the small files and the folders of an imported block.
const BLOCK_OVERHEAD_BYTES: u64 = 16 << 10;

/// Blocks that the size limit removed before their upload.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Losses {
    pub(crate) blocks: u64,
    pub(crate) last_ms: Option<i64>,
}

/// A block at a destination, as its `meta.json` and a listing describe it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UploadedBlock {
    /// Its name.
    pub id: Ulid,
    /// The times that its samples lie in.
    pub range: TimeRange,
    /// The size of its index and its chunks.
    pub bytes: u64,
}

impl Catalog {
    /// Makes retention by time wait until blocks have reached `destination`.
    pub(crate) fn upload_to(&mut self, destination: Option<&str>) {
        self.destination = destination.map(str::to_owned);
    }

    pub(crate) fn destination(&self) -> Option<&str> {
        self.destination.as_deref()
    }

    pub(crate) fn ledger(&self) -> Arc<Ledger> {
        Arc::clone(&self.ledger.lock())
    }

    pub(crate) fn losses(&self) -> Losses {
        *self.losses.lock()
    }

    pub(super) fn awaits_upload(&self, block: &Block) -> bool {
        self.destination().is_some_and(|name| self.ledger().account(name).next_window(block).is_some())
    }

    pub(super) fn record_loss(&self, block: Ulid, TimeRange { min_ms, max_ms }: TimeRange) {
        tracing::error!(%block, min_ms, max_ms, "retention.size removes a block that has not reached the bucket");
        let mut losses = self.losses.lock();
        *losses = Losses { blocks: losses.blocks + 1, last_ms: Some(self.clock.now_ms()) };
    }

    /// Makes a claim durable. It holds after an error too, because a restart may find it.
    pub(crate) fn claim(&self, destination: &str, claim: Claim) -> Result<(), StorageError> {
        let _change = self.begin()?;
        let ledger = Arc::new(self.ledger().changed(&self.held(), destination, |account| account.claim = Some(claim)));
        *self.ledger.lock() = Arc::clone(&ledger);
        ledger.save(self.folder.fs(), self.folder.dir())
    }

    /// Changes an account durably. After an error this process goes on with the old one, and a restart finds either.
    pub(crate) fn record(&self, destination: &str, change: impl FnOnce(&mut Account)) -> Result<(), StorageError> {
        self.record_within(&mut *self.begin()?, destination, change)
    }

    fn record_within(
        &self,
        _change: &mut State,
        destination: &str,
        change: impl FnOnce(&mut Account),
    ) -> Result<(), StorageError> {
        let ledger = self.ledger().changed(&self.held(), destination, change);
        ledger.save(self.folder.fs(), self.folder.dir())?;
        *self.ledger.lock() = Arc::new(ledger);
        Ok(())
    }

    /// The blocks that an import would take, and that do not fit `max_bytes` or the volume beside the newer ones.
    pub(crate) fn without_room(
        &self,
        uploaded: &[&UploadedBlock],
        older_than_ms: i64,
        max_bytes: u64,
    ) -> Result<BTreeSet<Ulid>, StorageError> {
        let (held, room) = (self.held(), self.room()?);
        let mut wanted = uploaded.to_vec();
        wanted.retain(|block| !held.contains(&block.id) && block.range.max_ms >= older_than_ms);
        wanted.sort_by_key(|block| Reverse(block.range.max_ms));
        let (mut total, mut largest, mut left) = (0_u64, 0, BTreeSet::new());
        for block in wanted {
            let bytes = block.bytes.saturating_add(BLOCK_OVERHEAD_BYTES);
            let with_it = total.saturating_add(bytes);
            // One block at a time is there twice.
            if with_it <= max_bytes && with_it.saturating_add(bytes.max(largest)) <= room {
                (total, largest) = (with_it, bytes.max(largest));
            } else {
                left.insert(block.id);
            }
        }
        Ok(left)
    }

    /// Imports a block that `destination` has, once `download` has put its index and chunks into the given folder.
    pub(crate) fn import_uploaded<E: From<StorageError>>(
        &self,
        (destination, uploaded): (&str, &UploadedBlock),
        older_than_ms: i64,
        report: &mut ImportReport,
        download: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut state, fs, id) = (self.begin()?, self.folder.fs(), uploaded.id);
        let name = PathBuf::from(id.to_string());
        if self.held().contains(&id) {
            report.already_present.push(id.to_string());
            return Ok(());
        }
        if uploaded.range.max_ms < older_than_ms {
            report.left_behind.push(LeftBehind::PastRetention(name));
            return Ok(());
        }
        // Once for the download, and once for the copy of what has been checked.
        self.ensure_room("import", &name, uploaded.bytes.saturating_mul(2))?;
        let staging = self.folder.staging(self.new_id());
        Block::create_foreign(fs, staging.path(), &Meta::foreign(id, uploaded.range))?;
        download(staging.path())?;

        let left = match Block::open(fs, staging.path()) {
            Err(StorageError::Damaged(damage)) => Some(LeftBehind::Damaged(name.clone(), damage)),
            opened => {
                let block = opened?;
                // First, so that no crash leaves the block looking new. The mark is true even if the import fails.
                self.record_within(&mut state, destination, |account| account.advance(id, Mark::EVERYTHING))?;
                self.import_block(&mut state, &block, &mut |_| self.ensure_running())?
            }
        };
        // The temporary folder would mean nothing to the reader.
        match left {
            None => report.imported.push(id.to_string()),
            Some(LeftBehind::Damaged(_, mut damage)) => {
                damage.path = name.join(damage.path.strip_prefix(staging.path()).unwrap_or(&damage.path));
                report.left_behind.push(LeftBehind::Damaged(name, damage));
            }
            Some(LeftBehind::UnknownEncoding(_, number)) => {
                report.left_behind.push(LeftBehind::UnknownEncoding(name, number));
            }
            Some(other) => report.left_behind.push(other),
        }
        Ok(())
    }
}
