//! The error for bytes that break their format.

use std::fmt::Display;

/// A request that cannot be decoded. The answer is 400.
///
/// The text names the format and the cause, and for protobuf the offset in the decompressed message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed {subject}: {cause}")]
pub struct Malformed {
    subject: &'static str,
    cause: String,
}

impl Malformed {
    #[cold]
    pub(crate) fn new(subject: &'static str, cause: impl Display) -> Self {
        Self { subject, cause: cause.to_string() }
    }
}
