//! A clock that moves only when told.

use crate::Clock;
use parking_lot::Mutex;

/// A clock that moves only when told.
#[derive(Debug)]
pub struct ManualClock(Mutex<Reading>);

#[derive(Debug)]
struct Reading {
    wall_ms: i64,
    running_ms: i64,
}

impl ManualClock {
    /// A clock that shows `now_ms`.
    pub fn new(now_ms: i64) -> Self {
        Self(Mutex::new(Reading { wall_ms: now_ms, running_ms: 0 }))
    }

    /// Lets time pass until it shows `now_ms`, or jumps there if that lies in its past.
    pub fn set(&self, now_ms: i64) {
        let mut reading = self.0.lock();
        reading.running_ms = reading.running_ms.saturating_add(now_ms.saturating_sub(reading.wall_ms).max(0));
        reading.wall_ms = now_ms;
    }

    /// Lets `ms` pass, by the wall clock and in running time.
    pub fn advance(&self, ms: i64) {
        let mut reading = self.0.lock();
        reading.wall_ms += ms;
        reading.running_ms += ms.max(0);
    }

    /// Moves the wall clock by `ms`, forwards or backwards, while no running time passes.
    pub fn jump(&self, ms: i64) {
        self.0.lock().wall_ms += ms;
    }
}

impl Clock for ManualClock {
    fn now_ms(&self) -> i64 {
        self.0.lock().wall_ms
    }

    fn running_ms(&self) -> i64 {
        self.0.lock().running_ms
    }
}
