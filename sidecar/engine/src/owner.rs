//! The file `tenant`: whose data a folder holds, and the settings that it last ran with. See `docs/formats.md`.

use crate::codec::Put;
use crate::error::{Damage, StorageError};
use crate::format::FileKind;
use crate::fs::FileSystem;
use crate::small_file::SmallFile;
use parking_lot::Mutex;
use std::path::Path;

pub(crate) fn file(dir: &Path) -> SmallFile<'_> {
    let cost_of_loss = "the folder's tenant and last settings are unknown";
    SmallFile { kind: FileKind::Tenant, dir, name: "tenant", cost_of_loss }
}

/// What a data folder remembers of the store that used it last. The engine keeps it, and gives it no meaning.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// The tenant.
    pub tenant: String,
    /// The settings, in the caller's own notation.
    pub settings: String,
}

impl Owner {
    /// The owner of a folder, which need not exist and may be in use. Opening the folder reports a damaged record.
    pub fn of_folder(fs: &dyn FileSystem, dir: &Path) -> Result<Option<Self>, StorageError> {
        Self::load(fs, dir, &mut |_| {})
    }

    pub(crate) fn load(
        fs: &dyn FileSystem,
        dir: &Path,
        damaged: &mut dyn FnMut(Damage),
    ) -> Result<Option<Self>, StorageError> {
        file(dir).load(fs, |from| Ok(Self { tenant: from.text()?.into(), settings: from.text()?.into() }), damaged)
    }
}

/// The owner of an open folder. Setting it never waits for the disk.
#[derive(Debug)]
pub(crate) struct OwnerRecord {
    wanted: Mutex<Option<Owner>>,
    /// What the file holds, if it is intact. Locked while the file is written.
    saved: Mutex<Option<Owner>>,
    failure: Mutex<Option<String>>,
}

impl OwnerRecord {
    pub(crate) fn load(fs: &dyn FileSystem, dir: &Path, damage: &mut Vec<Damage>) -> Result<Self, StorageError> {
        let found_before = damage.len();
        let owner = Owner::load(fs, dir, &mut |found| damage.push(found))?;
        let saved = owner.clone().filter(|_| damage.len() == found_before);
        Ok(Self { wanted: Mutex::new(owner), saved: Mutex::new(saved), failure: Mutex::default() })
    }

    pub(crate) fn set(&self, owner: Owner) {
        *self.wanted.lock() = Some(owner);
    }

    /// Writes the file if it is out of date. A failure is a problem until a later call succeeds.
    pub(crate) fn save(&self, fs: &dyn FileSystem, dir: &Path) {
        let mut saved = self.saved.lock();
        let wanted = self.wanted.lock().clone();
        let Some(owner) = wanted.filter(|owner| Some(owner) != saved.as_ref()) else {
            *self.failure.lock() = None;
            return;
        };
        let texts = [&owner.tenant, &owner.settings];
        let written = file(dir).save(fs, |out| texts.iter().for_each(|text| out.put_bytes(text.as_bytes())));
        *saved = written.is_ok().then_some(owner);
        *self.failure.lock() =
            written.err().map(|error| format!("the folder does not have its tenant and settings on record: {error}"));
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.failure.lock().clone()
    }
}
