//! How much memory the engine may take, and how the head's part is divided.

/// The memory for each of the engine's uses. By default none is limited.
///
/// Flushes, checkpoints and compactions stream, and come on top: some tens of MiB, and about a tenth of the series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryBudget {
    /// Series, their newest samples, exemplars and metadata. New series may fill five eighths of it.
    pub head_bytes: usize,
    /// What the series of a folder may take when it is opened, since a larger budget may have admitted them. A folder
    /// that needs more is refused.
    pub start_bytes: usize,
    /// Pushes that wait for their commit, cancelled ones included.
    pub queue_bytes: usize,
    /// What all running reads hold.
    pub read_bytes: usize,
}

/// Whether the process as a whole is short of memory, which only its owner can measure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MemoryShortage {
    /// It is not.
    #[default]
    None,
    /// It may soon be over. A push with new series is turned away whole, so that its sender keeps it.
    Passing,
    /// The head counts as full: new series are refused, and the rest of their push is stored.
    Lasting,
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self { head_bytes: usize::MAX, start_bytes: usize::MAX, queue_bytes: usize::MAX, read_bytes: usize::MAX }
    }
}

impl MemoryBudget {
    fn thirty_seconds(self, count: usize) -> usize {
        self.head_bytes / 32 * count
    }

    /// The size of the series at which new ones are refused.
    pub fn series_bytes(self) -> usize {
        self.thirty_seconds(20)
    }

    /// The size of the series at which known ones may no longer bring larger histograms.
    pub(crate) fn grown_series_bytes(self) -> usize {
        self.thirty_seconds(22)
    }

    pub(crate) fn exemplar_bytes(self) -> usize {
        self.thirty_seconds(4)
    }

    pub(crate) fn metadata_bytes(self) -> usize {
        self.thirty_seconds(1)
    }

    /// Open chunks and late samples get what the `other_bytes` of the head leave.
    pub(crate) fn open_bytes(self, other_bytes: usize) -> usize {
        self.head_bytes.saturating_sub(other_bytes).max(self.thirty_seconds(5))
    }

    /// The windows in the head at which a backfill waits for their flush. With its flush, each takes about 250 bytes.
    pub(crate) fn max_windows(self) -> usize {
        (self.thirty_seconds(1) / 250).max(1024)
    }

    /// The most chunks of one series in the head that a read or a flush sorts in memory. With what merging them holds,
    /// they take about a quarter of the memory for reads.
    pub(crate) fn sorted_chunks(self) -> usize {
        (self.read_bytes / 1024).max(64)
    }

    /// The unsynced records of the WAL, and likewise the unwritten full chunks, at which commits wait for the disk.
    pub(crate) fn backlog_bytes(self) -> usize {
        self.thirty_seconds(2).clamp(2 << 20, 256 << 20)
    }
}
