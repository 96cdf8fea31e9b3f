//! Durations such as `1h30m`.

use super::Quoted;
use std::fmt;

const DAY_MS: u64 = 86_400_000;

/// The units in the order in which they must be written, with their milliseconds.
const UNITS: [(&str, u64); 7] =
    [("y", 365 * DAY_MS), ("w", 7 * DAY_MS), ("d", DAY_MS), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Prometheus keeps a duration as signed nanoseconds in 64 bits, which reach about 292 years.
const MAX_MS: u64 = i64::MAX as u64 / 1_000_000;
pub(super) const MAX_SECONDS: f64 = i64::MAX as f64 / 1e9;
pub(super) const OUT_OF_RANGE: &str = "duration out of range";

/// Text that is no duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidDuration(String);

/// Parses `0`, or whole numbers with falling units out of `y`, `w`, `d`, `h`, `m`, `s` and `ms`.
pub fn parse_duration(text: &str) -> Result<std::time::Duration, InvalidDuration> {
    let invalid = || InvalidDuration(format!("not a valid duration string: {}", Quoted(text)));
    let mut rest = match text {
        "" => return Err(InvalidDuration("empty duration string".to_owned())),
        "0" => "",
        _ => text,
    };
    let (mut total_ms, mut smaller_units) = (0_u64, UNITS.iter());
    while !rest.is_empty() {
        let (digits, unit);
        (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        (unit, rest) = rest.split_at(rest.bytes().take_while(|byte| !byte.is_ascii_digit()).count());
        let count: u64 = digits.parse().map_err(|_| invalid())?;
        if !unit.is_empty() && UNITS.iter().all(|(name, _)| *name != unit) {
            return Err(InvalidDuration(format!("unknown unit {} in duration {}", Quoted(unit), Quoted(text))));
        }
        let (_, unit_ms) = smaller_units.find(|(name, _)| *name == unit).ok_or_else(invalid)?;
        total_ms = total_ms.saturating_add(count.saturating_mul(*unit_ms));
        if total_ms > MAX_MS {
            return Err(InvalidDuration(OUT_OF_RANGE.to_owned()));
        }
    }
    Ok(std::time::Duration::from_millis(total_ms))
}

/// Displays milliseconds with units. Years and weeks are used only where they leave nothing over.
pub(super) fn with_units(total_ms: i64) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_str(match total_ms {
            ..0 => "-",
            0 => "0s",
            1.. => "",
        })?;
        let mut left_ms = total_ms.unsigned_abs();
        for (name, unit_ms) in UNITS {
            if left_ms >= unit_ms && (unit_ms <= DAY_MS || left_ms.is_multiple_of(unit_ms)) {
                write!(f, "{}{name}", left_ms / unit_ms)?;
                left_ms %= unit_ms;
            }
        }
        Ok(())
    })
}
