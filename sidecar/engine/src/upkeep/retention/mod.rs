//! Retention, which holds back whatever would remove much history at once.
//!
//! [`cut`] and [`limit`] decide which time and which size are in force, [`removal`] applies them, and [`record`] keeps
//! them across restarts.

mod cut;
mod limit;
mod record;
mod removal;
mod report;
mod room;

use crate::Clock;
use crate::damage::{Damage, StorageError};
use crate::fs::FileSystem;
use crate::settings::millis;
use crate::steady_clock::{Moment, SteadyClock};
use crate::store::Store;
use cut::{Cut, Demand};
use limit::Limit;
use parking_lot::Mutex;
use record::Record;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use tenantstore_chunks::TimeRange;

pub(crate) use record::file;
pub(super) use removal::expire;
pub use report::RetentionStatus;
pub(crate) use report::problems;
pub(crate) use room::{bytes_beside_blocks, volume};

/// The running time for which a leap waits.
const HOLD_MS: i64 = 24 * 3_600_000;
/// A crash forgets at most this much of a wait.
const SAVE_INTERVAL_MS: i64 = 60_000;
const EXPIRY_LIFE_MS: u64 = 1000;

/// A cut or a size limit that waits to come into force.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Hold<T> {
    target: T,
    waited_ms: i64,
}

impl<T> Hold<T> {
    fn remaining_ms(&self) -> i64 {
        HOLD_MS.saturating_sub(self.waited_ms)
    }

    fn is_over(&self) -> bool {
        self.remaining_ms() <= 0
    }
}

/// How far retention has come in an open folder.
#[derive(Debug)]
pub(crate) struct RetentionKeeper {
    /// Commits take this lock while they hold the head's. So it is held only for moments, and not while another of the
    /// head's is taken or a file is used.
    state: Mutex<State>,
    /// Locked while the file is written.
    saved: Mutex<Option<Saved>>,
    /// The last answer of [`expiry_ms`], and the wall time at which it was worked out.
    expiry_ms: AtomicI64,
    expiry_made_ms: AtomicI64,
}

#[derive(Debug, Clone)]
struct State {
    record: Record,
    /// The running time of the last review.
    running_ms: i64,
    /// What counted towards the size limit in the last round, other than blocks.
    other_bytes: u64,
    /// See [`room::bytes_lost_to_snapshots`].
    snapshot_bytes: u64,
    /// The running time at which a full volume last had blocks removed.
    relieved_at_ms: Option<i64>,
    save_failure: Option<String>,
}

impl State {
    fn held_for_ms(&self) -> Option<i64> {
        let Record { cut, limit, .. } = self.record;
        cut.hold.map(|hold| hold.remaining_ms()).into_iter().chain(limit.hold.map(|hold| hold.remaining_ms())).min()
    }
}

#[derive(Debug)]
struct Saved {
    record: Record,
    running_ms: i64,
}

impl RetentionKeeper {
    /// Reads the folder's record, and makes the clock that goes on from it. [`begin`] must follow.
    pub(crate) fn load(
        fs: &dyn FileSystem,
        dir: &Path,
        source: Arc<dyn Clock>,
        damage: &mut Vec<Damage>,
    ) -> Result<(Self, Arc<SteadyClock>), StorageError> {
        let found = Record::load(fs, dir, &mut |found| damage.push(found))?;
        let clock = SteadyClock::new(source, found.map(|record| record.reviewed_ms));
        let Moment { steady_ms, running_ms, .. } = clock.read();
        let record = found.unwrap_or(Record { reviewed_ms: steady_ms, cut: UNKNOWN_CUT, limit: Limit::UNKNOWN });
        let state =
            State { record, running_ms, other_bytes: 0, snapshot_bytes: 0, relieved_at_ms: None, save_failure: None };
        let [expiry_ms, expiry_made_ms] = [i64::MIN; 2].map(AtomicI64::new);
        Ok((Self { state: Mutex::new(state), saved: Mutex::default(), expiry_ms, expiry_made_ms }, Arc::new(clock)))
    }
}

/// That of a folder without a record, until its data have been read.
const UNKNOWN_CUT: Cut = Cut::at(i64::MIN);

/// Checks the folder's record, if it has one.
pub(crate) fn verify(fs: &dyn FileSystem, dir: &Path, damage: &mut Vec<Damage>) -> Result<(), StorageError> {
    Record::load(fs, dir, &mut |found| damage.push(found)).map(drop)
}

/// Compares the settings and the clock with what the folder last ran with, before anything can be removed.
pub(crate) fn begin(store: &Store) {
    // Without a record, the data show how far the cut can have come: it would have removed a block that ends before it.
    let blocks = store.catalog.blocks();
    let oldest_ms = blocks.iter().map(|block| block.range().max_ms).fold(store.head.data.read().oldest_ms, i64::min);
    let wanted_ms = demand(store, store.clock.read()).steady_ms;
    let mut state = store.retention.state.lock();
    if state.record.cut == UNKNOWN_CUT {
        let guess_ms = oldest_ms.min(wanted_ms);
        state.record.cut = Cut { guess_ms: Some(guess_ms), ..Cut::at(guess_ms) };
    }
    drop(state);
    if store.check_running().is_err() {
        return;
    }
    review_cut(store);
    // Each round of retention does this again, and reports a failure.
    let _ = removal::review_limit(store);
    save(store);
}

/// Samples before this time are past retention. Every push asks, so the answer is worked out once a second.
pub(crate) fn expiry_ms(store: &Store) -> i64 {
    let keeper = &store.retention;
    if store.clock.wall_ms().abs_diff(keeper.expiry_made_ms.load(Ordering::Acquire)) >= EXPIRY_LIFE_MS {
        renew_expiry(store, &keeper.state.lock());
    }
    keeper.expiry_ms.load(Ordering::Relaxed)
}

/// The lock on `state` keeps an older answer from replacing a newer one.
fn renew_expiry(store: &Store, state: &State) {
    let (keeper, moment) = (&store.retention, store.clock.read());
    let paced_ms = state.record.cut.in_force_after(moment.running_ms - state.running_ms);
    keeper.expiry_ms.store(paced_ms.min(undisputed_cut_ms(store, moment)), Ordering::Relaxed);
    keeper.expiry_made_ms.store(moment.wall_ms, Ordering::Release);
}

/// The cut that the settings ask for by both the wall clock and the steady one.
fn undisputed_cut_ms(store: &Store, moment: Moment) -> i64 {
    moment.wall_ms.min(moment.steady_ms).saturating_sub(millis(store.settings().retention.time))
}

/// The most that the folder may take, if there is a limit.
pub(crate) fn size_limit(store: &Store) -> Result<Option<u64>, StorageError> {
    let limit = store.retention.state.lock().record.limit;
    let bytes =
        if limit.hold.is_some() { limit.bytes } else { room::wanted_limit(store, &store.settings().retention)? };
    Ok((bytes < u64::MAX).then_some(bytes))
}

fn demand(store: &Store, moment: Moment) -> Demand {
    let time_ms = millis(store.settings().retention.time);
    let furthest_ms = moment.wall_ms.max(moment.steady_ms).saturating_sub(time_ms);
    Demand { steady_ms: moment.steady_ms.saturating_sub(time_ms), furthest_ms }
}

/// The range of the head and of each block.
fn stored_ranges(store: &Store) -> Vec<TimeRange> {
    // The head comes first, because a flush adds its block before it empties the head.
    let data = store.head.data.read();
    let head = data.newest_ms.filter(|_| data.oldest_ms < i64::MAX);
    let head = head.map(|newest_ms| TimeRange::new(data.oldest_ms, newest_ms.max(data.oldest_ms)));
    drop(data);
    store.catalog.blocks().iter().map(|block| block.range()).chain(head).collect()
}

/// Counts the running time, and moves the cut as far as it may go. It uses no file.
pub(crate) fn review_cut(store: &Store) {
    if store.check_running().is_err() {
        return;
    }
    let stored = stored_ranges(store);
    let mut state = store.retention.state.lock();
    let moment = store.clock.read();
    let (ran_ms, demand) = (moment.running_ms - state.running_ms, demand(store, moment));
    state.running_ms = moment.running_ms;
    let Record { reviewed_ms, cut, limit } = &mut state.record;
    let was_held = cut.hold.is_some();
    *reviewed_ms = moment.steady_ms;
    cut.advance(ran_ms, demand, &stored);
    limit.hold.iter_mut().for_each(|hold| hold.waited_ms = hold.waited_ms.saturating_add(ran_ms));
    limit.shortfall.take_if(|shortfall| shortfall.through_ms < cut.at_ms);
    let is_held = cut.hold.is_some();
    renew_expiry(store, &state);
    drop(state);
    log_hold("retention.time", was_held, is_held);
}

fn log_hold(setting: &str, was_held: bool, is_held: bool) {
    match (was_held, is_held) {
        (false, true) => tracing::warn!(setting, "retention would remove much at once, and is held; see /-/status"),
        (true, false) => tracing::info!(setting, "the hold on retention has ended"),
        _ => {}
    }
}

/// Keeps the running time and the records up to date, also during a long compaction.
pub(crate) fn tick(store: &Store) -> Result<(), StorageError> {
    review_cut(store);
    save_if_due(store);
    Ok(())
}

fn save_if_due(store: &Store) {
    save_after(store, SAVE_INTERVAL_MS);
}

/// Brings the folder's records up to date, as far as the disk allows.
pub(crate) fn save(store: &Store) {
    save_after(store, 1);
}

fn save_after(store: &Store, interval_ms: i64) {
    store.owner.save(&*store.fs, &store.dir);
    let mut saved = store.retention.saved.lock();
    let State { record, running_ms, .. } = *store.retention.state.lock();
    if saved
        .as_ref()
        .is_none_or(|last| running_ms - last.running_ms >= interval_ms || record.has_news_since(&last.record))
    {
        let written = record.save(&*store.fs, &store.dir);
        *saved = written.is_ok().then_some(Saved { record, running_ms });
        store.retention.state.lock().save_failure = written.err().map(|error| error.to_string());
    }
}
