//! Times in RFC 3339 or in Unix seconds.

use super::SyntaxError;
use jiff::Timestamp;
use jiff::civil::DateTime;
use tenantstore_chunks::TimeRange;

/// What Go clients send for "no bound". Their years do not fit RFC 3339.
const EARLIEST: &str = "-292273086-05-16T16:47:06Z";
const LATEST: &str = "292277025-08-18T07:12:54.999999999Z";

const UNIX_EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Milliseconds since the Unix epoch. As in Prometheus, seconds are rounded and RFC 3339 is rounded down.
pub fn parse_time_ms(text: &str) -> Result<i64, SyntaxError> {
    let time_ms = match text {
        EARLIEST => Some(i64::MIN),
        LATEST => Some(i64::MAX),
        _ => seconds(text).map(rounded_ms).or_else(|| rfc3339_ms(text)).or_else(|| iso8601_ms(text)),
    };
    time_ms.ok_or_else(|| {
        SyntaxError(format!("{text:?} is not a time; use Unix seconds or a form like 2026-01-31T12:00:00Z"))
    })
}

/// The wall clock, for a request that names no time.
pub(crate) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

fn rounded_ms(seconds: f64) -> i64 {
    (seconds as i64).saturating_mul(1000).saturating_add((seconds.fract() * 1000.0).round() as i64)
}

/// A number in Go's syntax, which has underscores between digits and a hexadecimal form, such as `0x1.8p4`.
fn seconds(text: &str) -> Option<f64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let Some((sign, hexadecimal)) = text.split_once("0x") else {
        return text.parse().ok().filter(|seconds: &f64| !seconds.is_nan());
    };
    let (mantissa, exponent) = hexadecimal.split_once('p').filter(|_| matches!(sign, "" | "+" | "-"))?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(i32::try_from(4 * fraction.len()).ok()?)?;
    let magnitude = digits as f64 * 2_f64.powi(exponent);
    Some(if sign == "-" { -magnitude } else { magnitude }).filter(|seconds| seconds.is_finite())
}

/// RFC 3339 as Go takes it. Unlike a [`Timestamp`], that reaches the end of the year 9999, and may have an hour of one
/// digit, a fraction of any length, and an offset with 60 minutes.
fn rfc3339_ms(text: &str) -> Option<i64> {
    let number = |digits: &str| digits.parse::<u8>().ok().filter(|_| digits.len() == 2).map(i64::from);
    let (local, offset_minutes) = match text.strip_suffix('Z') {
        Some(local) => (local, 0),
        None => {
            let (local, offset) = text.split_at(text.rfind(['+', '-'])?);
            let (hours, minutes) = offset[1..].split_once(':')?;
            let (hours, minutes) = (number(hours).filter(|&it| it <= 24)?, number(minutes).filter(|&it| it <= 60)?);
            (local, (hours * 60 + minutes) * if offset.starts_with('-') { -1 } else { 1 })
        }
    };
    let (whole, fraction) = local.split_once(['.', ',']).unwrap_or((local, "0"));
    // `strptime` would take a year of two digits for one of the first century.
    if whole.find('T') != Some(10) || fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction_ms: i64 = format!("{fraction:0<3.3}").parse().ok()?;
    let since_epoch = DateTime::strptime("%Y-%m-%dT%H:%M:%S", whole).ok()?.duration_since(UNIX_EPOCH);
    Some((since_epoch.as_secs() - offset_minutes * 60) * 1000 + fraction_ms)
}

/// The other forms that name an instant, such as `2026-01-31 12:00+01`.
fn iso8601_ms(text: &str) -> Option<i64> {
    text.parse::<Timestamp>().ok().map(|time| time.as_nanosecond().div_euclid(1_000_000) as i64)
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
            ("+Inf", i64::MAX),
            ("-infinity", i64::MIN),
            ("1_000", 1_000_000),
            ("-0x1.8p4", -24_000),
            ("9999-12-31T23:59:59Z", 253_402_300_799_000),
            ("1970-01-01T5:00:00,1234567891234Z", 18_000_123),
            ("1970-01-01T00:00:00.5-24:60", 90_000_500),
            ("1970-01-01 01:00+01", 0),
            (EARLIEST, i64::MIN),
            (LATEST, i64::MAX),
        ] {
            assert_eq!(parse_time_ms(text).unwrap(), time_ms, "{text}");
        }
    }

    #[test]
    fn a_time_that_would_need_a_guess_is_refused() {
        for text in ["NaN", "0x10", "20-09-14T15:22:25Z", "now", "2020-09-14", "2020-09-14T15:22:25", "1,5"] {
            assert!(parse_time_ms(text).is_err(), "{text}");
        }
    }
}
