//! The samples that are in no block yet, with their series.
//!
//! Locks are taken in this order: `gate`, the committer's, `index`, `data`. Neither of the last two is held across I/O,
//! and long work releases them every few hundred series.

pub(crate) mod chunk_file;
pub(crate) mod chunk_record;
mod chunks;
mod cutting;
mod data;
mod exemplars;
pub(crate) mod footprint;
mod gather;
mod index;
mod links;
mod listing;
mod metadata;
mod paged;
mod pairs;
mod prefetch;
mod select;
mod series;
mod series_labels;
mod sorting;
mod view;
mod write_queue;
mod yielding;

use crate::change::{Changes, Definitions, SeriesId};
use crate::damage::DamageSink;
use crate::error::StorageError;
use crate::fs::FileSystem;
use crate::wal::WalPosition;
use crate::window::{Windows, extent};
use crate::{BlockFormat, Clock, Settings};
use gather::Survey;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use roaring::RoaringBitmap;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;

pub(crate) use chunks::HeadChunks;
pub(crate) use cutting::ChunkPolicy;
pub(crate) use data::Data;
pub(crate) use exemplars::{ExemplarLimit, ExemplarVerdict};
pub(crate) use footprint::Footprint;
pub(crate) use gather::Gatherer;
pub(crate) use index::{Epoch, Index};
pub(crate) use listing::Listing;
pub(crate) use pairs::PairId;
pub(crate) use prefetch::Upcoming;
pub(crate) use view::{Eviction, HeadView};
pub(crate) use write_queue::{FileSummary, WriteQueue};
pub(crate) use yielding::Yielding;

/// The series that background work handles under one hold of a lock.
pub(crate) const SLICE_SERIES: usize = 512;

/// With fewer series, short chunks would save less than 8 MB.
const LARGE_HEAD_SERIES: usize = 50_000;

/// The chunks that closing a window queues before it writes them.
const CLOSING_SPILL_BYTES: usize = 2 << 20;

/// The settings that applying a commit needs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ApplyRules {
    pub(crate) chunks: ChunkPolicy,
    pub(crate) exemplars: ExemplarLimit,
    pub(crate) max_metadata_bytes: usize,
}

impl ApplyRules {
    pub(crate) fn new(settings: &Settings, index: &Index, data: &Data) -> Self {
        let used = Footprint::of(index, data);
        let chunks = ChunkPolicy {
            floats: settings.float_encoding,
            samples_per_chunk: settings.samples_per_chunk,
            max_open_bytes: settings.memory.open_bytes(used.total() - used.open),
            // A block in Prometheus's format would keep the short chunks as they are.
            is_short: index.slots() >= LARGE_HEAD_SERIES && settings.block_format == BlockFormat::Dense,
        };
        Self { chunks, exemplars: ExemplarLimit::of(settings), max_metadata_bytes: settings.memory.metadata_bytes() }
    }
}

#[derive(Debug)]
pub(crate) struct Head {
    /// Shared by reads while they match and sort series, and exclusive during eviction. Commits never take it.
    gate: RwLock<()>,
    pub(crate) index: RwLock<Index>,
    pub(crate) data: RwLock<Data>,
    spilling: Mutex<()>,
    clock: Arc<dyn Clock>,
}

impl Head {
    pub(crate) fn new(write_queue: WriteQueue, clock: Arc<dyn Clock>) -> Self {
        Self {
            gate: RwLock::new(()),
            index: RwLock::new(Index::new()),
            data: RwLock::new(Data::new(write_queue, clock.clone())),
            spilling: Mutex::new(()),
            clock,
        }
    }

    pub(crate) fn view(&self, eviction: Eviction) -> HeadView {
        self.data.read().generations.view(eviction)
    }

    /// A number that rises whenever samples leave the head.
    pub(crate) fn releases(&self) -> u64 {
        self.data.read().generations.ended
    }

    /// When samples last left the head, if a view from before that is in use and eviction waits for it.
    pub(crate) fn older_views_since_ms(&self) -> Option<i64> {
        let generations = &self.data.read().generations;
        generations.has_older_leases().then_some(generations.ended_ms)
    }

    fn end_generation(&self, data: &mut Data) {
        data.generations.end_current(Arc::clone(data.write_queue.chunk_files()), self.clock.now_ms());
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

    /// Applies a commit whose WAL record ends at `end`. The verdict on each exemplar goes to `validated`, in order.
    /// Returns the bytes of full chunks that wait to be written.
    pub(crate) fn apply(
        &self,
        changes: &Changes,
        end: WalPosition,
        rules: ApplyRules,
        mut validated: impl FnMut(ExemplarVerdict),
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
            validated(data.exemplars.add(series, exemplar, changes.exemplar_window_ms, rules.exemplars));
        }
        data.applied = end;
        data.write_queue.queued_bytes()
    }

    /// Writes and syncs the full chunks that are queued now, and frees their memory.
    pub(crate) fn spill(&self, fs: &dyn FileSystem) -> Result<(), StorageError> {
        let _turn = self.spilling.lock();
        let mut left = self.data.read().write_queue.queued_pieces();
        while left > 0 {
            let Some(spill) = self.data.read().write_queue.next_spill() else { break };
            let map = spill.write(fs)?;
            let mut data = self.data.write();
            // Unmapping is slow, so the last hold on the old map is let go outside the lock.
            let _old = data.write_queue.chunk_files().clone();
            data.write_queue.finish_spill(&spill, map);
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
                let is_due = data.write_queue.queued_bytes() >= CLOSING_SPILL_BYTES;
                RwLockWriteGuard::unlock_fair(data);
                spilled = if is_due { self.spill(fs) } else { Ok(()) };
            }
        });
        spilled.inspect_err(|_| self.data.write().abandon_closing(windows))?;
        let end_file = self.data.write().write_queue.start_file();
        self.spill(fs).map(|()| end_file)
    }

    /// Stops serving what [`Self::close_windows`] set aside, once blocks serve it.
    pub(crate) fn release_windows(&self, windows: &Windows, end_file: u32, reports: &dyn DamageSink) {
        let Some(range) = extent(windows) else { return };
        let mut data = self.data.write();
        let _old = data.write_queue.chunk_files().clone();
        self.end_generation(&mut data);
        data.write_queue.release(windows, end_file);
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
            // The slice may have grown meanwhile.
            let slots = ids[0].slot()..data.bounds.len().min(ids[0].slot() + SLICE_SERIES);
            let start_ms = slots.map(|slot| data.bounds[slot].min_ms).fold(i64::MAX, i64::min);
            data.slice_starts_ms[ids[0].slot() / SLICE_SERIES] = start_ms;
            data.oldest_ms = data.oldest_ms.min(start_ms);
        });
        // A view that was taken meanwhile may have chosen series by their former bounds, and those can now be evicted.
        self.end_generation(&mut self.data.write());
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
            let before = Footprint::of(&index, &data).series;
            // Removing a series costs about ten times a visit.
            for id in leaving.by_ref().take(SLICE_SERIES / 8) {
                if idle(&data, id) {
                    data.generations.expire_older_views();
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
