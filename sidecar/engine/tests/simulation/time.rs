//! The true time, and a store's clock that is sometimes a year off.

use crate::samples::{HOUR_MS, MINUTE_MS, START_MS};
use std::sync::Arc;
use tenantstore_engine::Clock;
use tenantstore_engine::sim::ManualClock;

const YEAR_MS: i64 = 365 * 24 * HOUR_MS;
/// A store need not doubt its clock for longer than this.
const DOUBT_MS: i64 = 10 * MINUTE_MS;
/// Retention holds a leap for a day, so a jump ends before that.
const LONGEST_JUMP_MS: i64 = 12 * HOUR_MS;

struct Jump {
    by_ms: i64,
    lasted_ms: i64,
}

pub struct Time {
    pub clock: Arc<ManualClock>,
    jump: Option<Jump>,
    /// Whether the store may have taken a wrong time for the right one.
    has_misled: bool,
}

impl Time {
    pub fn new() -> Self {
        Self { clock: Arc::new(ManualClock::new(START_MS)), jump: None, has_misled: false }
    }

    /// The true time, which the senders have.
    pub fn now_ms(&self) -> i64 {
        self.clock.now_ms() - self.jump.as_ref().map_or(0, |jump| jump.by_ms)
    }

    pub fn advance(&mut self, ms: i64) {
        if self.jump.as_ref().is_some_and(|jump| jump.lasted_ms + ms > LONGEST_JUMP_MS) {
            self.set_right();
        }
        self.clock.advance(ms);
        if let Some(jump) = &mut self.jump {
            jump.lasted_ms += ms;
            self.has_misled |= jump.lasted_ms >= DOUBT_MS;
        }
    }

    /// Moves the store's clock a year ahead or back, or else sets it right again.
    pub fn jump(&mut self, is_ahead: bool) {
        if self.jump.is_some() {
            return self.set_right();
        }
        let by_ms = if is_ahead { YEAR_MS } else { -YEAR_MS };
        self.clock.jump(by_ms);
        self.jump = Some(Jump { by_ms, lasted_ms: 0 });
    }

    pub fn set_right(&mut self) {
        self.jump.take().into_iter().for_each(|jump| self.clock.jump(-jump.by_ms));
    }

    /// A store that starts under a wrong clock has at best an old note of the right time.
    pub fn note_start(&mut self) {
        self.has_misled |= self.jump.is_some();
    }

    /// Whether the store may refuse samples of the true time. It must keep those that it has all the same.
    pub fn may_mislead(&self) -> bool {
        self.jump.is_some() && self.has_misled
    }
}
