//! Exemplars of any series in two flat buffers.

use super::SeriesId;
use crate::LabelSet;
use crate::codec::{Malformed, Put, RecordReader};
use std::ops::Range;

/// An exemplar with its labels packed: names and values in turn, each after its length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ExemplarView<'a> {
    pub(crate) time_ms: i64,
    pub(crate) value_bits: u64,
    pub(crate) labels: &'a [u8],
}

impl ExemplarView<'_> {
    pub(crate) fn label_set(self) -> LabelSet {
        let mut cursor = RecordReader(self.labels);
        std::iter::from_fn(|| Some((cursor.text().ok()?, cursor.text().ok()?))).collect()
    }
}

#[derive(Debug, Clone)]
struct Listed<S> {
    series: S,
    time_ms: i64,
    value_bits: u64,
    labels: Range<usize>,
}

/// `S` names the series of each exemplar.
#[derive(Debug, Clone)]
pub(crate) struct ExemplarList<S> {
    exemplars: Vec<Listed<S>>,
    labels: Vec<u8>,
}

impl<S> Default for ExemplarList<S> {
    fn default() -> Self {
        Self { exemplars: Vec::new(), labels: Vec::new() }
    }
}

impl<S: Copy> ExemplarList<S> {
    pub(crate) fn clear(&mut self) {
        self.exemplars.clear();
        self.labels.clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.exemplars.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.exemplars.is_empty()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&self.exemplars[..]) + self.labels.len()
    }

    pub(crate) fn push(&mut self, series: S, exemplar: ExemplarView<'_>) {
        let ExemplarView { time_ms, value_bits, labels } = exemplar;
        let start = self.labels.len();
        self.labels.extend_from_slice(labels);
        self.exemplars.push(Listed { series, time_ms, value_bits, labels: start..self.labels.len() });
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (S, ExemplarView<'_>)> {
        self.exemplars.iter().map(|Listed { series, time_ms, value_bits, labels }| {
            (*series, ExemplarView { time_ms: *time_ms, value_bits: *value_bits, labels: &self.labels[labels.clone()] })
        })
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(S) -> bool) {
        self.exemplars.retain(|exemplar| keep(exemplar.series));
    }
}

impl ExemplarList<SeriesId> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_count(self.len());
        for (series, exemplar) in self.iter() {
            out.put_uvarint(series.0.into());
            out.put_varint(exemplar.time_ms);
            out.extend_from_slice(&exemplar.value_bits.to_le_bytes());
            out.put_bytes(exemplar.labels);
        }
    }

    /// Replaces the contents.
    pub(crate) fn decode(&mut self, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        self.clear();
        for _ in 0..cursor.count()? {
            let (series, time_ms) = (SeriesId(cursor.u32()?), cursor.varint()?);
            let value_bits = u64::from_le_bytes(cursor.array()?);
            self.push(series, ExemplarView { time_ms, value_bits, labels: cursor.bytes()? });
        }
        Ok(())
    }
}
