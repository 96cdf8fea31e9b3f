//! The streamed response: frames of a varint length, a big-endian CRC-32C and a message.
//!
//! | Message | Fields |
//! | --- | --- |
//! | frame | 1 series, 2 query index |
//! | series | 1 labels, 2 chunks |
//! | label | 1 name, 2 value |
//! | chunk | 1 first time, 2 last time, 3 encoding, 4 data |

use super::labels::{Labels, labels_len, put_labels};
use crc_fast::{CrcAlgorithm, Digest};
use tenantstore_chunks::{ChunkList, ChunkView, Encoding, checksum};

use crate::protobuf::encode::{
    bytes_len, delimited_len, put_header, put_uint, put_varint, time_len, uint_len, usual_time_field, varint_len,
};

const CHECKSUM_LEN: usize = 4;

/// The encodings that remote read knows, with their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WireEncoding {
    /// Every reader refuses it.
    Unknown = 0,
    /// Floats.
    Xor = 1,
    /// Histograms with integer counts.
    Histogram = 2,
    /// Histograms with float counts.
    FloatHistogram = 3,
    /// Floats with start timestamps.
    Xor2 = 4,
    /// Integer histograms with start timestamps.
    HistogramSt = 5,
    /// Float histograms with start timestamps.
    FloatHistogramSt = 6,
}

/// A stored encoding that remote read lacks must be converted before it comes here.
impl From<Encoding> for WireEncoding {
    fn from(stored: Encoding) -> Self {
        match stored {
            Encoding::Xor => Self::Xor,
            Encoding::Histogram => Self::Histogram,
            Encoding::FloatHistogram => Self::FloatHistogram,
            Encoding::Xor2 => Self::Xor2,
            Encoding::HistogramSt => Self::HistogramSt,
            Encoding::FloatHistogramSt => Self::FloatHistogramSt,
            Encoding::DenseFloats | Encoding::DenseHistograms => Self::Unknown,
        }
    }
}

/// Appends one frame that holds one whole series. Its chunks must be in time order, without overlap.
///
/// Prometheus reads only the first series of a frame, and does not rejoin a series that spans several.
pub fn append_frame<'l>(out: &mut Vec<u8>, query_index: usize, labels: impl Labels<'l>, chunks: &ChunkList) {
    let query_index = query_index as u64;
    let labels_len = labels_len(labels.clone());
    let series_len = labels_len + chunks.iter().map(|chunk| delimited_len(chunk_len(chunk))).sum::<usize>();
    let message_len = delimited_len(series_len) + uint_len(query_index);
    out.reserve(varint_len(message_len as u64) + CHECKSUM_LEN + message_len);
    put_varint(out, message_len as u64);
    out.extend_from_slice(&[0; CHECKSUM_LEN]);
    let message_start = out.len();
    put_header(out, 1, series_len);
    put_labels(out, labels);
    chunks.iter().for_each(|chunk| put_chunk(out, chunk));
    put_uint(out, 2, query_index);
    let checksum = checksum(&out[message_start..]);
    out[message_start - CHECKSUM_LEN..message_start].copy_from_slice(&checksum.to_be_bytes());
}

/// The first of two passes that write the same bytes as [`append_frame`], for chunks that come in parts. It finds the
/// length and the checksum with which the frame starts.
pub struct FrameSurvey {
    query_index: u64,
    chunks_len: usize,
    /// Of the message from its first chunk on.
    digest: Digest,
    head: Vec<u8>,
}

impl FrameSurvey {
    /// For a series that answers the query at `query_index`.
    pub fn new(query_index: usize) -> Self {
        let digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        Self { query_index: query_index as u64, chunks_len: 0, digest, head: Vec::new() }
    }

    /// Takes the next chunks.
    pub fn add(&mut self, chunks: &ChunkList) {
        for chunk in chunks.iter() {
            self.head.clear();
            put_chunk_head(&mut self.head, chunk);
            [&self.head, chunk.data].into_iter().for_each(|bytes| self.digest.update(bytes));
            self.chunks_len += self.head.len() + chunk.data.len();
        }
    }

    /// Appends the frame up to its first chunk. A series without chunks gets no frame.
    pub fn begin<'l>(mut self, out: &mut Vec<u8>, labels: impl Labels<'l>) -> Option<FrameSender> {
        if self.chunks_len == 0 {
            return None;
        }
        let (mut start, mut end) = (Vec::new(), Vec::new());
        let labels_len = labels_len(labels.clone());
        put_header(&mut start, 1, labels_len + self.chunks_len);
        put_labels(&mut start, labels);
        put_uint(&mut end, 2, self.query_index);
        self.digest.update(&end);
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&start);
        digest.combine(&self.digest);

        put_varint(out, (start.len() + self.chunks_len + end.len()) as u64);
        out.extend_from_slice(&(digest.finalize() as u32).to_be_bytes());
        out.extend_from_slice(&start);
        Some(FrameSender { surveyed_len: self.chunks_len, sent_len: 0, end })
    }
}

/// The second pass, which must be given the chunks that the [`FrameSurvey`] was.
pub struct FrameSender {
    surveyed_len: usize,
    sent_len: usize,
    end: Vec<u8>,
}

/// The two passes over a series differed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the chunks of a series changed while they were sent")]
pub struct FrameChanged;

impl FrameSender {
    /// Appends the next chunks.
    pub fn append(&mut self, out: &mut Vec<u8>, chunks: &ChunkList) {
        let len = chunks.iter().map(|chunk| delimited_len(chunk_len(chunk))).sum();
        out.reserve_exact(len);
        chunks.iter().for_each(|chunk| put_chunk(out, chunk));
        self.sent_len += len;
    }

    /// Completes the frame.
    pub fn end(self, out: &mut Vec<u8>) -> Result<(), FrameChanged> {
        (self.sent_len == self.surveyed_len).then(|| out.extend_from_slice(&self.end)).ok_or(FrameChanged)
    }
}

#[inline]
fn put_chunk(out: &mut Vec<u8>, chunk: ChunkView<'_>) {
    put_chunk_head(out, chunk);
    out.extend_from_slice(chunk.data);
}

/// All that comes before the chunk's data.
#[inline]
fn put_chunk_head(out: &mut Vec<u8>, chunk: ChunkView<'_>) {
    put_header(out, 2, chunk_len(chunk));
    for (number, time) in [(1, chunk.range.min_ms.cast_unsigned()), (2, chunk.range.max_ms.cast_unsigned())] {
        match usual_time_field(number, time) {
            Some(field) => out.extend_from_slice(&field.to_le_bytes()[..7]),
            None => put_uint(out, number.into(), time),
        }
    }
    put_uint(out, 3, WireEncoding::from(chunk.encoding) as u64);
    if !chunk.data.is_empty() {
        put_header(out, 4, chunk.data.len());
    }
}

#[inline]
fn chunk_len(chunk: ChunkView<'_>) -> usize {
    time_len(chunk.range.min_ms.cast_unsigned())
        + time_len(chunk.range.max_ms.cast_unsigned())
        + uint_len(WireEncoding::from(chunk.encoding) as u64)
        + bytes_len(chunk.data)
}
