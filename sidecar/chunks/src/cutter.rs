//! Encoding a run of samples into as many chunks as it needs.

use crate::codec::{Point, histogram, xor, xor2};
use crate::{ChunkList, Encoding, EncodingSet, Histogram, Sample, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Filling {
    Xor,
    Xor2,
    Histogram,
}

/// Encodes samples of rising time, and cuts where Prometheus cuts merged chunks: on a change of type, on size, on a
/// histogram that does not fit, and on a start timestamp that the chunk cannot hold. There is no limit on time or
/// sample count. It keeps its buffers from chunk to chunk, and after [`finish`](Self::finish).
///
/// Histograms must have passed [`Histogram::normalize`].
#[derive(Debug, Default)]
pub struct ChunkCutter {
    pub(crate) encodings: EncodingSet,
    filling: Option<Filling>,
    xor: xor::Encoder,
    xor2: xor2::Encoder,
    histogram: Option<Box<histogram::Encoder>>,
}

impl ChunkCutter {
    /// A chunk has an encoding with start timestamps only if its first sample has one, and `encodings` allows it.
    /// Otherwise it has one that every reader knows.
    pub fn new(encodings: EncodingSet) -> Self {
        Self { encodings, ..Self::default() }
    }

    /// Drops the chunk in progress, and goes on as if it were new.
    #[inline]
    pub(crate) fn restart(&mut self, encodings: EncodingSet) {
        (self.encodings, self.filling) = (encodings, None);
    }

    /// Adds `sample`, and appends to `out` the chunk that this completes, if any. A sample that is not later than the
    /// last starts a new chunk.
    #[inline]
    pub fn push(&mut self, Sample { time_ms, start_ms, value }: Sample<'_>, out: &mut ChunkList) {
        match value {
            Value::Float(value) => self.push_point(Point { time_ms, start_ms, bits: value.to_bits() }, out),
            Value::Histogram(histogram) => self.push_histogram(time_ms, start_ms, histogram, out),
        }
    }

    #[inline(always)]
    pub(crate) fn push_point(&mut self, point: Point, out: &mut ChunkList) {
        let needs_xor2 = point.start_ms != 0 && self.encodings.contains(Encoding::Xor2);
        match self.filling {
            Some(Filling::Xor) if !needs_xor2 && !self.xor.is_oversize() && point.time_ms > self.xor.range().max_ms => {
                self.xor.append(point.time_ms, point.bits);
            }
            Some(Filling::Xor2) if !self.xor2.is_oversize() && point.time_ms > self.xor2.range().max_ms => {
                self.xor2.append(point);
            }
            _ => self.start_floats(point, needs_xor2, out),
        }
    }

    fn start_floats(&mut self, point: Point, needs_xor2: bool, out: &mut ChunkList) {
        self.finish(out);
        if needs_xor2 {
            self.xor2.start(point);
            self.filling = Some(Filling::Xor2);
        } else {
            self.xor.start(point.time_ms, point.bits);
            self.filling = Some(Filling::Xor);
        }
    }

    fn push_histogram(&mut self, time_ms: i64, start_ms: i64, next: &Histogram, out: &mut ChunkList) {
        let start_ms = if self.encodings.contains(Encoding::HistogramSt) { start_ms } else { 0 };
        let is_filling = self.filling == Some(Filling::Histogram);
        let encoder = self.histogram.get_or_insert_default();
        let follows =
            is_filling && encoder.can_hold(start_ms) && !encoder.is_oversize() && time_ms > encoder.range().max_ms;
        if follows && encoder.append(time_ms, start_ms, next) {
            return;
        }
        let header = histogram::Encoder::header_for(next, follows.then_some(encoder));
        self.finish(out);
        self.histogram.get_or_insert_default().start(time_ms, start_ms, next, header);
        self.filling = Some(Filling::Histogram);
    }

    /// Appends the chunk in progress to `out`, if there is one. The next sample may belong to another series.
    pub fn finish(&mut self, out: &mut ChunkList) {
        match (self.filling.take(), &self.histogram) {
            (Some(Filling::Xor), _) => out.push_with(Encoding::Xor, self.xor.range(), |data| self.xor.write_to(data)),
            (Some(Filling::Xor2), _) => {
                out.push_with(Encoding::Xor2, self.xor2.range(), |data| self.xor2.write_to(data));
            }
            (Some(Filling::Histogram), Some(encoder)) => {
                out.push_with(encoder.encoding(), encoder.range(), |data| encoder.write_to(data));
            }
            _ => {}
        }
    }
}
