//! Folders that are being filled, and what becomes of those that are not wanted after all.

use crate::StorageError;
use crate::error::IoContext;
use crate::fs::FileSystem;
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Removes folders that nothing refers to. One that resists only wastes space, so it is tried again later.
#[derive(Debug)]
pub(crate) struct Trash {
    fs: Arc<dyn FileSystem>,
    remaining: Mutex<Vec<PathBuf>>,
}

impl Trash {
    pub(crate) fn new(fs: Arc<dyn FileSystem>) -> Arc<Self> {
        Arc::new(Self { fs, remaining: Mutex::default() })
    }

    pub(crate) fn discard(&self, path: PathBuf) {
        if let Err(error) = self.fs.remove(&path) {
            tracing::warn!(?path, %error, "cannot remove an unused folder");
            self.remaining.lock().push(path);
        }
    }

    pub(crate) fn retry(&self) {
        self.remaining.lock().retain(|path| self.fs.remove(path).is_err());
    }
}

/// The temporary name of a folder. Dropping this removes the folder, unless it has been given its final name.
#[derive(Debug)]
pub(crate) struct Staging {
    trash: Arc<Trash>,
    path: PathBuf,
    is_renamed: bool,
}

impl Staging {
    pub(crate) fn new(trash: &Arc<Trash>, path: PathBuf) -> Self {
        Self { trash: Arc::clone(trash), path, is_renamed: false }
    }

    pub(super) fn fs(&self) -> &dyn FileSystem {
        &*self.trash.fs
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn rename(mut self, to: &Path) -> Result<(), StorageError> {
        self.fs().rename(&self.path, to).context("rename", &self.path)?;
        self.is_renamed = true;
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.is_renamed {
            self.trash.discard(std::mem::take(&mut self.path));
        }
    }
}
