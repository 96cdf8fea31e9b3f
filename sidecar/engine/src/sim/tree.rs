//! Folders and their entries: as they list now, and as a power loss may leave them.

use super::contents::{Contents, Luck};
use crate::fs::Entry;
use fastrand::Rng;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path};
use std::sync::Arc;

pub(super) type FileRef = Arc<Mutex<Contents>>;
pub(super) type FolderRef = Arc<Mutex<Folder>>;

#[derive(Clone)]
pub(super) enum Node {
    File(FileRef),
    Folder(FolderRef),
}

#[derive(Default)]
pub(super) struct Folder {
    entries: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
}

/// What tells files or folders apart while they exist.
pub(super) fn identity<T>(shared: &Arc<T>) -> usize {
    Arc::as_ptr(shared).addr()
}

/// A name in a folder.
#[derive(Clone)]
struct Slot {
    folder: FolderRef,
    name: String,
}

impl Slot {
    fn get(&self) -> Option<Node> {
        self.folder.lock().entries.get(&self.name).cloned()
    }

    fn key(&self) -> (usize, String) {
        (identity(&self.folder), self.name.clone())
    }
}

fn assign(entries: &mut BTreeMap<String, Node>, name: &str, node: Option<Node>) {
    match node {
        Some(node) => entries.insert(name.to_owned(), node),
        None => entries.remove(name),
    };
}

/// Changes of entries that reach the disk together or not at all.
struct Step {
    call: u64,
    changes: Vec<(Slot, Option<Node>)>,
    removed_folder: Option<FolderRef>,
}

#[derive(Default)]
pub(super) struct Tree {
    root: FolderRef,
    /// Oldest first.
    unsynced: Vec<Step>,
    /// The number of the latest call, which orders changes against syncs.
    pub call: u64,
}

impl Tree {
    fn find(&self, path: &Path) -> io::Result<Node> {
        if path.as_os_str().is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let mut trail = vec![Node::Folder(Arc::clone(&self.root))];
        for component in path.components() {
            let Some(Node::Folder(folder)) = trail.last().cloned() else { return Err(ErrorKind::NotADirectory.into()) };
            match component {
                Component::Normal(name) => {
                    trail.push(Slot { folder, name: name.to_string_lossy().into() }.get().ok_or(ErrorKind::NotFound)?);
                }
                Component::ParentDir => trail.truncate((trail.len() - 1).max(1)),
                _ => {}
            }
        }
        trail.pop().ok_or(ErrorKind::NotFound.into())
    }

    pub fn folder(&self, path: &Path) -> io::Result<FolderRef> {
        match self.find(path)? {
            Node::Folder(folder) => Ok(folder),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn file(&self, path: &Path) -> io::Result<FileRef> {
        match self.find(path)? {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn slot(&self, path: &Path) -> io::Result<Slot> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok(Slot { folder: self.folder(&Path::new("/").join(parent))?, name: name.to_string_lossy().into() })
    }

    fn step(&mut self, changes: Vec<(Slot, Option<Node>)>, removed_folder: Option<FolderRef>) {
        for (slot, node) in &changes {
            assign(&mut slot.folder.lock().entries, &slot.name, node.clone());
        }
        self.unsynced.push(Step { call: self.call, changes, removed_folder });
    }

    fn add(&mut self, slot: Slot, node: Node) -> io::Result<()> {
        if slot.get().is_some() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.step(vec![(slot, Some(node))], None);
        Ok(())
    }

    pub fn create(&mut self, path: &Path) -> io::Result<FileRef> {
        let (slot, file) = (self.slot(path)?, FileRef::default());
        match slot.get() {
            Some(Node::Folder(_)) => return Err(ErrorKind::IsADirectory.into()),
            Some(Node::File(_)) => self.step(vec![(slot.clone(), None)], None),
            None => {}
        }
        self.add(slot, Node::File(Arc::clone(&file))).map(|()| file)
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        if self.folder(path).is_ok() { Ok(()) } else { self.add(self.slot(path)?, Node::Folder(FolderRef::default())) }
    }

    pub fn hard_link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.add(self.slot(to)?, Node::File(self.file(from)?))
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (self.slot(from)?, self.slot(to)?);
        let node = source.get().ok_or(ErrorKind::NotFound)?;
        let refusal = match (&node, target.get()) {
            _ if source.key() == target.key() => return Ok(()),
            (Node::File(file), Some(Node::File(other))) if Arc::ptr_eq(file, &other) => return Ok(()),
            (Node::File(_), Some(Node::Folder(_))) => ErrorKind::IsADirectory,
            (Node::Folder(_), Some(Node::File(_))) => ErrorKind::NotADirectory,
            (Node::Folder(_), Some(Node::Folder(_))) => ErrorKind::DirectoryNotEmpty,
            (Node::Folder(_), None) if to.starts_with(from) => ErrorKind::InvalidInput,
            _ => {
                self.step(vec![(source, None), (target, Some(node))], None);
                return Ok(());
            }
        };
        Err(refusal.into())
    }

    /// Removes entry after entry, deepest first, while `goes_on` allows.
    pub fn remove(&mut self, path: &Path, goes_on: &mut dyn FnMut() -> bool) -> io::Result<()> {
        match self.slot(path) {
            Ok(slot) => _ = self.remove_slot(slot, goes_on),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn remove_slot(&mut self, slot: Slot, goes_on: &mut dyn FnMut() -> bool) -> Option<()> {
        let removed_folder = match slot.get()? {
            Node::File(_) => None,
            Node::Folder(folder) => {
                let names: Vec<_> = folder.lock().entries.keys().cloned().collect();
                for name in names {
                    self.remove_slot(Slot { folder: Arc::clone(&folder), name }, goes_on)?;
                }
                Some(folder)
            }
        };
        goes_on().then(|| self.step(vec![(slot, None)], removed_folder))
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let describe = |(name, node): (&String, &Node)| match node {
            Node::File(file) => Entry { name: name.clone(), is_dir: false, bytes: file.lock().len() as u64 },
            Node::Folder(_) => Entry { name: name.clone(), is_dir: true, bytes: 0 },
        };
        Ok(self.folder(path)?.lock().entries.iter().map(describe).collect())
    }

    /// Makes the `chosen` steps durable, with the earlier steps on the same names and in folders that they remove.
    fn persist(&mut self, mut chosen: impl FnMut(&Step) -> bool) {
        let (mut names, mut emptied) = (HashSet::new(), HashSet::new());
        let (mut durable, mut left) = (Vec::new(), Vec::new());
        for step in self.unsynced.drain(..).rev() {
            let is_needed = |slot: &Slot| names.contains(&slot.key()) || emptied.contains(&identity(&slot.folder));
            if chosen(&step) || step.changes.iter().any(|(slot, _)| is_needed(slot)) {
                names.extend(step.changes.iter().map(|(slot, _)| slot.key()));
                emptied.extend(step.removed_folder.as_ref().map(identity));
                durable.push(step);
            } else {
                left.push(step);
            }
        }
        self.unsynced.extend(left.into_iter().rev());
        for (slot, node) in durable.into_iter().rev().flat_map(|step| step.changes) {
            assign(&mut slot.folder.lock().durable, &slot.name, node);
        }
    }

    /// Makes durable what the calls up to `through` changed in `folder`. A move belongs to the folder that it leads to.
    pub fn sync(&mut self, folder: &FolderRef, through: u64) {
        self.persist(|step| {
            step.call <= through && step.changes.last().is_some_and(|(slot, _)| Arc::ptr_eq(&slot.folder, folder))
        });
    }

    pub fn lose_power(&mut self, rng: &mut Rng) {
        let luck = Luck::draw(rng);
        self.persist(|_| luck.keeps(rng));
        self.unsynced.clear();
        let files = self.walk(|folder| folder.entries.clone_from(&folder.durable));
        files.iter().for_each(|file| file.lock().lose_power(rng));
    }

    /// The bytes of all files that have a name.
    pub fn used_bytes(&self) -> u64 {
        self.walk(|_| {}).iter().map(|file| file.lock().len() as u64).sum()
    }

    /// Calls `enter` on each folder before it looks inside, and returns each file once.
    fn walk(&self, enter: impl Fn(&mut Folder)) -> Vec<FileRef> {
        let (mut folders, mut files, mut seen) = (vec![Arc::clone(&self.root)], Vec::new(), HashSet::new());
        while let Some(folder) = folders.pop() {
            let mut folder = folder.lock();
            enter(&mut folder);
            for node in folder.entries.values() {
                match node {
                    Node::Folder(inner) => folders.push(Arc::clone(inner)),
                    Node::File(file) => files.extend(seen.insert(identity(file)).then(|| Arc::clone(file))),
                }
            }
        }
        files
    }
}
