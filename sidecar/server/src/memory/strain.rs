//! Tells memory pressure that is passing from pressure that lasts.

use std::time::Duration;
use tenantstore_engine::MemoryShortage;

/// For this long, pushes with new series are told to retry. After that the new series are refused, because a sender
/// that retries also holds back the known series in the same queue.
const GRACE_PERIOD: Duration = Duration::from_mins(1);

/// The time under pressure, less the calm time since. So pressure that lets up only for moments counts as lasting, and
/// rare peaks never add up.
#[derive(Debug, Default)]
pub(super) struct Strain {
    amount: Duration,
    is_short: bool,
}

impl Strain {
    /// Counts `elapsed` as time under pressure or as calm time, by the last measurement.
    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.amount = match self.is_short {
            true => self.amount.saturating_add(elapsed).min(GRACE_PERIOD),
            false => self.amount.saturating_sub(elapsed),
        };
    }

    /// Takes a measurement.
    pub(super) fn record(&mut self, is_short: bool) -> MemoryShortage {
        self.is_short = is_short;
        match is_short {
            false => MemoryShortage::None,
            true if self.amount < GRACE_PERIOD => MemoryShortage::Passing,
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
