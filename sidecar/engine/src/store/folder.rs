//! Creates and locks a data folder.

use crate::error::{IoContext, StorageError};
use crate::fs::FileSystem;
use crate::recovery;
use std::fmt::Debug;
use std::io;
use std::path::Path;

/// Keeps other processes out of a data folder while it lives.
pub(crate) type FolderLock = Box<dyn Debug + Send + Sync>;

/// Takes the folder's lock, and checks that it is not a Prometheus's.
pub(crate) fn lock_folder(fs: &dyn FileSystem, dir: &Path) -> Result<FolderLock, StorageError> {
    let lock = match fs.lock(dir) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(StorageError::Locked(dir.to_owned())),
        lock => lock.context("open", dir),
    }?;
    recovery::refuse_foreign(fs, dir).map(|()| lock)
}

/// Creates a folder and those above it, durably.
pub(crate) fn create_folder(fs: &dyn FileSystem, dir: &Path) -> Result<(), StorageError> {
    let Some(parent) = dir.parent() else { return Ok(()) };
    let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
    let existed = fs.list(dir).is_ok();
    if !existed {
        if fs.list(parent).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            create_folder(fs, parent)?;
        }
        fs.create_dir(dir).context("create", dir)?;
    }
    // A process that was killed may have created it without the sync. A volume's mount point needs none, and often
    // lies in a folder that cannot be synced.
    let cannot_sync = |error: &io::Error| {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        existed && matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem | Unsupported)
    };
    fs.sync_dir(parent).or_else(|error| if cannot_sync(&error) { Ok(()) } else { Err(error) }).context("sync", parent)
}
