//! The engine as its callers see it.

mod admin;
mod arrival;
mod deletion;
mod disk;
mod export;
mod health;
mod pin;
mod replica;
mod stats;
mod threads;

pub use arrival::Arrival;
pub use disk::{BlockSummary, DiskUse};
pub use pin::{Pin, PinnedBlock};
pub use stats::Stats;

use crate::change::FamilyMetadata;
use crate::commit::Writer;
use crate::environment::Environment;
use crate::head::{Epoch, Eviction};
use crate::maintenance::Maintainer;
use crate::memory_pool::MemoryPool;
use crate::outcome::Ticket;
use crate::owner::OwnerRecord;
use crate::push::{self, Push, PushBuilder, PushOptions};
use crate::query::Query;
use crate::read::{self, Cardinality, ReadContext, SeriesExemplars, Snapshot, SortedSeries};
use crate::recovery::Access;
use crate::reserve::Reserve;
use crate::retention::{RetentionKeeper, SavedRetention};
use crate::store::{FolderLock, Opened, Store, create_folder, lock_folder};
use crate::upload::Exports;
use crate::{MemoryShortage, Settings, StorageError};
use parking_lot::Mutex;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;
use tenantstore_coalescer::Runner;
use threads::Threads;

/// What an engine holds until it is closed. The threads end before the lock goes.
struct Running {
    _threads: Option<Threads>,
    _lock: FolderLock,
}

/// An open data folder.
///
/// Only [`prepare`](Self::prepare), [`commit`](Self::commit), [`enqueue`](Self::enqueue), [`select`](Self::select),
/// [`recall_label`](Self::recall_label), [`stats`](Self::stats), [`problems`](Self::problems) and
/// [`apply_settings`](Self::apply_settings) are fit for an async thread. The others may wait for the disk or work for long.
///
/// Dropping it without [`close`](Self::close) loses nothing that was acknowledged; the next start replays the WAL.
pub struct Engine {
    store: Arc<Store>,
    writer: Arc<Writer>,
    reserve: Arc<Reserve>,
    retention: Arc<RetentionKeeper>,
    maintainer: Arc<Maintainer>,
    exports: Arc<Exports>,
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
        let (fs, mut damage) = (&*environment.fs, Vec::new());
        if access == Access::ReadWrite {
            create_folder(fs, dir)?;
        }
        let lock = lock_folder(fs, dir)?;
        let owner = OwnerRecord::load(fs, dir, &mut damage)?;
        let saved = SavedRetention::load(fs, dir, environment.clock.clone(), &mut damage)?;
        let Opened { mut store, head_was_damaged, checkpoint_bytes } =
            Store::open(environment.fs.clone(), saved.clock.clone(), dir, settings, access, damage)?;
        store.catalog.upload_to(destination);
        let Epoch { head: identity } = **store.head.index.read().epoch();

        let store = Arc::new(store);
        let reserve = Arc::new(Reserve::new(store.clone(), checkpoint_bytes));
        let retention = Arc::new(saved.resume(store.clone(), reserve.clone()));
        let writer = Arc::new(Writer::new(store.clone(), reserve.clone()));
        let maintainer = Arc::new(Maintainer::new(
            store.clone(),
            writer.clone(),
            reserve.clone(),
            retention.clone(),
            owner,
            head_was_damaged,
        ));
        let threads = match access {
            Access::ReadWrite => {
                maintainer.owner.save(fs, dir);
                // On a full disk this fails, and the checkpoint stays due.
                let _ = maintainer.head.lock().free_vacancies();
                reserve.measure();
                Some(Threads::start(&maintainer, environment.maintenance)?)
            }
            Access::ReadOnly => {
                writer.stop();
                None
            }
        };
        let running = Mutex::new(Some(Running { _threads: threads, _lock: lock }));
        Ok(Self { store, writer, reserve, retention, maintainer, exports: Arc::default(), access, identity, running })
    }

    /// Changes the settings for the commits and background work that follow.
    pub fn apply_settings(&self, settings: Settings) {
        self.store.apply_settings(settings);
        self.retention.review_cut();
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
        self.retention.review_cut();
        store.begin_stopping();
        drop(self.writer.pause());
        let synced = store.wal.repair().and_then(|()| store.wal.sync());
        let (_blocks, mut maintenance) = (store.block_work.lock(), self.maintainer.head.lock());
        if !store.wal.has_begun() && synced.as_ref().is_err_and(|error| error.is_read_only()) {
            return Ok(());
        }
        self.maintainer.owner.save(&*store.fs, &store.dir);
        self.retention.save();
        let closed = synced.map_err(StorageError::from).and_then(|()| maintenance.checkpoint_if_wal_exceeds(0));
        closed.and(self.maintainer.record_integrity())
    }

    /// Builds a push. Any number of threads may do so at once. `fill` runs under a read lock, so it must not wait for
    /// anything. If it fails, all that it added is dropped.
    pub fn prepare<'a, E>(
        &self,
        options: PushOptions,
        fill: impl FnOnce(&mut PushBuilder<'_, 'a>) -> Result<(), E>,
    ) -> Result<Push, E> {
        push::prepare(&self.store, self.retention.expiry_ms(), options, fill)
    }

    /// Commits a push, after all that came before. If no commit is running, it runs on this thread, up to a buffered
    /// write of the WAL. Otherwise the push joins the next batch, as a small one that will wait for a sync always does.
    ///
    /// # Panics
    ///
    /// If another engine prepared the push.
    pub fn commit(&self, push: Push) -> Ticket {
        self.submit(push, Runner::Caller)
    }

    /// Like [`Self::commit`], but it always leaves the push to the next batch, so no disk can hold up this thread.
    pub fn enqueue(&self, push: Push) -> Ticket {
        self.submit(push, Runner::Helper)
    }

    fn submit(&self, push: Push, preferred: Runner) -> Ticket {
        assert_eq!(push.epoch.head, self.identity, "a push must be committed to the engine that prepared it");
        self.writer.submit(push, preferred)
    }

    /// One view of all samples in `range`, for the selectors of a query. It fails if some of them are known to be lost,
    /// unless the context accepts a partial answer.
    pub fn snapshot(&self, range: TimeRange, context: &ReadContext) -> Result<Snapshot, StorageError> {
        Snapshot::new(self.store.clone(), range, context, Eviction::Waits)
    }

    /// The series that a query matches, in order of their labels. No work is done until the first is asked for.
    pub fn select(&self, query: Query, context: &ReadContext) -> SortedSeries {
        SortedSeries::new(self.store.clone(), query, context)
    }

    /// Whether a stored series has a label of this name, if that is known without the disk.
    pub fn recall_label(&self, name: &str) -> Option<bool> {
        // A flush publishes its block before the head lets go of a series.
        let is_in_head = self.store.head.index.read().pairs().has_name(name);
        let blocks = self.store.catalog.blocks();
        blocks.iter().try_fold(is_in_head, |is_found, block| Some(is_found || block.recall_label(name)?))
    }

    /// The memory that reads share. Their callers reserve their own buffers from it too.
    pub fn read_memory(&self) -> &MemoryPool {
        &self.store.read_memory
    }

    /// The exemplars of the matching series, in order of labels and then of time.
    pub fn exemplars(&self, query: &Query, context: &ReadContext) -> Result<Vec<SeriesExemplars>, StorageError> {
        read::exemplars(&self.store, query, context)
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
    pub fn cardinality(&self, limit: usize, context: &ReadContext) -> Result<Cardinality, StorageError> {
        read::cardinality(&self.store, limit, context)
    }
}
