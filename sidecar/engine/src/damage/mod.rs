//! What can go wrong with stored files.

mod reports;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use reports::DamageLog;

/// Bytes on disk that fail a checksum or break their format.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at offset {offset}: {problem}", path.display())]
#[non_exhaustive]
pub struct Damage {
    /// The damaged file.
    pub path: PathBuf,
    /// Where the damaged structure starts.
    pub offset: u64,
    /// What is wrong there.
    pub problem: String,
}

impl Damage {
    pub(crate) fn new(path: &Path, offset: u64, problem: impl ToString) -> Self {
        Self { path: path.to_owned(), offset, problem: problem.to_string() }
    }
}

/// A failure to read or write the data folder.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// The operating system refused a call. It may work later.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// The verb that failed, such as `sync`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// A file is damaged.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// Another process has the folder open.
    #[error("{} is in use by another process; stop it, or choose another folder", .0.display())]
    Locked(PathBuf),
    /// A later release wrote the file.
    #[error("{} has format version {found}, and this program reads up to {known}; run a newer release", path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The version in its header.
        found: u32,
        /// The newest version that this program reads.
        known: u32,
    },
    /// The folder belongs to a Prometheus.
    #[error(
        "{} is a Prometheus data folder; choose an empty folder and copy the blocks with `tenantstore import`",
        .0.display()
    )]
    PrometheusFolder(PathBuf),
    /// The folder's series were admitted under a larger memory budget.
    #[error(
        "the series in {} take more than the {limit_bytes} bytes that the memory limit leaves for them; start the \
         store with the memory that it had before",
        dir.display()
    )]
    MemoryTooSmall {
        /// The data folder.
        dir: PathBuf,
        /// See [`MemoryBudget::start_bytes`](crate::MemoryBudget::start_bytes).
        limit_bytes: usize,
    },
    /// Other reads hold the memory that this one needs. It may work later.
    #[error("other reads hold all the memory for reading")]
    ReadsBusy,
    /// The read would not fit even if it were alone.
    #[error(
        "the read needs more than the {limit_bytes} bytes that the memory limit leaves for it; narrow its matchers or \
         its time range"
    )]
    ReadTooLarge {
        /// See [`MemoryBudget::read_bytes`](crate::MemoryBudget::read_bytes).
        limit_bytes: usize,
    },
    /// The engine is closing, and gave up long work.
    #[error("the store is stopping")]
    Stopping,
    /// The log has failed, and is not repaired yet.
    #[error(transparent)]
    Log(#[from] Arc<StorageError>),
}

/// Names the step and the path of a failed call.
pub(crate) trait IoContext<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T, StorageError>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T, StorageError> {
        self.map_err(|cause| StorageError::Io { action, path: path.to_owned(), cause })
    }
}
