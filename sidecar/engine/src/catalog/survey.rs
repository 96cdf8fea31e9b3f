//! Opens the blocks of a data folder, and holds them against the inventory. It changes nothing.

use super::folder;
use crate::block::Block;
use crate::damage::{DAMAGED_DIR, DamageLog};
use crate::error::IoContext;
use crate::fs::{Entry, FileSystem};
use crate::inventory::{Extent, Inventory};
use crate::{Damage, StorageError};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use ulid::Ulid;

/// What a data folder has of blocks.
pub(super) struct Survey {
    pub(super) entries: Vec<Entry>,
    /// In order of rank.
    pub(super) blocks: Vec<Arc<Block>>,
    /// Folders whose removal a crash has interrupted.
    pub(super) unwanted: Vec<Ulid>,
    /// Folders that cannot be opened for damage.
    pub(super) broken: Vec<Ulid>,
    /// What is wrong with those, and what is missing.
    pub(super) damage: Vec<Damage>,
}

impl Survey {
    /// Also ends the reports of lost blocks that are back.
    pub(super) fn take(
        fs: &dyn FileSystem,
        dir: &Path,
        inventory: &Inventory,
        reports: &DamageLog,
    ) -> Result<Self, StorageError> {
        let entries = fs.list(dir).context("list", dir)?;
        let (mut blocks, mut failed) = (Vec::new(), Vec::new());
        for id in folder::block_ids(&entries) {
            match open_block(fs, dir, id) {
                Ok(block) => blocks.push(Arc::new(block)),
                Err(StorageError::Damaged(damage)) => failed.push((id, damage)),
                Err(error) => return Err(error),
            }
        }
        let replaced: BTreeSet<Ulid> = blocks.iter().flat_map(|block| block.meta().parents()).collect();
        blocks.retain(|block| !replaced.contains(&block.meta().id()));
        blocks.sort_by_cached_key(|block| block.meta().rank());
        let is_replaced = |path: &Path| replaced.iter().any(|id| path.starts_with(dir.join(id.to_string())));
        reports.forget(|damage| is_replaced(&damage.path) || is_restored(damage, dir, &blocks));
        let unwanted = folder::block_ids(&entries).filter(|id| replaced.contains(id)).collect();
        let mut survey = Self { entries, blocks, unwanted, broken: Vec::new(), damage: Vec::new() };

        let (mut listed, is_in_use) = (inventory.blocks(), !inventory.wal_files().is_empty());
        for (id, damage) in failed.into_iter().filter(|(id, _)| !replaced.contains(id)) {
            let extent = listed.remove(&id);
            // On a full volume a block is taken off the inventory, and then loses this file first.
            if is_in_use && extent.is_none() && !has_meta(fs, &dir.join(id.to_string()))? {
                survey.unwanted.push(id);
            } else {
                survey.broken.push(id);
                survey.damage.push(lost(damage, extent.unwrap_or_default()));
            }
        }
        for block in &survey.blocks {
            let extent = listed.remove(&block.meta().id()).unwrap_or_default();
            survey.damage.extend(block.missing_segment(extent.size).map(|damage| damage.during(Some(block.range()))));
        }
        for (id, extent) in listed.into_iter().filter(|(id, _)| !replaced.contains(id)) {
            let damage = lost(Damage::new(&dir.join(id.to_string()), 0, "the block is missing"), extent);
            // A block that was set aside has its report already.
            if !is_restored(&damage, dir, &survey.blocks) && !reports.has_lost(&damage.path) {
                survey.damage.push(damage);
            }
        }
        if !is_in_use && survey.entries.iter().any(|entry| entry.is_dir && entry.name == DAMAGED_DIR) {
            survey.damage.extend(set_aside_earlier(fs, &dir.join(DAMAGED_DIR))?);
        }
        Ok(survey)
    }
}

/// Says that `damage` costs the whole block that the inventory has described.
fn lost(damage: Damage, Extent { range, sources, .. }: Extent) -> Damage {
    Damage { range, sources, ..damage.total() }
}

/// The same for any blocks that together have the same sources.
pub(super) fn digest_of_sources<'b>(blocks: impl IntoIterator<Item = &'b Block>) -> u64 {
    let sources: BTreeSet<Ulid> = blocks.into_iter().flat_map(|block| block.meta().sources()).collect();
    sources.into_iter().fold(0, |digest, id| digest ^ id.0 as u64 ^ (id.0 >> 64) as u64)
}

/// Whether `damage` is the loss of a block of the folder `dir` that `blocks` make up for. They may have the block itself,
/// a merge of it, or the blocks that it was merged from, as an earlier backup does.
pub(super) fn is_restored(damage: &Damage, dir: &Path, blocks: &[Arc<Block>]) -> bool {
    let name = damage.path.strip_prefix(dir).ok().and_then(|path| path.iter().next()?.to_str());
    let Some(id) = name.and_then(folder::block_id).filter(|_| damage.is_total) else { return false };
    let in_range = blocks.iter().filter(|block| damage.range.is_some_and(|range| range.overlaps(block.range())));
    blocks.iter().any(|block| block.meta().id() == id || block.meta().sources().any(|source| source == id))
        || (damage.sources != 0 && digest_of_sources(in_range.map(|block| &**block)) == damage.sources)
}

/// Opens the block that the folder `dir` holds under the name `id`.
fn open_block(fs: &dyn FileSystem, dir: &Path, id: Ulid) -> Result<Block, StorageError> {
    let block = Block::open(fs, &dir.join(id.to_string()))?;
    if block.meta().id() != id {
        return Err(Damage::new(&Block::meta_path(block.dir()), 0, "its ULID is not the name of its folder").into());
    }
    Ok(block)
}

fn has_meta(fs: &dyn FileSystem, dir: &Path) -> Result<bool, StorageError> {
    Ok(fs.list(dir).context("list", dir)?.iter().any(|entry| dir.join(&entry.name) == Block::meta_path(dir)))
}

/// In a folder without an inventory, nothing else tells of the blocks under `damaged/`.
fn set_aside_earlier(fs: &dyn FileSystem, damaged: &Path) -> Result<Vec<Damage>, StorageError> {
    let describe = |id: Ulid| {
        let dir = damaged.join(id.to_string());
        match Block::open(fs, &dir) {
            Err(StorageError::Damaged(damage)) => damage,
            _ => Damage::new(&dir, 0, "the block was set aside"),
        }
    };
    Ok(folder::block_ids(&fs.list(damaged).context("list", damaged)?).map(describe).collect())
}
