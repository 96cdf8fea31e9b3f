//! Durations in seconds or with units, and the steps of a range query.

use super::SyntaxError;
use std::time::Duration;
use tenantstore_promql::Timing;

/// The most steps after the first.
const MAX_STEPS: u64 = 11_000;

/// Reads seconds, or a form like `1m30s`. Prometheus has no use for a negative duration, and treats it like none.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, SyntaxError> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Some(seconds * 1e9)
            .filter(|nanoseconds| nanoseconds.abs() <= i64::MAX as f64)
            .map(|nanoseconds| Duration::from_nanos(nanoseconds as u64)),
        Err(_) => tenantstore_promql::syntax::parse_duration(text).ok(),
    };
    duration.ok_or_else(|| {
        SyntaxError(format!("cannot parse {text:?} to a valid duration; use seconds or a form like 1m30s"))
    })
}

/// The times of a range query, whose end is not before its start. A step's fraction of a millisecond is dropped.
pub(crate) fn steps(start_ms: i64, end_ms: i64, step: Duration) -> Result<Timing, SyntaxError> {
    let step_ms = i64::try_from(step.as_millis()).unwrap_or(i64::MAX);
    let problem = match end_ms.abs_diff(start_ms).checked_div(step_ms.unsigned_abs()) {
        Some(..=MAX_STEPS) => return Ok(Timing::Range { start_ms, end_ms, step_ms }),
        Some(_) => "exceeded maximum resolution of 11,000 points per timeseries. Use a longer step or a shorter range",
        None => "zero or negative query resolution step widths are not accepted. Use at least 1ms",
    };
    Err(SyntaxError(problem.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_seconds_or_has_units() {
        for (text, ms) in [("15", 15_000), ("0.25", 250), ("1e3", 1_000_000), ("1m30s", 90_000), ("-5", 0)] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_millis(ms), "{text}");
        }
        for text in ["", "NaN", "Inf", "1e10", "1.5m", "30s1m", "-5m", "300y"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
