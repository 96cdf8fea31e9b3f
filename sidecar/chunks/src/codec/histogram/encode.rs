//! Filling a histogram chunk.

use super::fit::{self, Cut, Difference};
use super::{BUCKET_BYTES, Decoder, FRONT_BYTES, Front, State, Trend, layout};
use crate::codec::bits::{BitWriter, Bits};
use crate::codec::starts::Starts;
use crate::codec::varbit::{put_signed, put_unsigned};
use crate::error::ChunkFault;
use crate::{Buckets, ChunkView, Count, CountKind, Encoding, Histogram, ResetHint, TimeRange, varint};

/// A chunk with more bytes and more samples than these takes no further sample.
const FULL_BYTES: usize = 1024;
const FULL_SAMPLES: u16 = 10;
/// The most empty buckets that one recode may add to a chunk's samples in all. Past it a new chunk starts, so one huge
/// histogram after many small ones cannot multiply its size by their number.
const MAX_PADDING: usize = 1 << 18;
/// A chunk with more bytes takes no further sample, however few it has. Prometheus has no such limit.
const HUGE_BYTES: usize = 128 << 10;
/// A layout is not widened past this many buckets, so a chunk of large histograms is no wider than the widest of them.
const MAX_WIDENED_BUCKETS: usize = 1 << 13;

/// Fills a histogram chunk of either kind. It holds start timestamps if its first sample has one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Encoder {
    state: State,
    stream: Bits,
    len: usize,
    first_ms: i64,
}

impl Encoder {
    /// The header for a chunk that starts with `first`, after `previous`.
    pub fn header_for(first: &Histogram, previous: Option<&Self>) -> ResetHint {
        if matches!(first.hint, ResetHint::Gauge | ResetHint::Reset) {
            return first.hint;
        }
        let Some(previous) = previous.filter(|previous| previous.state.last.kind == first.kind) else {
            return ResetHint::Unknown;
        };
        match fit::judge(previous.state.front.header, &previous.state.last, first) {
            Ok(_) => ResetHint::NoReset,
            Err(Cut::Reset) => ResetHint::Reset,
            // Prometheus's two kinds differ here. No reader takes a hint from either header.
            Err(Cut::GaugeChange) if first.kind == CountKind::Integer => ResetHint::NoReset,
            Err(Cut::GaugeChange | Cut::Incomparable) => ResetHint::Unknown,
        }
    }

    /// About the most heap that it takes for samples from chunks that have up to `data_bytes`, and whose decoders take
    /// up to `decoder_bytes`.
    pub fn most_bytes(decoder_bytes: usize, data_bytes: usize) -> usize {
        let samples = usize::from(FULL_SAMPLES) + 1;
        // Widening holds the old layout, the new one and a decoder.
        let widening_bytes = 3 * (samples * decoder_bytes).min(MAX_WIDENED_BUCKETS * BUCKET_BYTES);
        decoder_bytes.max(widening_bytes) + data_bytes + (samples * decoder_bytes).min(HUGE_BYTES)
    }

    fn is_gauge(&self) -> bool {
        self.state.front.header == ResetHint::Gauge
    }

    /// Starts a chunk in the memory of the last one.
    pub fn start(&mut self, time_ms: i64, start_ms: i64, first: &Histogram, header: ResetHint) {
        self.state.last.clone_from(first);
        if first.is_stale() {
            self.state.go_stale();
        }
        self.begin(time_ms, Front { header, start_flags: (start_ms != 0).then_some(0) });
        self.put_sample(time_ms, start_ms, first);
    }

    /// Writes the layout that `state.last` has.
    fn begin(&mut self, time_ms: i64, front: Front) {
        let mut writer = self.stream.writer(0);
        layout::put(&mut writer, &self.state.last);
        (self.len, self.first_ms, self.state.front) = (writer.len, time_ms, front);
        self.state.begin(time_ms);
    }

    /// Whether its encoding can hold `start_ms`.
    pub fn can_hold(&self, start_ms: i64) -> bool {
        start_ms == 0 || self.state.front.start_flags.is_some()
    }

    /// Appends `next`, after widening the layout if it has new buckets. `false`: it needs a new chunk.
    pub fn append(&mut self, time_ms: i64, start_ms: i64, next: &Histogram) -> bool {
        if next.kind != self.state.last.kind || !self.can_hold(start_ms) {
            return false;
        }
        let Ok(sides) = fit::judge(self.state.front.header, &self.state.last, next) else { return false };
        if sides.iter().any(|side| side.added > 0) {
            let Some(wider) = self.recoded(next, sides) else { return false };
            *self = wider;
        }
        self.put_sample(time_ms, start_ms, next);
        true
    }

    /// This chunk in a layout that also has the buckets of `next`.
    #[cold]
    fn recoded(&self, next: &Histogram, [positive, negative]: [Difference; 2]) -> Option<Self> {
        let added = positive.added + negative.added;
        if added.saturating_mul(self.state.samples.into()) > MAX_PADDING
            || self.state.buckets.len() + added > MAX_WIDENED_BUCKETS
        {
            return None;
        }
        // The sample's own spans are kept where they cover everything. For gauges Prometheus decides that for both
        // sides together.
        let both = self.is_gauge() && (positive.dropped || negative.dropped);
        let spans = |old: &Buckets, new: &Buckets, side: Difference| {
            if both || side.dropped { fit::union(old, new) } else { Some(new.spans.clone()) }
        };
        let mut wider = Self::default();
        let (old, layout) = (&self.state.last, &mut wider.state.last);
        layout.clone_from(old);
        layout.positive.spans = spans(&old.positive, &next.positive, positive)?;
        layout.negative.spans = spans(&old.negative, &next.negative, negative)?;
        wider.begin(self.first_ms, self.state.front);

        let mut data = Vec::with_capacity(self.byte_len());
        self.write_to(&mut data);
        let mut decoder = Decoder::default();
        decoder.rewind(self.encoding());
        for _ in 0..self.state.samples {
            let time_ms = decoder.read(&data).ok()?;
            wider.put_sample(time_ms, decoder.state.starts.last_ms, &decoder.state.last);
        }
        Some(wider)
    }

    /// Writes a sample whose buckets are all in the layout.
    fn put_sample(&mut self, time_ms: i64, start_ms: i64, next: &Histogram) {
        let state = &mut self.state;
        let mut writer = self.stream.writer(self.len);
        let (is_first, is_integer, is_stale) = (state.samples == 0, state.is_integer(), next.is_stale());
        let previous_ms = state.pace.last_ms;
        put_signed(&mut writer, if is_first { time_ms } else { state.pace.reach(time_ms) });

        let totals = [(&mut state.last.count, next.count), (&mut state.last.zero_count, next.zero_count)];
        for ((old, new), trend) in totals.into_iter().zip(&mut state.totals) {
            let new = if is_stale { Count::default() } else { new };
            match (is_integer, is_first) {
                (false, _) => put_float(&mut writer, trend, is_first, *old, new),
                (true, true) => put_unsigned(&mut writer, new.0),
                (true, false) => put_signed(&mut writer, if is_stale { 0 } else { bend(trend, *old, new) as i64 }),
            }
            *old = new;
        }
        if is_first {
            writer.put(next.sum.to_bits(), 64);
        } else {
            state.sum_window.put(&mut writer, (0, 0), next.sum.to_bits() ^ state.last.sum.to_bits());
        }
        state.last.sum = next.sum;

        if is_stale {
            state.go_stale();
        } else {
            let mut trends = state.buckets.iter_mut();
            for (side, sample) in
                [(&mut state.last.positive, &next.positive), (&mut state.last.negative, &next.negative)]
            {
                // An integer bucket is written as its difference from its neighbour. Differences across buckets and
                // across time commute, so the state can hold plain counts.
                let mut neighbour = 0;
                fit::align(side, sample, |old, new| {
                    let trend = trends.next().expect("every bucket has a trend");
                    if is_integer {
                        let own = if is_first { new.0 } else { bend(trend, *old, new) };
                        put_signed(&mut writer, own.wrapping_sub(neighbour) as i64);
                        neighbour = own;
                    } else {
                        put_float(&mut writer, trend, is_first, *old, new);
                    }
                    *old = new;
                });
            }
        }
        match &mut state.front.start_flags {
            Some(flags) if is_first => (state.starts, *flags) = Starts::put_first(&mut writer, time_ms, start_ms),
            Some(flags) => state.starts.put(&mut writer, flags, state.samples, previous_ms, start_ms),
            None => {}
        }
        self.len = writer.len;
        state.samples += 1;
    }

    pub fn encoding(&self) -> Encoding {
        match (self.state.last.kind, self.state.front.start_flags) {
            (CountKind::Integer, None) => Encoding::Histogram,
            (CountKind::Float, None) => Encoding::FloatHistogram,
            (CountKind::Integer, Some(_)) => Encoding::HistogramSt,
            (CountKind::Float, Some(_)) => Encoding::FloatHistogramSt,
        }
    }

    pub fn samples(&self) -> u16 {
        self.state.samples
    }

    /// With its own box.
    pub fn heap_bytes(&self) -> usize {
        fn bytes<T>(list: &Vec<T>) -> usize {
            list.capacity() * size_of::<T>()
        }
        let State { last, buckets, .. } = &self.state;
        let side = |side: &Buckets| bytes(&side.spans) + bytes(&side.counts);
        let layout = side(&last.positive) + side(&last.negative) + bytes(&last.custom_bounds);
        size_of::<Self>() + layout + bytes(buckets) + self.stream.heap_bytes()
    }

    pub fn byte_len(&self) -> usize {
        FRONT_BYTES + self.len.div_ceil(8)
    }

    pub fn is_oversize(&self) -> bool {
        self.byte_len() > if self.state.samples > FULL_SAMPLES { FULL_BYTES } else { HUGE_BYTES }
    }

    pub fn range(&self) -> TimeRange {
        self.state.pace.since(self.first_ms)
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.state.front.to_bytes(self.state.samples));
        self.stream.write_to(self.len, out);
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        varint::put_unsigned(out, self.byte_len() as u64);
        self.write_to(out);
    }

    /// Rebuilds the state by decoding the chunk, which is smaller than the state would be.
    pub fn restore(encoding: Encoding, bytes: &mut &[u8]) -> Result<Self, ChunkFault> {
        let length = varint::take_length(bytes)?;
        let data = bytes.split_off(..length).ok_or(ChunkFault::Truncated)?;
        let stream = data.get(FRONT_BYTES..).ok_or(ChunkFault::Truncated)?;
        let samples = ChunkView { encoding, range: TimeRange::ALL, data }.sample_count();
        let mut decoder = Decoder::default();
        decoder.rewind(encoding);
        let first_ms = decoder.read(data)?;
        let mut last_ms = first_ms;
        for _ in 1..samples {
            let time_ms = decoder.read(data)?;
            if time_ms <= last_ms {
                return Err(ChunkFault::TimeOrder(time_ms));
            }
            last_ms = time_ms;
        }
        let Decoder { state, position: len } = decoder;
        let flags_fit = state.front.start_flags.is_none_or(|flags| Starts::flags_fit(flags, samples));
        if samples == 0 || len.div_ceil(8) != stream.len() || !flags_fit {
            return Err(ChunkFault::SavedState);
        }
        Ok(Self { state, stream: Bits::from_bytes(stream, len)?, len, first_ms })
    }
}

/// Moves an integer's trend on, and returns how much its step changed.
#[inline]
fn bend(trend: &mut Trend, old: Count, new: Count) -> u64 {
    let step = new.0.wrapping_sub(old.0);
    step.wrapping_sub(std::mem::replace(&mut trend.step, step))
}

#[inline]
fn put_float(writer: &mut BitWriter<'_>, trend: &mut Trend, is_first: bool, old: Count, new: Count) {
    if is_first { writer.put(new.0, 64) } else { trend.window.put(writer, (0, 0), old.0 ^ new.0) }
}
