//! Functions that make one number of one sample.

use crate::eval::row::ABSENT;
use crate::histogram::FloatHistogram;
use crate::statistics::{max_or_nan, min_or_nan};
use crate::syntax::{DateFunction, HistogramStatistic, MathFunction};
use std::f64::consts::PI;

pub(crate) fn math(function: MathFunction) -> fn(f64) -> f64 {
    use MathFunction::*;
    match function {
        Abs => |x| unmarked(x.abs()),
        Acos => f64::acos,
        // The standard library's inverse hyperbolic functions overflow early.
        Acosh => libm::acosh,
        Asin => f64::asin,
        Asinh => libm::asinh,
        Atan => f64::atan,
        Atanh => libm::atanh,
        Ceil => f64::ceil,
        Cos => f64::cos,
        Cosh => f64::cosh,
        Deg => |x| x * 180.0 / PI,
        Exp => f64::exp,
        Floor => f64::floor,
        Ln => f64::ln,
        Log10 => f64::log10,
        Log2 => f64::log2,
        Rad => |x| x * PI / 180.0,
        Sgn => |x| if x == 0.0 { x } else { x.signum() },
        Sin => f64::sin,
        Sinh => f64::sinh,
        Sqrt => f64::sqrt,
        Tan => f64::tan,
        Tanh => f64::tanh,
    }
}

/// A change of sign keeps a NaN's other bits, and must not turn it into the stale marker.
fn unmarked(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

pub(crate) fn negated(value: f64) -> f64 {
    unmarked(-value)
}

/// Halves go up.
pub(crate) fn round(value: f64, unit: f64) -> f64 {
    // The inverse of a unit such as 0.1 is exact, so the result has no stray digits.
    let per_unit = 1.0 / unit;
    (value * per_unit + 0.5).floor() / per_unit
}

pub(crate) fn clamp(value: f64, min: f64, max: f64) -> f64 {
    if max < min { ABSENT } else { max_or_nan(min, min_or_nan(max, value)) }
}

pub(crate) fn statistic(statistic: HistogramStatistic, histogram: &FloatHistogram) -> f64 {
    match statistic {
        HistogramStatistic::Avg => histogram.sum / histogram.count,
        HistogramStatistic::Count => histogram.count,
        HistogramStatistic::Stddev => histogram.variance().sqrt(),
        HistogramStatistic::Stdvar => histogram.variance(),
        HistogramStatistic::Sum => histogram.sum,
    }
}

/// A part of the date in UTC, at so many seconds after the Unix epoch.
pub(crate) fn date(function: DateFunction, seconds: f64) -> f64 {
    /// The calendar repeats after 400 years, weekdays included.
    const CYCLE_SECONDS: i128 = 146_097 * 24 * 3600;
    // In Prometheus, every float that is no 64-bit integer gives the date of 2^63.
    let seconds = if seconds.abs() < i64::MAX as f64 { seconds as i128 } else { 1 << 63 };
    let within =
        jiff::Timestamp::from_second(seconds.rem_euclid(CYCLE_SECONDS) as i64).expect("400 years are in range");
    let time = jiff::tz::Offset::UTC.to_datetime(within);
    match function {
        DateFunction::DayOfMonth => time.day().into(),
        DateFunction::DayOfWeek => time.weekday().to_sunday_zero_offset().into(),
        DateFunction::DayOfYear => time.day_of_year().into(),
        DateFunction::DaysInMonth => time.days_in_month().into(),
        DateFunction::Hour => time.hour().into(),
        DateFunction::Minute => time.minute().into(),
        DateFunction::Month => time.month().into(),
        DateFunction::Year => f64::from(time.year()) + 400.0 * seconds.div_euclid(CYCLE_SECONDS) as f64,
    }
}
