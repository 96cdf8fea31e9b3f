//! Samples, native histograms and Prometheus's chunk encodings.

mod chunk;
mod error;
mod histogram;
mod list;
mod sample;
mod varint;

pub use chunk::{ChunkView, Encoding, FloatEncoding};
pub use error::DecodeError;
pub use histogram::{Buckets, Count, CountKind, Histogram, InvalidHistogram, ResetHint, Span};
pub use list::ChunkList;
pub use sample::{STALE_NAN_BITS, Sample, TimeRange, Value};
