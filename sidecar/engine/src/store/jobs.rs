//! The kinds of background work, and their failures.

use super::Store;
use crate::StorageError;
use std::fmt;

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

impl Store {
    /// Keeps the error of a job in the store's problems until the job succeeds.
    pub(crate) fn track<T>(&self, job: Job, result: Result<T, StorageError>) -> Result<T, StorageError> {
        match &result {
            Ok(_) => drop(self.failures.lock().remove(&job)),
            Err(StorageError::Stopping) => {}
            Err(error) => {
                self.counters.lock().maintenance_failures += 1;
                if self.failures.lock().insert(job, error.to_string()).is_none() {
                    tracing::error!(%job, %error, "background work failed, and will be tried again");
                }
            }
        }
        result
    }

    /// Moves queued full chunks from the heap to their files.
    pub(crate) fn spill(&self) -> Result<(), StorageError> {
        self.track(Job::Spill, self.head.spill(&*self.fs))
    }
}
