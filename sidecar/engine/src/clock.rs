//! The wall clock and the running time, as a parameter.

use parking_lot::Mutex;
use std::fmt::Debug;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The most running time that passes between two readings. A store reads it every second, so a longer gap is a process
/// that was frozen or a monotonic clock that was moved, and nobody could have looked at the store meanwhile.
const MAX_RUNNING_STEP: Duration = Duration::from_secs(30);

/// Tells the time for retention, flushing and the check on samples from the future.
pub trait Clock: Debug + Send + Sync {
    /// Milliseconds since the Unix epoch. It may jump forwards and backwards.
    fn now_ms(&self) -> i64;

    /// Milliseconds for which the process has run, from any origin. It never falls, and no jump of a clock adds to it.
    fn running_ms(&self) -> i64;
}

/// The operating system's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn running_ms(&self) -> i64 {
        static STOPWATCH: Mutex<Stopwatch> = Mutex::new(Stopwatch { last: None, total: Duration::ZERO });
        let mut stopwatch = STOPWATCH.lock();
        stopwatch.read(Instant::now()).as_millis() as i64
    }
}

/// Adds up the steps of a monotonic clock.
#[derive(Default)]
struct Stopwatch {
    last: Option<Instant>,
    total: Duration,
}

impl Stopwatch {
    fn read(&mut self, now: Instant) -> Duration {
        let last = self.last.replace(now).unwrap_or(now);
        self.total += now.saturating_duration_since(last).min(MAX_RUNNING_STEP);
        self.total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_monotonic_clock_that_is_moved_adds_little_running_time() {
        let (mut stopwatch, start, year) = (Stopwatch::default(), Instant::now(), 365 * 86_400);
        let readings = [0, 2, year, year + 3, 6, 7].map(|seconds| stopwatch.read(start + Duration::from_secs(seconds)));
        assert_eq!(readings.map(|total| total.as_secs()), [0, 2, 32, 35, 35, 36]);
    }
}
