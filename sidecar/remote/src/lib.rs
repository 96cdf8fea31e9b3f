//! Prometheus remote write and remote read on the wire.
//!
//! A write is negotiated ([`Compression`], [`WriteVersion`]), [`decompress`]ed into a reused buffer and scanned in
//! place by a [`WriteScanner`]. A read is decoded into a [`ReadRequest`] and answered with [`append_frame`] or a
//! [`SampledResponse`], which encode straight from borrowed labels and chunks.
//!
//! The crate knows the formats only. It does no I/O, and leaves it to the engine to judge labels and samples.

mod body;
mod headers;
mod malformed;
#[cfg(feature = "messages")]
pub mod messages;
mod protobuf;
mod read;
mod write;

pub use body::{BodyError, claimed_len, decompress};
pub use headers::{Compression, STREAMED_CONTENT_TYPE, Unsupported, WriteVersion, known_encodings};
pub use malformed::Malformed;
pub use read::{
    FrameChanged, FrameSender, FrameSurvey, LabelMatcher, Labels, MatcherKind, ReadQuery, ReadRequest,
    ResponseTooLarge, ResponseType, SampledResponse, WireEncoding, append_frame,
};
pub use write::{WriteScanner, WriteSink};
