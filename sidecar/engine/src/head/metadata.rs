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

impl Description {
    fn seen_ms(&self) -> i64 {
        self.seen_ms.load(Ordering::Relaxed)
    }

    /// As if it were the only one of its family, and with a quarter for the allocator.
    fn bytes(&self) -> usize {
        (self.metadata.bytes() + self.metadata.family.len()) * 5 / 4 + 128
    }
}

#[derive(Debug, Default)]
pub(crate) struct MetadataTable {
    families: HashMap<Box<[u8]>, Vec<Description>>,
    bytes: usize,
}

impl MetadataTable {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the description is known. If so, it counts as seen.
    pub(crate) fn confirm(&self, family: &[u8], kind: MetricKind, help: &[u8], unit: &[u8], now_ms: i64) -> bool {
        let mut descriptions = self.families.get(family).into_iter().flatten();
        let Some(known) = descriptions.find(|known| known.metadata.says(kind, help, unit)) else { return false };
        if now_ms.saturating_sub(known.seen_ms()) > SEEN_PRECISION_MS {
            known.seen_ms.store(now_ms, Ordering::Relaxed);
        }
        true
    }

    /// Past `max_bytes`, the descriptions that were seen longest ago make room. Senders give them again.
    pub(crate) fn insert(&mut self, metadata: &FamilyMetadata, seen_ms: i64, max_bytes: usize) {
        let FamilyMetadata { family, kind, help, unit } = metadata;
        if self.confirm(family.as_bytes(), *kind, help.as_bytes(), unit.as_bytes(), seen_ms) {
            return;
        }
        let descriptions = self.families.entry(family.as_bytes().into()).or_default();
        if descriptions.len() == MAX_PER_FAMILY {
            descriptions.sort_by_key(Description::seen_ms);
            self.bytes -= descriptions.remove(0).bytes();
        }
        let description = Description { metadata: metadata.clone(), seen_ms: seen_ms.into() };
        self.bytes += description.bytes();
        descriptions.reserve_exact(1);
        descriptions.push(description);
        if self.bytes > max_bytes {
            // A quarter at once pays for the sorting.
            self.shrink_to(max_bytes / 4 * 3);
        }
    }

    #[cold]
    fn shrink_to(&mut self, bytes: usize) {
        let mut all: Vec<&Description> = self.families.values().flatten().collect();
        all.sort_unstable_by_key(|known| (known.seen_ms(), &known.metadata));
        let mut left = self.bytes;
        let first_kept = all.into_iter().find(|known| {
            let fits = left <= bytes;
            left -= known.bytes();
            fits
        });
        let first_kept = first_kept.map(|known| (known.seen_ms(), known.metadata.clone()));
        self.retain(|known| {
            first_kept.as_ref().is_some_and(|first| (known.seen_ms(), &known.metadata) >= (first.0, &first.1))
        });
    }

    /// Each description with the time it was last seen, in no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&FamilyMetadata, i64)> {
        self.families.values().flatten().map(|known| (&known.metadata, known.seen_ms()))
    }

    pub(crate) fn forget_before(&mut self, time_ms: i64) {
        self.retain(|known| known.seen_ms() >= time_ms);
    }

    pub(crate) fn forget_families(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.retain(|known| !is_unwanted(&known.metadata.family));
    }

    fn retain(&mut self, keep: impl Fn(&Description) -> bool) {
        self.families.retain(|_, descriptions| {
            self.bytes -= descriptions.extract_if(.., |known| !keep(known)).map(|known| known.bytes()).sum::<usize>();
            !descriptions.is_empty()
        });
    }
}
