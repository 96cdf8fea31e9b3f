//! Background work. Each job is safe to repeat, and one that fails holds up no other.

mod crowding;
mod due;
mod flush;
mod head;
mod integrity;
mod reserve;
pub(crate) mod retention;
mod signal;

use crate::Clock;
use crate::damage::StorageError;
use crate::fs::FileSystem;
use crate::store::Store;
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;
use tenantstore_chunks::TimeRange;

pub(crate) use crowding::is_crowded;
pub(crate) use head::HeadUpkeep;
pub(crate) use integrity::{record_integrity, save_reports, tend_integrity};
pub(crate) use reserve::Reserve;
pub(crate) use retention::{bytes_beside_blocks, expiry_ms, size_limit};
pub(crate) use signal::Signal;

pub(crate) const DAMAGED_DIR: &str = "damaged";

/// A kind of background work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    Spill,
    Flush,
    Checkpoint,
    Retention,
    Compaction,
    Inventory,
    Integrity,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spill => "writing full chunks",
            Self::Flush => "writing a block",
            Self::Checkpoint => "writing a checkpoint",
            Self::Retention => "retention",
            Self::Compaction => "compaction",
            Self::Inventory => "listing the blocks in the inventory",
            Self::Integrity => "noting the log's length and the reports of damage",
        })
    }
}

/// Keeps the error of a job in the store's problems until the job succeeds.
fn track<T>(store: &Store, job: Job, result: Result<T, StorageError>) -> Result<T, StorageError> {
    match &result {
        Ok(_) => drop(store.failures.lock().remove(&job)),
        Err(StorageError::Stopping) => {}
        Err(error) => {
            store.counters.lock().maintenance_failures += 1;
            if store.failures.lock().insert(job, error.to_string()).is_none() {
                tracing::error!(%job, %error, "background work failed, and will be tried again");
            }
        }
    }
    result
}

/// Moves queued full chunks from the heap to their files.
pub(crate) fn spill(store: &Store) -> Result<(), StorageError> {
    track(store, Job::Spill, store.head.spill(&*store.fs))
}

/// Flushes, checkpoints and evicts as far as each is due. A flush waits at most `patience` for a running compaction,
/// so that checkpoints keep the log short meanwhile.
pub(crate) fn tend_head(store: &Store, patience: Duration) -> Result<(), StorageError> {
    let mut flushed = Ok(());
    let (is_crowded, space) = (store.head_upkeep.lock().wants_early_flush(store), reserve::measure(store));
    if !is_crowded && !space.wants_flush() && due::due_windows(store).is_empty() {
        store.failures.lock().remove(&Job::Flush);
    } else if let Some(_blocks) = store.block_work.try_lock_for(patience) {
        let mut upkeep = store.head_upkeep.lock();
        let early = |upkeep: &mut HeadUpkeep| match (is_crowded, space.wants_flush()) {
            (true, _) => upkeep.flush_early(store),
            (false, true) => upkeep.flush_overlapping(store, TimeRange::ALL),
            (false, false) => Ok(()),
        };
        flushed = track(store, Job::Flush, upkeep.flush_due(store).and_then(|()| early(&mut upkeep)));
    }
    let mut upkeep = store.head_upkeep.lock();
    store.check_running()?;
    if space.wants_checkpoint(store) {
        upkeep.outdate_checkpoint();
    }
    trim_exemplars(store);
    let checkpointed = upkeep.checkpoint_if_due(store).and_then(|()| upkeep.release_evicted(store));
    let checkpointed = track(store, Job::Checkpoint, checkpointed);
    let evicted = upkeep.evict(store);
    flushed.and(checkpointed.and_then(|()| match evicted {
        0 => Ok(()),
        _ => track(store, Job::Checkpoint, upkeep.release_evicted(store)),
    }))
}

/// Applies a lowered limit without waiting for the next exemplar.
fn trim_exemplars(store: &Store) {
    let capacity = store.settings().exemplar_capacity();
    if store.head.data.read().exemplars.exceeds(capacity) {
        store.head.data.write().exemplars.shrink_to(capacity);
    }
}

/// Does all that is due, on the caller's thread.
pub(crate) fn tend_all(store: &Store) -> Result<(), StorageError> {
    loop {
        let head = spill(store).and(tend_head(store, Duration::from_secs(3600)));
        head.and(tend_blocks(store)).and(tend_integrity(store))?;
        if due::due_windows(store).is_empty() {
            return Ok(());
        }
    }
}

/// Applies retention and merges blocks until nothing is due.
pub(crate) fn tend_blocks(store: &Store) -> Result<(), StorageError> {
    loop {
        let _blocks = store.block_work.lock();
        store.check_running()?;
        let expired = track(store, Job::Retention, retention::expire(store));
        let compacted = track(store, Job::Compaction, store.catalog.compact_once(store.settings().retention.time));
        if !matches!(compacted, Ok(true)) {
            return expired.and(compacted.map(drop)).and(track(
                store,
                Job::Inventory,
                store.catalog.update_inventory(),
            ));
        }
        store.counters.lock().compactions += 1;
    }
}

/// Gives a damaged file a second name under `damaged/`, so that it outlasts the next checkpoint. The damage has been
/// reported either way, so a failure is only logged.
pub(crate) fn set_aside(fs: &dyn FileSystem, clock: &dyn Clock, data_dir: &Path, file: &Path) {
    let (dir, name) = (data_dir.join(DAMAGED_DIR), file.file_name().unwrap_or_default().to_string_lossy());
    // Numbered files keep their contents, so one copy will do. Each checkpoint has the same name as the last.
    let target = if name.contains('.') { dir.join(&*name) } else { dir.join(format!("{name}.{}", clock.now_ms())) };
    match fs.create_dir(&dir).and_then(|()| fs.hard_link(file, &target)) {
        Ok(()) => tracing::warn!(?file, kept_as = ?target, "set a damaged file aside"),
        Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {}
        Err(error) => tracing::warn!(?file, %error, "cannot set a damaged file aside"),
    }
}
