//! Keeps the inventory in step with the blocks. They are taken off it where they are removed, in `folder`.

use super::{Catalog, State, survey};
use crate::StorageError;
use crate::inventory::{Extent, Item};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use ulid::Ulid;

impl Catalog {
    /// Lists the blocks that are not listed yet, and mends what the start found.
    pub(crate) fn update_inventory(&self) -> Result<(), StorageError> {
        self.list_blocks(&mut *self.begin()?)
    }

    pub(crate) fn is_mended(&self) -> bool {
        self.is_mended.load(Ordering::SeqCst)
    }

    /// A block is stored whether or not it can be listed. Background work tries again, and reports a failure.
    pub(super) fn try_listing(&self, state: &mut State) {
        let _ = self.list_blocks(state);
    }

    /// The name of every block must be durable.
    fn list_blocks(&self, state: &mut State) -> Result<(), StorageError> {
        let (fs, inventory, blocks) = (self.folder.fs(), &self.folder.inventory, self.blocks());
        if !inventory.is_open() {
            return Ok(());
        }
        for block in blocks.iter() {
            let describe = || Extent {
                size: block.segment_count(),
                range: Some(block.range()),
                sources: survey::digest_of_sources([&**block]),
            };
            // A block that has lost its last segments stays listed with all of them.
            inventory.update(fs, Item::Block(block.meta().id()), |old| Some(old.unwrap_or_else(describe)))?;
        }
        inventory.sync(fs)?;
        if !self.is_mended() {
            // An open inventory means that the reports of the missing blocks are durable.
            let served: BTreeSet<Ulid> = blocks.iter().map(|block| block.meta().id()).collect();
            inventory.remove(fs, |item| matches!(item, Item::Block(id) if !served.contains(&id)))?;
            if state.ledger_is_damaged {
                self.ledger().save(fs, self.folder.dir())?;
                state.ledger_is_damaged = false;
            }
            self.is_mended.store(true, Ordering::SeqCst);
        }
        Ok(())
    }
}
