//! Numbers as Prometheus prints them.

use std::fmt;
use std::ops::Range;

/// Displays the shortest digits that read back as the same number.
pub struct Float {
    value: f64,
    /// The magnitudes that are written without an exponent.
    plain: Range<f64>,
}

impl Float {
    /// As in the HTTP API.
    pub fn json(value: f64) -> Self {
        Self { value, plain: 1e-6..1e21 }
    }

    /// Never with an exponent, as in a printed expression.
    pub fn plain(value: f64) -> Self {
        Self { value, plain: 0.0..f64::INFINITY }
    }

    /// As in `promtool tsdb dump`, and in messages.
    pub fn compact(value: f64) -> Self {
        Self { value, plain: 1e-4..1e6 }
    }
}

impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value;
        if value.is_infinite() {
            return f.write_str(if value > 0.0 { "+Inf" } else { "-Inf" });
        }
        if value.is_nan() || value == 0.0 || self.plain.contains(&value.abs()) {
            return write!(f, "{value}");
        }
        let text = format!("{value:e}");
        let (digits, exponent) = text.split_once('e').ok_or(fmt::Error)?;
        write!(f, "{digits}e{:+03}", exponent.parse::<i32>().map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_turns_to_an_exponent_where_prometheus_does() {
        for (value, json, compact) in [
            (6.0, "6", "6"),
            (-0.0, "-0", "-0"),
            (1_234_567.0, "1234567", "1.234567e+06"),
            (0.00001, "0.00001", "1e-05"),
            (-2.5e-7, "-2.5e-07", "-2.5e-07"),
            (1e210, "1e+210", "1e+210"),
            (f64::NAN, "NaN", "NaN"),
            (f64::NEG_INFINITY, "-Inf", "-Inf"),
        ] {
            assert_eq!([Float::json(value).to_string(), Float::compact(value).to_string()], [json, compact]);
        }
    }
}
