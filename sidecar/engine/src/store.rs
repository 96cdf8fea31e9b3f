//! The parts of an open data folder, shared by the engine's threads and by running reads.

use crate::catalog::Catalog;
use crate::commit::{Coalescer, Committer, Queued};
use crate::damage::{DamageLog, IoContext, StorageError};
use crate::format::NumberedFiles;
use crate::fs::FileSystem;
use crate::head::Head;
use crate::log::Log;
use crate::stats::Counters;
use crate::upkeep::{self, HeadUpkeep, Job, Reserve, Signal};
use crate::{Clock, Environment, Settings, recovery};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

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
    pub(crate) clock: Arc<dyn Clock>,
    settings: RwLock<Settings>,
    pub(crate) coalescer: Coalescer<Queued>,
    /// The size of the pushes in it.
    pub(crate) queued_bytes: AtomicUsize,
    /// What running reads have reserved.
    pub(crate) read_bytes: Arc<AtomicUsize>,
    short_of_memory: AtomicBool,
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
    pub(crate) counters: Mutex<Counters>,
    pub(crate) reports: Arc<DamageLog>,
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
        let (fs, clock, read_only) = (environment.fs.clone(), environment.clock.clone(), access == Access::ReadOnly);
        if !read_only {
            create_folder(&*fs, dir)?;
        }
        let lock = lock_folder(&*fs, dir)?;
        // This comes first and changes nothing that counts, so a folder in a newer format is refused intact.
        let recovered = recovery::recover(&*fs, &clock, dir, &settings, access)?;
        let (reports, stopping) = (Arc::<DamageLog>::default(), Arc::new(AtomicBool::new(read_only)));
        let catalog = Catalog::open(fs.clone(), clock.clone(), dir, read_only, reports.clone(), stopping.clone())?;
        recovered.damage.iter().for_each(|damage| reports.report(damage.clone()));
        let log = Log::new(fs.clone(), NumberedFiles::log(dir), &recovered.replayed);
        if !read_only {
            recovered.damage.iter().for_each(|damage| upkeep::set_aside(&*fs, &*clock, dir, &damage.path));
            recovered.settle(&*fs, dir)?;
            // On a full disk this fails, and reads are served all the same. Each push tries again.
            let _ = log.repair();
        }
        let store = Self {
            dir: dir.to_owned(),
            fs,
            clock,
            settings: RwLock::new(settings),
            coalescer: Coalescer::new(),
            queued_bytes: AtomicUsize::new(0),
            read_bytes: Arc::default(),
            short_of_memory: AtomicBool::new(false),
            committer: Mutex::default(),
            log,
            head_upkeep: Mutex::new(HeadUpkeep::new(!recovered.damage.is_empty())),
            head: recovered.head,
            catalog,
            block_work: Mutex::new(()),
            spill_wanted: Signal::default(),
            reserve: Reserve::new(recovered.checkpoint_bytes),
            counters: Mutex::default(),
            reports,
            failures: Mutex::default(),
            stopping,
        };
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
    }

    pub(crate) fn set_short_of_memory(&self, is_short: bool) {
        self.short_of_memory.store(is_short, Ordering::Relaxed);
    }

    pub(crate) fn is_short_of_memory(&self) -> bool {
        self.short_of_memory.load(Ordering::Relaxed)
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

    /// The size of the log since the last checkpoint.
    pub(crate) fn log_tail_bytes(&self) -> u64 {
        let checkpointed = self.counters.lock().checkpointed_log_bytes;
        self.log.totals().bytes - checkpointed
    }
}
