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

/// Removes the blocks that are too old, then the oldest while the folder is too large. Needs no free space.
/// `reserved_bytes` are kept free for the next checkpoint, which is written beside the last.
pub(super) fn expire(store: &Store, reserved_bytes: u64) -> Result<(), StorageError> {
    let (fs, dir) = (&*store.fs, &store.dir);
    let limit = match store.settings().retention.size {
        SizeLimit::Bytes(bytes) => bytes,
        // Some network file systems report no size at all.
        SizeLimit::PercentOfVolume(percent) => match fs.volume(dir).context("measure", dir)?.total_bytes {
            0 => u64::MAX,
            total => (total / 100).saturating_mul(percent.into()),
        },
    };
    // Snapshots are left out: they share the blocks' space, and removing blocks cannot shrink them.
    let mut other_bytes = reserved_bytes + folder_bytes(fs, dir, false)?;
    for folder in [NumberedFiles::log(dir).dir, NumberedFiles::chunks(dir).dir, dir.join(DAMAGED_DIR)] {
        other_bytes += folder_bytes(fs, &folder, true)?;
    }
    let before = store.catalog.blocks().len();
    let expired = store.catalog.expire(expiry_ms(store), limit.saturating_sub(other_bytes));
    // A round that fails may have removed some.
    store.counters.lock().blocks_expired += before.saturating_sub(store.catalog.blocks().len()) as u64;
    expired.map(drop)
}
