//! Splits a push by shard, as a scanner goes through it.

use super::Parts;
use crate::members::{Members, Piece};
use crate::wire::piece::{Label, Metadata, PieceWriter};
use md5::{Digest, Md5};
use std::fmt::{self, Display};
use std::sync::Arc;
use tenantstore_chunks::{Histogram, Sample, Value, equal_short};
use tenantstore_remote::{WriteSink, WriteVersion};

/// The labels whose values choose a series' shard. So one metric of one target stays together.
const HASHED_LABELS: [&[u8]; 3] = [b"__name__", b"job", b"instance"];
const MAX_WRITE_WEIGHT: usize = 16 << 20;
/// Bounds the time that the symbols of remote write 2.0 can be made to cost.
const MAX_PUSH_WEIGHT: usize = 2 << 30;

/// The shard of the series with this name, job and instance. Prometheus's `hashmod` on those labels gives the same.
pub fn shard_of([name, job, instance]: [&[u8]; 3], shards: u32) -> u32 {
    let mut hasher = Md5::new();
    for text in [name, b";", job, b";", instance] {
        hasher.update(text);
    }
    (u128::from_be_bytes(hasher.finalize().into()) as u64 % u64::from(shards)) as u32
}

/// What a push may take, on its router and on each replica.
#[derive(Debug, Clone, Copy)]
pub struct WriteLimits {
    /// The memory for its pieces.
    pub push_bytes: usize,
    /// The size of a write that every pod takes, as sent and decoded.
    pub write_bytes: usize,
}

/// The sink for a scanner of remote write. `'a` is the life of the message.
pub struct Splitter<'a> {
    members: Arc<Members>,
    version: WriteVersion,
    limits: WriteLimits,
    /// By shard.
    open: Vec<Option<PieceWriter<'a>>>,
    closed: Vec<(u32, Piece)>,
    /// The shard of the current series, and the values that chose it.
    shard: u32,
    hashed: Option<[&'a [u8]; 3]>,
    bytes: usize,
    weight: usize,
    is_too_large: bool,
    histogram: Histogram,
}

impl fmt::Debug for Splitter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Splitter").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

impl<'a> Splitter<'a> {
    pub(crate) fn new(members: Arc<Members>, version: WriteVersion, limits: WriteLimits) -> Self {
        Self {
            open: (0..members.list.shards()).map(|_| None).collect(),
            members,
            version,
            limits,
            closed: Vec::new(),
            shard: 0,
            hashed: None,
            bytes: 0,
            weight: 0,
            is_too_large: false,
            histogram: Histogram::default(),
        }
    }

    /// The parts of the push, unless it is past one of its limits.
    pub fn finish(mut self) -> Option<Parts> {
        (0..self.open.len() as u32).for_each(|shard| _ = self.close(shard));
        (!self.is_too_large).then_some(Parts { members: self.members, pieces: self.closed })
    }

    /// Pushes that wait for other pods may hold most of a replica's memory, and a write must fit in what they leave.
    fn max_write_weight(&self) -> usize {
        (self.limits.write_bytes / 8).min(MAX_WRITE_WEIGHT)
    }

    /// Ends the open piece of a shard, and returns the labels of its last series.
    fn close(&mut self, shard: u32) -> Vec<Label<'a>> {
        let Some(PieceWriter { mut bytes, weight, labels, .. }) = self.open[shard as usize].take() else {
            return Vec::new();
        };
        self.is_too_large |= weight > self.limits.write_bytes - self.limits.write_bytes / 8;
        if bytes.capacity() > 4096 {
            bytes.shrink_to_fit();
        }
        self.closed.push((shard, Piece { bytes: bytes.into(), weight, max_write_weight: self.max_write_weight() }));
        labels
    }

    /// Lets `write` add to the piece of a shard. A full one is closed first, and the next goes on with its last series,
    /// unless `write` begins another.
    #[inline]
    fn add(&mut self, shard: u32, begins_series: bool, write: impl FnOnce(&mut PieceWriter<'a>)) {
        if self.is_too_large {
            return;
        }
        // Labels that the next piece would repeat do not fill this one.
        let filling = |piece: &PieceWriter<'a>| piece.weight - if begins_series { 0 } else { piece.labels_weight };
        let is_full = self.open[shard as usize].as_ref().is_some_and(|it| filling(it) > self.max_write_weight() / 2);
        let labels = if is_full { self.close(shard) } else { Vec::new() };
        let piece = self.open[shard as usize].get_or_insert_with(|| PieceWriter::new(self.version));
        let (bytes, weight) = (piece.bytes.len(), piece.weight);
        if is_full && !begins_series && shard == self.shard && self.hashed.is_some() {
            piece.series(&labels);
        }
        write(piece);
        (self.bytes, self.weight) = (self.bytes + piece.bytes.len() - bytes, self.weight + piece.weight - weight);
        self.is_too_large |= self.bytes > self.limits.push_bytes || self.weight > MAX_PUSH_WEIGHT;
    }

    fn shard_of(&self, values: [&[u8]; 3]) -> u32 {
        if self.open.len() == 1 || self.is_too_large { 0 } else { shard_of(values, self.open.len() as u32) }
    }
}

impl<'a> WriteSink<'a> for Splitter<'a> {
    fn series(&mut self, labels: &[Label<'a>]) {
        let mut values: [&[u8]; 3] = [&[]; 3];
        if self.open.len() > 1 {
            for &(name, value) in labels.iter().filter(|label| !label.1.is_empty()) {
                HASHED_LABELS.iter().position(|&hashed| hashed == name).into_iter().for_each(|at| values[at] = value);
            }
        }
        let is_same = |before: [&[u8]; 3]| before.into_iter().zip(values).all(|(a, b)| equal_short(a, b));
        if !self.hashed.replace(values).is_some_and(is_same) {
            self.shard = self.shard_of(values);
        }
        self.add(self.shard, true, |piece| piece.series(labels));
    }

    fn sample(&mut self, sample: Sample<'_>) {
        let Value::Histogram(sent) = sample.value else {
            return self.add(self.shard, false, |piece| piece.sample(sample));
        };
        let mut histogram = std::mem::take(&mut self.histogram);
        histogram.clone_from(sent);
        let checked = histogram.normalize();
        self.add(self.shard, false, |piece| match checked {
            Ok(()) => piece.sample(Sample { value: Value::Histogram(&histogram), ..sample }),
            Err(problem) => piece.invalid_histogram(sample.time_ms, &problem.to_string()),
        });
        self.histogram = histogram;
    }

    fn exemplar(&mut self, labels: &[(&[u8], &[u8])], value: f64, time_ms: i64) {
        self.add(self.shard, false, |piece| piece.exemplar(labels, value, time_ms));
    }

    fn metadata(&mut self, family: Option<&'a [u8]>, kind: i32, help: &'a [u8], unit: &'a [u8]) {
        // In 1.0 it comes apart from any series. Reads ask every shard for it.
        let apart = family.filter(|_| self.version == WriteVersion::V1);
        let shard = apart.map_or(self.shard, |family| self.shard_of([family, &[], &[]]));
        self.add(shard, false, |piece| piece.metadata(Metadata { family, kind, help, unit }));
    }

    fn invalid_entry(&mut self, samples: u32, problem: &dyn Display) {
        self.hashed = None;
        self.add(self.shard, false, |piece| piece.invalid_entry(samples, &problem.to_string()));
    }
}
