//! The names in the data folder, and the steps that make a change to them final.
//!
//! Any call may fail while the process goes on. What is left to do is then remembered as [`Unsettled`].

use crate::StorageError;
use crate::block::{Block, Staging, Trash};
use crate::error::IoContext;
use crate::fs::{Entry, FileSystem};
use crate::inventory::{Inventory, Item};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use ulid::Ulid;

/// Ends the name of a folder that is being filled.
const PARTIAL: &str = ".partial";
/// Ends the name of a folder that is being removed.
const REMOVED: &str = ".removed";

/// The id in a block folder's name.
pub(super) fn block_id(name: &str) -> Option<Ulid> {
    Ulid::from_string(name).ok().filter(|id| id.to_string() == name)
}

/// The blocks among the entries of a folder.
pub(crate) fn block_ids(entries: &[Entry]) -> impl Iterator<Item = Ulid> {
    entries.iter().filter(|entry| entry.is_dir).filter_map(|entry| block_id(&entry.name))
}

/// Whether an interrupted change left this name behind.
pub(super) fn is_leftover(name: &str) -> bool {
    [PARTIAL, REMOVED].iter().any(|suffix| name.strip_suffix(suffix).and_then(block_id).is_some())
}

/// Steps that are still to be taken, in the order of the fields.
#[derive(Debug, Default)]
pub(super) struct Unsettled {
    /// Folders with an entry that may not be durable.
    unsynced: Vec<PathBuf>,
    /// Blocks that reads no longer see, and that may still have their name.
    unwanted: Vec<Ulid>,
    /// Folders that were blocks, and may be again after a crash until `unsynced` is empty.
    renamed: Vec<PathBuf>,
}

impl Unsettled {
    pub(super) fn sync_later(&mut self, dir: &Path) {
        if !self.unsynced.iter().any(|known| known == dir) {
            self.unsynced.push(dir.to_owned());
        }
    }

    pub(super) fn remove_later(&mut self, block: Ulid) {
        self.unwanted.push(block);
    }
}

#[derive(Debug)]
pub(super) struct Folder {
    fs: Arc<dyn FileSystem>,
    dir: PathBuf,
    trash: Arc<Trash>,
    pub(super) inventory: Arc<Inventory>,
}

impl Folder {
    pub(super) fn new(fs: Arc<dyn FileSystem>, dir: &Path, inventory: Arc<Inventory>) -> Self {
        Self { trash: Trash::new(Arc::clone(&fs)), fs, dir: dir.to_owned(), inventory }
    }

    pub(super) fn fs(&self) -> &dyn FileSystem {
        &*self.fs
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn block_dir(&self, id: Ulid) -> PathBuf {
        self.dir.join(id.to_string())
    }

    /// A temporary name. Unless it is renamed, its folder is removed when it is dropped or at the next open.
    pub(super) fn staging(&self, unique: Ulid) -> Staging {
        Staging::new(&self.trash, self.dir.join(format!("{unique}{PARTIAL}")))
    }

    pub(super) fn discard(&self, leftover: &str) {
        self.trash.discard(self.dir.join(leftover));
    }

    /// Makes every new name durable.
    pub(super) fn sync(&self, unsettled: &mut Unsettled) -> Result<(), StorageError> {
        while let Some(dir) = unsettled.unsynced.last() {
            self.fs.sync_dir(dir).context("sync", dir)?;
            unsettled.unsynced.pop();
        }
        Ok(())
    }

    /// Takes all remaining steps. None of them needs free space.
    pub(super) fn settle(&self, unsettled: &mut Unsettled) -> Result<(), StorageError> {
        self.trash.retry();
        self.sync(unsettled)?;
        if !unsettled.unwanted.is_empty() {
            let is_unwanted = |item| matches!(item, Item::Block(id) if unsettled.unwanted.contains(&id));
            self.inventory.remove(self.fs(), is_unwanted)?;
        }
        while let Some(&id) = unsettled.unwanted.last() {
            unsettled.sync_later(&self.dir);
            unsettled.renamed.extend(self.take_name(id)?);
            unsettled.unwanted.pop();
        }
        self.sync(unsettled)?;
        unsettled.renamed.drain(..).for_each(|path| self.trash.discard(path));
        Ok(())
    }

    /// Makes a folder cease to be a block, and returns what is left to remove.
    fn take_name(&self, id: Ulid) -> Result<Option<PathBuf>, StorageError> {
        let dir = self.block_dir(id);
        // An imported block may be removed twice, so the name is not made from its id alone.
        let renamed = self.dir.join(format!("{}{REMOVED}", Ulid::from_parts(id.timestamp_ms(), fastrand::u128(..))));
        match self.fs.rename(&dir, &renamed) {
            Ok(()) => Ok(Some(renamed)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // Some file systems need space for a rename. A crash in between leaves a folder that the next start
            // removes, and never a part of a block that is served.
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                self.fs.remove(&Block::meta_path(&dir)).context("remove", &dir)?;
                match self.fs.sync_dir(&dir) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                    synced => synced.and_then(|()| self.fs.remove(&dir)).context("remove", &dir).map(|()| None),
                }
            }
            Err(error) => Err(error).context("rename", &dir),
        }
    }
}
