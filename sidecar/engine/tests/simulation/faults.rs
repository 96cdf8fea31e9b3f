//! A disk on which a fault can be set to strike at any coming call.

use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::{Call, SimFs};

pub const CALLS: [Call; 13] = {
    use Call::*;
    [Create, Open, Write, Truncate, Sync, Map, List, CreateDir, SyncDir, Rename, HardLink, Remove, Lock]
};

/// The syncs of one kind of file or folder: the call, and the path with its ids and numbers masked.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncKind(Call, String);

impl SyncKind {
    fn of(call: Call, path: &Path) -> Self {
        let mask =
            |part: &str| if part.starts_with(|first: char| first.is_ascii_digit()) { "*" } else { part }.to_owned();
        let names =
            path.to_str().unwrap().split('/').map(|name| name.split('.').map(mask).collect::<Vec<_>>().join("."));
        Self(call, names.collect::<Vec<_>>().join("/"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crash {
    Kill,
    PowerLoss,
}

/// After `spared` calls, `errors` calls fail, and then the process may crash. An error and a crash together stop a
/// write halfway. With an `aim`, other calls do not count until the first strike.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fault {
    pub aim: Option<Call>,
    pub spared: u32,
    pub errors: u32,
    pub crash: Option<Crash>,
}

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct State {
    coming: Fault,
    /// How the process ended, and the handle for the next.
    ended: Option<(Crash, SimFs)>,
    strikes: BTreeMap<String, u64>,
    syncs: BTreeSet<SyncKind>,
    is_traced: bool,
    /// Work to do in the middle of upkeep, and the calls to let pass first.
    interruption: Option<(u32, Work)>,
    /// Whether the last call changed the log or its inventory.
    was_for_log: bool,
}

impl State {
    fn crash(&mut self, fs: &SimFs, crash: Crash) {
        self.ended.get_or_insert_with(|| (crash, if crash == Crash::Kill { fs.kill() } else { fs.power_loss() }));
    }

    fn due_work(&mut self, path: &Path) -> Option<Work> {
        // Only while the log or its inventory is being changed may a push have to wait for upkeep.
        let is_for_log = path.starts_with("/data/log") || path.starts_with("/data/inventory");
        // Creating their folders ends with a sync of the data folder.
        let follows_log = std::mem::replace(&mut self.was_for_log, is_for_log) && path == Path::new("/data");
        let (spared, _) = self.interruption.as_mut().filter(|_| !is_for_log && !follows_log)?;
        match spared.checked_sub(1) {
            Some(fewer) => *spared = fewer,
            None => return self.interruption.take().map(|(_, work)| work),
        }
        None
    }

    fn before(&mut self, fs: &SimFs, call: Call, path: &Path) -> io::Result<()> {
        let strike = if self.coming.aim.is_some_and(|aim| aim != call) {
            None
        } else if self.coming.spared > 0 {
            self.coming.spared -= 1;
            None
        } else if self.coming.errors > 0 {
            self.coming.errors -= 1;
            Some("error")
        } else {
            self.coming.crash.take().map(|crash| self.crash(fs, crash)).map(|()| "crash")
        };
        if self.is_traced {
            println!("        {call:?} {} {}", path.display(), strike.unwrap_or_default());
        }
        if matches!(call, Call::Sync | Call::SyncDir) {
            self.syncs.insert(SyncKind::of(call, path));
        }
        let Some(strike) = strike else { return Ok(()) };
        self.coming.aim = None;
        *self.strikes.entry(format!("{strike} at {call:?}")).or_default() += 1;
        Err(io::Error::other("staged"))
    }
}

pub struct Disk {
    pub fs: SimFs,
    state: Arc<Mutex<State>>,
    taken_out: Option<SyncKind>,
    pub is_full: bool,
}

impl Disk {
    pub fn new(seed: u64, taken_out: Option<SyncKind>) -> Self {
        let disk = Self { fs: SimFs::new(seed), state: Arc::default(), taken_out, is_full: false };
        disk.attach();
        disk
    }

    fn attach(&self) {
        let (fs, state) = (self.fs.clone(), Arc::clone(&self.state));
        self.fs.set_hook(move |call, path| {
            let work = state.lock().due_work(path);
            work.into_iter().for_each(|work| work());
            state.lock().before(&fs, call, path)
        });
        if let Some(kind) = self.taken_out.clone() {
            self.fs.ignore_syncs(move |call, path| SyncKind::of(call, path) == kind);
        }
    }

    pub fn trace(&self, is_traced: bool) {
        self.state.lock().is_traced = is_traced;
    }

    /// Replaces the fault that is to come.
    pub fn arm(&self, fault: Fault) {
        self.state.lock().coming = fault;
    }

    /// Runs `upkeep`, and holds it at one of its calls, after `spared` others, while `work` runs. This stages the race
    /// between the two with no second thread. There is no result of `work` if `upkeep` makes too few calls.
    pub fn interrupt<U, W: Send + 'static>(
        &self,
        upkeep: impl FnOnce() -> U,
        spared: u32,
        work: impl FnOnce() -> W + Send + 'static,
    ) -> (U, Option<W>) {
        let (sender, done) = std::sync::mpsc::channel();
        self.state.lock().interruption = Some((spared, Box::new(move || sender.send(work()).unwrap())));
        let result = upkeep();
        self.state.lock().interruption = None;
        (result, done.try_recv().ok())
    }

    /// Lets a neighbour take all but `free_bytes` of the volume, or leaves plenty of room again.
    pub fn fill(&mut self, free_bytes: Option<u64>) {
        self.arm(Fault::default());
        self.fs.set_foreign_bytes(0);
        let used = self.fs.volume(Path::new("/")).map_or(0, |volume| volume.total_bytes - volume.available_bytes);
        self.fs.set_capacity(free_bytes.map_or(u64::MAX, |free| used + free));
        self.fs.set_foreign_bytes(free_bytes.map_or(0, |_| used + (64 << 10)));
        self.is_full = free_bytes.is_some();
    }

    pub fn crash(&self, crash: Crash) {
        self.state.lock().crash(&self.fs, crash);
    }

    pub fn has_crashed(&self) -> bool {
        self.state.lock().ended.is_some()
    }

    /// Starts the next process if the last has crashed, and says how it did.
    pub fn reboot(&mut self) -> Option<Crash> {
        let (crash, fs) = self.state.lock().ended.take()?;
        self.fs = fs;
        self.attach();
        Some(crash)
    }

    /// How often each kind of fault has struck each call.
    pub fn strikes(&self) -> BTreeMap<String, u64> {
        self.state.lock().strikes.clone()
    }

    pub fn strike_count(&self) -> u64 {
        self.state.lock().strikes.values().sum()
    }

    pub fn syncs_seen(&self) -> BTreeSet<SyncKind> {
        self.state.lock().syncs.clone()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // The hook holds a handle, and would keep the disk alive.
        self.fs.kill();
        self.state.lock().ended = None;
    }
}
