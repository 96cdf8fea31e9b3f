//! What is wrong with a store, and how an admin ends a report of damage.

use super::Engine;
use crate::stall::STALL_AFTER;
use crate::{Damage, StorageError};

/// How many damaged places the problems name.
const MAX_NAMED_PLACES: usize = 256;

impl Engine {
    /// What is failing now, and the [damage](Self::damage). The texts name files, and hold no series data.
    pub fn problems(&self) -> Vec<String> {
        let store = &self.store;
        let mut problems = Vec::from_iter(self.wal_problem());
        problems.extend(self.reserve.failure().map(|error| error.to_string()));
        problems.extend(store.failures.lock().iter().map(|(job, error)| format!("{job} failed: {error}")));
        problems.extend(self.damage_problems());
        problems.extend(self.retention.problems());
        problems.extend(self.maintainer.owner.problem());
        problems
    }

    /// Why pushes cannot be stored, if that is so.
    pub(super) fn wal_problem(&self) -> Option<String> {
        if self.writer.is_stalled() {
            return Some(format!("the disk has stalled: a write has been under way for over {STALL_AFTER:?}"));
        }
        self.store.wal.failure().map(|error| match error.is_read_only() {
            true => format!("the volume is read-only, so the store takes no pushes: {error}"),
            false => format!("the log failed: {error}"),
        })
    }

    fn damage_problems(&self) -> Vec<String> {
        let reports = self.store.reports.reports();
        let unnamed = reports.len().saturating_sub(MAX_NAMED_PLACES);
        let rest = (unnamed > 0).then(|| format!("{unnamed} more places are damaged; `tenantstore verify` names them"));
        reports.iter().take(MAX_NAMED_PLACES).map(ToString::to_string).chain(rest).collect()
    }

    /// The damage that is reported, oldest first. A report outlasts restarts, until the lost block is back, retention
    /// has passed its samples, or it is acknowledged.
    pub fn damage(&self) -> Vec<Damage> {
        self.store.reports.reports()
    }

    /// Notes the synced length of the WAL and saves the reports of damage, as [`Self::maintain`] does among other work.
    pub fn record_integrity(&self) -> Result<(), StorageError> {
        self.store.check_running().and_then(|()| self.maintainer.record_integrity())
    }

    /// Ends the reports of all damage found so far, durably.
    pub fn acknowledge_damage(&self) -> Result<(), StorageError> {
        self.store.check_running()?;
        log_acknowledgement(self.store.reports.acknowledge());
        self.maintainer.save_reports()
    }

    /// A server calls this when it begins to show the [problems](Self::problems), and with each later manifest. A value
    /// that the folder has not seen acknowledges the damage that was shown before, by this server or an earlier one.
    /// It waits for no disk: background work makes it durable.
    pub fn apply_damage_acknowledgement(&self, value: Option<&str>) {
        log_acknowledgement(self.store.reports.show(value));
    }
}

fn log_acknowledgement(places: usize) {
    if places > 0 {
        tracing::warn!(places, "an admin has acknowledged the damage");
    }
}
