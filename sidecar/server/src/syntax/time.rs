//! Times in RFC 3339 or in Unix seconds.

use super::SyntaxError;
use tenantstore_chunks::TimeRange;

/// What Go clients send for "no bound". Their years do not fit RFC 3339.
const EARLIEST: &str = "-292273086-05-16T16:47:06Z";
const LATEST: &str = "292277025-08-18T07:12:54.999999999Z";

/// Milliseconds since the Unix epoch. As in Prometheus, seconds are rounded and RFC 3339 is rounded down.
pub(crate) fn parse_time_ms(text: &str) -> Result<i64, SyntaxError> {
    if let Some(seconds) = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite()) {
        return Ok((seconds as i64).saturating_mul(1000).saturating_add((seconds.fract() * 1000.0).round() as i64));
    }
    match (text, text.parse::<jiff::Timestamp>()) {
        (EARLIEST, _) => Ok(i64::MIN),
        (LATEST, _) => Ok(i64::MAX),
        (_, Ok(time)) => Ok(time.as_nanosecond().div_euclid(1_000_000) as i64),
        (_, Err(_)) => {
            Err(SyntaxError(format!("{text:?} is not a time; use Unix seconds or a form like 2026-01-31T12:00:00Z")))
        }
    }
}

/// The range between two optional bounds. It is empty if they are in the wrong order.
pub(crate) fn time_range(start_ms: Option<i64>, end_ms: Option<i64>) -> TimeRange {
    TimeRange { min_ms: start_ms.unwrap_or(i64::MIN), max_ms: end_ms.unwrap_or(i64::MAX) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_milliseconds() {
        for (text, time_ms) in [
            ("1600096945.479", 1_600_096_945_479),
            ("1600096945.4796", 1_600_096_945_480),
            ("-1.5", -1500),
            ("1e3", 1_000_000),
            ("1e300", i64::MAX),
            ("2020-09-14T15:22:25.4799Z", 1_600_096_945_479),
            ("2020-09-14T17:22:25+02:00", 1_600_096_945_000),
            ("1969-12-31T23:59:59.9995Z", -1),
            ("0001-01-01T00:00:00Z", -62_135_596_800_000),
            (EARLIEST, i64::MIN),
            (LATEST, i64::MAX),
        ] {
            assert_eq!(parse_time_ms(text).unwrap(), time_ms, "{text}");
        }
    }

    #[test]
    fn a_time_that_would_need_a_guess_is_refused() {
        for text in ["NaN", "inf", "now", "2020-09-14", "2020-09-14T15:22:25", "1,5"] {
            assert!(parse_time_ms(text).is_err(), "{text}");
        }
    }
}
