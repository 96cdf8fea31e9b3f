//! Keeps the inventory and the reports of damage up to date.

use super::{Job, expiry_ms, track};
use crate::damage::{Damage, StorageError};
use crate::format::NumberedFiles;
use crate::store::Store;

/// Ends the reports that retention has passed, and records the rest.
pub(crate) fn tend_integrity(store: &Store) -> Result<(), StorageError> {
    store.reports.date(store.clock.now_ms());
    store.reports.expire(expiry_ms(store));
    track(store, Job::Integrity, record_integrity(store))
}

/// Notes how much of the log is synced, and makes the reports durable.
pub(crate) fn record_integrity(store: &Store) -> Result<(), StorageError> {
    let noted = store.log.note_synced(|| store.head_range());
    save_reports(store).and(noted)
}

/// Makes the reports durable, without those that are acknowledged and cannot be met again. If they stayed, they would
/// hide new damage at the same place.
pub(crate) fn save_reports(store: &Store) -> Result<(), StorageError> {
    let mut ended = store.reports.acknowledged_beside_blocks();
    ended.retain(|damage| !may_be_met_again(store, damage));
    store.reports.forget(|damage| ended.contains(damage));
    store.reports.date(store.clock.now_ms());
    store.reports.save(&*store.fs, &store.inventory)
}

fn may_be_met_again(store: &Store, damage: &Damage) -> bool {
    let chunks = NumberedFiles::chunks(&store.dir);
    if let Some(number) = chunks.number_of(&damage.path) {
        return store.head.data.read().spool.has_written(number);
    }
    // A chunk that cannot be decoded is reported with one of these folders, since its file is not known.
    if damage.path == store.dir || damage.path == chunks.dir {
        return true;
    }
    // All else is found by a start, and found again by the next until the files that show it are replaced.
    let awaits_checkpoint = store.head_was_damaged && store.counters.lock().checkpoints == 0;
    awaits_checkpoint || !store.inventory.is_open() || !store.catalog.is_mended()
}
