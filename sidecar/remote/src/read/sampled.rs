//! The sampled response: one snappy-compressed message.
//!
//! | Message | Fields |
//! | --- | --- |
//! | response | 1 results, one per query |
//! | result | 1 series |
//! | series | 1 labels, 2 samples, 4 histograms |
//! | label | 1 name, 2 value |
//! | sample | 1 value, 2 timestamp |

use super::labels::{Labels, put_labels};

use tenantstore_chunks::{Histogram, Sample, Value};

use super::histogram;
use super::snappy::{BlockWriter, Mark, ResponseTooLarge};
use crate::protobuf::encode::{put_double, put_header, put_uint, uint_len, usual_time_field};
use crate::protobuf::{BYTES, FIXED64, key};

/// Writes the same bytes as [`put_any_float`], but those of a usual sample in pieces of fixed size.
#[inline(always)]
fn put_float(out: &mut Vec<u8>, time: u64, value: f64) {
    let Some(time_field) = usual_time_field(2, time) else { return put_any_float(out, time, value) };
    if value.to_bits() == 0 {
        out.push(key(2, BYTES));
        out.extend_from_slice(&(7 | time_field << 8).to_le_bytes());
    } else {
        let fields = u128::from(key(1, FIXED64)) | u128::from(value.to_bits()) << 8 | u128::from(time_field) << 72;
        out.extend_from_slice(&[key(2, BYTES), 16]);
        out.extend_from_slice(&fields.to_le_bytes());
    }
}

#[cold]
fn put_any_float(out: &mut Vec<u8>, time: u64, value: f64) {
    let value_len = if value.to_bits() == 0 { 0 } else { 9 };
    put_header(out, 2, value_len + uint_len(time));
    put_double(out, 1, value);
    put_uint(out, 2, time);
}

/// Builds a sampled response, and compresses it on the way. It has no place for start timestamps.
#[derive(Default)]
pub struct SampledResponse {
    block: BlockWriter,
    /// Where the open result starts. Its header is inserted there once its length is known.
    result_start: Option<Mark>,
    // The samples of the current series.
    floats: Vec<u8>,
    histograms: Vec<u8>,
    scratch: Vec<u8>,
}

impl SampledResponse {
    /// Starts the result of the next query. Every query needs one, even if it matches nothing.
    pub fn begin_query(&mut self) {
        self.end_query();
        self.result_start = Some(self.block.mark());
    }

    /// Adds a sample to the current series. Times must rise.
    #[inline(always)]
    pub fn sample(&mut self, sample: Sample<'_>) {
        match sample.value {
            Value::Float(value) => put_float(&mut self.floats, sample.time_ms.cast_unsigned(), value),
            Value::Histogram(value) => self.histogram(sample.time_ms, value),
        }
    }

    fn histogram(&mut self, time_ms: i64, value: &Histogram) {
        self.scratch.clear();
        histogram::put_fields(&mut self.scratch, time_ms, value);
        put_header(&mut self.histograms, 4, self.scratch.len());
        self.histograms.extend_from_slice(&self.scratch);
    }

    /// Ends the current series. One without samples is left out, unless `keep_if_empty`.
    pub fn end_series<'l>(&mut self, labels: impl Labels<'l>, keep_if_empty: bool) {
        let samples_len = self.floats.len() + self.histograms.len();
        if samples_len > 0 || keep_if_empty {
            self.scratch.clear();
            put_labels(&mut self.scratch, labels);
            let labels_len = self.scratch.len();
            put_header(&mut self.scratch, 1, labels_len + samples_len);
            let (labels, header) = self.scratch.split_at(labels_len);
            for part in [header, labels, &self.floats, &self.histograms] {
                self.block.write(part);
            }
            self.floats.clear();
            self.histograms.clear();
        }
    }

    /// The size so far before compression, with the samples of the current series.
    pub fn byte_len(&self) -> usize {
        self.block.decoded_len() + self.floats.len() + self.histograms.len()
    }

    /// What it holds in memory: the finished series compressed, and the current one as it is.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.block.compressed_len() + self.floats.len() + self.histograms.len()
    }

    /// The body of the response, in snappy's block format.
    pub fn finish(mut self) -> Result<Vec<u8>, ResponseTooLarge> {
        self.end_query();
        self.block.finish()
    }

    fn end_query(&mut self) {
        if let Some(start) = self.result_start.take() {
            self.scratch.clear();
            put_header(&mut self.scratch, 1, self.block.len_since(start));
            self.block.insert(start, &self.scratch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_has_the_same_bytes_on_either_path() {
        let edges = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]);
        for time in edges.chain([1_798_761_600_123, u64::MAX]) {
            for value in [0.0, -0.0, 1.5, f64::NAN] {
                let (mut quick, mut plain) = (Vec::new(), Vec::new());
                put_float(&mut quick, time, value);
                put_any_float(&mut plain, time, value);
                assert_eq!(quick, plain, "{value} at {time}");
            }
        }
    }
}
