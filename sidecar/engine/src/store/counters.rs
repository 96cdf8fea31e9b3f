//! What the store counts.

use crate::change::Changes;
use crate::head::ExemplarVerdict;
use crate::outcome::{Outcome, Reason};

/// The upper bounds of the buckets that batch sizes are counted in.
pub(crate) const BATCH_BOUNDS: [u32; 12] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, u32::MAX];

#[derive(Debug, Clone, Default)]
pub(crate) struct Counters {
    pub(crate) pushes: u64,
    pub(crate) samples_appended: u64,
    pub(crate) samples_late: u64,
    pub(crate) exemplars_appended: u64,
    pub(crate) discarded: [u64; Reason::ALL.len()],
    pub(crate) batches: [u64; BATCH_BOUNDS.len()],
    /// The WAL's total of bytes when the last checkpoint began.
    pub(crate) checkpointed_log_bytes: u64,
    pub(crate) flushes: u64,
    pub(crate) early_flushes: u64,
    pub(crate) series_evicted: u64,
    pub(crate) checkpoints: u64,
    pub(crate) compactions: u64,
    pub(crate) blocks_expired: u64,
    pub(crate) maintenance_failures: u64,
}

impl Counters {
    pub(crate) fn count_commit<'a>(
        &mut self,
        outcomes: impl ExactSizeIterator<Item = &'a Outcome>,
        changes: &Changes,
        exemplars: &[ExemplarVerdict],
    ) {
        let pushes = outcomes.len();
        self.pushes += pushes as u64;
        self.batches[BATCH_BOUNDS.partition_point(|&bound| (bound as usize) < pushes)] += 1;
        self.samples_appended += changes.samples.len() as u64;
        self.samples_late += changes.samples.samples().iter().filter(|sample| sample.late).count() as u64;
        self.exemplars_appended +=
            exemplars.iter().filter(|&&verdict| verdict == ExemplarVerdict::Stored).count() as u64;
        for refusal in outcomes.flat_map(Outcome::refusals) {
            self.discarded[refusal.reason as usize] += u64::from(refusal.count);
        }
    }
}
