//! Scans a write request in place, and hands its contents to a sink.
//!
//! Each version has two paths. The fast one recognises the bytes that real senders produce for a float sample, in one
//! pass, and has no effect unless it recognises them. The general one reads whatever protobuf allows.

mod family;
mod histogram;
mod sample;
mod symbols;
mod v1;
mod v2;

use std::fmt::Display;
use std::mem;

use tenantstore_chunks::Sample;

use self::histogram::HistogramDecoder;
use crate::protobuf::decode::WireFault;
use crate::{BodyError, Malformed, WriteVersion};

/// Far above any real series. A label can take 2 bytes on the wire and takes 32 here, so there has to be a bound.
pub(crate) const MAX_LABELS: u32 = 1 << 16;
/// For each list of a histogram. A bucket can take 1 byte on the wire, takes 8 here, and stays with its series.
const MAX_BUCKETS: u32 = 1 << 16;
/// A symbol can take 2 bytes on the wire and takes 16 here.
const MAX_SYMBOLS: u32 = 1 << 22;
/// A scanner keeps no buffer larger than this, so one huge request does not cost memory for good.
const KEPT_BYTES: usize = 1 << 20;

pub(crate) type Label<'a> = (&'a [u8], &'a [u8]);

/// Receives the contents of a write request. Strings are raw bytes: nothing has checked that they are UTF-8.
///
/// Entries come in wire order. Whatever the order of an entry's fields, it yields [`series`](Self::series), its float
/// samples, its histograms, its exemplars and its metadata, in that order.
pub trait WriteSink<'a> {
    /// Starts an entry that has at least one sample or exemplar. The labels are in wire order.
    ///
    /// In 2.0 they are the symbol table's own slices, so references to one symbol are equal as pointers. In 1.0 that mostly
    /// holds for a label that the entry before had at the same position.
    fn series(&mut self, labels: &[(&'a [u8], &'a [u8])]);

    /// A sample of the current entry. A histogram is as it was sent, and may be invalid.
    fn sample(&mut self, sample: Sample<'_>);

    /// An exemplar of the current entry.
    fn exemplar(&mut self, labels: &[(&[u8], &[u8])], value: f64, time_ms: i64);

    /// Metadata of the named family. Without a name it is of the family that the current entry's series is a part of,
    /// such as `x` for the `x_count` of a summary. `kind` is the number on the wire.
    fn metadata(&mut self, family: Option<&'a [u8]>, kind: i32, help: &'a [u8], unit: &'a [u8]);

    /// A 2.0 entry that was left out with its `samples`, because it is empty or its symbol references are wrong.
    ///
    /// OTLP reports the data points that it cannot translate in the same way, and an import its lines.
    ///
    /// If only exemplars are at fault, this follows the rest of their entry, with 0 samples.
    fn invalid_entry(&mut self, samples: u32, problem: &dyn Display);
}

/// The buffers of a scan. Reuse it: it allocates only for a request that needs more than the ones before.
#[derive(Default)]
pub struct WriteScanner {
    // Both are empty between scans, and only keep their allocations.
    labels: Vec<Label<'static>>,
    symbols: Vec<&'static [u8]>,
    histograms: HistogramDecoder,
}

impl WriteScanner {
    /// Hands the contents of a decompressed `message` to `sink`. A table of symbols that would take more than `limit`
    /// bytes of memory is too large.
    ///
    /// After an error the sink has seen a part of the message, and must drop it.
    pub fn scan<'a>(
        &mut self,
        limit: usize,
        version: WriteVersion,
        message: &'a [u8],
        // With a trait object the scanner is compiled once, here, under this crate's optimisation settings.
        sink: &mut dyn WriteSink<'a>,
    ) -> Result<(), BodyError> {
        let max_symbols = (limit / size_of::<&[u8]>()).min(MAX_SYMBOLS as usize) as u32;
        let mut scan = Scan {
            max_symbols,
            labels: mem::take(&mut self.labels),
            symbols: mem::take(&mut self.symbols),
            histograms: &mut self.histograms,
            sink,
        };
        let found = match version {
            WriteVersion::V1 => v1::scan(&mut scan, message),
            WriteVersion::V2 => v2::scan(&mut scan, message),
        };
        self.labels = recycle(scan.labels);
        self.symbols = recycle(scan.symbols);
        self.histograms.release_large_buffers();

        let explain = |fault: WireFault| match fault.is_too_many_symbols() && max_symbols < MAX_SYMBOLS {
            true => BodyError::TooLarge { limit },
            false => fault.within(message).into(),
        };
        let advice = match (found.map_err(explain)?, version) {
            (Found::ThisVersion, _) => return Ok(()),
            (Found::OtherVersion, WriteVersion::V1) => {
                "the body is remote write 2.0, so Content-Type must be \
                 application/x-protobuf;proto=io.prometheus.write.v2.Request"
            }
            (Found::OtherVersion, WriteVersion::V2) => {
                "the body is remote write 1.0, so Content-Type must be application/x-protobuf"
            }
        };
        Err(Malformed::new("write request", advice).into())
    }
}

/// The state of one scan.
struct Scan<'s, 'a> {
    labels: Vec<Label<'a>>,
    symbols: Vec<&'a [u8]>,
    max_symbols: u32,
    histograms: &'s mut HistogramDecoder,
    sink: &'s mut dyn WriteSink<'a>,
}

/// The versions share no field number, so each reads the other's message as a valid empty one. To call that a success
/// would lose the data without a word.
enum Found {
    ThisVersion,
    OtherVersion,
}

/// Empties a vector and keeps its allocation for elements of another lifetime. The standard library collects in place
/// when the layouts are equal; the allocation test would show if it stopped doing so.
fn recycle<T, U>(mut used: Vec<T>) -> Vec<U> {
    release_if_large(&mut used);
    used.clear();
    used.into_iter().filter_map(|_| None).collect()
}

fn release_if_large<T>(buffer: &mut Vec<T>) {
    if buffer.capacity() * size_of::<T>() > KEPT_BYTES {
        *buffer = Vec::new();
    }
}
