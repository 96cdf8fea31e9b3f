//! Tells memory pressure that is passing from pressure that lasts.

use std::time::Duration;
use tenantstore_engine::MemoryShortage;

/// For so long, senders are asked to keep their new series. A sender that waits also holds back the known series in the
/// same queue, which is worse in the end than losing the new ones.
const PATIENCE: Duration = Duration::from_mins(1);

/// The time under pressure, less the calm time since. So pressure that lets up only for moments counts as lasting, and
/// rare peaks never add up.
#[derive(Debug, Default)]
pub(super) struct Strain {
    amount: Duration,
    is_short: bool,
}

impl Strain {
    /// Lets time pass as it was last measured.
    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.amount = match self.is_short {
            true => self.amount.saturating_add(elapsed).min(PATIENCE),
            false => self.amount.saturating_sub(elapsed),
        };
    }

    /// Takes a measurement.
    pub(super) fn record(&mut self, is_short: bool) -> MemoryShortage {
        self.is_short = is_short;
        match is_short {
            false => MemoryShortage::None,
            true if self.amount < PATIENCE => MemoryShortage::Passing,
            true => MemoryShortage::Lasting,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second of an hour at which the shortage counts as lasting.
    fn lasts_from(is_short: fn(u32) -> bool) -> Option<u32> {
        let mut strain = Strain::default();
        (0..3600).find(|&second| {
            strain.advance(Duration::from_secs(1));
            strain.record(is_short(second)) == MemoryShortage::Lasting
        })
    }

    #[test]
    fn pressure_lasts_after_a_minute_also_with_short_breaks_and_peaks_never_do() {
        assert_eq!(lasts_from(|_| true), Some(60));
        assert_eq!(lasts_from(|second| second % 10 != 9), Some(74));
        assert_eq!(lasts_from(|second| second % 120 < 50), None);
    }
}
