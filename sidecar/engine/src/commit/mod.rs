//! The serial half of a write: cut a batch, validate it, write the WAL once, apply it, and answer.

mod backfill;
mod capacity;
mod fresh;
mod validate;

use crate::LabelSet;
use crate::head::ExemplarVerdict;
use crate::outcome::{Outcome, Reason, Reply, Ticket, Unavailable, example, ticket};
use crate::push::Push;
use crate::reserve::Reserve;
use crate::settings::{Durability, Settings};
use crate::signal::Signal;
use crate::stall::CallTimer;
use crate::store::Store;
use backfill::BackfillPace;
use capacity::SeriesCapacity;
use parking_lot::Mutex;
use std::cell::LazyCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use validate::{Validator, Workspace};

use tenantstore_coalescer::{Coalescer, Runner};

/// Whatever the settings allow, a batch stays far below the size of a WAL record.
const MAX_BATCH_HEAP_BYTES: usize = 256 << 20;
/// The buffers of a batch larger than this are not kept for the next.
const KEPT_BATCH_HEAP_BYTES: usize = 4 << 20;
/// The bytes of full chunks on the heap at which they are written out.
const SPILL_BYTES: usize = 1 << 20;
/// A push of up to this size, or 128 samples, is left to the helper if it will wait for a sync. With 64 pushers, that
/// saves about a tenth of the CPU time. Committing and syncing such batches on an async thread saves no more.
const SMALL_PUSH_BYTES: usize = 4 << 10;
/// A batch of up to this size takes about as long to commit as to sync.
const SMALL_BATCH_BYTES: usize = 128 << 10;
/// What a queued push takes beside its contents.
const QUEUED_BYTES: usize = 512;

/// A push that waits for its commit.
#[derive(Debug)]
struct Queued {
    push: Push,
    reply: Reply,
}

/// Takes pushes, and commits them in batches.
pub(crate) struct Writer {
    store: Arc<Store>,
    reserve: Arc<Reserve>,
    coalescer: Coalescer<Queued>,
    /// The size of the pushes in the coalescer.
    queued_bytes: AtomicUsize,
    committer: Mutex<Committer>,
    /// Raised when enough full chunks wait to be written.
    pub(crate) spill_wanted: Signal,
    /// Times a commit that has to write full chunks first.
    spill_timer: CallTimer,
}

impl Writer {
    pub(crate) fn new(store: Arc<Store>, reserve: Arc<Reserve>) -> Self {
        let (queued_bytes, committer, spill_wanted, spill_timer) = Default::default();
        Self { store, reserve, coalescer: Coalescer::default(), queued_bytes, committer, spill_wanted, spill_timer }
    }

    /// Sees to it that a push is committed, unless too many wait already or its new series should.
    pub(crate) fn submit(&self, push: Push, preferred: Runner) -> Ticket {
        let (ticket, reply) = ticket();
        match self.admit(&push) {
            Ok(()) => self.coalescer.submit(Queued { push, reply }, |backlog, runner| {
                if runner == Runner::Helper || preferred == Runner::Caller {
                    self.commit_batch(backlog, runner);
                }
            }),
            Err(unavailable) => reply.send(Err(unavailable)),
        }
        ticket
    }

    fn admit(&self, push: &Push) -> Result<(), Unavailable> {
        let budget = self.store.settings().memory;
        if capacity::should_wait(&self.store, &push.contents)
            || backfill::should_wait(&self.store, &push.contents, budget)
        {
            return Err(Unavailable::ShortOfMemory);
        }
        let bytes = QUEUED_BYTES + push.heap_bytes();
        let waiting = self.queued_bytes.fetch_add(bytes, Ordering::Relaxed);
        if waiting > 0 && waiting + bytes > budget.queue_bytes {
            self.queued_bytes.fetch_sub(bytes, Ordering::Relaxed);
            return Err(Unavailable::Overloaded);
        }
        Ok(())
    }

    /// The work of the helper thread, until [`Self::stop`].
    pub(crate) fn serve(&self) {
        self.coalescer.serve(|backlog, runner| self.commit_batch(backlog, runner));
    }

    pub(crate) fn stop(&self) {
        self.coalescer.stop();
    }

    /// Waits for a running commit, and keeps others out until the result is dropped.
    pub(crate) fn pause(&self) -> impl Sized {
        self.committer.lock()
    }

    /// Whether the disk is holding up a call that pushes wait for.
    pub(crate) fn is_stalled(&self) -> bool {
        self.store.wal.is_stalled() || self.spill_timer.is_stalled()
    }
}

/// What only the running commit uses. Holding its lock keeps commits out.
#[derive(Debug, Default)]
struct Committer {
    batch: Vec<Queued>,
    backfill: BackfillPace,
    work: Workspace,
    /// How many exemplars each push of the batch has in the changes, and their verdicts.
    exemplar_counts: Vec<usize>,
    exemplar_verdicts: Vec<ExemplarVerdict>,
    answers: Vec<(Reply, Outcome)>,
    /// The full chunks on the heap after the last commit.
    unwritten_bytes: usize,
}

impl Committer {
    /// Repairs the WAL, and waits for the disk if more than `max_backlog` bytes of records or of chunks are in memory
    /// only.
    fn catch_up(&mut self, writer: &Writer, max_backlog: usize) -> Result<(), Unavailable> {
        let store = &*writer.store;
        if store.refuses_pushes() {
            return Err(Unavailable::Stopping);
        }
        if !store.wal.is_clear(max_backlog) {
            store.wal.repair().map_err(Unavailable::Storage)?;
            if !store.wal.is_clear(max_backlog) {
                store.wal.sync().map_err(Unavailable::Storage)?;
            }
        }
        if self.unwritten_bytes > max_backlog {
            writer.spill_timer.time(|| store.spill()).map_err(|error| Unavailable::Storage(error.into()))?;
            self.unwritten_bytes = 0;
        }
        Ok(())
    }

    /// On success the batch has become `answers`. On failure nothing has changed.
    fn commit(
        &mut self,
        writer: &Writer,
        settings: &Settings,
        capacity: Option<SeriesCapacity>,
    ) -> Result<(), Unavailable> {
        let store = &*writer.store;
        if store.refuses_pushes() {
            return Err(Unavailable::Stopping);
        }
        let rules = {
            let (index, data) = (store.head.index.read(), store.head.data.read());
            let mut validator = Validator::new(&index, &data, &mut self.work, settings, capacity, store.clock.now_ms());
            self.exemplar_counts.clear();
            self.exemplar_counts.extend(self.batch.iter_mut().map(|queued| validator.push(&mut queued.push)));
            crate::head::ApplyRules::new(settings, &index, &data)
        };
        let changes = &self.work.changes;
        self.exemplar_verdicts.clear();
        if !changes.is_empty() {
            let end = store.wal.append(changes).map_err(Unavailable::Storage)?;
            let validated = |verdict| self.exemplar_verdicts.push(verdict);
            self.unwritten_bytes = store.head.apply(changes, end, rules, validated);
            if self.unwritten_bytes >= SPILL_BYTES {
                writer.spill_wanted.raise();
            }
        }
        self.count_exemplars(store);
        self.answers.extend(self.batch.drain(..).map(|Queued { push, reply }| (reply, push.outcome)));
        let outcomes = self.answers.iter().map(|(_, outcome)| outcome);
        store.counters.lock().count_commit(outcomes, &self.work.changes, &self.exemplar_verdicts);
        Ok(())
    }

    fn count_exemplars(&mut self, store: &Store) {
        let mut validated = self.work.changes.exemplars.iter().zip(&self.exemplar_verdicts);
        for (Queued { push, .. }, &count) in self.batch.iter_mut().zip(&self.exemplar_counts) {
            for ((series, exemplar), verdict) in validated.by_ref().take(count) {
                match verdict {
                    ExemplarVerdict::Stored | ExemplarVerdict::Repeat => push.outcome.exemplars += 1,
                    ExemplarVerdict::TooOld => push.outcome.refuse(Reason::ExemplarTooOld, 1, || {
                        let labels: LabelSet = store.head.index.read().labels(series).collect();
                        example(Some(&labels), format_args!("at {}", exemplar.time_ms))
                    }),
                }
            }
        }
    }
}

impl Writer {
    /// Moves pushes from the front of the backlog to the batch until a limit is reached. Returns their size in memory, and
    /// the space for series if that may not be enough.
    fn cut_batch(
        &self,
        backlog: &mut VecDeque<Queued>,
        settings: &Settings,
        Committer { batch, backfill, .. }: &mut Committer,
    ) -> (usize, Option<SeriesCapacity>) {
        let (limits, capacity) = (&settings.coalescing, LazyCell::new(|| SeriesCapacity::of(&self.store, settings)));
        let (mut samples, mut bytes, mut heap_bytes, mut series_bytes) = (0, 0u64, 0, 0);
        let (mut dropped_bytes, mut is_tight) = (0, false);
        while let Some(Queued { push, reply }) = backlog.front() {
            let is_backfill = BackfillPace::applies_to(&self.store, &push.contents);
            if is_backfill && !batch.is_empty() {
                break;
            }
            if reply.is_cancelled() || (is_backfill && !backfill.admits(&self.store)) {
                dropped_bytes += QUEUED_BYTES + push.heap_bytes();
                backlog.pop_front().into_iter().for_each(|queued| queued.reply.send(Err(Unavailable::ShortOfMemory)));
                continue;
            }
            samples += push.contents.samples.len();
            bytes = bytes.saturating_add(push.options.size_bytes);
            let with_push = heap_bytes + push.contents.heap_bytes();
            let own_series_bytes = push.contents.most_series_bytes();
            series_bytes += own_series_bytes;
            let has_capacity = own_series_bytes == 0 || capacity.surely_holds(&push.contents, series_bytes);
            let fits = limits.enabled
                && has_capacity
                && batch.first().is_none_or(|first| first.push.options.ignores_window == push.options.ignores_window)
                && batch.len() < limits.max_requests
                && samples <= limits.max_samples
                && limits.max_bytes.is_none_or(|max_bytes| bytes <= max_bytes)
                && with_push <= MAX_BATCH_HEAP_BYTES;
            if !fits && !batch.is_empty() {
                break;
            }
            (heap_bytes, is_tight) = (with_push, is_tight || !has_capacity);
            batch.extend(backlog.pop_front());
        }
        self.queued_bytes.fetch_sub(dropped_bytes + heap_bytes + batch.len() * QUEUED_BYTES, Ordering::Relaxed);
        (heap_bytes, is_tight.then(|| *capacity))
    }

    /// Commits one batch from the front of the backlog, unless that needs a wait which `runner` cannot afford.
    fn commit_batch(&self, backlog: &mut VecDeque<Queued>, runner: Runner) {
        let mut settings = self.store.settings();
        let waits_for_sync = settings.durability == Durability::Fsync;
        let is_alone = !settings.coalescing.enabled;
        let is_small = backlog.front().is_some_and(|queued| queued.push.heap_bytes() <= SMALL_PUSH_BYTES);
        let max_backlog = settings.memory.backlog_bytes();
        let committer = match runner {
            Runner::Caller if waits_for_sync && (is_alone || is_small) => None,
            Runner::Caller if !self.store.wal.is_clear(max_backlog) => None,
            Runner::Caller if !self.reserve.surely_holds(self.queued_bytes.load(Ordering::Relaxed)) => None,
            Runner::Caller => self.committer.try_lock().filter(|committer| committer.unwritten_bytes <= max_backlog),
            Runner::Helper => Some(self.committer.lock()),
        };
        let Some(mut committer) = committer else { return };
        // This comes before the cut, so that pushes whose senders give up meanwhile are not stored.
        let ready = if runner == Runner::Helper { committer.catch_up(self, max_backlog) } else { Ok(()) };
        let (heap_bytes, capacity) = self.cut_batch(backlog, &settings, &mut committer);
        let Some(first) = committer.batch.first() else { return };
        settings.out_of_order_window.take_if(|_| first.push.options.ignores_window);
        let pushes = committer.batch.iter().map(|queued| &queued.push.contents);
        let ready = ready
            .and_then(|()| self.reserve.take(pushes, heap_bytes).map_err(|full| Unavailable::Storage(full.into())));
        // The pushes that arrive during a sync must wait for the next anyway, and so become one commit. After a large
        // batch the next is committed meanwhile.
        let is_last = runner == Runner::Helper && backlog.is_empty() && is_small && heap_bytes <= SMALL_BATCH_BYTES;
        let own_sync = waits_for_sync && (is_alone || is_last);
        let committed = ready.and_then(|()| committer.commit(self, &settings, capacity));
        match &committed {
            Ok(()) => self.store.wal.answer(&mut committer.answers, settings.durability, own_sync),
            Err(error) => committer.batch.drain(..).for_each(|queued| queued.reply.send(Err(error.clone()))),
        }
        if heap_bytes > KEPT_BATCH_HEAP_BYTES {
            (committer.work.changes, committer.work.fresh) = Default::default();
        }
        drop(committer);
        if own_sync && committed.is_ok() {
            // The waiters learn of a failure.
            let _ = self.store.wal.sync();
        }
    }
}
