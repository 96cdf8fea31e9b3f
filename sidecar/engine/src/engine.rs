//! The engine as its callers see it.

use crate::change::FamilyMetadata;
use crate::commit::{self, Ticket};
use crate::fs::{FileSystem, OsFileSystem};
use crate::head::Epoch;
use crate::import::{ImportReport, Importer, Progress};
use crate::push::{self, Push, PushBuilder, PushOptions};
use crate::query::{self, Cardinality, Query, Selection, SeriesExemplars};
use crate::store::{Access, FolderLock, Store};
use crate::threads::Threads;
use crate::upkeep::retention;
use crate::{Clock, MemoryShortage, Settings, Stats, StorageError, SystemClock, Uploads, upkeep};
use parking_lot::{Mutex, MutexGuard};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;

/// Who flushes, checkpoints, compacts and applies retention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Maintenance {
    /// The engine's own threads.
    #[default]
    Background,
    /// The caller, through [`Engine::maintain`].
    Manual,
}

/// What the engine runs on.
#[derive(Debug, Clone)]
pub struct Environment {
    /// Where its files are.
    pub fs: Arc<dyn FileSystem>,
    /// The wall clock.
    pub clock: Arc<dyn Clock>,
    /// Who does the background work.
    pub maintenance: Maintenance,
}

impl Default for Environment {
    fn default() -> Self {
        Self { fs: Arc::new(OsFileSystem), clock: Arc::new(SystemClock), maintenance: Maintenance::default() }
    }
}

/// What an engine holds until it is closed. The threads end before the lock goes.
struct Running {
    _threads: Option<Threads>,
    _lock: FolderLock,
}

/// An open data folder.
///
/// Only [`prepare`](Self::prepare), [`commit`](Self::commit), [`select`](Self::select), [`stats`](Self::stats),
/// [`problems`](Self::problems) and [`apply_settings`](Self::apply_settings) are fit for an async thread. The others
/// may wait for the disk or work for long.
///
/// Dropping it without [`close`](Self::close) loses nothing that was acknowledged; the next start replays the log.
pub struct Engine {
    pub(crate) store: Arc<Store>,
    access: Access,
    /// See [`Epoch::head`].
    identity: u64,
    running: Mutex<Option<Running>>,
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("dir", &self.store.dir).finish_non_exhaustive()
    }
}

impl Engine {
    /// Creates or opens a data folder, locks it, and replays its log. Neither damage nor a read-only volume stops it:
    /// see [`Self::problems`].
    pub fn open(dir: &Path, settings: Settings, environment: Environment) -> Result<Self, StorageError> {
        Self::start(dir, settings, &environment, Access::ReadWrite, None)
    }

    /// Like [`Self::open`], for a store whose blocks are [uploaded](Self::uploads) to the place that `destination`
    /// names. Retention by time then waits for the upload. A destination that is new to the folder gets every block.
    pub fn open_uploading(
        dir: &Path,
        settings: Settings,
        environment: Environment,
        destination: Option<&str>,
    ) -> Result<Self, StorageError> {
        Self::start(dir, settings, &environment, Access::ReadWrite, destination)
    }

    /// Opens and locks a data folder without changing it. Pushes and all that would write are refused.
    pub fn open_read_only(dir: &Path, environment: Environment) -> Result<Self, StorageError> {
        Self::start(dir, Settings::default(), &environment, Access::ReadOnly, None)
    }

    fn start(
        dir: &Path,
        settings: Settings,
        environment: &Environment,
        access: Access,
        destination: Option<&str>,
    ) -> Result<Self, StorageError> {
        let (mut store, lock) = Store::open(dir, settings, environment, access)?;
        store.catalog.upload_to(destination);
        let Epoch { head: identity } = **store.head.index.read().epoch();
        let store = Arc::new(store);
        let threads = match access {
            Access::ReadWrite => Some(Threads::start(&store, environment.maintenance)?),
            Access::ReadOnly => {
                store.coalescer.stop();
                None
            }
        };
        Ok(Self { store, access, identity, running: Mutex::new(Some(Running { _threads: threads, _lock: lock })) })
    }

    /// Changes the settings for the commits and background work that follow.
    pub fn apply_settings(&self, settings: Settings) {
        self.store.apply_settings(settings);
    }

    /// Says whether the process as a whole is short of memory.
    pub fn set_memory_shortage(&self, shortage: MemoryShortage) {
        self.store.set_memory_shortage(shortage);
    }

    /// Refuses further pushes, syncs and answers those that were committed, writes a checkpoint so that the next start
    /// is quick, and frees the folder. Nothing acknowledged is lost if it fails.
    pub fn close(&self) -> Result<(), StorageError> {
        let (store, mut running) = (&*self.store, self.running.lock());
        let Some(_running) = running.take().filter(|_| self.access == Access::ReadWrite) else { return Ok(()) };
        retention::review_cut(store);
        store.begin_stopping();
        drop(store.committer.lock());
        let synced = store.log.repair().and_then(|()| store.log.sync());
        let (_blocks, mut upkeep) = (store.block_work.lock(), store.head_upkeep.lock());
        if !store.log.has_begun() && synced.as_ref().is_err_and(|error| error.is_read_only()) {
            return Ok(());
        }
        retention::save(store);
        let closed = synced.map_err(StorageError::from).and_then(|()| upkeep.checkpoint_if_log_exceeds(store, 0));
        closed.and(upkeep::record_integrity(store))
    }

    /// Builds a push. Any number of threads may do so at once. `fill` runs under a read lock, so it must not wait for
    /// anything. If it fails, all that it added is dropped.
    pub fn prepare<'a, E>(
        &self,
        options: PushOptions,
        fill: impl FnOnce(&mut PushBuilder<'_, 'a>) -> Result<(), E>,
    ) -> Result<Push, E> {
        push::prepare(&self.store, options, fill)
    }

    /// Commits a push, after all that came before. If no commit is running, it runs on this thread, up to a buffered
    /// write of the log. Otherwise the push joins the next batch.
    ///
    /// # Panics
    ///
    /// If another engine prepared the push.
    pub fn commit(&self, push: Push) -> Ticket {
        assert_eq!(push.epoch.head, self.identity, "a push must be committed to the engine that prepared it");
        let (ticket, reply) = commit::ticket();
        commit::submit(&self.store, push, reply);
        ticket
    }

    /// The series that a query matches, in order of their labels. No work is done until the first is asked for.
    pub fn select(&self, query: Query) -> Selection {
        Selection::new(self.store.clone(), query)
    }

    /// Whether a series of the head, or of a block that overlaps the range, matches. Its samples may lie at any time.
    pub fn has_series(&self, query: &Query) -> bool {
        query::has_series(&self.store, query)
    }

    /// The label names of the matching series, sorted. Without selectors, a block that overlaps the range counts whole.
    pub fn label_names(&self, query: &Query) -> Result<Vec<String>, StorageError> {
        query::label_names(&self.store, query)
    }

    /// The values of one label, in the same way.
    pub fn label_values(&self, name: &str, query: &Query) -> Result<Vec<String>, StorageError> {
        query::label_values(&self.store, name, query)
    }

    /// The exemplars of the matching series, in order of labels and then of time.
    pub fn exemplars(&self, query: &Query) -> Result<Vec<SeriesExemplars>, StorageError> {
        query::exemplars(&self.store, query)
    }

    /// What senders have said in the last day about one metric family or all, sorted.
    pub fn metadata(&self, family: Option<&str>) -> Vec<FamilyMetadata> {
        let index = self.store.head.index.read();
        let wanted = index.metadata().iter().filter(|(entry, _)| family.is_none_or(|family| entry.family == family));
        let mut entries: Vec<FamilyMetadata> = wanted.map(|(entry, _)| entry.clone()).collect();
        drop(index);
        entries.sort_unstable();
        entries
    }

    /// The `limit` largest contributors to the series in memory.
    pub fn cardinality(&self, limit: usize) -> Result<Cardinality, StorageError> {
        query::cardinality(&self.store, limit)
    }

    /// Counters and sizes.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.store)
    }

    /// The blocks, and the size of the data folder and its volume.
    pub fn disk_use(&self) -> Result<crate::DiskUse, StorageError> {
        crate::DiskUse::of(&self.store)
    }

    /// What is failing now, and the [damage](Self::damage). The texts name files, and hold no series data.
    pub fn problems(&self) -> Vec<String> {
        let store = &self.store;
        let mut problems = Vec::from_iter(store.log_problem());
        problems.extend(store.reserve.failure(store).map(|error| error.to_string()));
        problems.extend(store.failures.lock().iter().map(|(job, error)| format!("{job} failed: {error}")));
        problems.extend(store.damage_problems());
        problems.extend(retention::problems(store));
        problems
    }

    /// Waits for a running compaction, and keeps others from changing the blocks.
    pub(crate) fn lock_blocks(&self) -> Result<MutexGuard<'_, ()>, StorageError> {
        let blocks = self.store.block_work.lock();
        self.store.check_running().map(|()| blocks)
    }

    /// Locks the blocks, and moves all that the head has in the two-hour ranges that `range` touches into them.
    pub(crate) fn lock_blocks_with(&self, range: TimeRange) -> Result<MutexGuard<'_, ()>, StorageError> {
        let blocks = self.lock_blocks()?;
        // A failed write may have left a whole record, which a restart would replay on top of a deletion.
        self.store.log.repair()?;
        self.store.head_upkeep.lock().flush_range(&self.store, range).map(|()| blocks)
    }

    /// Writes all of the head to blocks, durably. No later sample is refused because of it.
    pub fn flush(&self) -> Result<(), StorageError> {
        self.lock_blocks_with(TimeRange::ALL).map(drop)
    }

    /// Links the blocks into a new folder under `snapshots`, and returns its name. With `include_head`, it flushes
    /// first.
    pub fn snapshot(&self, include_head: bool) -> Result<String, StorageError> {
        let _blocks = if include_head { self.lock_blocks_with(TimeRange::ALL) } else { self.lock_blocks() }?;
        self.store.catalog.snapshot()
    }

    /// Lets `work` import blocks. The head is flushed first, so that its samples win over imported ones.
    pub fn importing<E: From<StorageError>>(
        &self,
        work: impl FnOnce(&mut Importer<'_>) -> Result<(), E>,
    ) -> Result<ImportReport, E> {
        let (_blocks, disk) = (self.lock_blocks_with(TimeRange::ALL)?, self.disk_use()?);
        let max_bytes = disk.limit_bytes.unwrap_or(u64::MAX).saturating_sub(disk.bytes());
        let mut importer = Importer::new(&self.store.catalog, upkeep::expiry_ms(&self.store), max_bytes);
        work(&mut importer).map(|()| importer.report)
    }

    /// Imports the blocks of a folder with the labels that they have. Doing it again adds only what was lost since.
    pub fn import(&self, source: &Path, progress: &mut dyn FnMut(Progress)) -> Result<ImportReport, StorageError> {
        self.importing(|importer| importer.import_folder(source, &crate::LabelSet::default(), progress))
    }

    /// The uploads of an engine that was [opened with a destination](Self::open_uploading).
    pub fn uploads(&self) -> Option<Uploads> {
        Uploads::of(&self.store)
    }

    /// Does all background work that is due. A job that fails holds up no other; the first error is returned.
    pub fn maintain(&self) -> Result<(), StorageError> {
        self.store.check_running().and_then(|()| upkeep::tend_all(&self.store))
    }
}
