//! Lets a read go on seeing the head's samples after a flush has taken them out.
//!
//! A flush ends a *generation*, and leaves the chunk files as they were with it. Each generation leads to the next, so a
//! view keeps the files of all flushes since it was taken, and nothing is kept once no view is that old.

use super::chunk_file::{ChunkFile, ChunkFiles};
use super::data::Data;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

#[derive(Debug, Default)]
struct Generation {
    end: OnceLock<End>,
    /// Set when series are evicted after its end. The views that lead to it may still name those.
    has_lost_series: AtomicBool,
}

#[derive(Debug)]
struct End {
    files: Arc<ChunkFiles>,
    next: Arc<Generation>,
}

/// Whether an eviction that would make a view expire lets it finish first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Eviction {
    Waits,
    /// For a reader that can go on in a new view.
    Proceeds,
}

/// The head's record of its views. The lock on its data guards it.
#[derive(Debug, Default)]
pub(super) struct Generations {
    current: Arc<Generation>,
    /// It lives for as long as any view from before the current one does.
    previous: Weak<Generation>,
    /// Shared by the views of the current generation that eviction waits for.
    lease: Arc<()>,
    older_leases: Vec<Weak<()>>,
    pub(super) ended: u64,
    /// When the previous one ended.
    pub(super) ended_ms: i64,
}

impl Generations {
    pub(super) fn view(&self, eviction: Eviction) -> HeadView {
        let _lease = (eviction == Eviction::Waits).then(|| Arc::clone(&self.lease));
        HeadView { generation: Arc::clone(&self.current), _lease, union: Mutex::default() }
    }

    /// Call it before samples leave `files`.
    pub(super) fn end_current(&mut self, files: Arc<ChunkFiles>, now_ms: i64) {
        let ended = std::mem::take(&mut self.current);
        ended.end.get_or_init(|| End { files, next: Arc::clone(&self.current) });
        (self.previous, self.ended, self.ended_ms) = (Arc::downgrade(&ended), self.ended + 1, now_ms);
        self.older_leases.push(Arc::downgrade(&std::mem::take(&mut self.lease)));
        self.older_leases.retain(|lease| lease.strong_count() > 0);
    }

    pub(super) fn has_older_views(&self) -> bool {
        self.previous.strong_count() > 0
    }

    pub(super) fn has_older_leases(&self) -> bool {
        self.older_leases.iter().any(|lease| lease.strong_count() > 0)
    }

    /// Call it before a series is evicted. Views of the current generation do not use it, because it has no samples.
    pub(super) fn expire_older_views(&self) {
        self.previous.upgrade().inspect(|previous| previous.has_lost_series.store(true, Ordering::SeqCst));
    }
}

/// Sees all samples that the head had when it was taken, and perhaps later ones. It holds no lock.
#[derive(Debug)]
pub(crate) struct HeadView {
    generation: Arc<Generation>,
    _lease: Option<Arc<()>>,
    union: Mutex<Option<Union>>,
}

/// The files of a view's generations together with the head's present ones.
#[derive(Debug)]
struct Union {
    present: Arc<ChunkFiles>,
    all: Arc<ChunkFiles>,
}

impl HeadView {
    /// Whether no samples have left the head since. Only then do the time bounds of a series say what the view sees.
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.generation.end.get().is_none()
    }

    /// Whether a series number may have lost its meaning. Ask while holding the lock on what is about to be read.
    #[inline]
    pub(crate) fn has_expired(&self) -> bool {
        !self.is_current() && self.generations().any(|generation| generation.has_lost_series.load(Ordering::SeqCst))
    }

    fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::successors(Some(&*self.generation), |generation| Some(&*generation.end.get()?.next))
    }

    /// The chunk files as it sees them.
    pub(super) fn files(&self, data: &Data) -> Arc<ChunkFiles> {
        let present = data.write_queue.chunk_files();
        if self.is_current() {
            return Arc::clone(present);
        }
        let mut union = self.union.lock();
        union.take_if(|union| !Arc::ptr_eq(&union.present, present));
        let union = union.get_or_insert_with(|| {
            let ended = self.generations().filter_map(|generation| generation.end.get()).map(|end| &end.files);
            let mut all = BTreeMap::<u32, ChunkFile>::new();
            for file in ended.chain([present]).flat_map(|files| &files.files) {
                let known = all.entry(file.number).or_insert_with(|| file.clone());
                known.bytes = file.bytes.clone();
                known.live.extend(&file.live);
            }
            Union {
                present: Arc::clone(present),
                all: ChunkFiles::new(present.names.clone(), &Vec::from_iter(all.into_values())),
            }
        });
        Arc::clone(&union.all)
    }
}
