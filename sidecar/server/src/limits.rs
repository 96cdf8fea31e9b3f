//! Bounds on what clients may ask of a store.

use std::time::Duration;

/// The size of one request, both as sent and decompressed.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Large pushes that are decoded at once. Others wait. Their decompressed messages take at most 256 MiB together, and
/// what the engine prepares from them comes on top.
pub(crate) const MAX_LARGE_PUSHES: usize = (256 << 20) / MAX_REQUEST_BYTES;

/// The size of a form, and the number of parameters in it and the URL. They are parsed on an async thread.
pub(crate) const MAX_FORM_BYTES: usize = 2 << 20;
pub(crate) const MAX_PARAMETERS: usize = 10_000;

/// What the compiled matchers of one request may take together.
pub(crate) const MAX_MATCHER_BYTES: usize = 64 << 20;

/// The samples of one sampled read, whose answer is built in memory, and the answer's size before compression.
pub(crate) const MAX_READ_SAMPLES: u64 = 50_000_000;
pub(crate) const MAX_SAMPLED_BYTES: usize = 1 << 30;

/// Reads and look-ups that work at once. Others wait. A stream that waits for its client does not count.
pub(crate) const MAX_CONCURRENT_READS: usize = 16;

/// Streamed answers that are under way, each holding a few batches. Prometheus opens one for every selector of a query
/// before it consumes any, so another is refused: waiting could deadlock.
pub(crate) const MAX_OPEN_STREAMS: usize = 512;

/// How long a client may take nothing of a streamed answer before the rest is given up.
pub(crate) const MAX_READ_STALL: Duration = Duration::from_secs(120);
