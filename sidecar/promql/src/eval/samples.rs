//! The samples of one series at their own times, as they are stored.

use super::row::{Sample, SharedHistogram, is_present};
use super::steps::{Reach, Slider, Steps};
use std::ops::Range;
use std::sync::Arc;
use tenantstore_chunks::Columns;

/// Samples of one type, in time order.
#[derive(Debug)]
pub(crate) struct Track<T> {
    pub(crate) times_ms: Vec<i64>,
    pub(crate) values: Vec<T>,
    /// With 0 for none. It is empty if no sample has one.
    pub(crate) starts_ms: Vec<i64>,
}

impl<T> Default for Track<T> {
    fn default() -> Self {
        Self { times_ms: Vec::new(), values: Vec::new(), starts_ms: Vec::new() }
    }
}

impl<T> Track<T> {
    fn clear(&mut self) {
        self.times_ms.clear();
        self.values.clear();
        self.starts_ms.clear();
    }

    #[inline]
    fn push(&mut self, time_ms: i64, start_ms: i64, value: T) {
        if start_ms != 0 || !self.starts_ms.is_empty() {
            self.starts_ms.resize(self.times_ms.len(), 0);
            self.starts_ms.push(start_ms);
        }
        self.times_ms.push(time_ms);
        self.values.push(value);
    }

    fn retain(&mut self, keeps: impl Fn(&T) -> bool) {
        // Without a branch for each value, the usual case of nothing to remove is vectorised.
        if self.values.iter().fold(true, |all, value| all & keeps(value)) {
            return;
        }
        for column in [&mut self.times_ms, &mut self.starts_ms] {
            let mut values = self.values.iter();
            column.retain(|_| values.next().is_some_and(&keeps));
        }
        self.values.retain(keeps);
    }

    #[inline]
    pub(crate) fn view(&self) -> Stretch<'_, T> {
        Stretch { times_ms: &self.times_ms, values: &self.values, starts_ms: &self.starts_ms }
    }
}

/// Neighbouring samples of a [`Track`].
#[derive(Debug)]
pub(crate) struct Stretch<'s, T> {
    pub(crate) times_ms: &'s [i64],
    pub(crate) values: &'s [T],
    starts_ms: &'s [i64],
}

impl<T> Clone for Stretch<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Stretch<'_, T> {}

impl<T> Stretch<'_, T> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.times_ms.len()
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.times_ms.is_empty()
    }

    pub(crate) fn has_starts(self) -> bool {
        !self.starts_ms.is_empty()
    }

    #[inline]
    pub(crate) fn part(self, positions: Range<usize>) -> Self {
        let starts_ms = self.starts_ms.get(positions.clone()).unwrap_or_default();
        Self { times_ms: &self.times_ms[positions.clone()], values: &self.values[positions], starts_ms }
    }

    /// How many samples are no later than `time_ms`.
    pub(crate) fn count_until(self, time_ms: i64) -> usize {
        self.times_ms.partition_point(|&own_ms| own_ms <= time_ms)
    }

    #[inline]
    pub(crate) fn stamp(self, position: usize) -> Stamp {
        Stamp { time_ms: self.times_ms[position], start_ms: self.starts_ms.get(position).copied().unwrap_or(0) }
    }
}

/// When a sample was taken, and when its counter began to count.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) time_ms: i64,
    /// 0 if it is not known.
    pub(crate) start_ms: i64,
}

impl Stamp {
    /// Whether the start timestamp shows that the counter has started again since `earlier`.
    #[inline]
    pub(crate) fn restarts_after(self, earlier: Self) -> bool {
        let is_known = |stamp: Self| stamp.start_ms != 0 && stamp.start_ms < stamp.time_ms;
        // A sender that knows no start gives its first sample's time, so that time marks a reset only after a known one.
        is_known(self) && (self.start_ms > earlier.time_ms || (self.start_ms == earlier.time_ms && is_known(earlier)))
    }

    /// Whether it claims a new start from before `earlier` was taken.
    #[inline]
    pub(crate) fn overlaps(self, earlier: Self) -> bool {
        self.start_ms != 0 && self.start_ms < earlier.time_ms && self.start_ms != earlier.start_ms
    }
}

/// A sample of either type.
#[derive(Debug, Clone)]
pub(crate) struct Reading {
    pub(crate) stamp: Stamp,
    pub(crate) sample: Sample,
}

impl Reading {
    pub(crate) fn time_ms(&self) -> i64 {
        self.stamp.time_ms
    }

    pub(crate) fn is_stale(&self) -> bool {
        match &self.sample {
            Sample::Float(value) => !is_present(*value),
            Sample::Histogram(histogram) => histogram.is_stale(),
        }
    }
}

/// The samples of a series in some range of time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SampleView<'s> {
    pub(crate) floats: Stretch<'s, f64>,
    pub(crate) histograms: Stretch<'s, SharedHistogram>,
}

impl SampleView<'_> {
    /// The samples up to `time_ms`, and those after.
    pub(crate) fn split_after(self, time_ms: i64) -> (Self, Self) {
        let Self { floats, histograms } = self;
        let (float, histogram) = (floats.count_until(time_ms), histograms.count_until(time_ms));
        let until = Self { floats: floats.part(0..float), histograms: histograms.part(0..histogram) };
        (
            until,
            Self { floats: floats.part(float..floats.len()), histograms: histograms.part(histogram..histograms.len()) },
        )
    }

    /// The time of each step, and the samples that it sees.
    #[inline]
    pub(crate) fn windows(self, steps: Steps, reach: Reach) -> impl Iterator<Item = (i64, Self)> {
        let (mut floats, mut histograms) = (Slider::default(), Slider::default());
        steps.times().map(move |time_ms| {
            let floats = self.floats.part(floats.advance(self.floats.times_ms, time_ms, reach));
            if self.histograms.is_empty() {
                return (time_ms, Self { floats, ..self });
            }
            (
                time_ms,
                Self {
                    floats,
                    histograms: self.histograms.part(histograms.advance(self.histograms.times_ms, time_ms, reach)),
                },
            )
        })
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.floats.len() + self.histograms.len()
    }

    #[inline]
    pub(crate) fn has_both_types(self) -> bool {
        !self.floats.is_empty() && !self.histograms.is_empty()
    }

    #[inline]
    fn float(self, position: usize) -> Reading {
        Reading { stamp: self.floats.stamp(position), sample: Sample::Float(self.floats.values[position]) }
    }

    fn histogram(self, position: usize) -> Reading {
        let sample = Sample::Histogram(self.histograms.values[position].clone());
        Reading { stamp: self.histograms.stamp(position), sample }
    }

    /// All samples, in time order.
    #[inline]
    pub(crate) fn readings(self) -> impl Iterator<Item = Reading> {
        let (mut floats, mut histograms) = (0..self.floats.len(), 0..self.histograms.len());
        std::iter::from_fn(move || {
            match (self.floats.times_ms.get(floats.start), self.histograms.times_ms.get(histograms.start)) {
                (Some(float_ms), histogram_ms) if histogram_ms.is_none_or(|time_ms| float_ms < time_ms) => {
                    floats.next().map(|position| self.float(position))
                }
                _ => histograms.next().map(|position| self.histogram(position)),
            }
        })
    }

    /// All samples, from the last to the first.
    #[inline]
    pub(crate) fn readings_backwards(self) -> impl Iterator<Item = Reading> {
        let (mut floats, mut histograms) = (0..self.floats.len(), 0..self.histograms.len());
        std::iter::from_fn(move || {
            if self.floats.times_ms[..floats.end].last() > self.histograms.times_ms[..histograms.end].last() {
                floats.next_back().map(|position| self.float(position))
            } else {
                histograms.next_back().map(|position| self.histogram(position))
            }
        })
    }
}

/// Owns the samples of a [`SampleView`].
#[derive(Debug, Default)]
pub(crate) struct Samples {
    pub(crate) floats: Track<f64>,
    pub(crate) histograms: Track<SharedHistogram>,
}

impl Samples {
    /// A time and a value, and as much again for a start timestamp or for what a function keeps of a window.
    pub(crate) const BYTES_PER_SAMPLE: usize = 32;

    pub(crate) fn clear(&mut self) {
        self.floats.clear();
        self.histograms.clear();
    }

    /// Adds a sample that is later than all others.
    #[inline]
    pub(crate) fn push(&mut self, Reading { stamp: Stamp { time_ms, start_ms }, sample }: Reading) {
        match sample {
            Sample::Float(value) => self.floats.push(time_ms, start_ms, value),
            Sample::Histogram(histogram) => self.histograms.push(time_ms, start_ms, histogram),
        }
    }

    /// Replaces the samples by those of `columns`, which gets the old buffers.
    pub(crate) fn take_from(&mut self, columns: &mut Columns) {
        self.clear();
        std::mem::swap(&mut self.floats.times_ms, &mut columns.times_ms);
        std::mem::swap(&mut self.floats.values, &mut columns.values);
        std::mem::swap(&mut self.floats.starts_ms, &mut columns.start_times_ms);
        std::mem::swap(&mut self.histograms.times_ms, &mut columns.histogram_times_ms);
        std::mem::swap(&mut self.histograms.starts_ms, &mut columns.histogram_start_times_ms);
        self.histograms.values.extend(columns.histograms.drain(..).map(|stored| Arc::new((&stored).into())));
    }

    pub(crate) fn drop_stale_markers(&mut self) {
        self.floats.retain(|&value| is_present(value));
        self.histograms.retain(|histogram| !histogram.is_stale());
    }

    pub(crate) fn drop_starts(&mut self) {
        self.floats.starts_ms.clear();
        self.histograms.starts_ms.clear();
    }

    /// About what the samples take.
    pub(crate) fn bytes(&self) -> usize {
        let histograms: usize = self.histograms.values.iter().map(|histogram| histogram.bytes()).sum();
        Self::BYTES_PER_SAMPLE * (self.floats.values.capacity() + self.histograms.values.capacity()) + histograms
    }

    #[inline]
    pub(crate) fn view(&self) -> SampleView<'_> {
        SampleView { floats: self.floats.view(), histograms: self.histograms.view() }
    }
}
