//! Works out which blocks the retention settings leave room for.

use super::DAMAGED_DIR;
use crate::damage::{IoContext, StorageError};
use crate::format::NumberedFiles;
use crate::fs::{Entry, FileSystem};
use crate::settings::{SizeLimit, millis};
use crate::store::Store;
use std::io;
use std::path::Path;

/// Samples before this time are past retention.
pub(crate) fn expiry_ms(store: &Store) -> i64 {
    store.clock.now_ms().saturating_sub(millis(store.settings().retention.time))
}

/// The size of the files in a folder, and with `deep` of those below it.
fn folder_bytes(fs: &dyn FileSystem, dir: &Path, deep: bool) -> Result<u64, StorageError> {
    let entries = match fs.list(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        entries => entries.context("list", dir)?,
    };
    let size = |entry: &Entry| match entry.is_dir && deep {
        true => folder_bytes(fs, &dir.join(&entry.name), true),
        false => Ok(entry.bytes),
    };
    entries.iter().map(size).sum()
}

/// The most that the folder may take. Some network file systems report no size at all, and a share of that is no limit.
pub(crate) fn size_limit(store: &Store) -> Result<Option<u64>, StorageError> {
    Ok(match store.settings().retention.size {
        SizeLimit::Bytes(bytes) => Some(bytes),
        SizeLimit::PercentOfVolume(percent) => {
            let total = store.fs.volume(&store.dir).context("measure", &store.dir)?.total_bytes;
            (total > 0).then(|| (total / 100).saturating_mul(percent.into()))
        }
    })
}

/// Snapshots are left out: they share the blocks' space, and removing blocks cannot shrink them.
pub(crate) fn bytes_beside_blocks(store: &Store) -> Result<u64, StorageError> {
    let (fs, dir) = (&*store.fs, &store.dir);
    let mut bytes = folder_bytes(fs, dir, false)?;
    for folder in [NumberedFiles::log(dir).dir, NumberedFiles::chunks(dir).dir, dir.join(DAMAGED_DIR)] {
        bytes += folder_bytes(fs, &folder, true)?;
    }
    Ok(bytes)
}

/// Removes the blocks that are too old, then the oldest while the folder is too large. Needs no free space.
/// `reserved_bytes` are kept free for the next checkpoint, which is written beside the last.
pub(super) fn expire(store: &Store, reserved_bytes: u64) -> Result<(), StorageError> {
    let limit = size_limit(store)?.unwrap_or(u64::MAX);
    let other_bytes = reserved_bytes + bytes_beside_blocks(store)?;
    let before = store.catalog.blocks().len();
    let expired = store.catalog.expire(expiry_ms(store), limit.saturating_sub(other_bytes));
    // A round that fails may have removed some.
    store.counters.lock().blocks_expired += before.saturating_sub(store.catalog.blocks().len()) as u64;
    expired.map(drop)
}
