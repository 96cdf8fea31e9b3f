//! Integer and float histogram chunks.
//!
//! All samples of a chunk share one layout: schema, zero threshold, spans and custom bounds. A chunk of counters holds
//! no reset, and only stale markers follow a stale marker. Readers derive their hints from these rules.

mod decode;
mod encode;
mod fit;
mod layout;

pub(crate) use decode::Decoder;
pub(crate) use encode::Encoder;

use super::Pace;
use super::window::BitWindow;
use crate::{Count, CountKind, Histogram, ResetHint, STALE_NAN_BITS};

/// Where the flag byte lies in a chunk. Its top two bits say how the first sample relates to the chunk before.
const FLAGS_AT: usize = 2;

fn header_to_flags(header: ResetHint) -> u8 {
    match header {
        ResetHint::Unknown => 0,
        ResetHint::NoReset => 0x40,
        ResetHint::Reset => 0x80,
        ResetHint::Gauge => 0xc0,
    }
}

fn flags_to_header(flags: u8) -> ResetHint {
    [ResetHint::Unknown, ResetHint::NoReset, ResetHint::Reset, ResetHint::Gauge][usize::from(flags >> 6)]
}

/// Withdraws what the header of the counter chunk `data` says about the chunk before it.
pub(crate) fn forget_predecessor(data: &mut [u8]) {
    if let Some(flags) = data.get_mut(FLAGS_AT).filter(|flags| flags_to_header(**flags) != ResetHint::Gauge) {
        *flags &= !header_to_flags(ResetHint::Gauge);
    }
}

/// What the state of an encoder or a decoder holds for each bucket.
const BUCKET_BYTES: usize = size_of::<Count>() + size_of::<Trend>();

/// The heap that a [`Decoder`] takes for the chunk `data`.
pub(crate) fn decoder_bytes(data: &[u8]) -> usize {
    layout::state_bytes(data.get(FLAGS_AT + 1..).unwrap_or_default())
}

/// What predicts a count from its past. Each kind uses one field.
#[derive(Debug, Clone, Copy, Default)]
struct Trend {
    /// Integers: the latest increase.
    step: u64,
    /// Floats: where the bits changed.
    window: BitWindow,
}

/// What the samples so far leave behind, the same in both directions.
#[derive(Debug, Clone, Default)]
struct State {
    samples: u16,
    header: ResetHint,
    pace: Pace,
    /// The latest sample, in the chunk's layout.
    last: Histogram,
    sum_window: BitWindow,
    /// Of the count and the zero count.
    totals: [Trend; 2],
    /// Of the positive buckets, then the negative ones.
    buckets: Vec<Trend>,
}

impl State {
    /// Prepares for a first sample in the layout that `last` has. The spans must be trusted.
    fn begin(&mut self, time_ms: i64) {
        (self.samples, self.pace) = (0, Pace::at(time_ms));
        (self.sum_window, self.totals) = Default::default();
        (self.last.count, self.last.zero_count) = Default::default();
        for side in [&mut self.last.positive, &mut self.last.negative] {
            side.counts.clear();
            side.counts.resize(side.spanned() as usize, Default::default());
        }
        self.buckets.clear();
        self.buckets.resize(self.last.positive.counts.len() + self.last.negative.counts.len(), Trend::default());
    }

    /// Makes `last` a bare stale marker. The layout is not needed again.
    fn go_stale(&mut self) {
        let kind = self.last.kind;
        self.last.clear();
        (self.last.kind, self.last.sum) = (kind, f64::from_bits(STALE_NAN_BITS));
    }

    fn is_integer(&self) -> bool {
        self.last.kind == CountKind::Integer
    }
}
