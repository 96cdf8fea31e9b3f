//! A read lock for long work.

use parking_lot::{RwLock, RwLockReadGuard};
use std::ops::Deref;

/// Steps take about 100 ns, so a commit waits for some tens of microseconds at most.
const STEPS_PER_TURN: u32 = 256;

/// A read guard that lets a waiting writer go first every few steps.
#[derive(Debug)]
pub(crate) struct Yielding<'a, T> {
    guard: RwLockReadGuard<'a, T>,
    steps: u32,
}

impl<'a, T> Yielding<'a, T> {
    pub(crate) fn new(lock: &'a RwLock<T>) -> Self {
        Self { guard: lock.read(), steps: 0 }
    }

    /// Counts a step. Returns true if the lock may have been released, and the value changed.
    #[inline]
    pub(crate) fn step(&mut self) -> bool {
        self.steps += 1;
        let due = self.steps == STEPS_PER_TURN;
        if due {
            self.steps = 0;
            RwLockReadGuard::bump(&mut self.guard);
        }
        due
    }
}

impl<T> Deref for Yielding<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.guard
    }
}
