//! New series with their labels. Each distinct label is held once, so a record is small and needs no other record.

use super::SeriesId;
use crate::codec::{Malformed, Put, RecordReader};
use crate::labels::PairList;
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub(crate) struct Definitions {
    pairs: PairList,
    /// Positions in `pairs`, series after series.
    references: Vec<u32>,
    /// Each series, and where its references end.
    series: Vec<(SeriesId, usize)>,
}

impl Definitions {
    pub(crate) fn clear(&mut self) {
        self.pairs.clear();
        self.references.clear();
        self.series.clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.series.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    pub(crate) fn pairs(&self) -> &PairList {
        &self.pairs
    }

    /// Those of all series.
    pub(crate) fn references(&self) -> &[u32] {
        &self.references
    }

    /// Adds a label to the dictionary, and returns its reference.
    pub(crate) fn add_pair(&mut self, name: &str, value: &str) -> u32 {
        self.pairs.push(name, value);
        self.pairs.len() as u32 - 1
    }

    /// Adds a label to the series being defined.
    pub(crate) fn add_reference(&mut self, reference: u32) {
        self.references.push(reference);
    }

    pub(crate) fn end_series(&mut self, id: SeriesId) {
        self.series.push((id, self.references.len()));
    }

    pub(crate) fn get(&self, position: usize) -> (SeriesId, &[u32]) {
        let start = position.checked_sub(1).map_or(0, |previous| self.series[previous].1);
        let (id, end) = self.series[position];
        (id, &self.references[start..end])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (SeriesId, &[u32])> {
        (0..self.len()).map(|position| self.get(position))
    }

    pub(crate) fn labels(&self, position: usize) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.get(position).1.iter().map(|&reference| self.pairs.get(reference as usize))
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.encode_labels(out);
        self.encode_series(out);
    }

    pub(crate) fn encode_labels(&self, out: &mut Vec<u8>) {
        out.put_count(self.pairs.len());
        for (name, value) in self.pairs.slice(0..self.pairs.len()) {
            out.put_bytes(name.as_bytes());
            out.put_bytes(value.as_bytes());
        }
    }

    pub(crate) fn encode_series(&self, out: &mut Vec<u8>) {
        out.put_count(self.len());
        for (id, references) in self.iter() {
            out.put_uvarint(id.0.into());
            out.put_count(references.len());
            references.iter().for_each(|&reference| out.put_uvarint(reference.into()));
        }
    }

    /// For each label, the place of its name in order, from 1. It is 0 if the name or the value is empty.
    fn name_ranks(&self) -> Vec<usize> {
        let labels = || self.pairs.slice(0..self.pairs.len());
        let names = Vec::from_iter(BTreeSet::from_iter(labels().map(|(name, _)| name)));
        let rank = |name| names.partition_point(|&other| other <= name);
        labels().map(|(name, value)| if name.is_empty() || value.is_empty() { 0 } else { rank(name) }).collect()
    }

    /// Replaces the contents.
    pub(crate) fn decode(&mut self, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        self.decode_labels(cursor).and_then(|()| self.decode_series(cursor))
    }

    /// Replaces the contents with labels that no series has yet.
    pub(crate) fn decode_labels(&mut self, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        self.clear();
        for _ in 0..cursor.count()? {
            self.pairs.push(cursor.text()?, cursor.text()?);
        }
        Ok(())
    }

    pub(crate) fn decode_series(&mut self, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        let ranks = self.name_ranks();
        for _ in 0..cursor.count()? {
            let (id, mut previous_rank) = (SeriesId(cursor.u32()?), 0);
            for _ in 0..cursor.count()? {
                let reference = cursor.u32()?;
                let Some(&rank) = ranks.get(reference as usize) else {
                    return Err(Malformed::Record("a series refers to a label that the record lacks"));
                };
                if rank <= previous_rank {
                    return Err(Malformed::Record("the labels of a series are empty or out of order"));
                }
                previous_rank = rank;
                self.references.push(reference);
            }
            if previous_rank == 0 {
                return Err(Malformed::Record("a series has no labels"));
            }
            self.end_series(id);
        }
        Ok(())
    }
}
