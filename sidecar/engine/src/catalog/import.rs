//! What an import needs of the catalog: taking in a block that comes from elsewhere.

use super::Catalog;
use crate::StorageError;
use crate::block::{Block, BlockWriter, Meta, Staging};
use crate::damage::DamageLog;
use crate::fs::FileSystem;
use std::collections::BTreeSet;
use std::path::Path;
use ulid::Ulid;

impl Catalog {
    pub(crate) fn fs(&self) -> &dyn FileSystem {
        self.folder.fs()
    }

    pub(crate) fn data_dir(&self) -> &Path {
        self.folder.dir()
    }

    pub(crate) fn reports(&self) -> &DamageLog {
        &self.reports
    }

    /// A name in the data folder whose file or folder goes when it is dropped, or at the next start.
    pub(crate) fn temporary_name(&self) -> Staging {
        self.folder.staging(self.new_id())
    }

    /// The blocks that the store has, on their own or merged into others.
    pub(crate) fn held(&self) -> BTreeSet<Ulid> {
        self.blocks().iter().flat_map(|block| block.meta().sources().chain([block.meta().id()])).collect()
    }

    /// Copies a block that has been checked, and ranks it after all others. `advance` hears of the bytes written.
    pub(crate) fn adopt_copy(
        &self,
        block: &Block,
        meta: &Meta,
        advance: &mut dyn FnMut(u64) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let mut state = self.begin()?;
        self.ensure_space("import", block.dir(), block.bytes())?;
        let (meta, staging) = (meta.adopted(state.next_sequence(), meta.stats()), self.temporary_name());
        block.copy_into(self.folder.fs(), staging.path(), &meta, advance)?;
        self.install(&mut state, staging, block.meta().id())
    }

    /// Finishes a block under the name `id`, and ranks it after all others.
    pub(crate) fn adopt_written(&self, writer: BlockWriter, id: Ulid) -> Result<(), StorageError> {
        let mut state = self.begin()?;
        let staging = writer.finish(Meta::fresh(id, state.next_sequence()))?;
        staging.map_or(Ok(()), |staging| self.install(&mut state, staging, id))
    }
}
