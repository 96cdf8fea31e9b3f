//! The folder `inventory`: what the data folder must hold, so that a start can tell what is missing.
//!
//! Each item is an empty file, whose name says it all. So a change is atomic, and taking an item off needs no free
//! space. A thing is listed only once it is durable, and is durably taken off before it goes. After a crash the
//! inventory may therefore say too little, but never too much.

use crate::error::{IoContext, StorageError};
use crate::fs::{FileSystem, unless_missing};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use tenantstore_chunks::TimeRange;
use ulid::Ulid;

/// The first format version whose folders have an inventory.
pub(crate) const SINCE_VERSION: u32 = 2;

/// A file or a block that can be listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Item {
    Log(u32),
    Block(Ulid),
    /// The file that keeps the reports of damage.
    Reports,
}

/// What the inventory says about an item.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    /// The synced bytes of a WAL file, or the number of a block's chunk segments.
    pub(crate) size: u64,
    /// The times of a block's samples. For a WAL file, those of the head's when the size was noted.
    pub(crate) range: Option<TimeRange>,
    /// For a block, a digest of the level-1 blocks whose samples it holds.
    pub(crate) sources: u64,
}

fn file_name(item: Item, Extent { size, range, sources }: Extent) -> String {
    let name = match item {
        Item::Log(number) => format!("log_{number:08}_{size}"),
        Item::Block(id) => format!("block_{id}_{sources:016x}_{size}"),
        Item::Reports => "reports".to_owned(),
    };
    range.map_or_else(|| name.clone(), |TimeRange { min_ms, max_ms }| format!("{name}_{min_ms}_{max_ms}"))
}

fn parse(name: &str) -> Option<(Item, Extent)> {
    let fields: Vec<&str> = name.split('_').collect();
    let (item, sources, size, times) = match fields[..] {
        ["log", number, size, ref times @ ..] => {
            (Item::Log(number.parse().ok().filter(|&number| number < u32::MAX / 2)?), 0, size, times)
        }
        ["block", id, sources, size, ref times @ ..] => {
            (Item::Block(Ulid::from_string(id).ok()?), u64::from_str_radix(sources, 16).ok()?, size, times)
        }
        ["reports"] => return Some((Item::Reports, Extent::default())),
        _ => return None,
    };
    let range = match times {
        [min_ms, max_ms] => Some(TimeRange::new(min_ms.parse().ok()?, max_ms.parse().ok()?)),
        _ => None,
    };
    let extent = Extent { size: size.parse().ok()?, range, sources };
    (file_name(item, extent) == name).then_some((item, extent))
}

#[derive(Debug)]
struct State {
    items: BTreeMap<Item, Extent>,
    /// False at the start too, since a killed process may have left changes that a power loss would undo.
    is_synced: bool,
}

#[derive(Debug)]
pub(crate) struct Inventory {
    data_dir: PathBuf,
    dir: PathBuf,
    had_folder: bool,
    /// Held across calls to the disk.
    state: Mutex<State>,
    is_open: AtomicBool,
}

impl Inventory {
    /// Reads the inventory of a data folder, which may have none.
    pub(crate) fn load(fs: &dyn FileSystem, data_dir: &Path) -> Result<Self, StorageError> {
        let dir = data_dir.join("inventory");
        let entries = unless_missing(fs.list(&dir)).context("list", &dir)?;
        let mut listed: Vec<(Item, Extent)> = entries.iter().flatten().filter_map(|entry| parse(&entry.name)).collect();
        // Of two entries for one item, the larger is the later.
        listed.sort_by_key(|(_, extent)| extent.size);
        let state = Mutex::new(State { items: listed.into_iter().collect(), is_synced: false });
        Ok(Self { data_dir: data_dir.to_owned(), dir, had_folder: entries.is_some(), state, is_open: false.into() })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether its folder was there at the start.
    pub(crate) fn had_folder(&self) -> bool {
        self.had_folder
    }

    pub(crate) fn get(&self, item: Item) -> Option<Extent> {
        self.state.lock().items.get(&item).copied()
    }

    pub(crate) fn wal_files(&self) -> BTreeMap<u32, Extent> {
        self.select(|item| if let Item::Log(number) = item { Some(number) } else { None })
    }

    pub(crate) fn blocks(&self) -> BTreeMap<Ulid, Extent> {
        self.select(|item| if let Item::Block(id) = item { Some(id) } else { None })
    }

    fn select<K: Ord>(&self, key: impl Fn(Item) -> Option<K>) -> BTreeMap<K, Extent> {
        self.state.lock().items.iter().filter_map(|(&item, &extent)| Some((key(item)?, extent))).collect()
    }

    /// Creates the folder, durably. This comes before any file of [`SINCE_VERSION`], which proves that there was one.
    pub(crate) fn create_folder(&self, fs: &dyn FileSystem) -> Result<(), StorageError> {
        fs.create_dir(&self.dir).context("create", &self.dir)?;
        fs.sync_dir(&self.data_dir).context("sync", &self.data_dir)
    }

    /// Says that this process has begun its WAL file, and that what it found at the start is on record. Until then
    /// nothing else is listed, because a release that keeps no inventory could still open the folder and change it.
    pub(crate) fn open(&self) {
        self.is_open.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    /// Lists an item as `change` describes it, given what is listed now. `None` leaves it as it is.
    pub(crate) fn update(
        &self,
        fs: &dyn FileSystem,
        item: Item,
        change: impl FnOnce(Option<Extent>) -> Option<Extent>,
    ) -> Result<(), StorageError> {
        let mut state = self.state.lock();
        let old = state.items.get(&item).copied();
        let Some(new) = change(old).filter(|&new| Some(new) != old) else { return Ok(()) };
        let path = self.dir.join(file_name(item, new));
        state.is_synced = false;
        match old.map(|old| fs.rename(&self.dir.join(file_name(item, old)), &path)) {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs.create(&path).map(drop),
        }
        .context("write", &path)?;
        state.items.insert(item, new);
        Ok(())
    }

    /// Takes items off, durably. It needs no free space.
    pub(crate) fn remove(&self, fs: &dyn FileSystem, unwanted: impl Fn(Item) -> bool) -> Result<(), StorageError> {
        let mut state = self.state.lock();
        // The folder is asked, because a call that failed may have left an entry all the same.
        let Some(entries) = unless_missing(fs.list(&self.dir)).context("list", &self.dir)? else { return Ok(()) };
        state.items.retain(|&item, _| !unwanted(item));
        for entry in entries.iter().filter(|entry| parse(&entry.name).is_some_and(|(item, _)| unwanted(item))) {
            let path = self.dir.join(&entry.name);
            state.is_synced = false;
            fs.remove(&path).context("remove", &path)?;
        }
        drop(state);
        self.sync(fs)
    }

    /// Makes all changes so far durable.
    pub(crate) fn sync(&self, fs: &dyn FileSystem) -> Result<(), StorageError> {
        let mut state = self.state.lock();
        if !state.is_synced {
            fs.sync_dir(&self.dir).context("sync", &self.dir)?;
            state.is_synced = true;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_and_any_other_is_ignored() {
        for (item, sources) in [(Item::Log(3), 0), (Item::Block(Ulid::from_parts(5, 7)), 0xabc)] {
            for range in [None, Some(TimeRange::ALL), Some(TimeRange::new(-5, 0))] {
                let extent = Extent { size: 4711, range, sources };
                assert_eq!(parse(&file_name(item, extent)), Some((item, extent)));
            }
        }
        for name in ["", ".nfs0001", "log_3_16", "log_00000003", "log_00000003_16_1", "log_4294967295_16", "block_x_1"]
        {
            assert_eq!(parse(name), None, "{name}");
        }
    }
}
