//! Bounds on what clients may ask of a store.

use std::time::Duration;

/// The size of one request, both as sent and decoded.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Large pushes that are decoded at once, so that together they take at most 256 MiB. Others wait.
pub(crate) const MAX_LARGE_PUSHES: usize = (256 << 20) / MAX_REQUEST_BYTES;

/// The samples of one sampled read, whose answer is built in memory.
pub(crate) const MAX_READ_SAMPLES: u64 = 50_000_000;

/// Reads and look-ups that run at once. Others wait.
pub(crate) const MAX_CONCURRENT_READS: usize = 16;

/// How long a client may take nothing of a streamed answer before its turn goes to another read.
pub(crate) const MAX_READ_STALL: Duration = Duration::from_secs(120);
