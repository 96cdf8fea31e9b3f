//! The samples of one series at all steps.

use super::memory::Charge;
use crate::error::Result;
use crate::histogram::FloatHistogram;
use crate::labels::Labels;
use std::ops::Range;
use std::sync::Arc;
use tenantstore_chunks::STALE_NAN_BITS;

/// Stands for a step without a float. It is the stale marker, which no result contains and no arithmetic produces.
pub(crate) const ABSENT: f64 = f64::from_bits(STALE_NAN_BITS);

#[inline]
pub(crate) fn is_present(value: f64) -> bool {
    value.to_bits() != STALE_NAN_BITS
}

/// Steps and series share a histogram until one changes it.
pub(crate) type SharedHistogram = Arc<FloatHistogram>;

#[derive(Debug, Clone)]
pub(crate) enum Sample {
    Float(f64),
    Histogram(SharedHistogram),
}

impl From<f64> for Sample {
    #[inline]
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<FloatHistogram> for Sample {
    fn from(histogram: FloatHistogram) -> Self {
        Self::Histogram(Arc::new(histogram))
    }
}

/// At each step a float, a histogram or nothing.
#[derive(Debug, Default)]
pub(crate) struct Row {
    /// [`ABSENT`] where there is no float.
    pub(crate) floats: Vec<f64>,
    /// Empty until the row gets a histogram, so that work on floats pays nothing for them.
    histograms: Vec<Option<SharedHistogram>>,
    /// At least what the histograms take.
    histogram_bytes: usize,
}

impl Row {
    /// Makes it a row of `steps` steps with no samples.
    pub(crate) fn reset(&mut self, steps: usize) {
        self.floats.clear();
        self.floats.resize(steps, ABSENT);
        self.drop_histograms();
    }

    pub(crate) fn steps(&self) -> usize {
        self.floats.len()
    }

    /// Whether it may have a histogram.
    #[inline]
    pub(crate) fn is_mixed(&self) -> bool {
        !self.histograms.is_empty()
    }

    pub(crate) fn histogram_bytes(&self) -> usize {
        self.histogram_bytes
    }

    pub(crate) fn drop_histograms(&mut self) {
        (self.histograms, self.histogram_bytes) = (Vec::new(), 0);
    }

    #[inline]
    pub(crate) fn histogram(&self, step: usize) -> Option<&SharedHistogram> {
        self.histograms.get(step)?.as_ref()
    }

    /// Each histogram, after its step.
    pub(crate) fn histograms(&self) -> impl Iterator<Item = (usize, &SharedHistogram)> {
        self.histograms.iter().enumerate().filter_map(|(step, histogram)| Some((step, histogram.as_ref()?)))
    }

    /// Each float, after its step.
    #[inline]
    pub(crate) fn present_floats(&self) -> impl Iterator<Item = (usize, f64)> {
        self.floats.iter().copied().enumerate().filter(|&(_, value)| is_present(value))
    }

    #[inline]
    pub(crate) fn has(&self, step: usize) -> bool {
        is_present(self.floats[step]) || self.histogram(step).is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        !(0..self.steps()).any(|step| self.has(step))
    }

    #[inline]
    pub(crate) fn get(&self, step: usize) -> Option<Sample> {
        match self.floats[step] {
            value if is_present(value) => Some(Sample::Float(value)),
            _ => self.histogram(step).cloned().map(Sample::Histogram),
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, step: usize, sample: Option<Sample>) {
        let (value, histogram) = match sample {
            Some(Sample::Float(value)) => (value, None),
            Some(Sample::Histogram(histogram)) => (ABSENT, Some(histogram)),
            None => (ABSENT, None),
        };
        self.floats[step] = value;
        if let Some(histogram) = &histogram {
            if !self.is_mixed() {
                self.histograms.resize(self.steps(), None);
                self.histogram_bytes = size_of_val(&self.histograms[..]);
            }
            self.histogram_bytes += histogram.bytes();
        }
        if let Some(slot) = self.histograms.get_mut(step) {
            *slot = histogram;
        }
    }

    /// Replaces each float by what `map` makes of its step and value, which may be [`ABSENT`].
    #[inline]
    pub(crate) fn map_floats(&mut self, map: impl Fn(usize, f64) -> f64) {
        for (step, value) in self.floats.iter_mut().enumerate() {
            *value = if is_present(*value) { map(step, *value) } else { ABSENT };
        }
    }

    /// Replaces each sample by what `map` makes of its step and value.
    pub(crate) fn map_samples(&mut self, mut map: impl FnMut(usize, Sample) -> Option<Sample>) {
        self.histogram_bytes = size_of_val(&self.histograms[..]);
        for step in 0..self.steps() {
            let mapped = self.get(step).and_then(|sample| map(step, sample));
            self.set(step, mapped);
        }
    }

    /// Keeps the samples at the steps that pass `keeps`.
    pub(crate) fn retain(&mut self, keeps: impl Fn(usize) -> bool) {
        self.map_floats(|step, value| if keeps(step) { value } else { ABSENT });
        self.histograms.iter_mut().enumerate().filter(|slot| !keeps(slot.0)).for_each(|slot| *slot.1 = None);
    }

    /// Sets the steps at which it has a sample.
    pub(crate) fn mark(&self, marks: &mut [bool]) {
        marks.iter_mut().zip(&self.floats).for_each(|(mark, &value)| *mark |= is_present(value));
        self.histograms().for_each(|(step, _)| marks[step] = true);
    }
}

/// A row that is kept for later. It leaves out the steps before its first sample and after its last, so that series
/// which come and go take little.
pub(crate) struct StoredRow<'q> {
    first_step: usize,
    row: Row,
    _charge: Charge<'q>,
}

/// A series that is computed already.
pub(crate) type StoredSeries<'q> = (Labels, StoredRow<'q>);

impl<'q> StoredRow<'q> {
    pub(crate) fn new(row: &Row, mut charge: Charge<'q>) -> Result<Self> {
        let end = (0..row.steps()).rfind(|&step| row.has(step)).map_or(0, |last| last + 1);
        let steps = (0..end).find(|&step| row.has(step)).unwrap_or(0)..end;
        charge.add(size_of::<Self>() + size_of::<f64>() * steps.len() + row.histogram_bytes)?;
        let histograms = row.histograms.get(steps.clone()).unwrap_or_default().to_vec();
        let kept = Row { floats: row.floats[steps.clone()].to_vec(), histograms, histogram_bytes: row.histogram_bytes };
        Ok(Self { first_step: steps.start, row: kept, _charge: charge })
    }

    /// From its first sample to its last.
    pub(crate) fn steps(&self) -> Range<usize> {
        self.first_step..self.first_step + self.row.steps()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.row.steps() == 0
    }

    /// The float at any step, or [`ABSENT`].
    #[inline]
    pub(crate) fn float(&self, step: usize) -> f64 {
        self.row.floats.get(step.wrapping_sub(self.first_step)).copied().unwrap_or(ABSENT)
    }

    pub(crate) fn histogram(&self, step: usize) -> Option<&SharedHistogram> {
        self.row.histogram(step.wrapping_sub(self.first_step))
    }

    /// The sample at any step.
    pub(crate) fn get(&self, step: usize) -> Option<Sample> {
        self.steps().contains(&step).then(|| self.row.get(step - self.first_step))?
    }

    /// Each sample, after its step.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (usize, Sample)> {
        self.steps().filter_map(|step| Some((step, self.get(step)?)))
    }

    /// Writes its samples into an empty row.
    pub(crate) fn copy_to(&self, row: &mut Row) {
        row.floats[self.steps()].copy_from_slice(&self.row.floats);
        for (step, histogram) in self.row.histograms() {
            row.set(self.first_step + step, Some(Sample::Histogram(histogram.clone())));
        }
    }
}
