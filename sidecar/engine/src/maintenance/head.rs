//! When the head is flushed, checkpointed and rid of idle series.

use super::due::{due_windows, future_ms};
use super::flush::{drop_windows, flush_windows};
use super::pressure::{Pressure, sift};
use crate::change::SeriesId;
use crate::checkpoint;
use crate::commit::Writer;
use crate::damage::set_aside;
use crate::error::{IoContext, StorageError};
use crate::format::NumberedFiles;
use crate::head::{Data, Epoch, SLICE_SERIES};
use crate::reserve::Reserve;
use crate::store::Store;
use crate::window::{IN_ORDER_LAG_MS, Window, Windows};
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
/// How long an eviction that is in no hurry waits for reads from before the last flush, which it would make expire.
const READ_PATIENCE_MS: u64 = 5 * MINUTE_MS as u64;
const METADATA_LIFE_MS: i64 = 24 * HOUR_MS;
/// A checkpoint is due when the WAL has two thirds of the size of the last one, which bounds replay by the number of series
/// and keeps the cost per sample constant. This is the floor for small heads.
const MIN_WAL_BYTES: u64 = 16 << 20;

/// The state of the work that only one thread does at a time.
pub(crate) struct HeadMaintenance {
    store: Arc<Store>,
    writer: Arc<Writer>,
    reserve: Arc<Reserve>,
    /// The checkpoint is damaged, or a restart would bring flushed samples back.
    checkpoint_outdated: bool,
    /// When series were last searched for idle ones, by the wall clock.
    searched_ms: Option<i64>,
    /// The pushes that may hold the numbers of the series marked as leaving.
    leaving: Option<Arc<Epoch>>,
    pressure: Pressure,
    /// The series that a nearly full head lets go before their time, if they are still empty.
    silent: RoaringBitmap,
}

impl HeadMaintenance {
    pub(super) fn new(store: Arc<Store>, writer: Arc<Writer>, reserve: Arc<Reserve>, found_damage: bool) -> Self {
        Self {
            store,
            writer,
            reserve,
            checkpoint_outdated: found_damage,
            searched_ms: None,
            leaving: None,
            pressure: Pressure::default(),
            silent: RoaringBitmap::new(),
        }
    }

    /// Takes windows out of the head by `method`. The caller holds the lock on block work.
    fn take_windows(
        &mut self,
        windows: &Windows,
        method: fn(&Store, &Windows) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let (head, Some(last)) = (&self.store.head, windows.last()) else { return Ok(()) };
        self.store.check_running()?;
        self.pressure.note_arrivals(head);
        self.silent = sift(head, &self.silent, |data, id| !data.has_samples(id));
        let before = head.releases();
        let taken = method(&self.store, windows);
        if taken.is_ok() || head.releases() != before {
            (self.checkpoint_outdated, self.searched_ms) = (true, None);
        }
        let future = TimeRange::new(future_ms(self.store.clock.now_ms()), i64::MAX);
        if taken.is_ok() && last.range().overlaps(future) {
            // Otherwise all that such a series gets until that time would be late.
            let all = head.index.read().all().clone();
            head.forget_newest(&all, future);
        }
        taken
    }

    /// Writes the due windows to blocks, except those that retention would remove at once.
    pub(super) fn flush_due(&mut self, expiry_ms: i64) -> Result<(), StorageError> {
        let cut_ms = if self.store.catalog.destination().is_none() { expiry_ms } else { i64::MIN };
        let (expired, kept) = due_windows(&self.store).into_iter().partition(|window| window.range().max_ms < cut_ms);
        self.take_windows(&expired, drop_windows)?;
        self.take_windows(&kept, flush_windows)
    }

    /// Writes the windows that `range` touches to blocks. The caller holds the lock on block work.
    pub(crate) fn flush_overlapping(&mut self, range: TimeRange) -> Result<(), StorageError> {
        let windows = self.store.head.data.read().windows().into_keys();
        self.take_windows(&windows.filter(|window| window.range().overlaps(range)).collect(), flush_windows)
    }

    pub(super) fn wants_early_flush(&mut self) -> bool {
        self.silent.is_empty() && self.pressure.wants_flush(&self.store)
    }

    /// Flushes the whole head, so that the series that stay silent can go.
    pub(super) fn flush_early(&mut self) -> Result<(), StorageError> {
        tracing::warn!("the head is nearly full; flushing it, to evict the series that then stay silent");
        self.flush_overlapping(TimeRange::ALL)?;
        self.pressure.begin_watch(&self.store);
        self.store.counters.lock().early_flushes += 1;
        Ok(())
    }

    /// Writes a checkpoint if the head is filled by evicted series, which count until then.
    pub(super) fn release_evicted(&mut self) -> Result<(), StorageError> {
        if self.store.head.index.read().evicted_bytes == 0 {
            return Ok(());
        }
        if self.checkpoint_outdated || self.store.is_nearly_full() {
            self.checkpoint_outdated = true;
            self.checkpoint_if_due()?;
        }
        self.pressure.note_eviction(&self.store);
        Ok(())
    }

    /// Moves all that the head has in the windows of `range` to blocks, for good.
    pub(crate) fn flush_range(&mut self, range: TimeRange) -> Result<(), StorageError> {
        self.flush_overlapping(range)?;
        self.checkpoint_if_outdated()
    }

    /// Notes that the head has changed in a way that the WAL does not record.
    pub(crate) fn outdate_checkpoint(&mut self) {
        self.checkpoint_outdated = true;
    }

    pub(crate) fn checkpoint_if_outdated(&mut self) -> Result<(), StorageError> {
        self.checkpoint_if_wal_exceeds(u64::MAX)
    }

    /// After a start, vacant numbers rest until a checkpoint. Without one, each restart would let a flood add as many
    /// places again.
    pub(crate) fn free_vacancies(&mut self) -> Result<(), StorageError> {
        let index = self.store.head.index.read();
        let are_many = index.slots() - index.series_count() > (index.slots() / 8).max(SLICE_SERIES / 2);
        drop(index);
        if !are_many {
            return Ok(());
        }
        self.checkpoint_outdated = true;
        self.checkpoint_if_due()
    }

    pub(super) fn checkpoint_if_due(&mut self) -> Result<(), StorageError> {
        self.checkpoint_if_wal_exceeds((self.reserve.checkpoint_bytes.load(Relaxed) * 2 / 3).max(MIN_WAL_BYTES))
    }

    /// Writes a checkpoint if the last one is outdated or more than `bytes` of WAL follow it.
    pub(crate) fn checkpoint_if_wal_exceeds(&mut self, bytes: u64) -> Result<(), StorageError> {
        if !self.checkpoint_outdated && self.store.wal_tail_bytes() <= bytes {
            return Ok(());
        }
        let (fs, log_bytes) = (&*self.store.fs, self.store.wal.totals().bytes);
        let (summary, size) =
            checkpoint::write(fs, &self.store.dir, &self.store.head, &self.store.wal, || self.writer.pause())?;
        self.reserve.checkpoint_bytes.store(size, Relaxed);
        self.checkpoint_outdated = false;
        {
            // A running commit has picked numbers from the list as it is, and has yet to take them off.
            let _paused = self.writer.pause();
            self.store.head.index.write().reuse_vacancies();
        }
        {
            let mut counters = self.store.counters.lock();
            counters.checkpoints += 1;
            counters.checkpointed_log_bytes = log_bytes;
        }
        let chunks = NumberedFiles::chunks(&self.store.dir);
        for damage in self.store.reports.reports().iter().filter(|damage| damage.path.parent() == Some(&chunks.dir)) {
            set_aside(fs, &*self.store.clock, &self.store.dir, &damage.path);
        }
        let first_chunk_file = summary.chunk_files.first().map_or(summary.next_chunk_file, |file| file.number);
        self.store.wal.files.remove_before(summary.first_segment)?;
        chunks.remove(fs, |number| number < first_chunk_file)
    }

    /// Frees idle series, and returns how many. Unless their memory is needed, it lets older reads finish first.
    pub(super) fn evict(&mut self) -> u64 {
        let is_recent = |since_ms: i64| self.store.clock.now_ms().abs_diff(since_ms) < READ_PATIENCE_MS;
        let should_wait = self.store.head.older_views_since_ms().is_some_and(is_recent) && !self.store.is_nearly_full();
        if should_wait { 0 } else { self.evict_now() }
    }

    /// Frees the series that have nothing in the head and whose newest sample no verdict needs, or that fill it.
    /// Returns how many.
    ///
    /// A series goes in two steps, so that no prepared push is left with its number. It goes only while the checkpoint
    /// agrees that it is empty, so the WAL needs no record of it.
    fn evict_now(&mut self) -> u64 {
        if self.checkpoint_outdated {
            return 0;
        }
        if self.leaving.is_none()
            && let Some(silent) = self.pressure.end_watch(&self.store)
        {
            (self.silent, self.searched_ms) = (silent, None);
        }
        let (head, now_ms, silent) = (&self.store.head, self.store.clock.now_ms(), &self.silent);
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
            series = head.evict(|| self.writer.pause(), idle);
            self.store.counters.lock().series_evicted += series;
            tracing::debug!(series, "evicted idle series");
        }
        if self.leaving.is_none() {
            // Otherwise a restart would fill the head with them again.
            self.checkpoint_outdated = series > 0 && !self.silent.is_empty();
            self.silent.clear();
        }
        series
    }

    /// Like [`Self::evict`], but searches now, and waits for the pushes that may hold the numbers of the series.
    pub(crate) fn evict_at_once(&mut self) -> Result<(), StorageError> {
        let deadline = Instant::now() + self.store.settings().eviction_patience;
        // An eviction that is under way has searched too early.
        for _ in 0..=usize::from(self.leaving.is_some()) {
            self.checkpoint_if_outdated()?;
            self.searched_ms = None;
            self.evict_now();
            while self.leaving.is_some() {
                self.store.check_running()?;
                if Instant::now() > deadline {
                    let stuck =
                        io::Error::new(io::ErrorKind::TimedOut, "earlier pushes are still waiting for the disk");
                    return Err(stuck).context("evict series from", &self.store.dir);
                }
                thread::sleep(Duration::from_millis(1));
                self.evict_now();
            }
        }
        Ok(())
    }
}
