//! Checks every block of a data folder, and the record of their uploads.

use super::{Ledger, folder, open};
use crate::block::Flaw;
use crate::damage::IoContext;
use crate::fs::FileSystem;
use crate::{Damage, StorageError};
use std::path::Path;

/// Adds what is wrong with the blocks in `dir` to `damage`, and changes nothing. `on_file` gets the length of each file
/// that has been checked.
pub(crate) fn verify(
    fs: &dyn FileSystem,
    dir: &Path,
    on_file: &mut dyn FnMut(u64),
    damage: &mut Vec<Damage>,
) -> Result<(), StorageError> {
    Ledger::load(fs, dir, &mut |found| damage.push(found))?;
    for id in folder::block_ids(&fs.list(dir).context("list", dir)?) {
        match open::open_block(fs, dir, id) {
            Ok(block) => {
                damage.extend(block.check(&mut |_| Ok(()))?.err().into_iter().flatten().map(Flaw::into_damage));
                block.file_lengths().for_each(&mut *on_file);
            }
            Err(StorageError::Damaged(found)) => damage.push(found),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
