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
    /// How long the client has taken nothing.
    stall: Duration,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { seen: Progress::default(), seen_at: now, lag: Duration::ZERO, stall: Duration::ZERO }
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

        let (slowest, max_lag) =
            if is_crowded { (SLOWEST_IN_CROWD, MAX_LAG_IN_CROWD) } else { (SLOWEST, timeouts.request_lag) };
        let earned = Duration::from_secs_f64((progress.read_bytes - before.read_bytes) as f64 / slowest);
        self.lag = (self.lag + if awaits_request(before) { elapsed } else { Duration::ZERO }).saturating_sub(earned);
        let is_stalled = before.write_waits && progress.written_bytes == before.written_bytes;
        self.stall = if is_stalled { self.stall + elapsed } else { Duration::ZERO };

        if progress.write_waits {
            let left = timeouts.answer_stall.saturating_sub(self.stall);
            if left.is_zero() { Judgement::StoppedReading } else { Judgement::AskAgainAt(now + left) }
        } else if !awaits_request(progress) {
            Judgement::Fine
        } else if self.lag >= max_lag {
            Judgement::SendsTooSlowly
        } else {
            Judgement::AskAgainAt(now + CHECK_PERIOD)
        }
    }
}

/// hyper also reads while a handler works, to notice a client that leaves.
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
    fn the_time_that_the_store_takes_is_not_held_against_the_client() {
        let working = Progress { requests: 1, received: 1, read_waits: true, ..Progress::default() };
        let waiting_for_room = Progress { requests: 1, ..Progress::default() };
        assert_eq!([working, waiting_for_room].map(|progress| seconds_endured(true, progress, |_| {})), [None; 2]);
    }

    #[test]
    fn a_reader_must_take_something_every_two_minutes() {
        let answering = Progress { requests: 1, received: 1, write_waits: true, ..Progress::default() };
        assert_eq!(seconds_endured(true, answering, |_| {}), Some(120));
        assert_eq!(seconds_endured(true, answering, |progress| progress.written_bytes += 1), None);
    }
}
