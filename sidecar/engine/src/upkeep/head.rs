//! When the head is flushed, checkpointed and rid of idle series.

use super::crowding::{Crowding, is_crowded, sift};
use super::flush::{drop_window, flush_window};
use super::{expiry_ms, set_aside};
use crate::change::SeriesId;
use crate::checkpoint;
use crate::commit::IN_ORDER_LAG_MS;
use crate::damage::StorageError;
use crate::format::NumberedFiles;
use crate::head::{Data, Epoch, SLICE_SERIES, Window};
use crate::settings::millis;
use crate::store::Store;
use roaring::RoaringBitmap;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
/// A wider out-of-order window keeps no range in the head for longer. What comes later makes blocks of its own.
const MAX_WAIT_FOR_LATE_MS: i64 = 3 * HOUR_MS;
/// How long samples for an old range that is still open gather before they become a block.
const GATHER_OLD_SAMPLES_MS: i64 = 10 * MINUTE_MS;
/// An empty head that has begun no window for this long belongs to a tenant that has gone quiet.
const QUIET_MS: i64 = 4 * HOUR_MS;
const EVICTION_INTERVAL_MS: i64 = 15 * MINUTE_MS;
const METADATA_LIFE_MS: i64 = 24 * HOUR_MS;
/// A checkpoint is due when the log is as large as the last one, which bounds replay by the number of series and
/// keeps the cost per sample constant. This is the floor for small heads.
const MIN_LOG_BYTES: u64 = 16 << 20;

/// A backfill can make thousands of windows due at once. Checkpoints, retention and compaction get a turn after these.
const WINDOWS_PER_ROUND: usize = 16;

/// The state of the work that only one thread does at a time.
#[derive(Debug)]
pub(crate) struct HeadUpkeep {
    checkpoint_bytes: u64,
    /// The checkpoint is damaged, or a restart would bring flushed samples back.
    checkpoint_outdated: bool,
    /// When series were last searched for idle ones, by the wall clock.
    searched_ms: Option<i64>,
    /// The pushes that may hold the numbers of the series marked as leaving.
    leaving: Option<Arc<Epoch>>,
    crowding: Crowding,
    /// The series that a crowded head lets go before their time, if they are still empty.
    silent: RoaringBitmap,
}

/// The oldest timestamp that can still be accepted.
fn oldest_accepted_ms(store: &Store, data: &Data) -> i64 {
    let lag_ms = store.settings().out_of_order_window.map_or(0, millis).max(IN_ORDER_LAG_MS);
    data.newest_ms.unwrap_or(i64::MIN).saturating_sub(lag_ms)
}

/// The oldest of the windows that can take no more samples, and those that the wall clock has left behind.
pub(super) fn due_windows(store: &Store) -> Vec<Window> {
    let (data, now_ms) = (store.head.data.read(), store.clock.now_ms());
    let wait_ms = store.settings().out_of_order_window.map_or(0, millis).clamp(IN_ORDER_LAG_MS, MAX_WAIT_FOR_LATE_MS);
    let closed_ms = oldest_accepted_ms(store, &data);
    let is_due = |&(window, since_ms): &(Window, i64)| {
        let end_ms = window.range().max_ms;
        // The margin lets the samples of a live tenant close the window first, so that it is written once.
        let left_behind = end_ms < now_ms.saturating_sub(wait_ms + GATHER_OLD_SAMPLES_MS);
        end_ms < closed_ms || (left_behind && now_ms.saturating_sub(since_ms) >= GATHER_OLD_SAMPLES_MS)
    };
    data.windows().into_iter().filter(is_due).map(|(window, _)| window).take(WINDOWS_PER_ROUND).collect()
}

impl HeadUpkeep {
    pub(crate) fn new(checkpoint_bytes: u64, found_damage: bool) -> Self {
        Self {
            checkpoint_bytes,
            checkpoint_outdated: found_damage,
            searched_ms: None,
            leaving: None,
            crowding: Crowding::default(),
            silent: RoaringBitmap::new(),
        }
    }

    pub(super) fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint_bytes
    }

    /// Takes a window out of the head by `method`. The caller holds the lock on block work.
    fn take_window(
        &mut self,
        store: &Store,
        window: Window,
        method: fn(&Store, Window) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        store.check_running()?;
        self.crowding.note_arrivals(&store.head);
        self.silent = sift(&store.head, &self.silent, |data, id| !data.has_samples(id));
        method(store, window)?;
        (self.checkpoint_outdated, self.searched_ms) = (true, None);
        Ok(())
    }

    /// Writes the due windows to blocks, except those that retention would remove at once.
    pub(super) fn flush_due(&mut self, store: &Store) -> Result<(), StorageError> {
        due_windows(store).into_iter().try_for_each(|window| {
            let expired = window.range().max_ms < expiry_ms(store) && store.catalog.destination().is_none();
            self.take_window(store, window, if expired { drop_window } else { flush_window })
        })
    }

    pub(super) fn wants_early_flush(&mut self, store: &Store) -> bool {
        self.silent.is_empty() && self.crowding.wants_flush(store)
    }

    /// Flushes the whole head, so that the series that stay silent can go.
    pub(super) fn flush_early(&mut self, store: &Store) -> Result<(), StorageError> {
        tracing::warn!("the head is nearly full; flushing it, to evict the series that then stay silent");
        let windows = store.head.data.read().windows();
        windows.into_keys().try_for_each(|window| self.take_window(store, window, flush_window))?;
        self.crowding.begin_watch(store);
        store.counters.lock().early_flushes += 1;
        Ok(())
    }

    /// Writes a checkpoint if the head is crowded by evicted series, which count until then.
    pub(super) fn release_evicted(&mut self, store: &Store) -> Result<(), StorageError> {
        if store.head.index.read().evicted_bytes == 0 {
            return Ok(());
        }
        if self.checkpoint_outdated || is_crowded(store) {
            self.checkpoint_outdated = true;
            self.checkpoint_if_due(store)?;
        }
        self.crowding.note_eviction(store);
        Ok(())
    }

    /// Moves all that the head has in the windows of `range` to blocks, for good.
    pub(crate) fn flush_range(&mut self, store: &Store, range: TimeRange) -> Result<(), StorageError> {
        let windows = store.head.data.read().windows().into_keys();
        for window in windows.filter(|window| window.range().overlaps(range)) {
            self.take_window(store, window, flush_window)?;
        }
        self.checkpoint_if_log_exceeds(store, u64::MAX)
    }

    /// After a start, vacant numbers rest until a checkpoint. Without one, each restart would let a flood add as many
    /// places again.
    pub(crate) fn free_vacancies(&mut self, store: &Store) -> Result<(), StorageError> {
        let index = store.head.index.read();
        let are_many = index.slots() - index.series_count() > (index.slots() / 8).max(SLICE_SERIES / 2);
        drop(index);
        if !are_many {
            return Ok(());
        }
        self.checkpoint_outdated = true;
        self.checkpoint_if_due(store)
    }

    pub(super) fn checkpoint_if_due(&mut self, store: &Store) -> Result<(), StorageError> {
        self.checkpoint_if_log_exceeds(store, self.checkpoint_bytes.max(MIN_LOG_BYTES))
    }

    /// Writes a checkpoint if the last one is outdated or more than `bytes` of log follow it.
    pub(crate) fn checkpoint_if_log_exceeds(&mut self, store: &Store, bytes: u64) -> Result<(), StorageError> {
        if !self.checkpoint_outdated && store.log_tail_bytes() <= bytes {
            return Ok(());
        }
        let (fs, log_bytes) = (&*store.fs, store.log.totals().bytes);
        let (summary, size) = checkpoint::write(store)?;
        (self.checkpoint_bytes, self.checkpoint_outdated) = (size, false);
        {
            // A running commit has picked numbers from the list as it is, and has yet to take them off.
            let _paused = store.committer.lock();
            store.head.index.write().reuse_vacancies();
        }
        {
            let mut counters = store.counters.lock();
            counters.checkpoints += 1;
            counters.checkpointed_log_bytes = log_bytes;
        }
        let chunks = NumberedFiles::chunks(&store.dir);
        for damage in store.reports.reports().iter().filter(|damage| damage.path.parent() == Some(&chunks.dir)) {
            set_aside(fs, &*store.clock, &store.dir, &damage.path);
        }
        let first_chunk_file = summary.chunk_files.first().map_or(summary.next_chunk_file, |file| file.number);
        NumberedFiles::log(&store.dir).remove(fs, |number| number < summary.first_segment)?;
        chunks.remove(fs, |number| number < first_chunk_file)
    }

    /// Frees the series that have nothing in the head and whose newest sample no verdict needs, or that crowd it.
    /// Returns how many.
    ///
    /// A series goes in two steps, so that no prepared push is left with its number. It goes only while the checkpoint
    /// agrees that it is empty, so the log needs no record of it.
    pub(super) fn evict(&mut self, store: &Store) -> u64 {
        if self.checkpoint_outdated {
            return 0;
        }
        if self.leaving.is_none()
            && let Some(silent) = self.crowding.end_watch(store)
        {
            (self.silent, self.searched_ms) = (silent, None);
        }
        let (head, now_ms, silent) = (&store.head, store.clock.now_ms(), &self.silent);
        let idle = {
            let data = head.data.read();
            let quiet = data.windows().is_empty() && now_ms.saturating_sub(data.last_window_began_ms) >= QUIET_MS;
            // Whole windows, so that a flush on demand makes no series go sooner than it would have.
            let needed_ms = Window::of(oldest_accepted_ms(store, &data)).range().min_ms;
            move |data: &Data, id: SeriesId| {
                !data.has_samples(id)
                    && !data.exemplars.has(id)
                    && (quiet || data.newest_ms_of(id) < Some(needed_ms) || silent.contains(id.0))
            }
        };
        let search_due = self.searched_ms.is_none_or(|then_ms| now_ms.abs_diff(then_ms) >= EVICTION_INTERVAL_MS as u64);
        if self.leaving.is_none() && search_due {
            self.searched_ms = Some(now_ms);
            head.index.write().metadata_mut().forget_before(now_ms.saturating_sub(METADATA_LIFE_MS));
            let all = head.index.read().all().clone();
            let leaving = sift(head, &all, idle);
            self.leaving = (!leaving.is_empty()).then(|| head.index.write().mark_leaving(leaving));
        }
        let mut series = 0;
        if self.leaving.take_if(|pushes| Arc::strong_count(pushes) == 1).is_some() {
            series = head.evict(|| store.committer.lock(), idle);
            store.counters.lock().series_evicted += series;
            tracing::debug!(series, "evicted idle series");
        }
        if self.leaving.is_none() {
            // Otherwise a restart would fill the head with them again.
            self.checkpoint_outdated = series > 0 && !self.silent.is_empty();
            self.silent.clear();
        }
        series
    }
}
