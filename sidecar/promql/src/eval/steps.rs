//! The times at which a part of an expression is evaluated.

use std::ops::Range;
use tenantstore_chunks::TimeRange;

/// Evenly spaced times. Arithmetic on them saturates, since a client chooses them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Steps {
    pub(crate) start_ms: i64,
    /// It is 0 where `@` pins all steps to one time.
    pub(crate) step_ms: i64,
    pub(crate) count: usize,
}

impl Steps {
    /// From `start_ms` up to `end_ms`. `step_ms` is positive.
    pub(crate) fn between(start_ms: i64, end_ms: i64, step_ms: i64) -> Self {
        let gaps = usize::try_from(end_ms.abs_diff(start_ms) / step_ms.unsigned_abs()).unwrap_or(usize::MAX);
        Self { start_ms, step_ms, count: if end_ms < start_ms { 0 } else { gaps.saturating_add(1) } }
    }

    #[inline]
    pub(crate) fn time_ms(self, step: usize) -> i64 {
        let time_ms = i128::from(self.start_ms) + i128::from(self.step_ms) * step as i128;
        i64::try_from(time_ms).unwrap_or(i64::MAX)
    }

    /// The time of each step.
    #[inline]
    pub(crate) fn times(self) -> impl Iterator<Item = i64> {
        let mut next_ms = self.start_ms;
        (0..self.count).map(move |_| {
            let time_ms = next_ms;
            next_ms = next_ms.saturating_add(self.step_ms);
            time_ms
        })
    }

    pub(crate) fn last_ms(self) -> i64 {
        self.time_ms(self.count.saturating_sub(1))
    }

    pub(crate) fn part(self, steps: Range<usize>) -> Self {
        Self { start_ms: self.time_ms(steps.start), count: steps.len(), ..self }
    }

    /// The steps of a subquery with a window of `range_ms` before each of these. They are multiples of `step_ms`.
    pub(crate) fn of_subquery(self, range_ms: i64, step_ms: i64) -> Self {
        let before_ms = self.start_ms.saturating_sub(range_ms);
        let start_ms = before_ms.saturating_add(step_ms - before_ms.rem_euclid(step_ms));
        Self::between(start_ms, self.last_ms(), step_ms)
    }

    /// All times that some step sees.
    pub(crate) fn covered(self, reach: Reach) -> TimeRange {
        let min_ms = self.start_ms.saturating_sub(reach.back_ms).saturating_add(1);
        TimeRange::new(min_ms, self.last_ms().saturating_add(reach.ahead_ms))
    }
}

/// How far a step sees. The earlier edge is not included.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reach {
    pub(crate) back_ms: i64,
    pub(crate) ahead_ms: i64,
}

/// Milliseconds as the seconds that PromQL computes with.
#[inline]
pub(crate) fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}

/// Counts the samples up to each of a rising run of times.
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    passed: usize,
    /// How many samples the last move passed. Scrapes and steps are both regular, so the next mostly passes as many.
    stride: usize,
}

impl Cursor {
    /// How many of `times_ms` are no later than `time_ms`, which is not before that of the last call.
    #[inline]
    pub(crate) fn advance(&mut self, times_ms: &[i64], time_ms: i64) -> usize {
        let guess = self.passed + self.stride;
        match times_ms.get(guess.wrapping_sub(1)..guess + 1) {
            Some(&[before_ms, after_ms]) if before_ms <= time_ms && time_ms < after_ms => self.passed = guess,
            _ => self.search(times_ms, time_ms),
        }
        self.passed
    }

    fn search(&mut self, times_ms: &[i64], time_ms: i64) {
        let rest = &times_ms[self.passed..];
        let mut reach = self.stride + 2;
        while rest.get(reach).is_some_and(|&own_ms| own_ms <= time_ms) {
            reach *= 2;
        }
        self.stride = rest[..reach.min(rest.len())].partition_point(|&own_ms| own_ms <= time_ms);
        self.passed += self.stride;
    }
}

/// Finds the samples that each of a rising run of steps sees.
#[derive(Debug, Default)]
pub(crate) struct Slider {
    start: Cursor,
    end: Cursor,
}

impl Slider {
    /// Their positions in `times_ms`.
    #[inline]
    pub(crate) fn advance(&mut self, times_ms: &[i64], time_ms: i64, reach: Reach) -> Range<usize> {
        let start = self.start.advance(times_ms, time_ms.saturating_sub(reach.back_ms));
        start..self.end.advance(times_ms, time_ms.saturating_add(reach.ahead_ms))
    }
}
