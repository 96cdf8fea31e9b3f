//! Integer and float histogram chunks, with start timestamps or without.
//!
//! All samples of a chunk share one layout: schema, zero threshold, spans and custom bounds. A chunk of counters holds
//! no reset, and only stale markers follow a stale marker. Readers derive their hints from these rules.

mod decode;
mod encode;
mod fit;
mod front;
mod layout;

pub(crate) use decode::Decoder;
pub(crate) use encode::Encoder;
pub(crate) use front::forget_predecessor;

use super::Pace;
use super::starts::Starts;
use super::window::BitWindow;
use crate::{Count, CountKind, Histogram, STALE_NAN_BITS};
use front::{FRONT_BYTES, Front};

/// What the state of an encoder or a decoder holds for each bucket.
const BUCKET_BYTES: usize = size_of::<Count>() + size_of::<Trend>();

/// The heap that a [`Decoder`] takes for the chunk `data`.
pub(crate) fn decoder_bytes(data: &[u8]) -> usize {
    layout::state_bytes(data.get(FRONT_BYTES..).unwrap_or_default())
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
    front: Front,
    pace: Pace,
    starts: Starts,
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
        (self.starts, self.sum_window, self.totals) = Default::default();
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
