//! The half of loading a checkpoint that fills the head's samples. It follows the half for labels, on a thread of its own.

use super::position;
use crate::change::{ExemplarList, SeriesId};
use crate::codec::{Malformed, RecordReader};
use crate::head::{Data, ExemplarLimit};
use crate::wal::WalPosition;

/// What is left of a record once the index has had its part.
pub(super) enum SampleRecord<'f> {
    Exemplars(RecordReader<'f>),
    Chains {
        series: Vec<SeriesId>,
        /// Earlier series that had the labels of one of these.
        replaced: Vec<SeriesId>,
        /// How many series numbers the index has by now.
        slots: usize,
        chains: Vec<u8>,
    },
    /// Of the series in the last record of chains.
    LastChunks(RecordReader<'f>),
}

#[derive(Default)]
pub(super) struct SampleLoader {
    series: Vec<SeriesId>,
    /// How much of the WAL the exemplars reflect, and one more than their highest series number.
    pub(super) exemplars: (WalPosition, usize),
}

impl SampleLoader {
    pub(super) fn load(
        &mut self,
        data: &mut Data,
        record: SampleRecord<'_>,
        limit: ExemplarLimit,
    ) -> Result<(), Malformed> {
        match record {
            SampleRecord::Exemplars(mut cursor) => {
                let (seen, mut list) = (position(&mut cursor)?, ExemplarList::default());
                list.decode(&mut cursor)?;
                self.exemplars = (seen, list.iter().map(|(series, _)| series.slot() + 1).max().unwrap_or(0));
                list.iter().for_each(|(series, exemplar)| data.exemplars.store(series, exemplar, limit));
                cursor.finish()
            }
            SampleRecord::Chains { series, replaced, slots, chains } => {
                let mut chains = RecordReader(&chains);
                data.grow_to(slots);
                replaced.into_iter().for_each(|id| data.remove(id));
                self.series = series;
                self.series.iter().try_for_each(|&id| data.restore_chain(id, &mut chains))?;
                chains.finish()
            }
            SampleRecord::LastChunks(mut cursor) => {
                self.series.drain(..).try_for_each(|id| data.restore_last_chunk(id, &mut cursor))?;
                cursor.finish()
            }
        }
    }
}
