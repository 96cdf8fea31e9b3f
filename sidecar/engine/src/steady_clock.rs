//! A wall clock that does not follow short-lived jumps.
//!
//! Flushes, evictions, uploads and the names of blocks go by it. So a clock that is wrong for a few seconds neither
//! makes everything look old, nor leaves time stamps that lie a year ahead.

use crate::Clock;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

/// A jump of up to this size is followed at once.
pub(crate) const TOLERANCE_MS: i64 = 60_000;
/// A larger one is followed when it has lasted for this much running time.
const SETTLE_MS: i64 = 10 * 60_000;
/// A longer gap between two runs may be a clock that is not set yet, and counts as a jump.
const PLAUSIBLE_STOP_MS: u64 = 24 * 3_600_000;
/// How far the wall clock may move before it is compared with the running time again.
const UNCHECKED_MS: u64 = 5_000;

/// The clocks at one moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) wall_ms: i64,
    /// The wall time, or while a jump is young, what that would be without the jump.
    pub(crate) steady_ms: i64,
    pub(crate) running_ms: i64,
}

/// See [`SteadyClock::present`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Present {
    pub(crate) steady_ms: i64,
    pub(crate) latest_ms: i64,
}

#[derive(Debug)]
pub(crate) struct SteadyClock {
    source: Arc<dyn Clock>,
    state: Mutex<State>,
    /// The wall time at the last comparison if it was followed, and else `i64::MIN`. It spares pushes the lock.
    followed_ms: AtomicI64,
}

#[derive(Debug)]
struct State {
    last: Moment,
    /// The running time at which the wall clock was first seen to have jumped.
    jumped_at_ms: Option<i64>,
}

impl SteadyClock {
    /// `last_run_ms` is the steady time near the end of the folder's last run.
    pub(crate) fn new(source: Arc<dyn Clock>, last_run_ms: Option<i64>) -> Self {
        let (wall_ms, running_ms) = (source.now_ms(), source.running_ms());
        let steady_ms = last_run_ms.filter(|then_ms| then_ms.abs_diff(wall_ms) > PLAUSIBLE_STOP_MS).unwrap_or(wall_ms);
        let state = State { last: Moment { wall_ms, steady_ms, running_ms }, jumped_at_ms: None };
        Self { source, state: Mutex::new(state), followed_ms: AtomicI64::new(i64::MIN) }
    }

    pub(crate) fn read(&self) -> Moment {
        self.read_with(SETTLE_MS)
    }

    /// Follows a jump without waiting.
    pub(crate) fn settle(&self) {
        self.read_with(0);
    }

    fn read_with(&self, patience_ms: i64) -> Moment {
        let mut state = self.state.lock();
        let (wall_ms, running_ms) = (self.source.now_ms(), self.source.running_ms());
        let expected_ms = state.last.steady_ms.saturating_add(running_ms - state.last.running_ms);
        let follows = wall_ms.abs_diff(expected_ms) <= TOLERANCE_MS as u64
            || running_ms - *state.jumped_at_ms.get_or_insert(running_ms) >= patience_ms;
        state.jumped_at_ms.take_if(|_| follows);
        state.last = Moment { wall_ms, steady_ms: if follows { wall_ms } else { expected_ms }, running_ms };
        self.followed_ms.store(if follows { wall_ms } else { i64::MIN }, Ordering::Relaxed);
        state.last
    }

    /// The wall time, if it is close to one that was followed.
    fn undisputed_ms(&self) -> Option<i64> {
        let wall_ms = self.source.now_ms();
        (wall_ms.abs_diff(self.followed_ms.load(Ordering::Relaxed)) <= UNCHECKED_MS).then_some(wall_ms)
    }

    /// The steady time.
    pub(crate) fn now_ms(&self) -> i64 {
        self.present().steady_ms
    }

    pub(crate) fn wall_ms(&self) -> i64 {
        self.source.now_ms()
    }

    /// The steady time, and the later of that and the wall time. A sample is not from the future if either is right.
    pub(crate) fn present(&self) -> Present {
        if let Some(wall_ms) = self.undisputed_ms() {
            return Present { steady_ms: wall_ms, latest_ms: wall_ms };
        }
        let Moment { wall_ms, steady_ms, .. } = self.read();
        Present { steady_ms, latest_ms: wall_ms.max(steady_ms) }
    }
}

impl Clock for SteadyClock {
    fn now_ms(&self) -> i64 {
        Self::now_ms(self)
    }

    fn running_ms(&self) -> i64 {
        self.source.running_ms()
    }
}
