//! Deleting series, and erasing all that is left of them.

use super::Engine;
use crate::change::SeriesId;
use crate::damage::DAMAGED_DIR;
use crate::error::{IoContext, StorageError};
use crate::head::Yielding;
use crate::labels::METRIC_NAME;
use crate::store::Store;
use crate::{LabelSet, Query, upload};
use foldhash::HashSet;
use std::collections::BTreeMap;
use std::io;
use tenantstore_chunks::TimeRange;

impl Engine {
    /// Hides the samples that [`Self::select`] gives for a query and drops their exemplars, durably. Returns how many
    /// series had such samples. Later pushes are not affected, even if they bring the same samples again.
    pub fn delete(&self, query: &Query) -> Result<u64, StorageError> {
        let (store, _blocks) = (&*self.store, self.lock_blocks()?);
        // A failed write may have left a whole record, which a restart would replay on top of the deletion.
        store.wal.repair()?;
        let mut maintenance = self.maintainer.head.lock();
        maintenance.flush_overlapping(query.range)?;
        // A series that remembered a deleted sample would take it for a repeat when it is sent again. So the head
        // forgets first, and durably, whatever becomes of the rest.
        let series = store.head.matching(query);
        let has_forgotten = store.head.forget_newest(&series, query.range);
        let is_kept = |id: SeriesId, time_ms| !(series.contains(id.0) && query.range.contains(time_ms));
        let has_dropped = store.head.data.write().exemplars.retain(is_kept);
        if has_forgotten || has_dropped {
            maintenance.outdate_checkpoint();
        }
        maintenance.checkpoint_if_outdated()?;
        drop(maintenance);
        upload::record_deletion(store, &self.exports, query)?;
        store.catalog.delete(query)
    }

    /// Erases deleted samples from the folder's files, snapshots aside. A series that has none left loses its labels
    /// and exemplars too, and a metric that has no series left its metadata.
    pub fn clean_tombstones(&self) -> Result<(), StorageError> {
        // The head's chunk files keep flushed samples for as long as they hold any others.
        let (store, _blocks) = (&*self.store, self.lock_blocks_with(TimeRange::ALL)?);
        let cleaned = store.catalog.clean_tombstones();
        let mut maintenance = self.maintainer.head.lock();
        drop_orphaned_exemplars(store);
        maintenance.evict_at_once()?;
        drop_orphaned_metadata(store);
        maintenance.outdate_checkpoint();
        maintenance.checkpoint_if_outdated().and(cleaned).and_then(|()| remove_damaged_files(store))
    }
}

/// Files that were set aside cannot be searched, and may hold anything. They go once nobody needs them to recover from.
fn remove_damaged_files(store: &Store) -> Result<(), StorageError> {
    let (fs, dir) = (&*store.fs, store.dir.join(DAMAGED_DIR));
    if !fs.list(&store.dir).context("list", &store.dir)?.iter().any(|entry| entry.name == DAMAGED_DIR) {
        return Ok(());
    }
    if store.reports.unacknowledged() > 0 {
        let problem = "its files may hold deleted series; acknowledge the damage and clean again, which removes them";
        return Err(io::Error::other(problem)).context("erase", &dir);
    }
    fs.remove(&dir).context("remove", &dir)?;
    fs.sync_dir(&store.dir).context("sync", &store.dir)
}

/// An exemplar can lie just outside a deleted range that took all samples of its series.
fn drop_orphaned_exemplars(store: &Store) {
    let head = &store.head;
    let emptied: Vec<SeriesId> = {
        let data = head.data.read();
        data.exemplars.series().filter(|&id| data.newest_ms_of(id).is_none()).collect()
    };
    let mut orphans: BTreeMap<LabelSet, SeriesId> =
        emptied.into_iter().map(|id| (head.index.read().labels(id).collect(), id)).collect();
    let mut labels = LabelSet::default();
    for block in store.catalog.blocks().iter().rev() {
        for series in block.series_ids().map_while(Result::ok) {
            if orphans.is_empty() {
                return;
            }
            if block.read_labels(series, &mut labels).is_ok() {
                orphans.remove(&labels);
            }
        }
    }
    let orphans: HashSet<SeriesId> = orphans.into_values().collect();
    head.data.write().exemplars.retain(|id, _| !orphans.contains(&id));
}

fn drop_orphaned_metadata(store: &Store) {
    let mut index = Yielding::new(&store.head.index);
    let mut orphans: HashSet<String> = index.metadata().iter().map(|(metadata, _)| metadata.family.clone()).collect();
    // A series has the name of its family, or that and a suffix such as `_bucket` or `_total`.
    let mut note = |metric: &str| {
        orphans.remove(metric);
        metric.rsplit_once('_').map(|(family, _)| orphans.remove(family));
    };
    for pair in index.pairs().with_name(METRIC_NAME) {
        index.step();
        note(index.pairs().text(pair).1);
    }
    drop(index);
    // Senders give metadata again, so a block that cannot be read need not keep any.
    store.catalog.blocks().iter().for_each(|block| _ = block.label_values(METRIC_NAME, &mut note));
    store.head.index.write().metadata_mut().forget_families(|family| orphans.contains(family));
}
