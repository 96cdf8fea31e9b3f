//! Keeps enough of the volume free to flush the head.
//!
//! The head's files go only once a block and a checkpoint have been written beside them, and only blocks can be deleted
//! or expire. So a head that filled the volume could never be freed. Pushes may use only what this reserve leaves, and
//! the head is flushed early when that runs short.

use crate::damage::StorageError;
use crate::head::chunk_file::RECORD_HEADER_BYTES;
use crate::store::Store;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// For small files, folders, tombstones and the padding of the log: this much, or this share of a tiny volume.
const MARGIN_BYTES: u64 = 1 << 20;
const MARGIN_DIVISOR: u64 = 32;
/// A generous bound on what a push adds to the files and to the reserve, for each byte that it takes in memory.
const BYTES_PER_PUSHED_BYTE: u64 = 2;

/// What commits know of the free space. It is measured in the background, and whenever they have used up the allowance.
#[derive(Debug)]
pub(crate) struct Reserve {
    /// What commits may add before the volume is measured again.
    allowance: AtomicU64,
    /// What the last commit needed, if it was refused and there has been no room for it since.
    refused_bytes: AtomicU64,
    /// The size of the last checkpoint.
    pub(super) checkpoint_bytes: AtomicU64,
}

/// The free space of the volume against the reserve.
#[derive(Debug, Clone, Copy)]
pub(super) struct Space {
    available: u64,
    /// What a flush writes for the samples of the head.
    for_samples: u64,
    /// What it writes for the series, in its index and in the checkpoint, and the margin.
    for_series: u64,
    refused_bytes: u64,
}

impl Space {
    fn reserved(self) -> u64 {
        self.for_samples + self.for_series
    }

    fn spare(self) -> u64 {
        self.available.saturating_sub(self.reserved())
    }

    /// Whether freeing `bytes` is worth the work. It is not if someone else has taken the room that the work needs.
    fn is_short_of(self, bytes: u64) -> bool {
        bytes > 0 && self.spare() < bytes + self.refused_bytes && self.available >= self.reserved() / 2
    }

    /// Flushing now leaves pushes room to go on while the block is written.
    pub(super) fn wants_flush(self) -> bool {
        self.is_short_of(self.for_samples)
    }

    pub(super) fn wants_checkpoint(self, store: &Store) -> bool {
        self.is_short_of(store.log_tail_bytes())
    }

    /// The free space that retention should leave, so that a head can grow between two flushes.
    pub(super) fn wanted_free_bytes(self) -> u64 {
        self.reserved() + self.for_series + self.refused_bytes
    }
}

/// Measures the volume, and renews the allowance.
pub(super) fn measure(store: &Store) -> Space {
    let reserve = &store.reserve;
    let (used, series) = (store.head.footprint(), store.head.index.read().series_count() as u64);
    let (file_bytes, open_chunks, chunks, windows) = {
        let data = store.head.data.read();
        (data.spool.file_bytes() as u64, data.open_chunks, data.spool.chunk_count(), data.window_count() as u64)
    };
    // A series takes less in an index than in memory. It is in the index of each window in which it has a chunk.
    let indexes = (chunks + open_chunks).div_ceil(series.max(1)).clamp(1, windows.max(1));
    // Open chunks go to a chunk file first, and then to the block.
    let open_bytes = 2 * (used.open as u64 + open_chunks * RECORD_HEADER_BYTES as u64);
    // The next checkpoint has no more than the last one and the log, and no more than a few copies of what is in memory.
    let in_memory = (used.total() - used.open - used.vacant) as u64;
    let checkpoint = (reserve.checkpoint_bytes.load(Relaxed) + store.log_tail_bytes()).min(3 * in_memory);

    // Where the size is not known, a write finds out whether it fits.
    let volume = super::retention::volume(store).ok().filter(|volume| volume.total_bytes > 0);
    let margin = volume.map_or(0, |volume| MARGIN_BYTES.min(volume.total_bytes / MARGIN_DIVISOR));
    let mut space = Space {
        available: volume.map_or(u64::MAX, |volume| volume.available_bytes),
        for_samples: if windows == 0 { 0 } else { file_bytes + open_bytes + (indexes - 1) * used.series as u64 },
        for_series: used.series as u64 + checkpoint + margin,
        refused_bytes: reserve.refused_bytes.load(Relaxed),
    };
    if space.spare() >= space.refused_bytes {
        space.refused_bytes = 0;
        reserve.refused_bytes.store(0, Relaxed);
    }
    reserve.allowance.store(space.spare(), Relaxed);
    store.catalog.keep_free(space.reserved());
    space
}

impl Reserve {
    pub(crate) fn new(checkpoint_bytes: u64) -> Self {
        Self { allowance: 0.into(), refused_bytes: 0.into(), checkpoint_bytes: checkpoint_bytes.into() }
    }

    pub(crate) fn renew(&self, store: &Store) {
        measure(store);
    }

    /// Whether pushes that take `heap_bytes` in memory fit without a look at the volume.
    pub(crate) fn surely_holds(&self, heap_bytes: usize) -> bool {
        heap_bytes as u64 * BYTES_PER_PUSHED_BYTE <= self.allowance.load(Relaxed)
    }

    /// Takes room for pushes that take `heap_bytes` in memory. Unless it [surely holds](Self::surely_holds) them, this
    /// may wait for the disk.
    pub(crate) fn take(&self, store: &Store, heap_bytes: usize) -> Result<(), StorageError> {
        let bytes = heap_bytes as u64 * BYTES_PER_PUSHED_BYTE;
        let allowance =
            if self.surely_holds(heap_bytes) { self.allowance.load(Relaxed) } else { measure(store).spare() };
        let Some(rest) = allowance.checked_sub(bytes) else {
            self.refused_bytes.store(bytes, Relaxed);
            return Err(shortage(store));
        };
        self.allowance.store(rest, Relaxed);
        Ok(())
    }

    /// Why pushes are refused, if they are.
    pub(crate) fn failure(&self, store: &Store) -> Option<StorageError> {
        (self.refused_bytes.load(Relaxed) > 0).then(|| shortage(store))
    }
}

fn shortage(store: &Store) -> StorageError {
    let problem = "No space left on the volume beside what a flush needs; if that lasts, free space or enlarge it";
    StorageError::Io {
        action: "store pushes in",
        path: store.dir.clone(),
        cause: io::Error::new(io::ErrorKind::StorageFull, problem),
    }
}
