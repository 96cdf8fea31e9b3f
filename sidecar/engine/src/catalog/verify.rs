//! Checks every block of a data folder, and the record of their uploads.

use super::Ledger;
use super::survey::Survey;
use crate::block::Flaw;
use crate::damage::DamageLog;
use crate::fs::FileSystem;
use crate::inventory::Inventory;
use crate::{Damage, StorageError};
use std::path::Path;

/// Returns what is wrong with the blocks in `dir`, and changes nothing. `on_file` gets the length of each file that has
/// been checked.
pub(crate) fn verify(
    fs: &dyn FileSystem,
    dir: &Path,
    inventory: &Inventory,
    reports: &DamageLog,
    on_file: &mut dyn FnMut(u64),
) -> Result<Vec<Damage>, StorageError> {
    let Survey { blocks, mut damage, .. } = Survey::take(fs, dir, inventory, reports)?;
    Ledger::load(fs, dir, &mut |found| damage.push(found))?;
    for block in blocks {
        let flaws = block.check(&mut |_| Ok(()))?.err().into_iter().flatten();
        damage.extend(flaws.map(|flaw| Flaw::into_damage(flaw).during(Some(block.range()))));
        block.file_lengths().for_each(&mut *on_file);
    }
    Ok(damage)
}
