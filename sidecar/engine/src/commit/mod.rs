//! The serial half of a write: cut a batch, judge it, write the log once, apply it, and answer.

mod coalescer;
mod fresh;
mod judge;
mod sync;
mod ticket;

use crate::LabelSet;
use crate::head::ExemplarVerdict;
use crate::push::{Outcome, Push, Reason, Unavailable, example};
use crate::settings::{Coalescing, Durability, Settings};
use crate::store::Store;
use judge::{Judge, Workspace};
use std::collections::VecDeque;

pub(crate) use coalescer::{Coalescer, Runner};
pub(crate) use judge::IN_ORDER_LAG_MS;
pub use ticket::Ticket;
pub(crate) use ticket::{Reply, ticket};

/// Whatever the settings allow, a batch stays far below the size of a log record.
const MAX_BATCH_HEAP_BYTES: usize = 256 << 20;
/// The buffers of a batch larger than this are not kept for the next.
const KEPT_BATCH_HEAP_BYTES: usize = 4 << 20;
/// The bytes of full chunks on the heap at which they are written out, and at which pushes are turned away.
const SPILL_BYTES: usize = 1 << 20;
const OVERLOAD_BYTES: usize = 256 << 20;

/// A push that waits for its commit.
#[derive(Debug)]
pub(crate) struct Queued {
    pub(crate) push: Push,
    pub(crate) reply: Reply,
}

/// What only the running commit uses. Holding its lock keeps commits out.
#[derive(Debug, Default)]
pub(crate) struct Committer {
    batch: Vec<Queued>,
    work: Workspace,
    /// How many exemplars each push of the batch has in the changes, and their verdicts.
    exemplar_counts: Vec<usize>,
    exemplar_verdicts: Vec<ExemplarVerdict>,
    answers: Vec<(Reply, Outcome)>,
}

/// Moves pushes from the front of the backlog to the batch until a limit is reached. Returns their size in memory.
fn cut_batch(backlog: &mut VecDeque<Queued>, limits: &Coalescing, batch: &mut Vec<Queued>) -> usize {
    let (mut samples, mut bytes, mut heap_bytes) = (0, 0u64, 0);
    while let Some(Queued { push, reply }) = backlog.front() {
        if reply.is_cancelled() {
            backlog.pop_front();
            continue;
        }
        samples += push.contents.samples.len();
        bytes = bytes.saturating_add(push.options.size_bytes);
        let with_push = heap_bytes + push.contents.heap_bytes();
        let fits = limits.enabled
            && batch.len() < limits.max_requests
            && samples <= limits.max_samples
            && limits.max_bytes.is_none_or(|max_bytes| bytes <= max_bytes)
            && with_push <= MAX_BATCH_HEAP_BYTES;
        if !fits && !batch.is_empty() {
            break;
        }
        heap_bytes = with_push;
        batch.extend(backlog.pop_front());
    }
    heap_bytes
}

/// Commits one batch from the front of the backlog, unless that needs a wait which `runner` cannot afford.
pub(crate) fn commit_batch(store: &Store, backlog: &mut VecDeque<Queued>, runner: Runner) {
    let settings = store.settings();
    let own_sync = !settings.coalescing.enabled && settings.durability == Durability::Fsync;
    let committer = match runner {
        Runner::Caller if own_sync || store.log.needs_repair() => None,
        Runner::Caller => store.committer.try_lock(),
        Runner::Helper => Some(store.committer.lock()),
    };
    let Some(mut committer) = committer else { return };
    let heap_bytes = cut_batch(backlog, &settings.coalescing, &mut committer.batch);
    if committer.batch.is_empty() {
        return;
    }
    match committer.commit(store, &settings, runner) {
        Ok(()) => store.log.answer(&mut committer.answers, settings.durability, own_sync),
        Err(error) => committer.batch.drain(..).for_each(|queued| queued.reply.send(Err(error.clone()))),
    }
    if heap_bytes > KEPT_BATCH_HEAP_BYTES {
        (committer.work.changes, committer.work.fresh) = Default::default();
    }
}

impl Committer {
    /// On success the batch has become `answers`. On failure nothing has changed.
    fn commit(&mut self, store: &Store, settings: &Settings, runner: Runner) -> Result<(), Unavailable> {
        if store.refuses_pushes() {
            return Err(Unavailable::Stopping);
        }
        if runner == Runner::Helper {
            store.log.repair().map_err(Unavailable::Storage)?;
        }
        {
            let (index, data) = (store.head.index.read(), store.head.data.read());
            if data.spool.queued_bytes() > OVERLOAD_BYTES {
                return Err(Unavailable::Overloaded);
            }
            let mut judge = Judge::new(&index, &data, &mut self.work, settings);
            self.exemplar_counts.clear();
            self.exemplar_counts.extend(self.batch.iter_mut().map(|queued| judge.push(&mut queued.push)));
        }
        let changes = &self.work.changes;
        self.exemplar_verdicts.clear();
        if !changes.is_empty() {
            let end = store.log.append(changes).map_err(Unavailable::Storage)?;
            let judged = |verdict| self.exemplar_verdicts.push(verdict);
            if store.head.apply(changes, end, settings.apply_rules(), judged) >= SPILL_BYTES {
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
