//! The data folder's size, for routes that must answer while the disk is stalled.

use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};
use tenantstore_engine::{DiskUse, Engine};

/// How long after its start a measurement is still waited for.
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct DiskGauge(Arc<(Mutex<Measurement>, Condvar)>);

#[derive(Default)]
struct Measurement {
    latest: Option<DiskUse>,
    /// When the measurement began that is under way. There is at most one.
    measuring_since: Option<Instant>,
}

impl DiskGauge {
    /// Measures, or returns the last measurement if that takes long. `None` if the folder cannot be measured.
    pub(super) fn read(&self, engine: &Arc<Engine>) -> Option<DiskUse> {
        let mut state = self.0.0.lock();
        if state.measuring_since.is_none() {
            let (shared, engine) = (self.0.clone(), engine.clone());
            let measure = move || {
                let latest = engine.disk_use().ok();
                *shared.0.lock() = Measurement { latest, measuring_since: None };
                shared.1.notify_all();
            };
            state.measuring_since =
                thread::Builder::new().name("measure".to_owned()).spawn(measure).ok().map(|_| Instant::now());
        }
        if let Some(since) = state.measuring_since {
            self.0.1.wait_until(&mut state, since + MAX_WAIT);
        }
        state.latest.clone()
    }
}
