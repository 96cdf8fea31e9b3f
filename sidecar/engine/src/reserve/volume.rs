//! Measures the data folder and its volume.

use super::Reserve;
use crate::damage::DAMAGED_DIR;
use crate::error::{IoContext, StorageError};
use crate::format::{CHECKPOINT_FILE, NumberedFiles};
use crate::fs::{Entry, FileSystem, Volume, entries};
use crate::store::Store;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// The size of the files in a folder and below it.
pub(crate) fn folder_bytes(fs: &dyn FileSystem, dir: &Path) -> Result<u64, StorageError> {
    let size = |entry: &Entry| if entry.is_dir { folder_bytes(fs, &dir.join(&entry.name)) } else { Ok(entry.bytes) };
    entries(fs, dir)?.iter().map(size).sum()
}

/// The size of the head's files, and of those that were set aside.
///
/// Snapshots are left out, because removing blocks cannot shrink them. So is a file that someone else has put into the
/// folder, which must not push history out.
pub(crate) fn bytes_beside_blocks(store: &Store) -> Result<u64, StorageError> {
    let (fs, dir) = (&*store.fs, &store.dir);
    let mut bytes = entries(fs, dir)?.iter().find(|it| it.name == CHECKPOINT_FILE).map_or(0, |it| it.bytes);
    for folder in [NumberedFiles::wal(dir).dir, NumberedFiles::chunks(dir).dir, dir.join(DAMAGED_DIR)] {
        bytes += folder_bytes(fs, &folder)?;
    }
    Ok(bytes)
}

impl Reserve {
    /// The volume, or the store's part of it where `Retention::volume_bytes` is less. A total of 0 means that it is unknown.
    pub(crate) fn volume(&self) -> Result<Volume, StorageError> {
        let whole = self.store.fs.volume(&self.store.dir).context("measure", &self.store.dir)?;
        // A folder that is allowed to be larger than its part would look full for good.
        let allowed_bytes = self.folder_limit_bytes.load(Relaxed);
        let part = self.store.settings().retention.volume_bytes.filter(|&bytes| allowed_bytes <= bytes);
        let Some(total_bytes) = part.filter(|&bytes| bytes < whole.total_bytes || whole.total_bytes == 0) else {
            return Ok(whole);
        };
        let unused_bytes = total_bytes.saturating_sub(self.store.catalog.bytes() + bytes_beside_blocks(&self.store)?);
        let available_bytes =
            if whole.total_bytes == 0 { unused_bytes } else { unused_bytes.min(whole.available_bytes) };
        Ok(Volume { total_bytes, available_bytes })
    }
}
