//! The descriptions of metric families that senders have given lately.

use crate::change::{FamilyMetadata, MetricKind};
use foldhash::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};

/// Versions of one program may word a help text differently. More than this is a text that keeps changing.
const MAX_PER_FAMILY: usize = 16;
/// A description's time is rewritten no more often, so that pushes on different cores only read it.
const SEEN_PRECISION_MS: i64 = 60_000;

#[derive(Debug)]
struct Description {
    metadata: FamilyMetadata,
    /// When a sender last gave it, by the wall clock.
    seen_ms: AtomicI64,
}

#[derive(Debug, Default)]
pub(crate) struct MetadataTable {
    families: HashMap<Box<[u8]>, Vec<Description>>,
}

impl MetadataTable {
    /// Whether the description is known. If so, it counts as seen.
    pub(crate) fn confirm(&self, family: &[u8], kind: MetricKind, help: &[u8], unit: &[u8], now_ms: i64) -> bool {
        let mut descriptions = self.families.get(family).into_iter().flatten();
        let Some(known) = descriptions.find(|known| known.metadata.says(kind, help, unit)) else { return false };
        if now_ms.saturating_sub(known.seen_ms.load(Ordering::Relaxed)) > SEEN_PRECISION_MS {
            known.seen_ms.store(now_ms, Ordering::Relaxed);
        }
        true
    }

    pub(crate) fn insert(&mut self, metadata: &FamilyMetadata, seen_ms: i64) {
        let FamilyMetadata { family, kind, help, unit } = metadata;
        if self.confirm(family.as_bytes(), *kind, help.as_bytes(), unit.as_bytes(), seen_ms) {
            return;
        }
        let descriptions = self.families.entry(family.as_bytes().into()).or_default();
        if descriptions.len() == MAX_PER_FAMILY {
            descriptions.sort_by_key(|known| known.seen_ms.load(Ordering::Relaxed));
            descriptions.remove(0);
        }
        descriptions.reserve_exact(1);
        descriptions.push(Description { metadata: metadata.clone(), seen_ms: seen_ms.into() });
    }

    /// Each description with the time it was last seen, in no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&FamilyMetadata, i64)> {
        self.families.values().flatten().map(|known| (&known.metadata, known.seen_ms.load(Ordering::Relaxed)))
    }

    pub(crate) fn forget_before(&mut self, time_ms: i64) {
        self.families.retain(|_, descriptions| {
            descriptions.retain(|known| known.seen_ms.load(Ordering::Relaxed) >= time_ms);
            !descriptions.is_empty()
        });
    }
}
