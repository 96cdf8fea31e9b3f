//! Decides when a client has been too slow.

use super::watch::Progress;
use crate::admission::Timeouts;
use std::time::Duration;
use tokio::time::Instant;

/// The slowest pace at which a request may arrive, in bytes a second.
const SLOWEST: f64 = 16_384.0;

/// While others wait for the room that requests hold, the pace is higher, and a request may fall behind it by less.
const SLOWEST_IN_CROWD: f64 = 262_144.0;
pub(super) const MAX_LAG_IN_CROWD: Duration = Duration::from_secs(1);

/// How often a connection that waits for its client looks whether a crowd has formed.
pub(super) const CHECK_PERIOD: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq)]
pub(super) enum Judgement {
    /// The client is not being waited for.
    Fine,
    AskAgainAt(Instant),
    SendsTooSlowly,
    StoppedReading,
}

/// Time counts against a client only while the store waits for it.
pub(super) struct Pace {
    seen: Progress,
    seen_at: Instant,
    /// How far the request is behind. Arriving early earns no credit.
    lag: Duration,
    /// The same at the pace of a crowd. Until one forms, it is only how long nothing has arrived.
    lag_in_crowd: Duration,
    was_crowded: bool,
    /// How long the client has taken nothing.
    stall: Duration,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        let [lag, lag_in_crowd, stall] = [Duration::ZERO; 3];
        Self { seen: Progress::default(), seen_at: now, lag, lag_in_crowd, was_crowded: false, stall }
    }

    pub(super) fn judge(
        &mut self,
        progress: Progress,
        now: Instant,
        is_crowded: bool,
        timeouts: &Timeouts,
    ) -> Judgement {
        let (before, elapsed) = (std::mem::replace(&mut self.seen, progress), now - self.seen_at);
        self.seen_at = now;

        let waited = if awaits_request(before) { elapsed } else { Duration::ZERO };
        let arrived = progress.read_bytes - before.read_bytes;
        let behind =
            |lag: Duration, pace: f64| (lag + waited).saturating_sub(Duration::from_secs_f64(arrived as f64 / pace));
        let crowd_lasts = std::mem::replace(&mut self.was_crowded, is_crowded) && is_crowded;
        self.lag = behind(self.lag, SLOWEST);
        self.lag_in_crowd =
            if crowd_lasts || arrived == 0 { behind(self.lag_in_crowd, SLOWEST_IN_CROWD) } else { Duration::ZERO };
        let is_stalled = before.write_waits && progress.written_bytes == before.written_bytes;
        self.stall = if is_stalled { self.stall + elapsed } else { Duration::ZERO };

        if progress.write_waits {
            let is_hurried = is_crowded && !progress.may_lie_unread && self.stall >= MAX_LAG_IN_CROWD;
            let left = if is_hurried { Duration::ZERO } else { timeouts.answer_stall.saturating_sub(self.stall) };
            if left.is_zero() { Judgement::StoppedReading } else { Judgement::AskAgainAt(now + left.min(CHECK_PERIOD)) }
        } else if !awaits_request(progress) {
            Judgement::Fine
        } else if self.lag >= timeouts.request_lag || is_crowded && self.lag_in_crowd >= MAX_LAG_IN_CROWD {
            Judgement::SendsTooSlowly
        } else {
            Judgement::AskAgainAt(now + CHECK_PERIOD)
        }
    }
}

/// hyper also reads while a remote read works, to notice a client that leaves.
fn awaits_request(progress: Progress) -> bool {
    progress.read_waits && (progress.requests == progress.answered || progress.received < progress.requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which a client is given up, if it is within an hour. `step` plays one second of the client.
    fn seconds_endured(is_crowded: bool, mut progress: Progress, step: impl Fn(&mut Progress)) -> Option<u64> {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        (0..3600).find(|&second| {
            let judgement = pace.judge(progress, start + Duration::from_secs(second), is_crowded, &Timeouts::default());
            step(&mut progress);
            matches!(judgement, Judgement::SendsTooSlowly | Judgement::StoppedReading)
        })
    }

    #[test]
    fn a_request_must_keep_a_pace_however_much_came_before() {
        let head = Progress { read_waits: true, read_bytes: 1 << 30, ..Progress::default() };
        for progress in [head, Progress { requests: 1, ..head }] {
            let at = |is_crowded, rate| seconds_endured(is_crowded, progress, |progress| progress.read_bytes += rate);
            assert_eq!(
                [at(false, 0), at(false, 1), at(false, 8192), at(false, 16_384)],
                [Some(30), Some(31), Some(60), None]
            );
            assert_eq!([at(true, 0), at(true, 16_384), at(true, 262_144)], [Some(1), Some(2), None]);
        }
    }

    #[test]
    fn a_crowd_does_not_hold_an_earlier_lawful_lag_against_a_sender() {
        let (start, timeouts) = (Instant::now(), Timeouts::default());
        let (mut pace, mut progress) =
            (Pace::new(start), Progress { requests: 1, read_waits: true, ..Progress::default() });
        for second in 0..=20 {
            progress.read_bytes += 8192;
            let judgement = pace.judge(progress, start + Duration::from_secs(second), second == 20, &timeouts);
            assert!(matches!(judgement, Judgement::AskAgainAt(_)), "{second}");
        }
    }

    #[test]
    fn the_time_that_the_store_takes_is_not_held_against_the_client() {
        let working = Progress { requests: 1, received: 1, read_waits: true, ..Progress::default() };
        let waiting_for_room = Progress { requests: 1, ..Progress::default() };
        assert_eq!([working, waiting_for_room].map(|progress| seconds_endured(true, progress, |_| {})), [None; 2]);
    }

    #[test]
    fn only_the_answer_to_a_read_may_lie_unread_in_a_crowd() {
        let answering = Progress { requests: 1, received: 1, write_waits: true, ..Progress::default() };
        assert_eq!(
            [true, false].map(|is_crowded| seconds_endured(is_crowded, answering, |_| {})),
            [Some(1), Some(120)]
        );
        let answering = Progress { may_lie_unread: true, ..answering };
        assert_eq!(seconds_endured(true, answering, |_| {}), Some(120));
        assert_eq!(seconds_endured(true, answering, |progress| progress.written_bytes += 1), None);
    }
}
