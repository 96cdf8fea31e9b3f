//! Keeps enough of the volume free to flush the head.
//!
//! The head's files go only once a block and a checkpoint have been written beside them, and only blocks can be deleted
//! or expire. So a head that filled the volume could never be freed. Pushes may use only what this reserve leaves, and
//! the head is flushed early when that runs short.

mod volume;

pub(crate) use volume::{bytes_beside_blocks, folder_bytes};

use crate::error::StorageError;
use crate::fs::Volume;
use crate::head::chunk_record::{LONG_HEADER_BYTES, SHORT_HEADER_BYTES};
use crate::push::{Contents, TargetKind};
use crate::store::Store;
use crate::window::Window;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// For small files, folders, tombstones and the padding of the WAL: this much, or this share of a tiny volume.
const MARGIN_BYTES: u64 = 1 << 20;
const MARGIN_DIVISOR: u64 = 32;
/// What the small files and the folders of a block take, for up to this many blocks. More windows share blocks.
const BLOCK_OVERHEAD_BYTES: u64 = 32 << 10;
const MIN_BLOCK_OVERHEAD_BYTES: u64 = 512;
const MAX_FLUSHED_BLOCKS: u64 = 64;
/// The space that retention leaves for the head to grow in: this share of the volume, up to a bound.
const GROWTH_DIVISOR: u64 = 10;
const MAX_GROWTH_BYTES: u64 = 1 << 30;
/// Retention makes up for what others take of the volume only up to this share of it, which covers what a file system
/// keeps for itself. Otherwise whoever filled the volume would erase all history.
const OTHERS_DIVISOR: u64 = 10;
/// A generous bound on what a push adds to the files and to the reserve, for each byte that it takes in memory.
const BYTES_PER_PUSHED_BYTE: u64 = 2;
/// What a pushed sample takes in memory, at least.
const PUSHED_SAMPLE_BYTES: u64 = 32;
/// What a series is taken to need in an index while the head has none to go by.
const USUAL_ENTRY_BYTES: u64 = 400;

/// What commits know of the free space. It is measured in the background, and whenever they have used up the allowance.
pub(crate) struct Reserve {
    store: Arc<Store>,
    /// The size limit that retention has in force.
    pub(crate) folder_limit_bytes: AtomicU64,
    /// The bytes of pushes in memory that commits may take in before the volume is measured again.
    allowance: AtomicU64,
    /// What the last commit needed, if it was refused and there has been no space for it since.
    refused_bytes: AtomicU64,
    /// The size of the last checkpoint.
    pub(crate) checkpoint_bytes: AtomicU64,
}

/// The free space of the volume against the reserve.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Space {
    /// The size of the volume, or 0 if it is not known.
    total: u64,
    available: u64,
    /// What a flush writes for the samples of the head.
    for_samples: u64,
    /// What it writes for the series, in its index and in the checkpoint, and the margin.
    for_series: u64,
    refused_bytes: u64,
    /// The part of `for_samples` that is chunks. The rest is a generous estimate.
    chunk_bytes: u64,
    /// What each further window adds to the reserve, and what each series in a further window adds.
    window_bytes: u64,
    entry_bytes: u64,
}

impl Space {
    fn of(reserve: &Reserve, volume: Volume) -> Self {
        let store = &*reserve.store;
        let (used, series) = (store.head.footprint(), store.head.index.read().series_count() as u64);
        let data = store.head.data.read();
        let (written_bytes, unwritten_bytes) =
            (data.write_queue.written_bytes() as u64, data.write_queue.unwritten_bytes() as u64);
        let (open_chunks, windows) = (data.open_chunks, data.windows().len() as u64);
        let chunk_counts = data.write_queue.chunk_counts(u32::MAX);
        drop(data);
        // In a scratch file or a block, a chunk may take more than with a short header, but not more than with a long one.
        let chunks: u64 = chunk_counts.values().sum();
        let written_bytes = written_bytes + chunks * (LONG_HEADER_BYTES - SHORT_HEADER_BYTES) as u64;
        // One series with very many chunks is flushed by way of a scratch file.
        let may_need_scratch = chunks > store.settings().memory.sorted_chunks() as u64;
        let scratch_bytes = if may_need_scratch { written_bytes + unwritten_bytes } else { 0 };
        // A series takes less in an index than in memory. It is in the index of each window in which it has a chunk.
        let entries = chunk_counts.into_values().map(|chunks| chunks.min(series)).sum::<u64>() + open_chunks;
        let entry_bytes = (used.series as u64).checked_div(series).unwrap_or(USUAL_ENTRY_BYTES);
        let further_indexes = entries.min(windows * series).saturating_sub(series) * entry_bytes;
        // Chunks that are on the heap go to a chunk file first, and then to the block.
        let heap_bytes = unwritten_bytes + used.open as u64 + open_chunks * LONG_HEADER_BYTES as u64;
        // The next checkpoint has no more than the last one and the WAL, and no more than a few copies of what is in memory.
        // Its chains may compress less well than last time, which the generous estimate of the index covers.
        let in_memory = (used.total() - used.open - used.vacant) as u64;
        let checkpoint = (reserve.checkpoint_bytes.load(Relaxed) + store.wal_tail_bytes()).min(3 * in_memory);

        // Where the size is not known, a write finds out whether it fits.
        let total = volume.total_bytes;
        let available = if total == 0 { u64::MAX } else { volume.available_bytes };
        let margin = MARGIN_BYTES.min(total / MARGIN_DIVISOR);
        let window_bytes = BLOCK_OVERHEAD_BYTES.min(margin / 2).max(MIN_BLOCK_OVERHEAD_BYTES);
        let chunk_bytes = written_bytes + heap_bytes;
        let block_bytes = chunk_bytes + further_indexes + windows.min(MAX_FLUSHED_BLOCKS) * window_bytes;
        Self {
            total,
            available,
            for_samples: if windows == 0 { 0 } else { block_bytes + heap_bytes + scratch_bytes },
            for_series: used.series as u64 + checkpoint + margin,
            refused_bytes: reserve.refused_bytes.load(Relaxed),
            chunk_bytes,
            window_bytes,
            entry_bytes,
        }
    }

    fn reserved(self) -> u64 {
        self.for_samples + self.for_series
    }

    fn spare(self) -> u64 {
        self.available.saturating_sub(self.reserved())
    }

    /// Whether the space that is left to pushes is less than `bytes` of the head that could be freed.
    fn is_short_of(self, bytes: u64) -> bool {
        bytes > 0 && self.spare() < bytes + self.refused_bytes
    }

    /// Flushing now leaves pushes space to go on while the block is written. Where someone else has taken most of the
    /// reserve, it would only fail.
    pub(crate) fn wants_flush(self) -> bool {
        self.is_short_of(self.for_samples) && self.available >= self.chunk_bytes / 2
    }

    /// The bytes of pushes that fit even if each of their samples lies in a window of its own.
    fn allowance(self) -> u64 {
        let per_byte = BYTES_PER_PUSHED_BYTE + self.entry_bytes.div_ceil(PUSHED_SAMPLE_BYTES);
        self.spare().saturating_sub(MAX_FLUSHED_BLOCKS * self.window_bytes) / per_byte
    }

    /// What `pushes` add to the reserve by taking series into further windows, each of which has its own index.
    fn for_further_windows<'p>(self, store: &Store, pushes: impl Iterator<Item = &'p Contents>) -> u64 {
        let data = store.head.data.read();
        let (present, mut opened, mut entries) = (data.windows(), foldhash::HashSet::default(), 0);
        for push in pushes {
            let mut reached = foldhash::HashSet::default();
            for sample in push.samples.samples() {
                let window = Window::of(sample.time_ms);
                let newest_ms = match sample.series.kind() {
                    TargetKind::Known(id) if data.has_samples(id) => data.newest_ms_of(id),
                    _ => None,
                };
                if newest_ms.map(Window::of) != Some(window) {
                    reached.insert((sample.series, window));
                }
                if !present.contains_key(&window) {
                    opened.insert(window);
                }
            }
            entries += reached.len() as u64;
        }
        (opened.len() as u64).min(MAX_FLUSHED_BLOCKS) * self.window_bytes + entries * self.entry_bytes
    }

    pub(crate) fn wants_checkpoint(self, store: &Store) -> bool {
        self.is_short_of(store.wal_tail_bytes()) && self.available >= self.for_series / 2
    }

    /// The free space that retention should leave, so that the head can grow again after a flush.
    pub(crate) fn wanted_free_bytes(self) -> u64 {
        let growth_bytes = (self.total / GROWTH_DIVISOR).min(MAX_GROWTH_BYTES);
        // No sender may push history out by the size of one request.
        self.for_series + growth_bytes + self.refused_bytes.min(growth_bytes)
    }

    /// The most that a folder which now takes `own_bytes` may take, whatever `retention.size` allows.
    pub(crate) fn max_folder_bytes(self, own_bytes: u64) -> u64 {
        if self.total == 0 {
            return u64::MAX;
        }
        let others = self.total.saturating_sub(self.available.saturating_add(own_bytes));
        (self.total - others.min(self.total / OTHERS_DIVISOR)).saturating_sub(self.wanted_free_bytes())
    }
}

impl Reserve {
    pub(crate) fn new(store: Arc<Store>, checkpoint_bytes: u64) -> Self {
        let [allowance, refused_bytes] = [0; 2].map(AtomicU64::new);
        Self {
            store,
            folder_limit_bytes: u64::MAX.into(),
            allowance,
            refused_bytes,
            checkpoint_bytes: checkpoint_bytes.into(),
        }
    }

    /// Whether pushes that take `heap_bytes` in memory fit without a look at the volume.
    pub(crate) fn surely_holds(&self, heap_bytes: usize) -> bool {
        heap_bytes as u64 <= self.allowance.load(Relaxed)
    }

    /// Takes space for pushes that take `heap_bytes` in memory. Unless it [surely holds](Self::surely_holds) them, this
    /// may wait for the disk.
    pub(crate) fn take<'p>(
        &self,
        pushes: impl Iterator<Item = &'p Contents>,
        heap_bytes: usize,
    ) -> Result<(), StorageError> {
        if !self.surely_holds(heap_bytes) {
            let space = self.renew(self.volume()?);
            let bytes = heap_bytes as u64 * BYTES_PER_PUSHED_BYTE + space.for_further_windows(&self.store, pushes);
            if space.spare() < bytes {
                // No flush would make space for a larger push, and smaller ones go on.
                if bytes <= space.total / 2 {
                    self.refused_bytes.store(bytes, Relaxed);
                }
                return Err(self.shortage());
            }
        }
        self.allowance.store(self.allowance.load(Relaxed).saturating_sub(heap_bytes as u64), Relaxed);
        if self.refused_bytes.load(Relaxed) > 0 {
            self.refused_bytes.store(0, Relaxed);
        }
        Ok(())
    }

    /// Why pushes are refused, if they are.
    pub(crate) fn failure(&self) -> Option<StorageError> {
        (self.refused_bytes.load(Relaxed) > 0).then(|| self.shortage())
    }

    /// Measures the volume, and renews the allowance.
    pub(crate) fn measure(&self) -> Space {
        self.volume().map(|volume| self.renew(volume)).unwrap_or_else(|_| {
            // Background work goes on. The next commit measures again, and reports a failure.
            self.allowance.store(0, Relaxed);
            Space::of(self, Volume { total_bytes: 0, available_bytes: 0 })
        })
    }

    fn renew(&self, volume: Volume) -> Space {
        let mut space = Space::of(self, volume);
        if space.spare() >= space.refused_bytes {
            space.refused_bytes = 0;
            self.refused_bytes.store(0, Relaxed);
        }
        self.allowance.store(space.allowance(), Relaxed);
        self.store.catalog.keep_free(space.reserved());
        space
    }

    fn shortage(&self) -> StorageError {
        let problem = "No space left on the volume beside what a flush needs; if that lasts, free space or enlarge it";
        StorageError::Io {
            action: "store pushes in",
            path: self.store.dir.clone(),
            cause: io::Error::new(io::ErrorKind::StorageFull, problem),
        }
    }
}
