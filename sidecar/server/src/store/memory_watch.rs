//! Measures the process's memory and its limit, and passes changes on to the engine and the budgets.

use super::RunningStore;
use crate::memory;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{mem, thread};

const MEASURE_PERIOD: Duration = Duration::from_millis(100);
/// The limit is read again once in so many measurements.
const MEASUREMENTS_PER_LIMIT: u64 = 10;

impl RunningStore {
    /// Measures until the store stops.
    pub(crate) fn watch_memory(&self) {
        let mut last = Instant::now();
        for round in (1u64..).take_while(|_| !self.is_stopping()) {
            if round.is_multiple_of(MEASUREMENTS_PER_LIMIT) {
                self.follow_memory_limit(Path::new("/"));
            }
            if let Some(used_bytes) = memory::anonymous_bytes() {
                self.memory.advance(mem::replace(&mut last, Instant::now()).elapsed());
                self.observe_memory(used_bytes);
            }
            thread::sleep(MEASURE_PERIOD);
        }
    }

    /// Acts on a measurement of the process's memory.
    pub(crate) fn observe_memory(&self, used_bytes: usize) {
        self.memory.set_used_bytes(used_bytes);
        // Pressure during the replay has kept no sender waiting, so it does not count towards a lasting shortage.
        if let Some(engine) = self.engine() {
            engine.set_memory_shortage(self.memory.record_shortage());
        }
    }

    /// Reads the limit from the file system that starts at `root`, and divides it again if it has changed.
    pub(crate) fn follow_memory_limit(&self, root: &Path) {
        if !self.memory.reload_limit(root) {
            return;
        }
        let config = self.config.write();
        let limits = config.as_ref().map(|config| config.manifest.live.limits.clone()).unwrap_or_default();
        self.admission.apply(&self.memory.shares(), &limits);
        if let Some((engine, config)) = self.engine().zip(config.as_ref()) {
            engine.apply_settings(config.engine_settings(self.memory.engine_budget()));
        }
    }
}
