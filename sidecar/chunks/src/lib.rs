//! Samples, native histograms, Prometheus's chunk encodings and the dense ones.
//!
//! An [`OpenChunk`] takes the samples of one series as they arrive, and a [`ChunkCutter`] encodes a whole run of them.
//! Both write the bytes that Prometheus writes, which a [`DenseCutter`] turns into those of dense blocks. A [`Merger`] decodes the chunks of a [`ChunkList`] or a
//! [`ChunkSource`], and joins those that overlap. The crate does no I/O. It leaves it to its callers to compare a
//! [`checksum`], but any bytes are safe to decode.

mod checksum;
mod chunk;
mod codec;
mod columns;
mod cutter;
mod dense;
mod error;
mod histogram;
mod list;
mod merge;
mod open;
mod sample;
mod short_text;
pub mod varint;
#[cfg(test)]
mod vectors;

pub use checksum::checksum;
pub use chunk::{ChunkView, Encoding, EncodingSet, FloatEncoding};
pub use columns::Columns;
pub use cutter::ChunkCutter;
pub use dense::{DenseCutter, put_even_times};
pub use error::DecodeError;
pub use histogram::{Buckets, Count, CountKind, Histogram, InvalidHistogram, ResetHint, Span};
pub use list::ChunkList;
pub use merge::{ChunkHandle, ChunkSource, MergeOptions, MergeSize, Merged, Merger, Undecodable};
pub use open::OpenChunk;
pub use sample::{STALE_NAN_BITS, Sample, TimeRange, Value};
pub use short_text::{append_short, equal_short};
