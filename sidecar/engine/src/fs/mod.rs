//! The file system, as a parameter.
//!
//! The engine assumes no more than this:
//!
//! - Bytes written to a file survive a crash once [`File::sync`] has returned. Until then any part of them may be lost.
//!   A sector of 512 bytes is written whole: it keeps the writes up to some moment, and loses those after it.
//! - After a failed sync, the bytes written before it may be lost even if a later sync succeeds, unless they are
//!   written again.
//! - A created, renamed, linked or removed entry survives a crash once its folder is synced. A rename is atomic.
//! - A write leaves the other bytes of the file as they were, also in a crash.

mod os;

use crate::error::{IoContext, StorageError};
use bytes::Bytes;
use std::fmt::Debug;
use std::io;
use std::path::Path;

pub use os::OsFileSystem;

/// Background work syncs a growing file after this many bytes, because a sync of the WAL waits behind all of them.
pub(crate) const SYNC_STEP_BYTES: u64 = 1 << 20;

/// An entry of a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The name within the folder.
    pub name: String,
    /// Whether it is a folder itself.
    pub is_dir: bool,
    /// The length of a file, and 0 for a folder.
    pub bytes: u64,
}

/// The size of the volume that holds a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Volume {
    /// Its capacity.
    pub total_bytes: u64,
    /// What this process may still write.
    pub available_bytes: u64,
}

/// A file that is open for writing.
pub trait File: Debug + Send + Sync {
    /// Writes all of `bytes` at `offset`. A failure may leave a part of them.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Sets the length.
    fn truncate(&self, length: u64) -> io::Result<()>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
}

/// Everything that the engine asks of a file system.
pub trait FileSystem: Debug + Send + Sync {
    /// Creates an empty file, in place of any file of that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens an existing file for writing, and keeps its contents.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Maps the present contents read-only. They stay readable after the file is removed. The caller must not
    /// shorten the file while it reads from the map.
    fn map(&self, path: &Path) -> io::Result<Bytes>;
    /// The entries of a folder, in order of name.
    fn list(&self, dir: &Path) -> io::Result<Vec<Entry>>;
    /// Creates a folder whose parent exists. An existing folder is no error.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes the entries of a folder durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Renames a file, replacing any file at `to`, or a folder, to a name that is free.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name.
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file, or a folder with all that it holds. A missing one is no error.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Takes an exclusive lock on a folder until the result is dropped. Fails with `WouldBlock` if it is taken.
    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Debug + Send + Sync>>;
    /// The size of the volume that holds `dir`.
    fn volume(&self, dir: &Path) -> io::Result<Volume>;
}

/// Turns the failure to find a file or folder into `None`.
pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The entries of a folder that need not exist.
pub(crate) fn entries(fs: &dyn FileSystem, dir: &Path) -> Result<Vec<Entry>, StorageError> {
    Ok(unless_missing(fs.list(dir)).context("list", dir)?.unwrap_or_default())
}
