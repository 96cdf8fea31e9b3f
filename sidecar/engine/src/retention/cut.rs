//! Decides how far retention by time has come. Nothing here touches a file or a clock.
//!
//! The cut is the time before which samples are past retention. It moves with the running time. It also follows a lower
//! `retention.time` or a jump of the clock, unless that is a leap over stored data, which has to wait.

use super::{HOLD_MS, Hold};
use crate::steady_clock::TOLERANCE_MS;
use tenantstore_chunks::TimeRange;

/// The cut may run ahead of the running time by this share of the stored span, up to [`HOLD_MS`].
const SPAN_DIVISOR: i64 = 10;
/// The two clocks are not read at the same instant, and that alone must start no hold.
const JITTER_MS: i64 = 100;

/// Where the settings and the clock ask for the cut to be.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    /// By the steady clock. The cut never passes it.
    pub(super) steady_ms: i64,
    /// By the wall clock, if that is later, so that a leap is announced as soon as the clock jumps.
    pub(super) furthest_ms: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub(super) at_ms: i64,
    /// How far it has lately run ahead of the running time. This adds up small steps, and wears off within a day.
    pub(super) lead_ms: i64,
    /// The target moves with the running time too.
    pub(super) hold: Option<Hold<i64>>,
    /// Where the cut was guessed to be in a folder without a record. The guess lies at the very edge of the data, so
    /// while the hold that it caused lasts, nothing after it goes.
    pub(super) guess_ms: Option<i64>,
}

impl Cut {
    pub(super) const fn at(at_ms: i64) -> Self {
        Self { at_ms, lead_ms: 0, hold: None, guess_ms: None }
    }

    /// The time before which samples may go, `ran_ms` after the cut was last moved.
    pub(super) fn in_force_after(&self, ran_ms: i64) -> i64 {
        self.at_ms.saturating_add(ran_ms).min(self.guess_ms.unwrap_or(i64::MAX))
    }

    /// Falls back to `to_ms` if data lies between there and the cut. While the clock is set back, pushes go by the
    /// earlier time, and passing their samples again is a leap like any other.
    pub(super) fn fall_back(&mut self, to_ms: i64, stored: &[TimeRange]) {
        if stored.iter().any(|range| (to_ms..self.at_ms).contains(&range.max_ms)) {
            self.at_ms = to_ms;
        }
    }

    /// Moves on after `ran_ms` of running time. `stored` has the range of each block and that of the head.
    pub(super) fn advance(&mut self, ran_ms: i64, demand: Demand, stored: &[TimeRange]) {
        let mut paced_ms = self.at_ms.saturating_add(ran_ms);
        if let Some(hold) = &mut self.hold {
            // Only what has been asked for all along is released, so a second leap gets a wait of its own.
            hold.target = hold.target.saturating_add(ran_ms).min(demand.furthest_ms);
            hold.waited_ms = hold.waited_ms.saturating_add(ran_ms);
        }
        if let Some(hold) = self.hold.take_if(|hold| hold.is_over()) {
            (paced_ms, self.guess_ms) = (paced_ms.max(hold.target), None);
        }
        let kept = || stored.iter().filter(|range| range.max_ms >= self.guess_ms.unwrap_or(paced_ms).min(paced_ms));
        let oldest_ms = kept().map(|range| range.min_ms).min().unwrap_or(i64::MAX);
        let newest_ms = kept().map(|range| range.max_ms).max().unwrap_or(i64::MIN);
        let slack_ms = (newest_ms.saturating_sub(oldest_ms) / SPAN_DIVISOR).clamp(TOLERANCE_MS, HOLD_MS);
        let worn_off_ms = slack_ms * ran_ms.min(HOLD_MS) / HOLD_MS;
        let lead_ms = self.lead_ms.saturating_sub(worn_off_ms).clamp(0, slack_ms - JITTER_MS);
        let lead_at = |cut_ms: i64| lead_ms.saturating_add(cut_ms.saturating_sub(paced_ms));

        let passes_data = oldest_ms < demand.furthest_ms;
        if passes_data && lead_at(demand.furthest_ms) > slack_ms {
            self.hold.get_or_insert(Hold { target: demand.furthest_ms, waited_ms: 0 });
            (self.at_ms, self.lead_ms) = (paced_ms.min(demand.steady_ms), lead_ms);
        } else {
            let lead_ms = lead_at(demand.steady_ms).clamp(0, slack_ms);
            *self = Self { lead_ms, ..Self::at(demand.steady_ms) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: i64 = 3_600_000;

    /// Whatever the demand does, the cut gets further than its slack ahead only where that was asked for a day long.
    #[test]
    fn no_series_of_jumps_takes_the_cut_over_data_faster_than_the_rule_allows() {
        let stored = [TimeRange::new(i64::MIN / 4, i64::MAX / 4)];
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            // The demand and the cut are noted as offsets from the running time.
            let (mut cut, mut offset_ms, mut history) = (Cut::at(0), 0, vec![(0, 0); 25]);
            for hour in 1..200 {
                offset_ms += [0, 0, 0, 0, 0, 5, 23, 25, 400, -30, -400][rng.usize(..11)] * HOUR_MS;
                let wanted_ms = hour * HOUR_MS + offset_ms;
                cut.advance(HOUR_MS, Demand { steady_ms: wanted_ms, furthest_ms: wanted_ms }, &stored);
                history.push((offset_ms, cut.at_ms - hour * HOUR_MS));

                let day = &history[history.len() - 25..];
                let (cut_ms, before_ms) = (day[24].1, day[23].1);
                let always_asked_ms = day.iter().map(|(asked_ms, _)| *asked_ms).min().unwrap();
                assert!(cut_ms <= offset_ms && cut.hold.is_some() == (cut_ms < offset_ms), "seed {seed}");
                assert!(cut_ms <= before_ms.max(always_asked_ms) + HOLD_MS, "seed {seed}, hour {hour}");
            }
            for step in 1..=2 {
                let wanted_ms = 199 * HOUR_MS + step * HOLD_MS + offset_ms;
                cut.advance(HOLD_MS, Demand { steady_ms: wanted_ms, furthest_ms: wanted_ms }, &stored);
            }
            assert_eq!(cut.hold, None, "seed {seed}: every leap is applied within two days");
        }
    }
}
