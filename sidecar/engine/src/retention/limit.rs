//! Decides which size limit is in force. Nothing here touches a file or a clock.

use super::Hold;
use crate::SizeLimit;

/// A folder may be over its limit by this share without a hold, if the setting is the same. The size of a ZFS or Btrfs
/// volume changes all the time.
const DRIFT_DIVISOR: u64 = 10;
/// The same if the setting was not on record. A store at its limit may stop a little above it.
const OVERSHOOT_DIVISOR: u64 = 100;
/// A limit must grow by this share to count as raised.
const RAISE_DIVISOR: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Limit {
    /// `u64::MAX` stands for no limit.
    pub(super) bytes: u64,
    /// The setting that `bytes` came from.
    pub(super) setting: Option<SizeLimit>,
    pub(super) hold: Option<Hold<u64>>,
    pub(super) shortfall: Option<Shortfall>,
}

/// The last time that the limit removed samples which `retention.time` would have kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Shortfall {
    /// The time of the newest of them.
    pub(super) through_ms: i64,
    /// From there to the newest stored sample, at the time of the removal.
    pub(super) fits_ms: i64,
    pub(super) limit_bytes: u64,
}

impl Limit {
    pub(super) const UNKNOWN: Self = Self { bytes: u64::MAX, setting: None, hold: None, shortfall: None };

    /// Follows `setting`, which comes to `wanted_bytes`, unless that lowers the limit below `stored_bytes`.
    pub(super) fn follow(&mut self, setting: SizeLimit, wanted_bytes: u64, stored_bytes: u64) {
        if let Some(hold) = &mut self.hold {
            // Only what has been asked for all along is released.
            hold.target = hold.target.max(wanted_bytes);
        }
        if let Some(hold) = self.hold.take_if(|hold| hold.is_over()) {
            self.bytes = hold.target;
        }
        let drift_bytes = match self.setting {
            None => stored_bytes / OVERSHOOT_DIVISOR,
            Some(known) if known == setting => stored_bytes / DRIFT_DIVISOR,
            Some(_) => 0,
        };
        if wanted_bytes < self.bytes.min(stored_bytes - drift_bytes) {
            self.hold.get_or_insert(Hold { target: wanted_bytes, waited_ms: 0 });
        } else {
            (self.bytes, self.setting, self.hold) = (wanted_bytes, Some(setting), None);
        }
        self.shortfall.take_if(|last| self.bytes.saturating_sub(last.limit_bytes) > last.limit_bytes / RAISE_DIVISOR);
    }
}
