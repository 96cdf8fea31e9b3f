//! A piece: what one shard gets of a push, as its router has scanned it.
//!
//! So a push is decompressed and scanned once, however many replicas store it, and is split whatever its protocol.
//! Each replica judges a piece as it would the push.

use super::bytes::{Cursor, put_bytes};
use crate::Sink;
use std::ptr;
use tenantstore_chunks::varint::{put_signed, put_unsigned};
use tenantstore_chunks::{Histogram, Sample, Value, equal_short};
use tenantstore_engine::{FamilyMetadata, PushBuilder, Reason};
use tenantstore_remote::{WriteSink, WriteVersion};

pub(crate) type Label<'a> = (&'a [u8], &'a [u8]);

const SERIES: u8 = 1;
const FLOAT: u8 = 2;
const HISTOGRAM: u8 = 3;
const EXEMPLAR: u8 = 4;
const METADATA: u8 = 5;
/// The metadata before it again.
const SAME_METADATA: u8 = 6;
const INVALID_ENTRY: u8 = 7;
const INVALID_HISTOGRAM: u8 = 8;

/// How much of a label equals the one at its position in the series before.
const SAME_LABEL: u8 = 0;
const SAME_NAME: u8 = 1;
const NEW_LABEL: u8 = 2;

/// What the engine holds for a sample or an exemplar, and for a label, beside their bytes.
const ENTRY_WEIGHT: usize = 32;
const LABEL_WEIGHT: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Metadata<'a> {
    pub(crate) family: Option<&'a [u8]>,
    pub(crate) kind: i32,
    pub(crate) help: &'a [u8],
    pub(crate) unit: &'a [u8],
}

#[derive(Debug)]
pub(crate) struct PieceWriter<'a> {
    pub(crate) bytes: Vec<u8>,
    /// No less than its bytes, nor than the push that an engine prepares from it. Only metadata that is not UTF-8 can
    /// take up to three times its weight.
    pub(crate) weight: usize,
    /// The labels of the last series.
    pub(crate) labels: Vec<Label<'a>>,
    /// Their part of the weight.
    pub(crate) labels_weight: usize,
    metadata: Option<Metadata<'a>>,
    /// The family or the series that the last metadata was for.
    described: &'a [u8],
    time_ms: i64,
}

fn put_new_label(out: &mut Vec<u8>, (name, value): Label<'_>) {
    out.push(NEW_LABEL);
    put_bytes(out, name);
    put_bytes(out, value);
}

impl<'a> PieceWriter<'a> {
    pub(crate) fn new(version: WriteVersion) -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.push(if version == WriteVersion::V1 { 1 } else { 2 });
        Self { bytes, weight: 0, labels: Vec::new(), labels_weight: 0, metadata: None, described: &[], time_ms: 0 }
    }

    #[inline]
    pub(crate) fn series(&mut self, labels: &[Label<'a>]) {
        self.bytes.push(SERIES);
        put_unsigned(&mut self.bytes, labels.len() as u64);
        self.labels.truncate(labels.len());
        let (paired, further) = labels.split_at(self.labels.len());
        let mut weight = ENTRY_WEIGHT;
        for (&(name, value), before) in paired.iter().zip(&mut self.labels) {
            weight += LABEL_WEIGHT + name.len() + value.len();
            // Scanners mostly give a repeated label as the very same slices.
            if ptr::eq(before.0, name) && ptr::eq(before.1, value) {
                self.bytes.push(SAME_LABEL);
            } else if !equal_short(before.0, name) {
                put_new_label(&mut self.bytes, (name, value));
                *before = (name, value);
            } else if !equal_short(before.1, value) {
                self.bytes.push(SAME_NAME);
                put_bytes(&mut self.bytes, value);
                *before = (name, value);
            } else {
                self.bytes.push(SAME_LABEL);
                *before = (name, value);
            }
        }
        for &(name, value) in further {
            weight += LABEL_WEIGHT + name.len() + value.len();
            put_new_label(&mut self.bytes, (name, value));
            self.labels.push((name, value));
        }
        (self.weight, self.labels_weight) = (self.weight + weight, weight);
    }

    /// A histogram must be valid.
    #[inline]
    pub(crate) fn sample(&mut self, Sample { time_ms, start_ms, value }: Sample<'_>) {
        self.bytes.push(if matches!(value, Value::Float(_)) { FLOAT } else { HISTOGRAM });
        put_signed(&mut self.bytes, time_ms.wrapping_sub(std::mem::replace(&mut self.time_ms, time_ms)));
        put_signed(&mut self.bytes, start_ms);
        let start = self.bytes.len();
        match value {
            Value::Float(value) => self.bytes.extend(value.to_le_bytes()),
            Value::Histogram(histogram) => histogram.write_to(&mut self.bytes),
        }
        self.weight += ENTRY_WEIGHT + self.bytes.len() - start;
    }

    pub(crate) fn exemplar(&mut self, labels: &[Label<'_>], value: f64, time_ms: i64) {
        self.put(EXEMPLAR, |out| {
            put_unsigned(out, labels.len() as u64);
            labels.iter().flat_map(|&(name, value)| [name, value]).for_each(|text| put_bytes(out, text));
            out.extend(value.to_le_bytes());
            put_signed(out, time_ms);
        });
    }

    pub(crate) fn metadata(&mut self, metadata @ Metadata { family, kind, help, unit }: Metadata<'a>) {
        let own =
            || self.labels.iter().find(|label| label.0 == b"__name__" && !label.1.is_empty()).map(|label| label.1);
        let (name, is_same) =
            (family.or_else(own).unwrap_or_default(), self.metadata.replace(metadata) == Some(metadata));
        // The engine copies the texts for each family, however few times they are sent.
        if std::mem::replace(&mut self.described, name) != name || !is_same {
            self.weight += size_of::<FamilyMetadata>() + name.len() + if is_same { help.len() + unit.len() } else { 0 };
        }
        if is_same {
            return self.put(SAME_METADATA, |_| {});
        }
        self.put(METADATA, |out| {
            out.push(family.is_some().into());
            put_signed(out, kind.into());
            [family.unwrap_or_default(), help, unit].into_iter().for_each(|text| put_bytes(out, text));
        });
    }

    pub(crate) fn invalid_entry(&mut self, samples: u32, problem: &str) {
        self.put(INVALID_ENTRY, |out| {
            put_unsigned(out, samples.into());
            put_bytes(out, problem.as_bytes());
        });
    }

    pub(crate) fn invalid_histogram(&mut self, time_ms: i64, problem: &str) {
        self.put(INVALID_HISTOGRAM, |out| {
            put_signed(out, time_ms);
            put_bytes(out, problem.as_bytes());
        });
    }

    fn put(&mut self, kind: u8, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.push(kind);
        fill(&mut self.bytes);
        self.weight += ENTRY_WEIGHT + self.bytes.len() - start;
    }
}

/// Adds the contents of a piece to a push, as the router's scanner found them. `None` means that it is malformed.
pub(crate) fn scan<'a>(piece: &'a [u8], push: &mut PushBuilder<'_, 'a>) -> Option<()> {
    let mut from = Cursor(piece);
    let mut sink = Sink { push, version: if from.byte()? == 1 { WriteVersion::V1 } else { WriteVersion::V2 } };
    let (mut labels, mut histogram, mut metadata, mut time_ms) = (Vec::new(), Histogram::default(), None, 0_i64);
    while let Some(kind) = from.byte() {
        match kind {
            SERIES => {
                take_labels(&mut from, &mut labels)?;
                sink.series(&labels);
            }
            FLOAT | HISTOGRAM => {
                time_ms = time_ms.wrapping_add(from.signed()?);
                let start_ms = from.signed()?;
                let value = match kind {
                    FLOAT => Value::Float(from.float()?),
                    _ => histogram.read_from(&mut from.0).map(|()| Value::Histogram(&histogram)).ok()?,
                };
                sink.sample(Sample { time_ms, start_ms, value });
            }
            EXEMPLAR => {
                let own = (0..from.unsigned()?).map(|_| from.bytes().zip(from.bytes())).collect::<Option<Vec<_>>>()?;
                sink.exemplar(&own, from.float()?, from.signed()?);
            }
            METADATA | SAME_METADATA => {
                if kind == METADATA {
                    let (is_named, kind, family) = (from.byte()? == 1, from.signed()? as i32, from.bytes()?);
                    let family = is_named.then_some(family);
                    metadata = Some(Metadata { family, kind, help: from.bytes()?, unit: from.bytes()? });
                }
                let Metadata { family, kind, help, unit } = metadata?;
                sink.metadata(family, kind, help, unit);
            }
            INVALID_ENTRY => sink.invalid_entry(u32::try_from(from.unsigned()?).ok()?, &from.text()?),
            INVALID_HISTOGRAM => sink.push.refuse_sample(Reason::InvalidHistogram, from.signed()?, from.text()?),
            _ => return None,
        }
    }
    Some(())
}

/// Turns the labels of the series before into those of the next.
#[inline]
fn take_labels<'a>(from: &mut Cursor<'a>, labels: &mut Vec<Label<'a>>) -> Option<()> {
    let count = usize::try_from(from.unsigned()?).ok()?;
    labels.truncate(count);
    for position in 0..count {
        match (from.byte()?, labels.get_mut(position)) {
            (SAME_LABEL, Some(_)) => {}
            (SAME_NAME, Some(label)) => label.1 = from.bytes()?,
            (NEW_LABEL, Some(label)) => *label = (from.bytes()?, from.bytes()?),
            (NEW_LABEL, None) => labels.push((from.bytes()?, from.bytes()?)),
            _ => return None,
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;
    use std::path::Path;
    use std::sync::Arc;
    use tenantstore_chunks::{Buckets, Count, Span};
    use tenantstore_engine::sim::SimFs;
    use tenantstore_engine::{Engine, Environment, Maintenance, PushOptions, Settings};

    /// Repeats a few kinds of entry, with few texts, so that some pieces are all of the kind that weighs least.
    fn random_piece<'a>(rng: &mut Rng, texts: &'a [Vec<u8>], now_ms: i64) -> PieceWriter<'a> {
        let version = if rng.bool() { WriteVersion::V1 } else { WriteVersion::V2 };
        let (mut piece, kinds) = (PieceWriter::new(version), Vec::from_iter((0..rng.u8(1..5)).map(|_| rng.u8(..8))));
        let text = |rng: &mut Rng| &texts[rng.usize(..texts.len())][..];
        let labels = |rng: &mut Rng| Vec::from_iter((0..rng.u8(..3)).map(|_| (text(rng), text(rng))));
        let shared = Metadata { family: None, kind: rng.i32(0..9), help: text(rng), unit: text(rng) };
        piece.series(&[(b"__name__", b"first")]);
        for kind in kinds.iter().cycle().take(rng.usize(1..200)) {
            let (time_ms, start_ms) = (now_ms - rng.i64(0..1000), rng.i64(..));
            match kind {
                0 | 1 => piece.series(&[vec![(&b"__name__"[..], text(rng))], labels(rng)].concat()),
                2 => piece.metadata(shared),
                3 => piece.metadata(Metadata { family: rng.bool().then(|| text(rng)), help: text(rng), ..shared }),
                4 => piece.sample(Sample { time_ms, start_ms, value: Value::Float(rng.f64()) }),
                5 => {
                    let length = rng.u32(1..50);
                    let counts = vec![Count::integer(1); length as usize];
                    let positive = Buckets { spans: vec![Span { offset: 0, length }], counts };
                    let histogram = Histogram { count: Count::integer(length.into()), positive, ..Default::default() };
                    piece.sample(Sample { time_ms, start_ms, value: Value::Histogram(&histogram) });
                }
                6 => piece.exemplar(&labels(rng), 1.0, time_ms),
                _ if rng.bool() => piece.invalid_entry(rng.u32(..100), ""),
                _ => piece.invalid_histogram(time_ms, ""),
            }
        }
        piece
    }

    #[test]
    fn no_piece_and_no_push_that_is_prepared_from_it_exceeds_its_weight() {
        let (fs, maintenance) = (Arc::new(SimFs::new(1)), Maintenance::Manual);
        let environment = Environment { fs, maintenance, ..Environment::default() };
        let engine = Engine::open(Path::new("/data"), Settings::default(), environment).unwrap();
        for seed in 0..2000 {
            let (mut rng, is_utf8) = (Rng::with_seed(seed), seed % 4 > 0);
            let text = |number| {
                let byte = if is_utf8 || rng.bool() { b'a' + number } else { 0xff };
                vec![byte; [0, 1, 1, 20, 1000][rng.usize(..5)]]
            };
            let texts = Vec::from_iter((0..6).map(text));
            let PieceWriter { bytes, weight, .. } = random_piece(&mut rng, &texts, engine.now_ms());
            let push = engine.prepare(PushOptions::default(), |push| scan(&bytes, push).ok_or(seed)).unwrap();
            let (held, most) = (push.heap_bytes(), if is_utf8 { weight } else { 3 * weight });
            assert!(bytes.len() <= weight && held <= most, "seed {seed}: {} and {held} for {weight}", bytes.len());
        }
    }

    #[test]
    fn each_series_reads_back_whatever_it_shares_with_the_one_before() {
        let all: [Label<'_>; 4] = [(b"a", b"1"), (b"a", b"2"), (b"b", b"1"), (b"", b"")];
        let series = Vec::from_iter((0..1024).map(|n| Vec::from_iter((0..n % 4).map(|at| all[n >> (2 * at + 2) & 3]))));
        let mut piece = PieceWriter::new(WriteVersion::V1);
        for labels in &series {
            piece.series(labels);
            assert_eq!(piece.labels, *labels);
        }
        let (mut from, mut labels) = (Cursor(&piece.bytes[1..]), Vec::new());
        for sent in &series {
            assert_eq!((from.byte(), take_labels(&mut from, &mut labels)), (Some(SERIES), Some(())));
            assert_eq!(labels, *sent);
        }
    }
}
