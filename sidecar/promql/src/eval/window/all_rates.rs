//! `rate`, `increase` and `delta` at all steps, for floats without start timestamps.
//!
//! It finds the resets once, so a step costs the same however long its window is. The series of one target have the same
//! times, and share all the work that depends on those alone.

use super::rate::{Change, Placement};
use crate::eval::samples::Stretch;
use crate::eval::steps::{Reach, Slider, Steps};

/// A series is left to the general path if it could have to add up more resets than this.
const MAX_RESETS_ADDED: usize = 1 << 24;
/// What a [`Layout`] holds at most.
const MAX_STEPS: usize = 2048;
const MAX_SAMPLES: usize = 8192;

/// The windows of some steps, over the times that it was last given.
#[derive(Default)]
pub(crate) struct Layout {
    /// `None` if the times were too many to keep.
    key: Option<(Steps, i64, Change)>,
    times_ms: Vec<i64>,
    windows: Vec<Window>,
    /// The samples in all windows.
    seen: usize,
}

#[derive(Clone, Copy, Default)]
struct Window {
    /// The positions of its first and last sample. They are equal if it has fewer than two.
    first: usize,
    last: usize,
    /// What the change between them is multiplied by, unless that would take a counter back to below zero.
    factor: f64,
    /// That cannot happen to a counter whose first value is more than this many times its change.
    safe_ratio: f64,
}

impl Layout {
    /// The most that it takes once it has been used for so many steps and samples.
    pub(super) fn bytes_after(&self, steps: usize, samples: usize) -> usize {
        steps.min(MAX_STEPS).max(self.windows.capacity()) * size_of::<Window>()
            + samples.min(MAX_SAMPLES).max(self.times_ms.capacity()) * size_of::<i64>()
    }

    fn prepare(&mut self, times_ms: &[i64], key @ (ends, range_ms, change): (Steps, i64, Change)) {
        if self.key == Some(key) && self.times_ms == times_ms {
            return;
        }
        (self.key, self.seen) = ((times_ms.len() <= MAX_SAMPLES).then_some(key), 0);
        let kept_ms = if self.key.is_some() { times_ms } else { &[] };
        self.times_ms.clear();
        self.times_ms.reserve_exact(kept_ms.len());
        self.times_ms.extend_from_slice(kept_ms);

        let (mut slider, reach) = (Slider::default(), Reach { back_ms: range_ms, ahead_ms: 0 });
        let (mut known, mut factor, mut safe_ratio) = (Placement::default(), 0.0, 0.0);
        self.windows.clear();
        self.windows.reserve_exact(ends.count);
        self.windows.extend(ends.times().map(|end_ms| {
            let samples = slider.advance(times_ms, end_ms, reach);
            self.seen += samples.len();
            if samples.len() < 2 {
                return Window::default();
            }
            // Steps whose samples lie alike share their divisions.
            let placement = Placement::new(&times_ms[samples.clone()], end_ms.saturating_sub(range_ms), end_ms);
            if placement != known {
                let extent = placement.extent(change, range_ms);
                (known, factor, safe_ratio) = (placement, extent.factor(), 2.0 * extent.before / extent.sampled);
            }
            Window { first: samples.start, last: samples.end - 1, factor, safe_ratio }
        }));
    }

    /// Does what [`extrapolated`](super::rate::extrapolated) does at each step, and returns how many samples the windows hold.
    pub(super) fn fill(
        &mut self,
        Stretch { times_ms, values, .. }: Stretch<'_, f64>,
        ends: Steps,
        range_ms: i64,
        change: Change,
        out: &mut [f64],
    ) -> Option<usize> {
        let resets = if change.is_counter { peaks_before_resets(values) } else { Vec::new() };
        if resets.len().saturating_mul(ends.count) > MAX_RESETS_ADDED {
            return None;
        }
        let (mut resets, mut seen) = (&resets[..], 0);
        for (start, out) in (0..).step_by(MAX_STEPS).zip(out.chunks_mut(MAX_STEPS)) {
            let ends = ends.part(start..start + out.len());
            self.prepare(times_ms, (ends, range_ms, change));
            seen += self.seen;
            for (step, (out, window)) in out.iter_mut().zip(&self.windows).enumerate() {
                let Window { first, last, factor, safe_ratio } = *window;
                if first == last {
                    continue;
                }
                let mut increase = values[last] - values[first];
                if resets.first().is_some_and(|&peak| peak < last) {
                    resets = &resets[resets.iter().take_while(|&&peak| peak < first).count()..];
                    resets.iter().take_while(|&&peak| peak < last).for_each(|&peak| increase += values[peak]);
                }
                *out = if (values[first] > increase * safe_ratio) | (increase == 0.0) | !change.is_counter {
                    increase * factor
                } else {
                    let end_ms = ends.time_ms(step);
                    let placement = Placement::new(&times_ms[first..=last], end_ms.saturating_sub(range_ms), end_ms);
                    increase * placement.extent(change, range_ms).until_zero(values[first], increase).factor()
                };
            }
        }
        Some(seen)
    }
}

/// The positions of the values that a lower one follows.
fn peaks_before_resets(values: &[f64]) -> Vec<usize> {
    let pairs = values.iter().zip(values.get(1..).unwrap_or_default());
    // Without a branch for each value, the usual case of none is vectorised.
    if !pairs.clone().fold(false, |any, (earlier, later)| any | (later < earlier)) {
        return Vec::new();
    }
    pairs.enumerate().filter(|(_, (earlier, later))| later < earlier).map(|(position, _)| position).collect()
}
