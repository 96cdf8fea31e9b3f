//! When the head is flushed, checkpointed and rid of idle series.

use super::crowding::{Crowding, is_crowded, sift};
use super::due::{due_windows, future_ms};
use super::flush::{drop_windows, flush_windows};
use super::{expiry_ms, set_aside};
use crate::change::SeriesId;
use crate::checkpoint;
use crate::damage::{IoContext, StorageError};
use crate::format::NumberedFiles;
use crate::head::{Data, Epoch, IN_ORDER_LAG_MS, SLICE_SERIES, Window, Windows};
use crate::store::Store;
use roaring::RoaringBitmap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};
use tenantstore_chunks::TimeRange;

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
/// An empty head that has begun no window for this long belongs to a tenant that has gone quiet.
const QUIET_MS: i64 = 4 * HOUR_MS;
const EVICTION_INTERVAL_MS: i64 = 15 * MINUTE_MS;
const EVICTION_PATIENCE: Duration = Duration::from_secs(30);
const METADATA_LIFE_MS: i64 = 24 * HOUR_MS;
/// A checkpoint is due when the log is as large as the last one, which bounds replay by the number of series and
/// keeps the cost per sample constant. This is the floor for small heads.
const MIN_LOG_BYTES: u64 = 16 << 20;

/// The state of the work that only one thread does at a time.
#[derive(Debug)]
pub(crate) struct HeadUpkeep {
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

impl HeadUpkeep {
    pub(crate) fn new(found_damage: bool) -> Self {
        Self {
            checkpoint_outdated: found_damage,
            searched_ms: None,
            leaving: None,
            crowding: Crowding::default(),
            silent: RoaringBitmap::new(),
        }
    }

    /// Takes windows out of the head by `method`. The caller holds the lock on block work.
    fn take_windows(
        &mut self,
        store: &Store,
        windows: &Windows,
        method: fn(&Store, &Windows) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let (head, Some(last)) = (&store.head, windows.last()) else { return Ok(()) };
        store.check_running()?;
        self.crowding.note_arrivals(head);
        self.silent = sift(head, &self.silent, |data, id| !data.has_samples(id));
        let before = head.generation();
        let taken = method(store, windows);
        if taken.is_ok() || head.generation() != before {
            (self.checkpoint_outdated, self.searched_ms) = (true, None);
        }
        let future = TimeRange::new(future_ms(store.clock.now_ms()), i64::MAX);
        if taken.is_ok() && last.range().overlaps(future) {
            // Otherwise all that such a series gets until that time would be late.
            let all = head.index.read().all().clone();
            head.forget_newest(&all, future);
        }
        taken
    }

    /// Writes the due windows to blocks, except those that retention would remove at once.
    pub(super) fn flush_due(&mut self, store: &Store) -> Result<(), StorageError> {
        let cut_ms = if store.catalog.destination().is_none() { expiry_ms(store) } else { i64::MIN };
        let (expired, kept) = due_windows(store).into_iter().partition(|window| window.range().max_ms < cut_ms);
        self.take_windows(store, &expired, drop_windows)?;
        self.take_windows(store, &kept, flush_windows)
    }

    /// Writes the windows that `range` touches to blocks. The caller holds the lock on block work.
    pub(crate) fn flush_overlapping(&mut self, store: &Store, range: TimeRange) -> Result<(), StorageError> {
        let windows = store.head.data.read().windows().into_keys();
        self.take_windows(store, &windows.filter(|window| window.range().overlaps(range)).collect(), flush_windows)
    }

    pub(super) fn wants_early_flush(&mut self, store: &Store) -> bool {
        self.silent.is_empty() && self.crowding.wants_flush(store)
    }

    /// Flushes the whole head, so that the series that stay silent can go.
    pub(super) fn flush_early(&mut self, store: &Store) -> Result<(), StorageError> {
        tracing::warn!("the head is nearly full; flushing it, to evict the series that then stay silent");
        self.flush_overlapping(store, TimeRange::ALL)?;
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
        self.flush_overlapping(store, range)?;
        self.checkpoint_if_outdated(store)
    }

    /// Notes that the head has changed in a way that the log does not record.
    pub(crate) fn outdate_checkpoint(&mut self) {
        self.checkpoint_outdated = true;
    }

    pub(crate) fn checkpoint_if_outdated(&mut self, store: &Store) -> Result<(), StorageError> {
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
        self.checkpoint_if_log_exceeds(store, store.reserve.checkpoint_bytes.load(Relaxed).max(MIN_LOG_BYTES))
    }

    /// Writes a checkpoint if the last one is outdated or more than `bytes` of log follow it.
    pub(crate) fn checkpoint_if_log_exceeds(&mut self, store: &Store, bytes: u64) -> Result<(), StorageError> {
        if !self.checkpoint_outdated && store.log_tail_bytes() <= bytes {
            return Ok(());
        }
        let (fs, log_bytes) = (&*store.fs, store.log.totals().bytes);
        let (summary, size) = checkpoint::write(store)?;
        store.reserve.checkpoint_bytes.store(size, Relaxed);
        self.checkpoint_outdated = false;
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
        store.log.files.remove_before(summary.first_segment)?;
        chunks.remove(fs, |number| number < first_chunk_file)
    }

    /// Like [`Self::evict`], but searches now, and waits for the pushes that may hold the numbers of the series.
    pub(crate) fn evict_at_once(&mut self, store: &Store) -> Result<(), StorageError> {
        let deadline = Instant::now() + EVICTION_PATIENCE;
        // An eviction that is under way has searched too early.
        for _ in 0..=usize::from(self.leaving.is_some()) {
            self.checkpoint_if_outdated(store)?;
            self.searched_ms = None;
            self.evict(store);
            while self.leaving.is_some() {
                store.check_running()?;
                if Instant::now() > deadline {
                    let stuck =
                        io::Error::new(io::ErrorKind::TimedOut, "earlier pushes are still waiting for the disk");
                    return Err(stuck).context("evict series from", &store.dir);
                }
                thread::sleep(Duration::from_millis(1));
                self.evict(store);
            }
        }
        Ok(())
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
            let quiet = data.window_count() == 0 && now_ms.saturating_sub(data.last_window_began_ms) >= QUIET_MS;
            // Whole windows, so that a flush on demand makes no series go sooner than it would have.
            let needed_ms = Window::of(data.reached_ms(now_ms).saturating_sub(IN_ORDER_LAG_MS)).range().min_ms;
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
