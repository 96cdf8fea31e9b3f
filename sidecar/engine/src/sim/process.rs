//! A simulated disk as one process sees it.

use super::tree::{FileRef, FolderRef, Tree, identity};
use crate::fs::{Entry, File, FileSystem, Volume};
use bytes::Bytes;
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DEFAULT_CAPACITY_BYTES: u64 = 1 << 40;

/// A method of [`FileSystem`] or [`File`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after its method")]
pub enum Call {
    Create,
    Open,
    Write,
    Truncate,
    Sync,
    Map,
    List,
    CreateDir,
    SyncDir,
    Rename,
    HardLink,
    Remove,
    Lock,
    Volume,
}

type Rule<T> = Arc<dyn Fn(Call, &Path) -> T + Send + Sync>;

/// What belongs to the running process, and ends with it.
#[derive(Default)]
struct Process {
    number: u64,
    hook: Option<Rule<io::Result<()>>>,
    ignores_sync: Option<Rule<bool>>,
    locked: HashSet<usize>,
}

struct Machine {
    tree: Tree,
    rng: Rng,
    capacity_bytes: Option<u64>,
    foreign_bytes: u64,
    process: Process,
}

/// A call that has passed its hook.
struct Entered<'a> {
    machine: MutexGuard<'a, Machine>,
    verdict: io::Result<()>,
    /// The last call before the hook ran. A sync covers no later one, however long the hook held it.
    after_call: u64,
}

/// A file system in memory, which holds the empty folder `/` at first. Clones are handles of the same process.
#[derive(Clone)]
pub struct SimFs {
    machine: Arc<Mutex<Machine>>,
    process: u64,
}

impl Debug for SimFs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimFs").field("process", &self.process).finish_non_exhaustive()
    }
}

impl SimFs {
    /// An empty disk, whose losses follow from `seed`.
    pub fn new(seed: u64) -> Self {
        let (tree, process) = Default::default();
        let machine = Machine { tree, rng: Rng::with_seed(seed), capacity_bytes: None, foreign_bytes: 0, process };
        Self { machine: Arc::new(Mutex::new(machine)), process: 0 }
    }

    /// Ends the process as [`kill`](Self::kill) does, and loses any part of what was not synced: writes are dropped
    /// or torn by sector, and each change of an entry is kept or not.
    pub fn power_loss(&self) -> SimFs {
        self.restart(Tree::lose_power)
    }

    /// Ends the process, and returns the handle of the next, which has no hook. Nothing is lost, nothing becomes
    /// durable, and locks are freed. Earlier handles and their open files then fail every call.
    pub fn kill(&self) -> SimFs {
        self.restart(|_, _| {})
    }

    fn restart(&self, damage: impl FnOnce(&mut Tree, &mut Rng)) -> SimFs {
        let mut guard = self.machine.lock();
        let machine = &mut *guard;
        damage(&mut machine.tree, &mut machine.rng);
        let number = machine.process.number + 1;
        // A hook may own things whose destructors call in here.
        let _ended = std::mem::replace(&mut machine.process, Process { number, ..Process::default() });
        drop(guard);
        Self { machine: Arc::clone(&self.machine), process: number }
    }

    /// Runs `hook` before each call, outside any lock, so it may block or end the process. The path is the one a
    /// file was opened by, and the source of a rename or link.
    ///
    /// An error fails the call. A failed write or removal may still do a part of its work. After a failed sync, bytes
    /// may never reach the disk although they read as written.
    pub fn set_hook(&self, hook: impl Fn(Call, &Path) -> io::Result<()> + Send + Sync + 'static) {
        self.configure(|process| process.hook.replace(Arc::new(hook)));
    }

    /// Removes the hook.
    pub fn clear_hook(&self) {
        self.configure(|process| process.hook.take());
    }

    /// Makes each [`Call::Sync`] and [`Call::SyncDir`] that `chosen` accepts succeed and do nothing, as if the program
    /// lacked it. This shows that a test would notice.
    pub fn ignore_syncs(&self, chosen: impl Fn(Call, &Path) -> bool + Send + Sync + 'static) {
        self.configure(|process| process.ignores_sync.replace(Arc::new(chosen)));
    }

    /// What `change` returns is dropped outside the lock.
    fn configure<T>(&self, change: impl FnOnce(&mut Process) -> T) {
        let _replaced = self.alive().map(|mut machine| change(&mut machine.process));
    }

    /// Limits the bytes that files with a name may hold. A write past that stores what fits and fails.
    pub fn set_capacity(&self, bytes: u64) {
        self.machine.lock().capacity_bytes = Some(bytes);
    }

    /// Lets someone else have this much of the volume, on top of the capacity.
    pub fn set_foreign_bytes(&self, bytes: u64) {
        self.machine.lock().foreign_bytes = bytes;
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.machine.lock();
        if machine.process.number == self.process {
            Ok(machine)
        } else {
            Err(io::Error::other("the process has ended"))
        }
    }

    fn enter(&self, call: Call, path: &Path) -> io::Result<Entered<'_>> {
        let (hook, after_call) = self.alive().map(|machine| (machine.process.hook.clone(), machine.tree.call))?;
        let verdict = hook.map_or(Ok(()), |hook| hook(call, path));
        let mut machine = self.alive()?;
        machine.tree.call += 1;
        Ok(Entered { machine, verdict, after_call })
    }

    /// Enters a call that does nothing if its hook fails it.
    fn admit(&self, call: Call, path: &Path) -> io::Result<MutexGuard<'_, Machine>> {
        let Entered { machine, verdict, .. } = self.enter(call, path)?;
        verdict.map(|()| machine)
    }

    fn ignores(&self, call: Call, path: &Path) -> io::Result<bool> {
        let rule = self.alive()?.process.ignores_sync.clone();
        Ok(rule.is_some_and(|ignores| ignores(call, path)))
    }

    fn handle(&self, path: &Path, contents: FileRef) -> Box<dyn File> {
        Box::new(OpenFile { fs: self.clone(), path: path.to_owned(), contents })
    }
}

impl FileSystem for SimFs {
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.handle(path, self.admit(Call::Create, path)?.tree.create(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.handle(path, self.admit(Call::Open, path)?.tree.file(path)?))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        Ok(self.admit(Call::Map, path)?.tree.file(path)?.lock().map())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<Entry>> {
        self.admit(Call::List, dir)?.tree.list(dir)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.admit(Call::CreateDir, dir)?.tree.create_dir(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        if self.ignores(Call::SyncDir, dir)? {
            return Ok(());
        }
        let Entered { mut machine, verdict, after_call } = self.enter(Call::SyncDir, dir)?;
        let folder = verdict.and_then(|()| machine.tree.folder(dir))?;
        machine.tree.sync(&folder, after_call);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.admit(Call::Rename, from)?.tree.rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.admit(Call::HardLink, from)?.tree.hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let Entered { mut machine, verdict, .. } = self.enter(Call::Remove, path)?;
        let Machine { tree, rng, .. } = &mut *machine;
        let is_folder = tree.folder(path).is_ok();
        let removed = tree.remove(path, &mut || verdict.is_ok() || (is_folder && rng.bool()));
        verdict.and(removed)
    }

    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Debug + Send + Sync>> {
        let mut machine = self.admit(Call::Lock, dir)?;
        let folder = machine.tree.folder(dir)?;
        if !machine.process.locked.insert(identity(&folder)) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(HeldLock { fs: self.clone(), folder }))
    }

    fn volume(&self, dir: &Path) -> io::Result<Volume> {
        let machine = self.admit(Call::Volume, dir)?;
        machine.tree.folder(dir)?;
        let own_bytes = machine.capacity_bytes.unwrap_or(DEFAULT_CAPACITY_BYTES);
        let total_bytes = own_bytes.saturating_add(machine.foreign_bytes);
        Ok(Volume { total_bytes, available_bytes: own_bytes.saturating_sub(machine.tree.used_bytes()) })
    }
}

struct HeldLock {
    fs: SimFs,
    folder: FolderRef,
}

impl Debug for HeldLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HeldLock").field(&self.fs).finish()
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.fs.configure(|process| process.locked.remove(&identity(&self.folder)));
    }
}

struct OpenFile {
    fs: SimFs,
    path: PathBuf,
    contents: FileRef,
}

impl Debug for OpenFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenFile").field(&self.path).finish()
    }
}

impl OpenFile {
    /// The length up to which the volume lets the file grow.
    fn most_bytes(&self, machine: &Machine) -> u64 {
        let free = machine.capacity_bytes.map(|capacity| capacity.saturating_sub(machine.tree.used_bytes()));
        free.unwrap_or(DEFAULT_CAPACITY_BYTES).saturating_add(self.contents.lock().len() as u64)
    }
}

impl File for OpenFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let Entered { mut machine, verdict, .. } = self.fs.enter(Call::Write, &self.path)?;
        let fits = self.most_bytes(&machine).saturating_sub(offset).min(bytes.len() as u64) as usize;
        let written =
            if verdict.is_ok() { fits } else { [0, machine.rng.usize(..=fits), fits][machine.rng.usize(..3)] };
        self.contents.lock().write(machine.tree.call, offset as usize, &bytes[..written]);
        verdict.and(if fits == bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) })
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        let machine = self.fs.admit(Call::Truncate, &self.path)?;
        if length > self.most_bytes(&machine) {
            return Err(ErrorKind::StorageFull.into());
        }
        self.contents.lock().truncate(machine.tree.call, length as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        if self.fs.ignores(Call::Sync, &self.path)? {
            return Ok(());
        }
        let Entered { mut machine, verdict, after_call } = self.fs.enter(Call::Sync, &self.path)?;
        match verdict {
            Ok(()) => self.contents.lock().sync(after_call),
            Err(_) => self.contents.lock().fail_sync(&mut machine.rng),
        }
        verdict
    }
}
