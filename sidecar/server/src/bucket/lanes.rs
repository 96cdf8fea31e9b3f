//! Keeps blocks with equal labels from overlapping, which would halt a Thanos compactor for all its tenants.
//!
//! A lane is one value of `tenantstore_replica`: the store's own, and then that with `+1`, `+2` and so on. A block
//! takes the first lane in which all blocks end before it starts. Filling a gap would not do, because a compactor may
//! have merged the blocks around it, or be merging them.
//!
//! The ends of the lanes are kept in the bucket, and written before each block is whole. So they depend on neither the
//! volume nor the clock.

use super::client::key;
use super::layout::{BlockLabels, THANOS_REPLICA};
use super::meta::{self, FolderContents};
use super::records::{MAX_JSON_BYTES, Records};
use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tenantstore_chunks::TimeRange;
use tenantstore_crds::BucketLayout;
use tenantstore_engine::{LabelSet, Ulid};

const STATE_FILE: &str = "ends.json";
/// Separates a replica's name from its lane. No name may contain it.
const LANE_MARK: char = '+';

/// The lanes of one set of labels.
#[derive(Default, Serialize, Deserialize)]
struct LaneEnds {
    /// The last millisecond of each lane, without `last`.
    ends: BTreeMap<u32, i64>,
    /// The latest block. It is kept out of `ends`, so that another attempt at the same block does not overlap itself.
    last: Option<Placed>,
}

#[derive(Serialize, Deserialize)]
struct Placed {
    block: String,
    lane: u32,
    end: i64,
}

impl LaneEnds {
    fn extend(&mut self, lane: u32, end_ms: i64) {
        self.ends.entry(lane).and_modify(|known| *known = end_ms.max(*known)).or_insert(end_ms);
    }

    fn place(&mut self, block: String, range: TimeRange) -> u32 {
        if let Some(last) = self.last.take().filter(|last| last.block != block) {
            self.extend(last.lane, last.end);
        }
        let is_free = |lane: &u32| self.ends.get(lane).is_none_or(|&end_ms| end_ms < range.min_ms);
        let lane = (0..u32::MAX).find(is_free).unwrap_or(u32::MAX);
        self.last = Some(Placed { block, lane, end: range.max_ms });
        lane
    }
}

/// Takes the lane out of a block's labels, and returns it.
pub(super) fn take_lane(labels: &mut BlockLabels) -> u32 {
    let split = labels.get(THANOS_REPLICA).and_then(|value| value.rsplit_once(LANE_MARK));
    let Some((replica, Ok(lane))) = split.map(|(replica, lane)| (replica.to_owned(), lane.parse())) else { return 0 };
    match replica.is_empty() {
        true => labels.remove(THANOS_REPLICA),
        false => labels.insert(THANOS_REPLICA.to_owned(), replica),
    };
    lane
}

/// What one process has seen of its lanes.
#[derive(Default)]
pub(super) struct Lanes {
    /// The block that it placed last, by the digest of its labels.
    placed: Mutex<BTreeMap<u128, String>>,
    /// When it last found that a twin, another store with the same labels, had placed a block.
    twin_seen: Mutex<Option<Instant>>,
}

impl Lanes {
    pub(super) fn since_twin(&self) -> Option<Duration> {
        self.twin_seen.lock().map(|seen| seen.elapsed())
    }

    /// Records a block in the bucket, and returns its `labels` with its lane.
    pub(super) fn assign(
        &self,
        records: &Records<'_>,
        mut labels: BlockLabels,
        id: Ulid,
        range: TimeRange,
    ) -> Result<BlockLabels> {
        // Cortex merges blocks that overlap, so there the record serves only to detect a twin.
        let has_lanes = records.block_set.layout == BucketLayout::Thanos;
        let in_series = records.external.iter().filter(|_| !has_lanes);
        let digest =
            LabelSet::from_iter(labels.iter().map(|(name, value)| (&**name, &**value)).chain(in_series)).digest();
        let (client, folder, block) = (records.client, records.lanes_folder(digest), id.to_string());
        let size = client.files(&folder)?.get(STATE_FILE).copied().filter(|&size| size <= MAX_JSON_BYTES);
        let text = size.map(|size| client.read(&key(&folder, STATE_FILE), size)).transpose()?;
        let mut state = match text.and_then(|text| serde_json::from_slice(&text).ok()) {
            Some(state) => state,
            None if has_lanes => survey(records, &labels)?,
            None => LaneEnds::default(),
        };
        let own = self.placed.lock().get(&digest).cloned();
        if own.zip(state.last.as_ref()).is_some_and(|(own, last)| last.block != own && last.block != block) {
            *self.twin_seen.lock() = Some(Instant::now());
        }
        if !has_lanes {
            state = LaneEnds::default();
        }
        let lane = state.place(block.clone(), range);
        // Even a write that fails may arrive.
        self.placed.lock().remove(&digest);
        client.put(&key(&folder, STATE_FILE), &serde_json::to_vec(&state)?.into())?;
        self.placed.lock().insert(digest, block);
        if lane > 0 {
            *labels.entry(THANOS_REPLICA.to_owned()).or_default() += &format!("{LANE_MARK}{lane}");
        }
        Ok(labels)
    }
}

/// Finds the ends of the lanes from the blocks themselves.
fn survey(records: &Records<'_>, labels: &BlockLabels) -> Result<LaneEnds> {
    let (client, folder, mut state) = (records.client, &records.block_set.folder, LaneEnds::default());
    for id in meta::block_ids(client, folder)? {
        if let FolderContents::Block(meta, _) = meta::read(client, &key(folder, &id.to_string()))? {
            let mut found = meta.thanos.labels.unwrap_or_default();
            let lane = take_lane(&mut found);
            if found == *labels {
                state.extend(lane, meta.max_time.saturating_sub(1));
            }
        }
    }
    Ok(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_takes_the_first_lane_that_ends_before_it_and_keeps_it_on_a_retry() {
        let mut state = LaneEnds::default();
        let blocks = [("a", 0, 9), ("c", 20, 29), ("c", 20, 29), ("gap", 10, 19), ("late", 15, 15), ("edge", 29, 35)];
        let blocks = blocks.into_iter().chain([("wrong clock", 9000, 9009), ("d", 40, 49), ("e", 50, 59)]);
        let lanes = blocks.map(|(block, min_ms, max_ms)| state.place(block.into(), TimeRange::new(min_ms, max_ms)));
        assert_eq!(Vec::from_iter(lanes), [0, 0, 0, 1, 2, 1, 0, 1, 1]);
    }
}
