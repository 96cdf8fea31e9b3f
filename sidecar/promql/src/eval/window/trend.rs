//! Where the floats of a window are heading.

use crate::error::{Error, Result};
use crate::eval::samples::Stretch;
use crate::eval::steps::seconds;
use crate::statistics::Sum;

/// A straight line over seconds.
pub(super) struct Line {
    pub(super) slope: f64,
    intercept: f64,
}

impl Line {
    pub(super) fn at(&self, seconds: f64) -> f64 {
        self.slope * seconds + self.intercept
    }
}

/// The line of least squares through two or more floats, with its zero at `origin_ms`.
pub(super) fn line(floats: Stretch<'_, f64>, origin_ms: i64) -> Option<Line> {
    let (&first, rest) = floats.values.split_first().filter(|split| !split.1.is_empty())?;
    if first.is_finite() && rest.iter().all(|&value| value == first) {
        return Some(Line { slope: 0.0, intercept: first });
    }
    let mut sums = [Sum::default(); 4];
    for (&time_ms, &y) in floats.times_ms.iter().zip(floats.values) {
        let x = seconds(time_ms.saturating_sub(origin_ms));
        sums.iter_mut().zip([x, y, x * y, x * x]).for_each(|(sum, term)| sum.add(term));
    }
    let ([x, y, xy, xx], count) = (sums.map(Sum::value), floats.len() as f64);
    let slope = (xy - x * y / count) / (xx - x * x / count);
    Some(Line { slope, intercept: y / count - slope * x / count })
}

pub(super) fn check_factors(smoothing: f64, trend: f64) -> Result<()> {
    let factors = [("smoothing", "sf", smoothing), ("trend", "tf", trend)];
    factors.into_iter().find(|factor| factor.2 <= 0.0 || factor.2 >= 1.0).map_or(Ok(()), |(name, short, value)| {
        Err(Error::execution(format_args!("invalid {name} factor. Expected: 0 < {short} < 1, got: {value:.6}")))
    })
}

/// The last level of Holt's linear method, for two or more floats.
pub(super) fn smoothed(values: &[f64], smoothing: f64, trend_factor: f64) -> Option<f64> {
    let (mut level, mut trend) = (values[0], values.get(1)? - values[0]);
    for &value in &values[1..] {
        let next = smoothing * value + (1.0 - smoothing) * (level + trend);
        (level, trend) = (next, trend_factor * (next - level) + (1.0 - trend_factor) * trend);
    }
    Some(level)
}
