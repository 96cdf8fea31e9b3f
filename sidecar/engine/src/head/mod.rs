//! The samples that are in no block yet, with their series.
//!
//! Locks are taken in this order: `gate`, the committer's, `index`, `data`. Neither of the last two is held across I/O,
//! and long work releases them every few hundred series.

pub(crate) mod chunk_file;
mod chunks;
mod cutting;
mod data;
mod exemplars;
pub(crate) mod footprint;
mod gather;
mod index;
mod listing;
mod metadata;
mod paged;
mod pairs;
mod prefetch;
mod series;
mod series_labels;
mod spool;
mod window;
mod yielding;

use crate::Clock;
use crate::change::{Changes, Definitions, SeriesId};
use crate::damage::{DamageLog, StorageError};
use crate::fs::FileSystem;
use crate::log::LogPosition;
use gather::Survey;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use roaring::RoaringBitmap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tenantstore_chunks::TimeRange;

pub(crate) use chunks::HeadChunks;
pub(crate) use cutting::ChunkPolicy;
pub(crate) use data::Data;
pub(crate) use exemplars::{Capacity, ExemplarVerdict};
pub(crate) use footprint::Footprint;
pub(crate) use gather::Gatherer;
pub(crate) use index::{Epoch, Index};
pub(crate) use listing::Listing;
pub(crate) use pairs::PairId;
pub(crate) use spool::{FileSummary, Spool};
pub(crate) use window::{Filling, IN_ORDER_LAG_MS, WINDOW_MS, Window, Windows, extent};
pub(crate) use yielding::Yielding;

/// The series that background work handles under one hold of a lock.
pub(crate) const SLICE_SERIES: usize = 512;

/// The chunks that closing a window queues before it writes them.
const CLOSING_SPILL_BYTES: usize = 2 << 20;

/// Counts the times that samples or series have left the head. A read that sees it change plans again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation(u64);

/// The settings that applying a commit needs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ApplyRules {
    pub(crate) chunks: ChunkPolicy,
    pub(crate) exemplars: Capacity,
    pub(crate) max_metadata_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Head {
    /// Shared by reads while they match and sort series, and exclusive during eviction. Commits never take it.
    gate: RwLock<()>,
    pub(crate) index: RwLock<Index>,
    pub(crate) data: RwLock<Data>,
    /// Raised under the write lock of what changes, so a reader that checks it under the read lock is never late.
    generation: AtomicU64,
    spilling: Mutex<()>,
    clock: Arc<dyn Clock>,
}

impl Head {
    pub(crate) fn new(spool: Spool, clock: Arc<dyn Clock>) -> Self {
        Self {
            gate: RwLock::new(()),
            index: RwLock::new(Index::new()),
            data: RwLock::new(Data::new(spool, clock.clone())),
            generation: AtomicU64::new(0),
            spilling: Mutex::new(()),
            clock,
        }
    }

    pub(crate) fn generation(&self) -> Generation {
        Generation(self.generation.load(Ordering::SeqCst))
    }

    pub(crate) fn footprint(&self) -> Footprint {
        Footprint::of(&self.index.read(), &self.data.read())
    }

    /// Keeps every series and label in place until the result is dropped.
    pub(crate) fn hold_series(&self) -> RwLockReadGuard<'_, ()> {
        self.gate.read()
    }

    /// Creates the series of `definitions` that are `wanted`.
    pub(crate) fn define(
        index: &mut Index,
        data: &mut Data,
        definitions: &Definitions,
        wanted: impl Fn(SeriesId) -> bool,
    ) {
        index.define(definitions, wanted, |replaced| {
            // The same definitions may have created it.
            data.grow_to(replaced.slot() + 1);
            data.remove(replaced);
        });
        data.grow_to(index.slots());
    }

    /// Applies a commit whose log record ends at `end`. The verdict on each exemplar goes to `judged`, in order.
    /// Returns the bytes of full chunks that wait to be written.
    pub(crate) fn apply(
        &self,
        changes: &Changes,
        end: LogPosition,
        rules: ApplyRules,
        mut judged: impl FnMut(ExemplarVerdict),
    ) -> usize {
        let mut index = (!changes.definitions.is_empty() || !changes.metadata.is_empty()).then(|| self.index.write());
        let mut data = self.data.write();
        if let Some(mut index) = index.take() {
            Self::define(&mut index, &mut data, &changes.definitions, |_| true);
            for entry in &changes.metadata {
                index.metadata_mut().insert(entry, self.clock.now_ms(), rules.max_metadata_bytes);
            }
        }
        data.append(&changes.samples, rules.chunks);
        for (series, exemplar) in changes.exemplars.iter() {
            judged(data.exemplars.add(series, exemplar, changes.exemplar_window_ms, rules.exemplars));
        }
        data.applied = end;
        data.spool.queued_bytes()
    }

    /// Writes and syncs the full chunks that are queued now, and frees their memory.
    pub(crate) fn spill(&self, fs: &dyn FileSystem) -> Result<(), StorageError> {
        let _turn = self.spilling.lock();
        let mut left = self.data.read().spool.queued_pieces();
        while left > 0 {
            let Some(spill) = self.data.read().spool.next_spill() else { break };
            let map = spill.write(fs)?;
            let mut data = self.data.write();
            // Unmapping is slow, so the last hold on the old map is let go outside the lock.
            let _old = data.spool.shelf().clone();
            data.spool.finish_spill(&spill, map);
            drop(data);
            left = left.saturating_sub(spill.piece_count());
        }
        Ok(())
    }

    /// Calls `visit` with one slice of series numbers after another, until there are no more.
    fn for_each_slice(&self, mut visit: impl FnMut(&mut dyn Iterator<Item = SeriesId>)) {
        for start in (0..).step_by(SLICE_SERIES) {
            let end = self.data.read().series.len().min(start + SLICE_SERIES);
            if start >= end {
                return;
            }
            visit(&mut (start as u32..end as u32).map(SeriesId));
        }
    }

    /// Moves all samples of `windows` to chunk files, which come before the one whose number is returned.
    pub(crate) fn close_windows(&self, windows: &Windows, fs: &dyn FileSystem) -> Result<u32, StorageError> {
        self.data.write().begin_closing(windows);
        let mut spilled = Ok(());
        self.for_each_slice(|ids| {
            if spilled.is_ok() {
                let mut data = self.data.write();
                ids.for_each(|id| data.close_windows(id, windows));
                let is_due = data.spool.queued_bytes() >= CLOSING_SPILL_BYTES;
                RwLockWriteGuard::unlock_fair(data);
                spilled = if is_due { self.spill(fs) } else { Ok(()) };
            }
        });
        spilled.inspect_err(|_| self.data.write().abandon_closing(windows))?;
        let end_file = self.data.write().spool.start_file();
        self.spill(fs).map(|()| end_file)
    }

    /// Stops serving what [`Self::close_windows`] set aside, once blocks serve it.
    pub(crate) fn release_windows(&self, windows: &Windows, end_file: u32, reports: &DamageLog) {
        let Some(range) = extent(windows) else { return };
        let mut data = self.data.write();
        let _old = data.spool.shelf().clone();
        self.generation.fetch_add(1, Ordering::SeqCst);
        data.spool.release(windows, end_file);
        data.oldest_ms = i64::MAX;
        drop(data);
        let mut surveys = Vec::new();
        self.for_each_slice(|ids| {
            let ids: Vec<SeriesId> = ids.collect();
            for &id in &ids {
                let data = self.data.read();
                if data.may_overlap(id, range) {
                    surveys.push(Survey::take(data, id, reports));
                }
            }
            let mut data = self.data.write();
            surveys.drain(..).for_each(|survey| survey.apply(&mut data));
            data.oldest_ms = ids.iter().map(|id| data.hulls[id.slot()].min_ms).fold(data.oldest_ms, i64::min);
        });
    }

    /// Makes those of `series` whose newest sample lies in `range`, and has been flushed, forget it. Returns whether
    /// any did.
    pub(crate) fn forget_newest(&self, series: &RoaringBitmap, range: TimeRange) -> bool {
        let (mut series, mut batch, mut any) = (series.iter(), [0; SLICE_SERIES], false);
        while let batch @ [_, ..] = series.next_many(&mut batch) {
            let mut data = self.data.write();
            batch.iter().for_each(|&id| any |= data.forget_newest(SeriesId(id), range));
            RwLockWriteGuard::unlock_fair(data);
        }
        any
    }

    /// Removes those of the leaving series that are still `idle`, and returns how many. `pause_commits` gives a guard
    /// under which no commit runs.
    pub(crate) fn evict<G>(&self, pause_commits: impl Fn() -> G, idle: impl Fn(&Data, SeriesId) -> bool) -> u64 {
        let _gate = self.gate.write();
        let (leaving, mut evicted) = (self.index.read().leaving().clone(), 0);
        let mut leaving = leaving.into_iter().map(SeriesId).peekable();
        while leaving.peek().is_some() {
            let _paused = pause_commits();
            let (mut index, mut data) = (self.index.write(), self.data.write());
            self.generation.fetch_add(1, Ordering::SeqCst);
            let before = Footprint::of(&index, &data).series;
            // Removing a series costs about ten times a visit.
            for id in leaving.by_ref().take(SLICE_SERIES / 8) {
                if idle(&data, id) {
                    index.remove(id);
                    data.remove(id);
                    evicted += 1;
                }
            }
            index.evicted_bytes += before - Footprint::of(&index, &data).series;
        }
        self.index.write().clear_leaving();
        evicted
    }
}
