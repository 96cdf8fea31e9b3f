//! What one commit changes. The WAL holds exactly this, so replay and the running store take the same path into the
//! head, and replay validates no sample again.

mod definitions;
mod exemplars;
mod metadata;
mod samples;

use crate::codec::{Malformed, Put, RecordReader};

pub(crate) use definitions::Definitions;
pub(crate) use exemplars::{ExemplarList, ExemplarView};
pub use metadata::{FamilyMetadata, MetricKind};
pub(crate) use samples::{ListedSample, SampleList, SampleValue};

/// A series in the head. A number is used again only after a checkpoint has outdated every WAL record that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SeriesId(pub(crate) u32);

impl SeriesId {
    #[inline]
    pub(crate) fn slot(self) -> usize {
        self.0 as usize
    }
}

/// The accepted part of a batch of pushes.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub(crate) definitions: Definitions,
    pub(crate) samples: SampleList<SeriesId>,
    /// Their verdicts depend on the exemplar store alone, so they are given when the changes are applied.
    pub(crate) exemplars: ExemplarList<SeriesId>,
    /// How far an exemplar may lie behind the newest of its series.
    pub(crate) exemplar_window_ms: i64,
    pub(crate) metadata: Vec<FamilyMetadata>,
}

impl Changes {
    pub(crate) fn clear(&mut self) {
        self.definitions.clear();
        self.samples.clear();
        self.exemplars.clear();
        self.metadata.clear();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.samples.is_empty() && self.exemplars.is_empty() && self.metadata.is_empty()
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.definitions.encode(out);
        self.samples.encode(out);
        self.exemplars.encode(out);
        if !self.exemplars.is_empty() {
            out.put_varint(self.exemplar_window_ms);
        }
        out.put_count(self.metadata.len());
        self.metadata.iter().for_each(|entry| entry.encode(out));
    }

    /// Encodes changes that create the same series, and do nothing else.
    pub(crate) fn encode_definitions(&self, out: &mut Vec<u8>) {
        self.definitions.encode(out);
        // No samples, exemplars or metadata.
        out.extend_from_slice(&[0; 3]);
    }

    /// Replaces the contents.
    pub(crate) fn decode(&mut self, mut cursor: RecordReader<'_>) -> Result<(), Malformed> {
        self.clear();
        self.definitions.decode(&mut cursor)?;
        self.samples.decode(&mut cursor)?;
        self.exemplars.decode(&mut cursor)?;
        if !self.exemplars.is_empty() {
            self.exemplar_window_ms = cursor.varint()?;
        }
        for _ in 0..cursor.count()? {
            self.metadata.push(FamilyMetadata::decode(&mut cursor)?);
        }
        cursor.finish()
    }
}
