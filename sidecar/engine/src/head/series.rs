//! The samples of one series that are on the heap.
//!
//! Where timestamps clash, the order of precedence is: full chunks, oldest first; the open chunk; the late samples.
//! That is the order of arrival, because an in-order sample is newer than all that came before it.

use super::chunk_record::HeadChunkRef;
use super::footprint;
use crate::change::{SampleList, SampleValue, SeriesId};
use crate::codec::{Malformed, Put, RecordReader};
use crate::window::Window;
use tenantstore_chunks::{ChunkCutter, ChunkList, EncodingSet, Histogram, OpenChunk};

/// The in-order end of a series.
#[derive(Debug, Default)]
pub(super) enum LastChunk {
    /// It has forgotten its newest sample, or has had none.
    #[default]
    None,
    Open(OpenChunk),
    /// The newest sample is in a full chunk or a block, and is remembered for the verdicts on later ones.
    Closed {
        time_ms: i64,
        float_bits: u64,
    },
}

/// What only some series need.
#[derive(Debug, Default)]
pub(super) struct Extra {
    /// The newest sample as it was sent, if it is a histogram: its chunk may have padded it.
    pub(super) newest_histogram: Vec<u8>,
    /// Sorted by time.
    pub(super) late: SampleList<SeriesId>,
}

#[derive(Debug, Default)]
pub(super) struct Series {
    pub(super) last_chunk: LastChunk,
    /// The last full chunk.
    pub(super) chain: Option<HeadChunkRef>,
    pub(super) extra: Option<Box<Extra>>,
}

const _: () = assert!(size_of::<Series>() <= 80);

const LAST_CHUNK_NONE: u8 = 0;
const LAST_CHUNK_OPEN: u8 = 1;
const LAST_CHUNK_CLOSED: u8 = 2;
const HAS_EXTRA: u8 = 4;

impl Series {
    #[inline]
    pub(super) fn open(&self) -> Option<&OpenChunk> {
        if let LastChunk::Open(chunk) = &self.last_chunk { Some(chunk) } else { None }
    }

    #[inline]
    pub(super) fn newest_ms(&self) -> Option<i64> {
        match &self.last_chunk {
            LastChunk::None => None,
            LastChunk::Open(chunk) => Some(chunk.last_ms()),
            LastChunk::Closed { time_ms, .. } => Some(*time_ms),
        }
    }

    /// The value at [`Self::newest_ms`].
    pub(super) fn newest_value(&self) -> SampleValue<'_> {
        match (&self.extra, &self.last_chunk) {
            (Some(extra), _) if !extra.newest_histogram.is_empty() => SampleValue::Histogram(&extra.newest_histogram),
            (_, LastChunk::Open(chunk)) => SampleValue::Float(chunk.last_float().map_or(0, f64::to_bits)),
            (_, LastChunk::Closed { float_bits, .. }) => SampleValue::Float(*float_bits),
            (_, LastChunk::None) => SampleValue::Float(0),
        }
    }

    pub(super) fn late_times(&self) -> impl Iterator<Item = i64> {
        self.extra.iter().flat_map(|extra| extra.late.samples()).map(|sample| sample.time_ms)
    }

    /// The memory of the late samples.
    pub(super) fn late_bytes(&self) -> usize {
        let late = self.extra.as_ref().map(|extra| &extra.late).filter(|late| !late.is_empty());
        late.map_or(0, |late| footprint::EXTRA + late.allocated_bytes())
    }

    /// The memory that closing the chunk and the late samples would free.
    pub(super) fn open_bytes(&self) -> usize {
        self.open().map_or(0, OpenChunk::heap_bytes) + self.late_bytes()
    }

    /// The memory of the newest histogram.
    pub(super) fn histogram_bytes(&self) -> usize {
        footprint::histogram(self.extra.as_ref().map_or(0, |extra| extra.newest_histogram.len()))
    }

    pub(super) fn drop_unused_extra(&mut self) {
        self.extra.take_if(|extra| extra.newest_histogram.is_empty() && extra.late.is_empty());
    }

    /// Encodes the late samples as chunks that keep within their windows.
    pub(super) fn late_chunks(&self, scratch: &mut Histogram, out: &mut ChunkList) {
        let Some(Extra { late, .. }) = self.extra.as_deref() else { return };
        for run in late.samples().chunk_by(|a, b| Window::of(a.time_ms) == Window::of(b.time_ms)) {
            let mut cutter = ChunkCutter::new(EncodingSet::All);
            run.iter().for_each(|sample| cutter.push(late.unpack(sample, scratch), out));
            cutter.finish(out);
        }
    }

    /// Appends what the series holds on the heap, for a checkpoint.
    pub(super) fn save(&self, out: &mut Vec<u8>) {
        let extra = if self.extra.is_some() { HAS_EXTRA } else { 0 };
        match &self.last_chunk {
            LastChunk::None => out.push(LAST_CHUNK_NONE | extra),
            LastChunk::Open(chunk) => {
                out.push(LAST_CHUNK_OPEN | extra);
                chunk.save(out);
            }
            LastChunk::Closed { time_ms, float_bits } => {
                out.push(LAST_CHUNK_CLOSED | extra);
                out.put_varint(*time_ms);
                out.extend_from_slice(&float_bits.to_le_bytes());
            }
        }
        if let Some(extra) = &self.extra {
            out.put_bytes(&extra.newest_histogram);
            extra.late.encode(out);
        }
    }

    pub(super) fn restore(cursor: &mut RecordReader<'_>, chain: Option<HeadChunkRef>) -> Result<Self, Malformed> {
        let tag = cursor.byte()?;
        let last_chunk = match tag & !HAS_EXTRA {
            LAST_CHUNK_NONE => LastChunk::None,
            LAST_CHUNK_OPEN => LastChunk::Open(OpenChunk::restore(&mut cursor.0)?),
            LAST_CHUNK_CLOSED => {
                LastChunk::Closed { time_ms: cursor.varint()?, float_bits: u64::from_le_bytes(cursor.array()?) }
            }
            _ => return Err(Malformed::Record("a series has an unknown state")),
        };
        let mut series = Self { last_chunk, chain, extra: None };
        if tag & HAS_EXTRA != 0 {
            let extra = series.extra.insert(Box::default());
            extra.newest_histogram = cursor.bytes()?.to_vec();
            if !extra.newest_histogram.is_empty() {
                SampleValue::checked_histogram(&extra.newest_histogram, &mut Histogram::default())?;
            }
            extra.late.decode(cursor)?;
        }
        if !series.late_times().is_sorted_by(|a, b| a < b) {
            return Err(Malformed::Record("late samples are out of order"));
        }
        Ok(series)
    }
}
