//! From the body of a push to the form that the engine commits, within bounds on its size.

use super::Sink;
use crate::admission::PushSizes;
use tenantstore_engine::{Engine, Push, PushOptions};
use tenantstore_remote::{BodyError, Compression, Malformed, WriteScanner, WriteVersion, decompress};

#[derive(Clone, Copy)]
pub(crate) struct PushFormat {
    pub(crate) version: WriteVersion,
    pub(crate) compression: Compression,
}

pub(super) struct DecodedPush {
    pub(super) push: Push,
    /// The size of the decompressed message or of the push, whichever is larger.
    pub(super) charged_bytes: usize,
}

pub(super) enum DecodeError {
    Malformed(Malformed),
    LargeMessage,
    LargeExpansion,
}

impl DecodeError {
    fn of(error: BodyError, too_large: Self) -> Self {
        match error {
            BodyError::TooLarge { .. } => too_large,
            BodyError::Malformed(error) => Self::Malformed(error),
        }
    }
}

#[derive(Default)]
pub(super) struct PushDecoder {
    buffer: Vec<u8>,
    scanner: WriteScanner,
}

impl PushDecoder {
    pub(super) fn decode(
        &mut self,
        engine: &Engine,
        format: PushFormat,
        body: &[u8],
        sizes: PushSizes,
    ) -> Result<DecodedPush, DecodeError> {
        let message = decompress(format.compression, body, sizes.message, &mut self.buffer)
            .map_err(|error| DecodeError::of(error, DecodeError::LargeMessage))?;
        let mut options = PushOptions::default();
        options.size_bytes = message.len() as u64;
        options.max_prepared_bytes = sizes.expanded;
        let version = format.version;
        let push = engine
            .prepare(options, |push| self.scanner.scan(sizes.expanded, version, message, &mut Sink { push, version }))
            .map_err(|error| DecodeError::of(error, DecodeError::LargeExpansion))?;
        if push.is_too_large() {
            return Err(DecodeError::LargeExpansion);
        }
        Ok(DecodedPush { charged_bytes: message.len().max(push.heap_bytes()), push })
    }
}
