//! Waiting for a cluster to get somewhere.

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant, SystemTime},
};

/// How long to wait where the product promises no time. It is long, since the machine may be busy.
const PATIENCE: Duration = Duration::from_mins(3);

/// Retries `attempt` until it succeeds, and fails the test with its last error after `limit`.
#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        let last_chance = started.elapsed() >= limit;
        match attempt() {
            Ok(value) => return value,
            Err(error) if last_chance => panic!("waited {limit:?} for {what}: {error}"),
            Err(_) => thread::sleep(Duration::from_millis(700).min(limit.saturating_sub(started.elapsed()))),
        }
    }
}

/// [`within`] the usual `PATIENCE`.
#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<T, String>) -> T {
    within(PATIENCE, what, attempt)
}

/// An `assert_eq!` that can be retried.
pub fn expect_eq<A: PartialEq<B> + Debug, B: Debug>(found: A, wanted: B) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("found {found:?}, wanted {wanted:?}")) }
}

/// The time since 1970.
pub fn now_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_secs_f64()
}
