//! Removes the blocks that the cut and the limit in force leave no room for.

use super::cut::Cut;
use super::limit::Shortfall;
use super::{demand, expiry_ms, review_cut, room, stored_ranges, undisputed_cut_ms};
use crate::Engine;
use crate::damage::StorageError;
use crate::fs::Volume;
use crate::store::Store;
use crate::upkeep::reserve;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use ulid::Ulid;

/// A running read keeps the space of a removed block, and some file systems free it late. So a full volume gets this
/// long to show the effect of one removal before the next.
const FREEING_PAUSE_MS: i64 = 60_000;

/// The sizes that a round of retention goes by.
pub(super) struct Sizes {
    /// What `retention.size` asks for, or less if that would leave the head no room on the volume.
    pub(super) wanted_bytes: u64,
    /// What counts towards the limit, other than blocks.
    other_bytes: u64,
}

/// Compares `retention.size` with what is stored.
pub(super) fn review_limit(store: &Store) -> Result<Sizes, StorageError> {
    let retention = store.settings().retention;
    // The next checkpoint is written beside the last.
    let other_bytes = store.reserve.checkpoint_bytes.load(Ordering::Relaxed) + room::bytes_beside_blocks(store)?;
    let fitting_bytes = reserve::measure(store).max_folder_bytes(store.catalog.bytes() + other_bytes);
    let wanted_bytes = room::wanted_limit(store, &retention)?.min(fitting_bytes);
    let stored_bytes = if stored_ranges(store).is_empty() { 0 } else { store.catalog.bytes() + other_bytes };
    let mut state = store.retention.state.lock();
    state.other_bytes = other_bytes;
    let was_held = state.record.limit.hold.is_some();
    state.record.limit.follow(retention.size, wanted_bytes, stored_bytes);
    let is_held = state.record.limit.hold.is_some();
    drop(state);
    super::log_hold("retention.size", was_held, is_held);
    Ok(Sizes { wanted_bytes, other_bytes })
}

/// Removes the blocks that are too old, then the oldest while the folder is too large. Needs no free space. The caller
/// holds the lock on block work.
pub(in crate::upkeep) fn expire(store: &Store) -> Result<(), StorageError> {
    review_cut(store);
    let sizes = review_limit(store)?;
    let limit_bytes = store.retention.state.lock().record.limit.bytes;
    let expired = remove_blocks(store, limit_bytes.saturating_sub(sizes.other_bytes)).and_then(|()| {
        let volume = room::volume(store)?;
        relieve_full_volume(store, &sizes, volume)?;
        let snapshot_bytes = room::bytes_lost_to_snapshots(store, volume)?;
        store.retention.state.lock().snapshot_bytes = snapshot_bytes;
        Ok(())
    });
    super::save_if_due(store);
    expired
}

impl Engine {
    /// Removes at once the blocks that retention holds back. A leap of its cut over stored samples, or a size limit
    /// below what is stored, otherwise waits for a day of running time.
    pub fn apply_retention(&self) -> Result<(), StorageError> {
        let (store, _blocks) = (&*self.store, self.lock_blocks()?);
        review_cut(store);
        let sizes = review_limit(store)?;
        let mut state = store.retention.state.lock();
        if state.record.cut.hold.is_some() {
            store.clock.settle();
            let moment = store.clock.read();
            (state.record.cut, state.running_ms) = (Cut::at(demand(store, moment).steady_ms), moment.running_ms);
        }
        if state.record.limit.hold.take().is_some() {
            state.record.limit.bytes = sizes.wanted_bytes;
        }
        drop(state);
        expire(store)
    }
}

/// While something is held, a full volume takes as many of the blocks that are to go as it needs, oldest first. It takes
/// no others, or whatever fills the volume could erase all history.
fn relieve_full_volume(store: &Store, sizes: &Sizes, volume: Volume) -> Result<(), StorageError> {
    let needed_bytes = reserve::measure(store).wanted_free_bytes().saturating_sub(volume.available_bytes);
    let (moment, state) = (store.clock.read(), store.retention.state.lock().clone());
    let is_pausing = state.relieved_at_ms.is_some_and(|then_ms| moment.running_ms - then_ms < FREEING_PAUSE_MS);
    if needed_bytes == 0 || volume.total_bytes == 0 || state.held_for_ms().is_none() || is_pausing {
        return Ok(());
    }
    let in_snapshots = room::blocks_in_snapshots(store)?;
    let spare_bytes = store.catalog.bytes_to_expire(
        // A jump of the clock counts only once it has lasted.
        undisputed_cut_ms(store, moment),
        sizes.wanted_bytes.saturating_sub(sizes.other_bytes),
        |id| !in_snapshots.contains_key(&id),
    );
    if spare_bytes == 0 {
        return Ok(());
    }
    tracing::warn!(needed_bytes, "the volume is full, so the oldest blocks go while retention is held");
    store.retention.state.lock().relieved_at_ms = Some(moment.running_ms);
    remove_blocks(store, store.catalog.bytes().saturating_sub(needed_bytes.min(spare_bytes)))
}

fn remove_blocks(store: &Store, max_block_bytes: u64) -> Result<(), StorageError> {
    let ends_ms = || -> BTreeMap<Ulid, i64> {
        store.catalog.blocks().iter().map(|block| (block.meta().id(), block.range().max_ms)).collect()
    };
    let (mut removed, newest_ms) = (ends_ms(), stored_ranges(store).iter().map(|range| range.max_ms).max());
    let expired = store.catalog.expire(expiry_ms(store), max_block_bytes);
    // A round that fails may have removed some.
    let left = ends_ms();
    removed.retain(|id, _| !left.contains_key(id));
    store.counters.lock().blocks_expired += removed.len() as u64;

    let promised_ms = demand(store, store.clock.read()).steady_ms;
    if let Some(through_ms) = removed.into_values().max().filter(|&through_ms| through_ms >= promised_ms) {
        let fits_ms = newest_ms.unwrap_or(through_ms).saturating_sub(through_ms);
        tracing::warn!(through_ms, "retention.size removed blocks that are within retention.time");
        let limit = &mut store.retention.state.lock().record.limit;
        limit.shortfall = Some(Shortfall { through_ms, fits_ms, limit_bytes: limit.bytes });
    }
    expired.map(drop)
}
