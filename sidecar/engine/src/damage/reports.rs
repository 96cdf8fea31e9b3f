//! The damage that a store knows of.

use super::Damage;
use parking_lot::Mutex;

/// How many damaged places are remembered, in all and for one file.
const MAX_REPORTS: usize = 256;
const MAX_REPORTS_PER_FILE: usize = 4;

/// The damage found since the engine opened. Every read of a damaged place meets it again, so repeats are dropped, and
/// so is whatever exceeds a few places in one file.
#[derive(Debug, Default)]
pub(crate) struct DamageLog {
    reports: Mutex<Vec<Damage>>,
}

impl DamageLog {
    /// Logs `damage` and keeps it, unless it tells nothing new.
    pub(crate) fn report(&self, damage: Damage) {
        let mut reports = self.reports.lock();
        let same_file = || reports.iter().filter(|known| known.path == damage.path);
        let is_full = reports.len() >= MAX_REPORTS || same_file().count() >= MAX_REPORTS_PER_FILE;
        if !is_full && same_file().all(|known| *known != damage) {
            tracing::error!(file = ?damage.path, offset = damage.offset, problem = damage.problem, "damaged file");
            reports.push(damage);
        }
    }

    /// What was kept, oldest first.
    pub(crate) fn reports(&self) -> Vec<Damage> {
        self.reports.lock().clone()
    }

    /// The number of reports kept. It never falls.
    pub(crate) fn count(&self) -> u64 {
        self.reports.lock().len() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::path::Path;

    #[test]
    fn the_log_drops_repeats_and_one_file_cannot_crowd_out_the_others() {
        let log = DamageLog::default();
        for offset in [0, 0, 0].into_iter().chain(1..1000) {
            log.report(Damage::new(Path::new("noisy"), offset, "wrong checksum"));
        }
        assert_eq!(log.reports().iter().map(|damage| damage.offset).collect::<Vec<_>>(), [0, 1, 2, 3]);
        (0..1000).for_each(|file| log.report(Damage::new(Path::new(&file.to_string()), 0, "wrong checksum")));
        assert_eq!(log.count(), MAX_REPORTS as u64);
    }
}
