//! Decides when a client has been too slow.

use super::watch::SessionProgress;
use crate::admission::Timeouts;
use std::time::Duration;
use tokio::time::Instant;

/// The slowest pace at which a request may arrive, in bytes a second.
const SLOWEST: f64 = 16_384.0;

/// Under contention, that is while other requests wait for the memory that this one holds, the pace is higher and a
/// request may fall behind it by less.
const SLOWEST_CONTENDED: f64 = 262_144.0;
pub(super) const MAX_CONTENDED_LAG: Duration = Duration::from_secs(1);

/// How often a connection that waits for its client checks for contention.
pub(super) const CHECK_PERIOD: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq)]
pub(super) enum PaceOutcome {
    /// The client is not being waited for.
    Fine,
    AskAgainAt(Instant),
    SendsTooSlowly,
    StoppedReading,
}

/// Time counts against a client only while the store waits for it.
pub(super) struct PaceCheck {
    seen: SessionProgress,
    seen_at: Instant,
    /// How far the request is behind. Arriving early earns no credit.
    lag: Duration,
    /// How far the request is behind the pace under contention. Until contention begins, it is only how long nothing
    /// has arrived.
    contended_lag: Duration,
    was_contended: bool,
    /// How long the client has taken nothing.
    stall: Duration,
}

impl PaceCheck {
    pub(super) fn new(now: Instant) -> Self {
        let [lag, contended_lag, stall] = [Duration::ZERO; 3];
        Self { seen: SessionProgress::default(), seen_at: now, lag, contended_lag, was_contended: false, stall }
    }

    pub(super) fn check(
        &mut self,
        progress: SessionProgress,
        now: Instant,
        is_contended: bool,
        timeouts: &Timeouts,
    ) -> PaceOutcome {
        let (before, elapsed) = (std::mem::replace(&mut self.seen, progress), now - self.seen_at);
        self.seen_at = now;

        let waited = if awaits_request(before) { elapsed } else { Duration::ZERO };
        let arrived = progress.read_bytes - before.read_bytes;
        let behind =
            |lag: Duration, pace: f64| (lag + waited).saturating_sub(Duration::from_secs_f64(arrived as f64 / pace));
        let stays_contended = std::mem::replace(&mut self.was_contended, is_contended) && is_contended;
        self.lag = behind(self.lag, SLOWEST);
        self.contended_lag = if stays_contended || arrived == 0 {
            behind(self.contended_lag, SLOWEST_CONTENDED)
        } else {
            Duration::ZERO
        };
        let is_stalled = before.write_waits && progress.written_bytes == before.written_bytes;
        self.stall = if is_stalled { self.stall + elapsed } else { Duration::ZERO };

        if progress.write_waits {
            let is_hurried = is_contended && !progress.may_lie_unread && self.stall >= MAX_CONTENDED_LAG;
            let left = if is_hurried { Duration::ZERO } else { timeouts.answer_stall.saturating_sub(self.stall) };
            if left.is_zero() {
                PaceOutcome::StoppedReading
            } else {
                PaceOutcome::AskAgainAt(now + left.min(CHECK_PERIOD))
            }
        } else if !awaits_request(progress) {
            PaceOutcome::Fine
        } else if self.lag >= timeouts.request_lag || is_contended && self.contended_lag >= MAX_CONTENDED_LAG {
            PaceOutcome::SendsTooSlowly
        } else {
            PaceOutcome::AskAgainAt(now + CHECK_PERIOD)
        }
    }
}

/// hyper also reads while a remote read works, to notice a client that leaves.
fn awaits_request(progress: SessionProgress) -> bool {
    progress.read_waits && (progress.requests == progress.answered || progress.received < progress.requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which a client is given up, if it is within an hour. `step` plays one second of the client.
    fn seconds_endured(
        is_contended: bool,
        mut progress: SessionProgress,
        step: impl Fn(&mut SessionProgress),
    ) -> Option<u64> {
        let start = Instant::now();
        let mut pace = PaceCheck::new(start);
        (0..3600).find(|&second| {
            let outcome = pace.check(progress, start + Duration::from_secs(second), is_contended, &Timeouts::default());
            step(&mut progress);
            matches!(outcome, PaceOutcome::SendsTooSlowly | PaceOutcome::StoppedReading)
        })
    }

    #[test]
    fn a_request_must_keep_a_pace_however_much_came_before() {
        let head = SessionProgress { read_waits: true, read_bytes: 1 << 30, ..SessionProgress::default() };
        for progress in [head, SessionProgress { requests: 1, ..head }] {
            let at =
                |is_contended, rate| seconds_endured(is_contended, progress, |progress| progress.read_bytes += rate);
            assert_eq!(
                [at(false, 0), at(false, 1), at(false, 8192), at(false, 16_384)],
                [Some(30), Some(31), Some(60), None]
            );
            assert_eq!([at(true, 0), at(true, 16_384), at(true, 262_144)], [Some(1), Some(2), None]);
        }
    }

    #[test]
    fn contention_does_not_hold_an_earlier_allowed_lag_against_a_sender() {
        let (start, timeouts) = (Instant::now(), Timeouts::default());
        let (mut pace, mut progress) =
            (PaceCheck::new(start), SessionProgress { requests: 1, read_waits: true, ..SessionProgress::default() });
        for second in 0..=20 {
            progress.read_bytes += 8192;
            let outcome = pace.check(progress, start + Duration::from_secs(second), second == 20, &timeouts);
            assert!(matches!(outcome, PaceOutcome::AskAgainAt(_)), "{second}");
        }
    }

    #[test]
    fn the_time_that_the_store_takes_is_not_held_against_the_client() {
        let working = SessionProgress { requests: 1, received: 1, read_waits: true, ..SessionProgress::default() };
        let waiting_for_memory = SessionProgress { requests: 1, ..SessionProgress::default() };
        assert_eq!([working, waiting_for_memory].map(|progress| seconds_endured(true, progress, |_| {})), [None; 2]);
    }

    #[test]
    fn only_the_answer_to_a_read_may_lie_unread_under_contention() {
        let answering = SessionProgress { requests: 1, received: 1, write_waits: true, ..SessionProgress::default() };
        assert_eq!(
            [true, false].map(|is_contended| seconds_endured(is_contended, answering, |_| {})),
            [Some(1), Some(120)]
        );
        let answering = SessionProgress { may_lie_unread: true, ..answering };
        assert_eq!(seconds_endured(true, answering, |_| {}), Some(120));
        assert_eq!(seconds_endured(true, answering, |progress| progress.written_bytes += 1), None);
    }
}
