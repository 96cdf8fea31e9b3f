//! Measures the data folder and its volume.

use crate::catalog::SNAPSHOTS_DIR;
use crate::damage::{IoContext, StorageError};
use crate::format::NumberedFiles;
use crate::fs::{Entry, FileSystem, Volume};
use crate::settings::{Retention, SizeLimit};
use crate::store::Store;
use crate::upkeep::DAMAGED_DIR;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use ulid::Ulid;

fn entries(fs: &dyn FileSystem, dir: &Path) -> Result<Vec<Entry>, StorageError> {
    match fs.list(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.context("list", dir),
    }
}

/// The size of the files in a folder and below it.
fn folder_bytes(fs: &dyn FileSystem, dir: &Path) -> Result<u64, StorageError> {
    let size = |entry: &Entry| if entry.is_dir { folder_bytes(fs, &dir.join(&entry.name)) } else { Ok(entry.bytes) };
    entries(fs, dir)?.iter().map(size).sum()
}

/// The size of the head's files, and of those that were set aside.
///
/// Snapshots are left out, because removing blocks cannot shrink them. So is a file that someone else has put into the
/// folder, which must not push history out.
pub(crate) fn bytes_beside_blocks(store: &Store) -> Result<u64, StorageError> {
    let (fs, dir, checkpoint) = (&*store.fs, &store.dir, crate::checkpoint::path(&store.dir));
    let mut bytes = entries(fs, dir)?.iter().find(|it| checkpoint.ends_with(&it.name)).map_or(0, |it| it.bytes);
    for folder in [NumberedFiles::log(dir).dir, NumberedFiles::chunks(dir).dir, dir.join(DAMAGED_DIR)] {
        bytes += folder_bytes(fs, &folder)?;
    }
    Ok(bytes)
}

/// What `retention.size` comes to, or `u64::MAX` for a share of a volume whose size nobody tells. Some network file
/// systems report none.
pub(super) fn wanted_limit(store: &Store, retention: &Retention) -> Result<u64, StorageError> {
    match retention.size {
        SizeLimit::Bytes(bytes) => Ok(bytes),
        SizeLimit::PercentOfVolume(percent) => {
            let reported = store.fs.volume(&store.dir).context("measure", &store.dir)?.total_bytes;
            let total = retention.volume_bytes.into_iter().chain((reported > 0).then_some(reported)).min();
            Ok(total.map_or(u64::MAX, |total| (total / 100).saturating_mul(percent.into())))
        }
    }
}

/// The volume, or the store's part of it where [`Retention::volume_bytes`] is less. A total of 0 means that it is unknown.
pub(crate) fn volume(store: &Store) -> Result<Volume, StorageError> {
    let whole = store.fs.volume(&store.dir).context("measure", &store.dir)?;
    // A folder that is allowed to be larger than its part would look full for good.
    let allowed_bytes = store.retention.state.lock().record.limit.bytes;
    let part = store.settings().retention.volume_bytes.filter(|&bytes| allowed_bytes <= bytes);
    let Some(total_bytes) = part.filter(|&bytes| bytes < whole.total_bytes || whole.total_bytes == 0) else {
        return Ok(whole);
    };
    let unused_bytes = total_bytes.saturating_sub(store.catalog.bytes() + bytes_beside_blocks(store)?);
    let available_bytes = if whole.total_bytes == 0 { unused_bytes } else { unused_bytes.min(whole.available_bytes) };
    Ok(Volume { total_bytes, available_bytes })
}

/// The blocks that snapshots link to, each with one of its folders there.
pub(super) fn blocks_in_snapshots(store: &Store) -> Result<BTreeMap<Ulid, PathBuf>, StorageError> {
    let (fs, snapshots, mut blocks) = (&*store.fs, store.dir.join(SNAPSHOTS_DIR), BTreeMap::new());
    for snapshot in entries(fs, &snapshots)?.iter().filter(|entry| entry.is_dir) {
        let dir = snapshots.join(&snapshot.name);
        let block = |entry: &Entry| Some((Ulid::from_string(&entry.name).ok()?, dir.join(&entry.name)));
        blocks.extend(entries(fs, &dir)?.iter().filter(|entry| entry.is_dir).filter_map(block));
    }
    Ok(blocks)
}

/// The size of the blocks that only snapshots still hold, if that is why `volume` is running short, and else 0.
pub(super) fn bytes_lost_to_snapshots(store: &Store, volume: Volume) -> Result<u64, StorageError> {
    if volume.available_bytes >= volume.total_bytes / 10 {
        return Ok(0);
    }
    let mut blocks = blocks_in_snapshots(store)?;
    store.catalog.blocks().iter().for_each(|block| drop(blocks.remove(&block.meta().id())));
    let bytes = blocks.values().map(|dir| folder_bytes(&*store.fs, dir)).sum::<Result<u64, _>>()?;
    Ok(if bytes >= volume.total_bytes / 100 { bytes } else { 0 })
}
