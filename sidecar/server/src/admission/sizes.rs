//! How large one request may be, given the share of memory that all pushes or all reads have.

use tenantstore_engine::Matcher;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Bounds on one stage of decoding a push.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PushSizes {
    /// The body, as sent and decompressed.
    pub(crate) message: usize,
    /// What the message expands to: its table of symbols, and what the engine prepares from it.
    pub(crate) expanded: usize,
    share: usize,
}

impl PushSizes {
    /// A commit makes up to three copies of a push, beside the push itself and the bodies that are arriving.
    pub(super) fn largest(share: usize) -> usize {
        share / 5
    }

    #[inline]
    pub(super) fn new(share: usize, message: usize) -> Self {
        let expanded = message.saturating_mul(4).clamp(4 * MIB, 1024 * MIB).min(Self::largest(share));
        Self { message, expanded, share }
    }

    /// The bounds for a push that is decoded on an async thread. A larger push would hold up the thread's other
    /// connections. These bounds also limit the buffers that each thread has without a charge.
    #[inline]
    pub(crate) fn inline(self) -> Self {
        let message = (self.share / 32).min(2 * MIB);
        Self { message: self.message.min(message), expanded: self.expanded.min(2 * message), ..self }
    }

    /// These bounds, cut down to `bytes`.
    pub(crate) fn at_most(self, bytes: usize) -> Self {
        Self { message: self.message.min(bytes), expanded: self.expanded.min(bytes), ..self }
    }
}

/// Bounds on one read or look-up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadSizes {
    /// A form in the body. It is parsed on an async thread, and can decode to three times its size.
    pub(crate) form: usize,
    /// One compiled pattern.
    pub(crate) pattern: usize,
    /// All compiled matchers.
    pub(crate) matchers: usize,
    /// A streamed answer is written in batches of about this size.
    pub(crate) batch: usize,
    /// How many reads may work at once. Each has a batch or two without a charge.
    pub(super) at_once: usize,
}

impl ReadSizes {
    pub(super) fn new(share: usize) -> Self {
        Self {
            form: (share / 16).min(2 * MIB),
            pattern: (share / 16).min(Matcher::MAX_PATTERN_BYTES),
            matchers: (share / 4).min(64 * MIB),
            batch: (share / 256).clamp(16 * KIB, 256 * KIB),
            at_once: (share / (2 * MIB)).max(2),
        }
    }
}
