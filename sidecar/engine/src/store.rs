//! The parts of an open data folder, shared by the engine's threads and by running reads.

use crate::catalog::Catalog;
use crate::commit::{Coalescer, Committer, Queued};
use crate::damage::{DamageLog, IoContext, StorageError, unless_read_only};
use crate::fs::FileSystem;
use crate::head::Head;
use crate::inventory::Inventory;
use crate::log::{Log, LogFiles};
use crate::owner::OwnerRecord;
use crate::stall::CallTimer;
use crate::stats::Counters;
use crate::steady_clock::SteadyClock;
use crate::upkeep::retention::{self, RetentionKeeper};
use crate::upkeep::{self, HeadUpkeep, Job, Reserve, Signal};
use crate::upload::Exports;
use crate::{Clock, Environment, MemoryShortage, Settings, recovery};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use tenantstore_chunks::TimeRange;

/// Whether the folder may be changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    ReadOnly,
}

/// Keeps other processes out of a data folder while it lives.
pub(crate) type FolderLock = Box<dyn Debug + Send + Sync>;

/// Takes the folder's lock, and checks that it is not a Prometheus's.
pub(crate) fn lock_folder(fs: &dyn FileSystem, dir: &Path) -> Result<FolderLock, StorageError> {
    let lock = match fs.lock(dir) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(StorageError::Locked(dir.to_owned())),
        lock => lock.context("open", dir),
    }?;
    recovery::refuse_foreign(fs, dir).map(|()| lock)
}

/// Creates a folder and those above it, durably.
fn create_folder(fs: &dyn FileSystem, dir: &Path) -> Result<(), StorageError> {
    let Some(parent) = dir.parent() else { return Ok(()) };
    let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
    let existed = fs.list(dir).is_ok();
    if !existed {
        if fs.list(parent).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            create_folder(fs, parent)?;
        }
        fs.create_dir(dir).context("create", dir)?;
    }
    // A process that was killed may have created it without the sync. A volume's mount point needs none, and often
    // lies in a folder that cannot be synced.
    let cannot_sync = |error: &io::Error| {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        existed && matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem | Unsupported)
    };
    fs.sync_dir(parent).or_else(|error| if cannot_sync(&error) { Ok(()) } else { Err(error) }).context("sync", parent)
}

/// Locks are taken in this order: `block_work`, `head_upkeep`, then those of the head.
pub(crate) struct Store {
    pub(crate) dir: PathBuf,
    pub(crate) fs: Arc<dyn FileSystem>,
    pub(crate) clock: Arc<SteadyClock>,
    pub(crate) retention: RetentionKeeper,
    pub(crate) owner: OwnerRecord,
    settings: RwLock<Settings>,
    pub(crate) coalescer: Coalescer<Queued>,
    /// The size of the pushes in it.
    pub(crate) queued_bytes: AtomicUsize,
    /// What running reads have reserved.
    pub(crate) read_bytes: Arc<AtomicUsize>,
    /// A [`MemoryShortage`], as its number.
    memory_shortage: AtomicU8,
    pub(crate) committer: Mutex<Committer>,
    pub(crate) log: Log,
    pub(crate) head: Head,
    pub(crate) catalog: Catalog,
    /// Held while the set of blocks is changed.
    pub(crate) block_work: Mutex<()>,
    /// Held during a flush, a checkpoint or an eviction.
    pub(crate) head_upkeep: Mutex<HeadUpkeep>,
    pub(crate) spill_wanted: Signal,
    pub(crate) reserve: Reserve,
    pub(crate) exports: Exports,
    pub(crate) counters: Mutex<Counters>,
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) reports: Arc<DamageLog>,
    /// Whether the start found damage that only a checkpoint replaces.
    pub(crate) head_was_damaged: bool,
    /// For a commit that has to write full chunks first.
    pub(crate) spill_timer: CallTimer,
    /// The last error of each background job that has not succeeded since.
    pub(crate) failures: Mutex<BTreeMap<Job, String>>,
    /// Set from the start when the folder is read-only.
    stopping: Arc<AtomicBool>,
}

impl Store {
    pub(crate) fn open(
        dir: &Path,
        settings: Settings,
        environment: &Environment,
        access: Access,
    ) -> Result<(Self, FolderLock), StorageError> {
        let (fs, read_only) = (environment.fs.clone(), access == Access::ReadOnly);
        if !read_only {
            create_folder(&*fs, dir)?;
        }
        let lock = lock_folder(&*fs, dir)?;
        let mut damaged_records = Vec::new();
        let owner = OwnerRecord::load(&*fs, dir, &mut damaged_records)?;
        let (retention, steady_clock) =
            RetentionKeeper::load(&*fs, dir, environment.clock.clone(), &mut damaged_records)?;
        let clock: Arc<dyn Clock> = steady_clock.clone();
        // This comes first and changes nothing that counts, so a folder in a newer format is refused intact.
        let recovered = recovery::recover(&*fs, &clock, dir, &settings, access)?;
        let (inventory, stopping) = (Arc::new(recovered.inventory), Arc::new(AtomicBool::new(read_only)));
        let reports = Arc::new(DamageLog::load(&*fs, dir, &inventory)?);
        recovered.damage.iter().for_each(|damage| reports.report(damage.clone()));
        damaged_records.into_iter().for_each(|damage| reports.report(damage));
        let catalog = Catalog::open(
            fs.clone(),
            clock.clone(),
            dir,
            read_only,
            inventory.clone(),
            reports.clone(),
            stopping.clone(),
        )?;
        let (segment, log_bytes) = (recovered.replayed.next_segment, recovered.replayed.bytes);
        let files = LogFiles::new(fs.clone(), dir, inventory.clone(), reports.clone(), recovered.replayed);
        let log = Log::new(files, segment, log_bytes);
        if !read_only {
            let files = recovered.damage.iter().map(|damage| &damage.path).filter(|&path| path != inventory.dir());
            files.for_each(|path| upkeep::set_aside(&*fs, &*clock, dir, path));
            unless_read_only(recovery::settle(&*fs, dir, &recovered.head, &log.files, recovered.first_segment))?;
            // On a full or read-only volume these fail, and reads are served all the same. Each push tries the first
            // again, and background work the second.
            let _ = (log.repair(), catalog.update_inventory());
        }
        let store = Self {
            dir: dir.to_owned(),
            fs,
            clock: steady_clock,
            retention,
            owner,
            settings: RwLock::new(settings),
            coalescer: Coalescer::new(),
            queued_bytes: AtomicUsize::new(0),
            read_bytes: Arc::default(),
            memory_shortage: AtomicU8::new(MemoryShortage::None as u8),
            committer: Mutex::default(),
            log,
            head_upkeep: Mutex::new(HeadUpkeep::new(!recovered.damage.is_empty())),
            head: recovered.head,
            catalog,
            block_work: Mutex::new(()),
            spill_wanted: Signal::default(),
            reserve: Reserve::new(recovered.checkpoint_bytes),
            exports: Exports::default(),
            counters: Mutex::default(),
            inventory,
            reports,
            head_was_damaged: !recovered.damage.is_empty(),
            spill_timer: CallTimer::default(),
            failures: Mutex::default(),
            stopping,
        };
        retention::begin(&store);
        if !read_only {
            // On a full disk this fails too, and the checkpoint stays due.
            let _ = store.head_upkeep.lock().free_vacancies(&store);
            store.reserve.renew(&store);
        }
        Ok((store, lock))
    }

    pub(crate) fn settings(&self) -> Settings {
        self.settings.read().clone()
    }

    pub(crate) fn apply_settings(&self, settings: Settings) {
        *self.settings.write() = settings;
        retention::review_cut(self);
    }

    pub(crate) fn set_memory_shortage(&self, shortage: MemoryShortage) {
        self.memory_shortage.store(shortage as u8, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn memory_shortage(&self) -> MemoryShortage {
        let all = [MemoryShortage::None, MemoryShortage::Passing, MemoryShortage::Lasting];
        all[usize::from(self.memory_shortage.load(Ordering::Relaxed))]
    }

    pub(crate) fn is_short_of_memory(&self) -> bool {
        self.memory_shortage() != MemoryShortage::None
    }

    /// Refuses pushes from now on, and makes long work give up.
    pub(crate) fn begin_stopping(&self) {
        self.stopping.store(true, Ordering::SeqCst);
    }

    pub(crate) fn refuses_pushes(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    pub(crate) fn check_running(&self) -> Result<(), StorageError> {
        if self.refuses_pushes() { Err(StorageError::Stopping) } else { Ok(()) }
    }

    /// From the oldest sample in the head to the newest one stored.
    pub(crate) fn head_range(&self) -> Option<TimeRange> {
        let data = self.head.data.read();
        data.newest_ms
            .filter(|&newest_ms| data.oldest_ms <= newest_ms)
            .map(|max_ms| TimeRange::new(data.oldest_ms, max_ms))
    }

    /// The size of the log since the last checkpoint.
    pub(crate) fn log_tail_bytes(&self) -> u64 {
        let checkpointed = self.counters.lock().checkpointed_log_bytes;
        self.log.totals().bytes - checkpointed
    }
}
