//! Snapshots: the blocks of one moment, as hard links.

use super::Catalog;
use crate::StorageError;
use crate::error::IoContext;

pub(crate) const SNAPSHOTS_DIR: &str = "snapshots";

impl Catalog {
    /// Makes a durable snapshot and returns the name of its folder under `snapshots/`. It appears whole or not at all.
    pub(crate) fn snapshot(&self) -> Result<String, StorageError> {
        let _unchanging = self.begin()?;
        let (fs, id) = (self.folder.fs(), self.new_id());
        let staging = self.folder.staging(id);
        fs.create_dir(staging.path()).context("create", staging.path())?;
        for block in self.blocks().iter() {
            block.link_into(fs, &staging.path().join(block.meta().id().to_string()))?;
        }
        fs.sync_dir(staging.path()).context("sync", staging.path())?;

        let time = jiff::Timestamp::from_millisecond(self.clock.now_ms()).unwrap_or_default();
        let name = format!("{}-{:016x}", time.strftime("%Y%m%dT%H%M%SZ"), id.random() as u64);
        let (data, snapshots) = (self.folder.dir(), self.folder.dir().join(SNAPSHOTS_DIR));
        fs.create_dir(&snapshots).context("create", &snapshots)?;
        fs.sync_dir(data).context("sync", data)?;
        staging.rename(&snapshots.join(&name))?;
        fs.sync_dir(&snapshots).context("sync", &snapshots)?;
        fs.sync_dir(data).context("sync", data)?;
        Ok(name)
    }
}
