//! Keeps the inventory and the reports of damage up to date.

use super::Maintainer;
use crate::error::{Damage, StorageError};
use crate::format::NumberedFiles;
use crate::store::Job;

impl Maintainer {
    /// Ends the reports that retention has passed, and records the rest.
    pub(crate) fn maintain_integrity(&self) -> Result<(), StorageError> {
        self.store.reports.date(self.store.clock.now_ms());
        self.store.reports.expire(self.retention.expiry_ms());
        self.store.track(Job::Integrity, self.record_integrity())
    }

    /// Notes how much of the WAL is synced, and makes the reports durable.
    pub(crate) fn record_integrity(&self) -> Result<(), StorageError> {
        let noted = self.store.wal.note_synced(|| self.store.head_range());
        self.save_reports().and(noted)
    }

    /// Makes the reports durable, without those that are acknowledged and cannot be met again. If they stayed, they would
    /// hide new damage at the same place.
    pub(crate) fn save_reports(&self) -> Result<(), StorageError> {
        let mut ended = self.store.reports.acknowledged_beside_blocks();
        ended.retain(|damage| !self.may_be_met_again(damage));
        self.store.reports.forget(|damage| ended.contains(damage));
        self.store.reports.date(self.store.clock.now_ms());
        self.store.reports.save(&*self.store.fs, &self.store.inventory)
    }

    fn may_be_met_again(&self, damage: &Damage) -> bool {
        let chunks = NumberedFiles::chunks(&self.store.dir);
        if let Some(number) = chunks.number_of(&damage.path) {
            return self.store.head.data.read().write_queue.has_written(number);
        }
        // A chunk that cannot be decoded is reported with one of these folders, since its file is not known.
        if damage.path == self.store.dir || damage.path == chunks.dir {
            return true;
        }
        // All else is found by a start, and found again by the next until the files that show it are replaced.
        let awaits_checkpoint = self.head_was_damaged && self.store.counters.lock().checkpoints == 0;
        awaits_checkpoint || !self.store.inventory.is_open() || !self.store.catalog.is_mended()
    }
}
