//! The serial half of a write: cut a batch, judge it, write the log once, apply it, and answer.

mod backfill;
mod coalescer;
mod fresh;
mod judge;
mod room;
mod sync;
mod ticket;

use crate::LabelSet;
use crate::head::{ExemplarVerdict, Footprint};
use crate::push::{Outcome, Push, Reason, Unavailable, example};
use crate::settings::{Durability, Settings};
use crate::store::Store;
use crate::upkeep;
use backfill::BackfillPace;
use judge::{Judge, Workspace};
use room::Room;
use std::cell::LazyCell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering;

pub(crate) use coalescer::{Coalescer, Runner};
pub use ticket::Ticket;
pub(crate) use ticket::{Reply, ticket};

/// Whatever the settings allow, a batch stays far below the size of a log record.
const MAX_BATCH_HEAP_BYTES: usize = 256 << 20;
/// The buffers of a batch larger than this are not kept for the next.
const KEPT_BATCH_HEAP_BYTES: usize = 4 << 20;
/// The bytes of full chunks on the heap at which they are written out.
const SPILL_BYTES: usize = 1 << 20;
/// What a queued push takes beside its contents.
const QUEUED_BYTES: usize = 512;

/// A push that waits for its commit.
#[derive(Debug)]
pub(crate) struct Queued {
    push: Push,
    reply: Reply,
}

/// Sees to it that a push is committed, unless too many wait already or its new series should.
pub(crate) fn submit(store: &Store, push: Push, reply: Reply) {
    if room::should_wait(store, &push.contents) {
        return reply.send(Err(Unavailable::ShortOfMemory));
    }
    let bytes = QUEUED_BYTES + push.heap_bytes();
    let waiting = store.queued_bytes.fetch_add(bytes, Ordering::Relaxed);
    if waiting > 0 && waiting + bytes > store.settings().memory.queue_bytes {
        store.queued_bytes.fetch_sub(bytes, Ordering::Relaxed);
        return reply.send(Err(Unavailable::Overloaded));
    }
    store.coalescer.submit(Queued { push, reply }, |backlog, runner| commit_batch(store, backlog, runner));
}

/// What only the running commit uses. Holding its lock keeps commits out.
#[derive(Debug, Default)]
pub(crate) struct Committer {
    batch: Vec<Queued>,
    backfill: BackfillPace,
    work: Workspace,
    /// How many exemplars each push of the batch has in the changes, and their verdicts.
    exemplar_counts: Vec<usize>,
    exemplar_verdicts: Vec<ExemplarVerdict>,
    answers: Vec<(Reply, Outcome)>,
    /// The full chunks on the heap after the last commit.
    spooled_bytes: usize,
}

/// Moves pushes from the front of the backlog to the batch until a limit is reached. Returns their size in memory, and
/// the room for series if that may not be enough.
fn cut_batch(
    store: &Store,
    backlog: &mut VecDeque<Queued>,
    settings: &Settings,
    Committer { batch, backfill, .. }: &mut Committer,
) -> (usize, Option<Room>) {
    let (limits, room) = (&settings.coalescing, LazyCell::new(|| Room::of(store, settings)));
    let (mut samples, mut bytes, mut heap_bytes, mut series_bytes) = (0, 0u64, 0, 0);
    let (mut dropped_bytes, mut is_tight) = (0, false);
    while let Some(Queued { push, reply }) = backlog.front() {
        let is_backfill = BackfillPace::applies_to(store, &push.contents);
        if is_backfill && !batch.is_empty() {
            break;
        }
        if reply.is_cancelled() || (is_backfill && !backfill.admits(store)) {
            dropped_bytes += QUEUED_BYTES + push.heap_bytes();
            backlog.pop_front().into_iter().for_each(|queued| queued.reply.send(Err(Unavailable::ShortOfMemory)));
            continue;
        }
        samples += push.contents.samples.len();
        bytes = bytes.saturating_add(push.options.size_bytes);
        let with_push = heap_bytes + push.contents.heap_bytes();
        let own_series_bytes = push.contents.most_series_bytes();
        series_bytes += own_series_bytes;
        let has_room = own_series_bytes == 0 || room.surely_holds(&push.contents, series_bytes);
        let fits = limits.enabled
            && has_room
            && batch.len() < limits.max_requests
            && samples <= limits.max_samples
            && limits.max_bytes.is_none_or(|max_bytes| bytes <= max_bytes)
            && with_push <= MAX_BATCH_HEAP_BYTES;
        if !fits && !batch.is_empty() {
            break;
        }
        (heap_bytes, is_tight) = (with_push, is_tight || !has_room);
        batch.extend(backlog.pop_front());
    }
    store.queued_bytes.fetch_sub(dropped_bytes + heap_bytes + batch.len() * QUEUED_BYTES, Ordering::Relaxed);
    (heap_bytes, is_tight.then(|| *room))
}

/// Commits one batch from the front of the backlog, unless that needs a wait which `runner` cannot afford.
pub(crate) fn commit_batch(store: &Store, backlog: &mut VecDeque<Queued>, runner: Runner) {
    let settings = store.settings();
    let own_sync = !settings.coalescing.enabled && settings.durability == Durability::Fsync;
    let max_backlog = settings.memory.backlog_bytes();
    let committer = match runner {
        Runner::Caller if own_sync || !store.log.is_clear(max_backlog) => None,
        Runner::Caller if !store.reserve.surely_holds(store.queued_bytes.load(Ordering::Relaxed)) => None,
        Runner::Caller => store.committer.try_lock().filter(|committer| committer.spooled_bytes <= max_backlog),
        Runner::Helper => Some(store.committer.lock()),
    };
    let Some(mut committer) = committer else { return };
    // This comes before the cut, so that pushes whose senders give up meanwhile are not stored.
    let ready = if runner == Runner::Helper { committer.catch_up(store, max_backlog) } else { Ok(()) };
    let (heap_bytes, room) = cut_batch(store, backlog, &settings, &mut committer);
    if committer.batch.is_empty() {
        return;
    }
    let pushes = committer.batch.iter().map(|queued| &queued.push.contents);
    let ready = ready
        .and_then(|()| store.reserve.take(store, pushes, heap_bytes).map_err(|full| Unavailable::Storage(full.into())));
    match ready.and_then(|()| committer.commit(store, &settings, room)) {
        Ok(()) => store.log.answer(&mut committer.answers, settings.durability, own_sync),
        Err(error) => committer.batch.drain(..).for_each(|queued| queued.reply.send(Err(error.clone()))),
    }
    if heap_bytes > KEPT_BATCH_HEAP_BYTES {
        (committer.work.changes, committer.work.fresh) = Default::default();
    }
}

impl Committer {
    /// Repairs the log, and waits for the disk if more than `max_backlog` bytes of records or of chunks are in memory
    /// only.
    fn catch_up(&mut self, store: &Store, max_backlog: usize) -> Result<(), Unavailable> {
        if store.refuses_pushes() {
            return Err(Unavailable::Stopping);
        }
        if !store.log.is_clear(max_backlog) {
            store.log.repair().map_err(Unavailable::Storage)?;
            if !store.log.is_clear(max_backlog) {
                store.log.sync().map_err(Unavailable::Storage)?;
            }
        }
        if self.spooled_bytes > max_backlog {
            store.spill_timer.time(|| upkeep::spill(store)).map_err(|error| Unavailable::Storage(error.into()))?;
            self.spooled_bytes = 0;
        }
        Ok(())
    }

    /// On success the batch has become `answers`. On failure nothing has changed.
    fn commit(&mut self, store: &Store, settings: &Settings, room: Option<Room>) -> Result<(), Unavailable> {
        if store.refuses_pushes() {
            return Err(Unavailable::Stopping);
        }
        let rules = {
            let (index, data) = (store.head.index.read(), store.head.data.read());
            let mut judge = Judge::new(&index, &data, &mut self.work, settings, room, store.clock.now_ms());
            self.exemplar_counts.clear();
            self.exemplar_counts.extend(self.batch.iter_mut().map(|queued| judge.push(&mut queued.push)));
            settings.apply_rules(Footprint::of(&index, &data))
        };
        let changes = &self.work.changes;
        self.exemplar_verdicts.clear();
        if !changes.is_empty() {
            let end = store.log.append(changes).map_err(Unavailable::Storage)?;
            let judged = |verdict| self.exemplar_verdicts.push(verdict);
            self.spooled_bytes = store.head.apply(changes, end, rules, judged);
            if self.spooled_bytes >= SPILL_BYTES {
                store.spill_wanted.raise();
            }
        }
        self.count_exemplars(store);
        self.answers.extend(self.batch.drain(..).map(|Queued { push, reply }| (reply, push.outcome)));
        let outcomes = self.answers.iter().map(|(_, outcome)| outcome);
        store.counters.lock().count_commit(outcomes, &self.work.changes, &self.exemplar_verdicts);
        Ok(())
    }

    fn count_exemplars(&mut self, store: &Store) {
        let mut judged = self.work.changes.exemplars.iter().zip(&self.exemplar_verdicts);
        for (Queued { push, .. }, &count) in self.batch.iter_mut().zip(&self.exemplar_counts) {
            for ((series, exemplar), verdict) in judged.by_ref().take(count) {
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
