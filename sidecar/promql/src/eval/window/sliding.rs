//! Sums and extremes of windows that overlap, in time that follows the samples and not the windows.
//!
//! A window is cut in two at a pivot. For each sample before the pivot, the result from it up to the pivot is kept. The
//! result after the pivot grows as samples enter. Once the window's start passes the pivot, its end becomes the next.

use crate::eval::samples::Stretch;
use crate::eval::steps::{Reach, Slider, Steps};
use crate::statistics::{Sum, max_of_numbers, min_of_numbers};
use crate::syntax::WindowFunction;

/// Whether windows overlap so much that this way is the quicker one.
pub(super) fn pays(ends: Steps, range_ms: i64) -> bool {
    ends.count > 3 && range_ms / 3 > ends.step_ms
}

/// Whether no sum of these can overflow. If one can, its result depends on the order of its terms.
pub(super) fn can_sum(values: &[f64]) -> bool {
    !values.iter().fold(false, |any, value| any | (value.abs() > 1e290))
}

/// Writes the result of each window of floats to `out`, and returns how many samples the windows hold.
pub(super) fn of_all_windows(
    function: WindowFunction,
    floats: Stretch<'_, f64>,
    ends: Steps,
    range_ms: i64,
    out: &mut [f64],
) -> usize {
    let windows = Windows { floats, ends, range_ms };
    let has_nan = floats.values.iter().fold(false, |any, value| any | value.is_nan());
    match function {
        WindowFunction::MaxOverTime if has_nan => windows.slide(f64::NAN, max_of_numbers, |max, _| max, out),
        WindowFunction::MinOverTime if has_nan => windows.slide(f64::NAN, min_of_numbers, |min, _| min, out),
        // Without NaN, each of these is one instruction.
        WindowFunction::MaxOverTime => {
            windows.slide(f64::NEG_INFINITY, |a, b| if b > a { b } else { a }, |max, _| max, out)
        }
        WindowFunction::MinOverTime => {
            windows.slide(f64::INFINITY, |a, b| if b < a { b } else { a }, |min, _| min, out)
        }
        _ => {
            let is_mean = function == WindowFunction::AvgOverTime;
            windows.slide(
                Sum::default(),
                Sum::plus,
                |sum, count| sum.divided_by(if is_mean { count as f64 } else { 1.0 }),
                out,
            )
        }
    }
}

struct Windows<'s> {
    floats: Stretch<'s, f64>,
    ends: Steps,
    range_ms: i64,
}

impl Windows<'_> {
    /// `join` is associative, takes the earlier operand first, and gives the other where one is `nothing`.
    fn slide<T: Copy + From<f64>>(
        &self,
        nothing: T,
        join: impl Fn(T, T) -> T,
        finish: impl Fn(T, usize) -> f64,
        out: &mut [f64],
    ) -> usize {
        let Stretch { times_ms, values, .. } = self.floats;
        let (mut slider, reach, mut seen) = (Slider::default(), Reach { back_ms: self.range_ms, ahead_ms: 0 }, 0);
        // The first is for the sample just before the pivot.
        let (mut to_pivot, mut pivot) = (Vec::new(), 0);
        let (mut from_pivot, mut entered) = (nothing, 0);
        for (out, end_ms) in out.iter_mut().zip(self.ends.times()) {
            let window = slider.advance(times_ms, end_ms, reach);
            seen += window.len();
            if window.is_empty() {
                continue;
            }
            if window.start >= pivot {
                let mut later = nothing;
                to_pivot.clear();
                to_pivot.extend(values[window.clone()].iter().rev().map(|&value| {
                    later = join(value.into(), later);
                    later
                }));
                (pivot, from_pivot, entered) = (window.end, nothing, window.end);
            }
            from_pivot =
                values[entered..window.end].iter().fold(from_pivot, |earlier, &value| join(earlier, value.into()));
            entered = window.end;
            *out = finish(join(to_pivot[pivot - 1 - window.start], from_pivot), window.len());
        }
        seen
    }
}
