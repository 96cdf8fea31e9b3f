//! The log on standard error.

use clap::ValueEnum;
use parking_lot::Mutex;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};
use tracing::level_filters::LevelFilter;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Installs the process's logger.
pub(crate) fn start(format: LogFormat, level: LevelFilter) {
    // Reporting a failed write on standard error would panic, and a closed log pipe must not end the store.
    let logger = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => {
            logger.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init()
        }
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}

/// Limits one kind of message that clients can cause, so that they cannot flood the log.
#[derive(Default)]
pub(crate) struct Throttle(Mutex<ThrottleState>);

#[derive(Default)]
struct ThrottleState {
    opened: Option<Instant>,
    logged: u32,
    suppressed: u64,
}

impl Throttle {
    const PERIOD: Duration = Duration::from_secs(60);
    const MESSAGES_PER_PERIOD: u32 = 10;

    /// If a message may be logged now, the number that were suppressed since the last one.
    pub(crate) fn admit(&self) -> Option<u64> {
        self.admit_at(Instant::now())
    }

    fn admit_at(&self, now: Instant) -> Option<u64> {
        let mut state = self.0.lock();
        if state.opened.is_none_or(|opened| now.duration_since(opened) >= Self::PERIOD) {
            state.opened = Some(now);
            state.logged = 0;
        }
        if state.logged == Self::MESSAGES_PER_PERIOD {
            state.suppressed += 1;
            return None;
        }
        state.logged += 1;
        Some(std::mem::take(&mut state.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted_in_the_next_message() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let admitted: Vec<u64> = (0..1000).filter_map(|_| throttle.admit_at(start)).collect();
        assert_eq!(admitted, [0; 10]);
        assert_eq!(throttle.admit_at(start + Throttle::PERIOD), Some(990));
        assert_eq!(throttle.admit_at(start + Throttle::PERIOD), Some(0));
    }
}
