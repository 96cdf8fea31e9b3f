//! Finds the blocks at start-up, and finishes what a crash interrupted.

use super::folder::{self, Folder, Unsettled};
use super::{Catalog, Ledger, State};
use crate::block::Block;
use crate::damage::{DamageLog, IoContext};
use crate::fs::{Entry, FileSystem};
use crate::{Clock, Damage, StorageError};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use ulid::Ulid;

const DAMAGED_DIR: &str = "damaged";

/// Opens the block that the folder `dir` holds under the name `id`.
pub(super) fn open_block(fs: &dyn FileSystem, dir: &Path, id: Ulid) -> Result<Block, StorageError> {
    let block = Block::open(fs, &dir.join(id.to_string()))?;
    if block.meta().id() != id {
        return Err(Damage::new(&Block::meta_path(block.dir()), 0, "its ULID is not the name of its folder").into());
    }
    Ok(block)
}

impl Catalog {
    /// A block that cannot be opened for damage is reported, and moved under `damaged/`. Nothing is changed if
    /// `read_only` is set, or if a block has a newer format.
    pub(crate) fn open(
        fs: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
        dir: &Path,
        read_only: bool,
        reports: Arc<DamageLog>,
        stopping: Arc<AtomicBool>,
    ) -> Result<Self, StorageError> {
        let entries = fs.list(dir).context("list", dir)?;
        let ledger = Ledger::load(&*fs, dir, &mut |damage| reports.report(damage))?;
        let (mut blocks, mut broken) = (Vec::new(), Vec::new());
        for id in folder::block_ids(&entries) {
            match open_block(&*fs, dir, id) {
                Ok(block) => blocks.push(Arc::new(block)),
                Err(StorageError::Damaged(damage)) => broken.push((id, damage)),
                Err(error) => return Err(error),
            }
        }
        let replaced: BTreeSet<Ulid> = blocks.iter().flat_map(|block| block.meta().parents()).collect();
        blocks.retain(|block| !replaced.contains(&block.meta().id()));
        broken.retain(|(id, _)| !replaced.contains(id));
        blocks.sort_by_cached_key(|block| block.meta().rank());
        let damage = broken.iter().map(|(_, damage)| damage.clone());
        damage.chain(blocks.iter().flat_map(|block| block.header_damage())).for_each(|damage| reports.report(damage));

        let folder = Folder::new(fs, dir);
        report_earlier_damage(&folder, &entries, &reports)?;
        let mut unsettled = Unsettled::default();
        if !read_only {
            // A killed process may have left names that are visible and not durable. Nothing may build on those.
            unsettled.sync_later(dir);
            let with_tombstones = blocks.iter().filter(|block| !block.tombstones().is_empty());
            with_tombstones.for_each(|block| unsettled.sync_later(block.dir()));
            folder.sync(&mut unsettled)?;

            entries
                .iter()
                .filter(|entry| folder::is_leftover(&entry.name) || dir.join(&entry.name) == Ledger::draft_path(dir))
                .for_each(|entry| folder.discard(&entry.name));
            folder::block_ids(&entries).filter(|id| replaced.contains(id)).for_each(|id| unsettled.remove_later(id));
            let tidied = broken.iter().map(|(id, _)| set_aside(&folder, *id)).chain([folder.settle(&mut unsettled)]);
            for error in tidied.filter_map(Result::err) {
                tracing::warn!(%error, "cannot tidy the data folder");
            }
        }
        let last_sequence = blocks.last().map_or(0, |block| block.meta().sequence());
        let state = Mutex::new(State { unsettled, last_sequence, unmergeable: Vec::new(), max_block_bytes: u64::MAX });
        let (blocks, ledger, losses) = (Mutex::new(blocks.into()), Mutex::new(Arc::new(ledger)), Mutex::default());
        Ok(Self {
            folder,
            clock,
            read_only,
            reports,
            stopping,
            blocks,
            state,
            destination: None,
            ledger,
            losses,
            kept_free_bytes: 0.into(),
        })
    }
}

/// Samples are missing for as long as a block lies under `damaged/`, so a restart does not end the report.
fn report_earlier_damage(folder: &Folder, entries: &[Entry], reports: &DamageLog) -> Result<(), StorageError> {
    if entries.iter().any(|entry| entry.is_dir && entry.name == DAMAGED_DIR) {
        let damaged = folder.dir().join(DAMAGED_DIR);
        for id in folder::block_ids(&folder.fs().list(&damaged).context("list", &damaged)?) {
            let dir = damaged.join(id.to_string());
            reports.report(match Block::open(folder.fs(), &dir) {
                Err(StorageError::Damaged(damage)) => damage,
                _ => Damage::new(&dir, 0, "the block was set aside; import it or remove it"),
            });
        }
    }
    Ok(())
}

fn set_aside(folder: &Folder, id: Ulid) -> Result<(), StorageError> {
    let (fs, dir, damaged) = (folder.fs(), folder.block_dir(id), folder.dir().join(DAMAGED_DIR));
    fs.create_dir(&damaged).context("create", &damaged)?;
    fs.sync_dir(folder.dir()).context("sync", folder.dir())?;
    // An earlier copy of the same block may be there.
    let is_taken = folder::block_ids(&fs.list(&damaged).context("list", &damaged)?).any(|other| other == id);
    let name = if is_taken { Ulid::from_parts(id.timestamp_ms(), fastrand::u128(..)) } else { id };
    fs.rename(&dir, &damaged.join(name.to_string())).context("set aside", &dir)?;
    [&damaged, folder.dir()].into_iter().try_for_each(|dir: &Path| fs.sync_dir(dir).context("sync", dir))
}
