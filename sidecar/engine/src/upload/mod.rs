//! Hands out each two-hour range as a block for other systems, and keeps track of what has arrived.
//!
//! - An upload is claimed durably, with its name, before its first byte leaves. Until it is finished every attempt,
//!   also after a crash, gets the same name, so the caller can see whether it has arrived.
//! - Blocks are merged only with blocks that have gone to the same destinations, and not while they are claimed.
//! - A sample that an uploaded block holds is left out of later uploads.
//! - A deletion ends an attempt that has its samples, and leaves a record for the destination (see `deletion`).

mod deletion;
mod export;
mod record;
mod replay;
mod schedule;

use crate::block::Block;
use crate::catalog::{Claim, Mark};
use crate::store::Store;
use crate::window::Window;
use crate::{LabelSet, StorageError};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use tenantstore_chunks::TimeRange;
use ulid::Ulid;

pub use deletion::DeletionName;
pub(crate) use deletion::{has_had_destination, load_deletions, record_deletion};
pub use export::Export;
pub use replay::{Deletions, LaterSamples};

/// Lets a deletion end the attempt that is under way.
#[derive(Debug, Default)]
pub(crate) struct Exports {
    /// Counts the deletions that took samples of the claimed range. It changes only under the lock on block work.
    deletions: AtomicU64,
    /// Held while the block of an upload has a folder.
    writing: Mutex<()>,
}

/// What waits to be uploaded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// Blocks with samples that have not arrived, whether or not their range has closed.
    pub pending_blocks: u64,
    /// How long the oldest range that is due has been so. `None` if none is due.
    pub lag: Option<Duration>,
    /// Blocks that the size limit removed before their upload, since the engine was opened.
    pub lost_blocks: u64,
    /// The time since the last of them.
    pub since_loss: Option<Duration>,
}

/// The uploads of an engine to its destination. Only one may be under way at a time.
#[derive(Clone)]
pub struct Uploads {
    store: Arc<Store>,
    exports: Arc<Exports>,
    destination: String,
}

impl fmt::Debug for Uploads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Uploads").field(&self.destination).finish()
    }
}

impl Uploads {
    pub(crate) fn of(store: &Arc<Store>, exports: &Arc<Exports>) -> Option<Self> {
        Some(Self {
            destination: store.catalog.destination()?.to_owned(),
            store: Arc::clone(store),
            exports: Arc::clone(exports),
        })
    }

    /// What waits now. It does not wait for the disk.
    pub fn backlog(&self) -> Backlog {
        let (plan, losses) = (schedule::plan(&self.store, &self.destination), self.store.catalog.losses());
        let now_ms = self.store.clock.now_ms();
        let since = |then_ms: i64| Duration::from_millis(now_ms.saturating_sub(then_ms).max(0) as u64);
        Backlog {
            pending_blocks: plan.pending_blocks,
            lag: plan.due.map(|due| since(due.since_ms)),
            lost_blocks: losses.blocks,
            since_loss: losses.last_ms.map(since),
        }
    }

    /// The unfinished upload, or else a new one of the oldest range that is due. It may wait for a running merge.
    pub fn begin(&self) -> Result<Option<Upload>, StorageError> {
        let (store, catalog) = (&*self.store, &self.store.catalog);
        let _unchanging = store.block_work.lock();
        store.check_running()?;
        let Some(due) = schedule::plan(store, &self.destination).due else { return Ok(None) };
        let ledger = catalog.ledger();
        let account = ledger.account(&self.destination);
        let claim = account.claim.clone().unwrap_or_else(|| {
            let sources = due.inputs.iter().flat_map(|block| block.meta().sources()).collect();
            Claim { id: catalog.new_id(), window: due.window, sources }
        });
        catalog.claim(&self.destination, claim.clone())?;
        let has_arrived = |block: &&Arc<Block>| {
            block.range().overlaps(due.window.range())
                && account.next_window(block).is_none_or(|next| next > due.window)
        };
        let arrived = catalog.blocks().iter().filter(has_arrived).cloned().collect();
        Ok(Some(Upload {
            uploads: self.clone(),
            id: claim.id,
            window: due.window,
            inputs: due.inputs,
            arrived,
            deletions: self.exports.deletions.load(Ordering::SeqCst),
            block_tenant: None,
            is_empty: AtomicBool::new(false),
        }))
    }

    /// The names under which this folder's blocks have gone to the destination. A deletion concerns all of them.
    pub fn senders(&self) -> Vec<String> {
        self.store.catalog.ledger().account(&self.destination).senders.clone()
    }

    /// Adds a name to [`Self::senders`], durably.
    pub fn add_sender(&self, name: &str) -> Result<(), StorageError> {
        if self.senders().iter().any(|known| known == name) {
            return Ok(());
        }
        let _unchanging = self.store.block_work.lock();
        self.store.check_running()?;
        self.store.catalog.record(&self.destination, |account| account.add_sender(name))
    }
}

/// One two-hour range on its way. Dropping it leaves it unfinished.
#[derive(Debug)]
pub struct Upload {
    uploads: Uploads,
    id: Ulid,
    window: Window,
    /// In order of rank.
    inputs: Vec<Arc<Block>>,
    /// Blocks whose part in this range is at the destination.
    arrived: Vec<Arc<Block>>,
    /// The count in [`Exports`] when it began.
    deletions: u64,
    block_tenant: Option<String>,
    /// The export had nothing to send.
    is_empty: AtomicBool,
}

impl Upload {
    /// The block's name at the destination.
    pub fn id(&self) -> Ulid {
        self.id
    }

    /// The two hours.
    pub fn range(&self) -> TimeRange {
        self.window.range()
    }

    /// Says that readers will put `tenant_id` with this value on every series. A series that has another value then
    /// keeps it as `tenantstore_exported_tenant_id`, which an import undoes.
    pub fn set_block_tenant(&mut self, tenant: &str) {
        self.block_tenant = Some(tenant.to_owned());
    }

    /// Whether samples of its range were deleted since it began. Then no more of it may be sent, and it is begun anew.
    pub fn is_outdated(&self) -> bool {
        self.uploads.exports.deletions.load(Ordering::SeqCst) != self.deletions
    }

    /// Whether some series may have the label `name` with another value than `value`.
    pub fn contradicts(&self, name: &str, value: &str) -> bool {
        // A block whose labels cannot be listed gives no series either.
        self.inputs.iter().any(|block| block.has_other_value(name, Some(value)) == Ok(true))
    }

    /// Writes the block: merged, without deleted samples, with XOR for all floats, and with
    /// `labels` added to each series that lacks the name. `None` means that there is nothing to send.
    ///
    /// It holds up no other work. What is damaged is reported and left out, as in a read.
    pub fn export(&self, labels: &LabelSet) -> Result<Option<Export>, StorageError> {
        export::write(self, labels).inspect(|export| self.is_empty.store(export.is_none(), Ordering::Relaxed))
    }

    /// Records that the destination has the whole block, or that there was nothing to send.
    pub fn finish(self) -> Result<(), StorageError> {
        let Uploads { store, destination, .. } = &self.uploads;
        let rest_ms = self.range().max_ms.saturating_add(1);
        // Imported blocks may share a source, which is then only as far as the slowest of them.
        let mut marks = BTreeMap::new();
        for block in &self.inputs {
            let next = export::first_window(store, block, rest_ms)?.filter(|&next| next > self.window);
            let mark = next.map_or(Mark::EVERYTHING, Mark);
            for source in block.meta().sources() {
                marks.entry(source).and_modify(|other| *other = mark.min(*other)).or_insert(mark);
            }
        }
        let _unchanging = store.block_work.lock();
        store.check_running()?;
        store.catalog.record(destination, |account| {
            let now_ms = store.clock.now_ms();
            account.claim = None;
            account.recent.retain(|_, &mut arrived_ms| schedule::is_recent(arrived_ms, now_ms));
            if !self.is_empty.load(Ordering::Relaxed) {
                account.recent.insert(self.window, now_ms);
            }
            marks.into_iter().for_each(|(source, mark)| account.advance(source, mark));
        })
    }
}
