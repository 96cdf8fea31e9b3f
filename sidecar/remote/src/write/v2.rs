//! Remote write 2.0, in which strings are references into one table of symbols.
//!
//! | Message | Fields |
//! | --- | --- |
//! | request | 4 symbols, 5 entries |
//! | entry | 1 label references, 2 samples, 3 histograms, 4 exemplars, 5 metadata |
//! | exemplar | 1 label references, 2 value, 3 timestamp |
//! | metadata | 1 type, 3 help reference, 4 unit reference |

use tenantstore_chunks::{STALE_NAN_BITS, Sample, Value};

use super::family::{self, Contents, Family};
use super::symbols::{self, BadEntry, LabelResolver};
use super::{Found, MAX_LABELS, Scan, sample};
use crate::WriteVersion::V2;
use crate::protobuf::decode::{Cause, Fields, WireFault, for_each_field, split_field, split_varint};
use crate::protobuf::{BYTES, VARINT, key};

const SYMBOL: u8 = key(4, BYTES);
const ENTRY: u8 = key(5, BYTES);
const REFERENCES: u8 = key(1, BYTES);
const SAMPLE: u8 = key(2, BYTES);
const METADATA: u8 = key(5, BYTES);

pub(super) fn scan<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<Found, WireFault> {
    let mut rest = message;
    while let Some((symbol, after)) = split_field(rest, SYMBOL) {
        add_symbol(scan, symbol)?;
        rest = after;
    }
    // More symbols may follow, but they cannot change what a reference to one of these means.
    let mut has_entries = false;
    while let Some((entry, after)) = split_field(rest, ENTRY)
        && canonical_entry(scan, entry).is_some()
    {
        (rest, has_entries) = (after, true);
    }

    for_each_field(rest, 4, |symbol| add_symbol(scan, symbol))?;
    let mut v1_fields = false;
    let mut fields = Fields::of(rest);
    while let Some(field) = fields.read()? {
        match field.number {
            1 | 3 => v1_fields |= field.is_delimited(),
            5 => {
                let entry = field.bytes()?;
                if canonical_entry(scan, entry).is_none() {
                    general_entry(scan, entry)?;
                }
                has_entries = true;
            }
            _ => {}
        }
    }
    Ok(if v1_fields && !has_entries { Found::OtherVersion } else { Found::ThisVersion })
}

#[inline(always)]
fn add_symbol<'a>(scan: &mut Scan<'_, 'a>, symbol: &'a [u8]) -> Result<(), WireFault> {
    if scan.symbols.len() == scan.max_symbols as usize {
        return Err(WireFault::at(symbol, Cause::TooManySymbols(scan.max_symbols)));
    }
    scan.symbols.push(symbol);
    Ok(())
}

/// The fast path: packed references, one float sample, perhaps metadata. `None` means that the sink saw nothing.
#[inline(always)]
fn canonical_entry<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Option<()> {
    let (mut references, rest) = split_field(message, REFERENCES)?;
    let (sample, rest) = split_field(rest, SAMPLE)?;
    let metadata = match split_field(rest, METADATA) {
        Some((metadata, [])) => Metadata::canonical(metadata)?,
        _ => rest.is_empty().then(Metadata::default)?,
    };
    let sample = sample::canonical(sample, V2)?;
    let (help, unit) = metadata.texts(&scan.symbols).ok()?;
    if references.len() > MAX_LABELS as usize {
        return None;
    }

    let (symbols, labels) = (scan.symbols.as_slice(), &mut scan.labels);
    labels.clear();
    while !references.is_empty() {
        let (name, rest) = split_varint(references)?;
        let (value, rest) = split_varint(rest)?;
        labels.push((symbols.get(name as u32 as usize)?, symbols.get(value as u32 as usize)?));
        references = rest;
    }
    scan.sink.series(labels);
    scan.sink.sample(sample);
    if metadata != Metadata::default() {
        let contents = if is_live_float(sample) { Contents::Floats } else { Contents::Neither };
        let family = family::of(labels, metadata.kind, contents);
        describe(scan, family, metadata.kind, (help, unit));
    }
    Some(())
}

#[inline(always)]
fn is_live_float(sample: Sample<'_>) -> bool {
    matches!(sample.value, Value::Float(value) if value.to_bits() != STALE_NAN_BITS)
}

#[inline(always)]
fn describe<'a>(scan: &mut Scan<'_, 'a>, family: Family<'a>, kind: i32, (help, unit): (&'a [u8], &'a [u8])) {
    match family {
        Family::OfSeries => scan.sink.metadata(None, kind, help, unit),
        Family::Named(name) => scan.sink.metadata(Some(name), kind, help, unit),
        Family::Unknown => {}
    }
}

#[inline(never)]
fn general_entry<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<(), WireFault> {
    let (mut floats, mut histograms, mut exemplars) = (0_u32, 0_u32, false);
    let mut metadata = Metadata::default();
    let mut resolver = LabelResolver::new(&scan.symbols, &mut scan.labels);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => resolver.add(&field)?,
            2 => floats = floats.saturating_add(1),
            3 => histograms = histograms.saturating_add(1),
            4 => exemplars = true,
            5 => metadata.merge(field.bytes()?)?,
            _ => {}
        }
    }
    let samples = floats.saturating_add(histograms);
    // The specification forbids an entry with only exemplars, but Prometheus sends every exemplar that way.
    let filled = if samples > 0 || exemplars { Ok(()) } else { Err(BadEntry::Empty) };
    let verdict = resolver.finish().and(filled).and_then(|()| metadata.texts(&scan.symbols));
    match verdict {
        Ok(_) => scan.sink.series(&scan.labels),
        Err(problem) => scan.sink.invalid_entry(samples, &problem.of(&scan.labels)),
    }

    // An entry that is left out is still decoded: a malformed message is refused whole, wherever the fault lies.
    let accepted = verdict.is_ok();
    let mut contents = if histograms > 0 { Contents::Histograms } else { Contents::Neither };
    let mut deliver = |sample: Sample<'_>| {
        if contents == Contents::Neither && is_live_float(sample) {
            contents = Contents::Floats;
        }
        if accepted {
            scan.sink.sample(sample);
        }
    };
    if floats > 0 {
        for_each_field(message, 2, |contents| sample::decode(contents, V2).map(&mut deliver))?;
    }
    if histograms > 0 {
        for_each_field(message, 3, |contents| scan.histograms.decode(contents, V2).map(&mut deliver))?;
    }
    // Exemplars overwrite the labels.
    let family = family::of(&scan.labels, metadata.kind, contents);
    let mut bad_exemplar = None;
    if exemplars {
        for_each_field(message, 4, |contents| {
            match exemplar(scan, contents)? {
                Ok((value, time_ms)) if accepted => scan.sink.exemplar(&scan.labels, value, time_ms),
                Ok(_) => {}
                Err(problem) => bad_exemplar = bad_exemplar.or(Some(problem)),
            }
            Ok(())
        })?;
    }
    if let Ok(texts) = verdict {
        if metadata != Metadata::default() {
            describe(scan, family, metadata.kind, texts);
        }
        if let Some(problem) = bad_exemplar {
            scan.sink.invalid_entry(0, &format_args!("an exemplar {problem}"));
        }
    }
    Ok(())
}

/// Returns the value and the time, and leaves the labels in `scan`.
fn exemplar<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<Result<(f64, i64), BadEntry>, WireFault> {
    let (mut value, mut time_ms) = (0.0, 0);
    let mut resolver = LabelResolver::new(&scan.symbols, &mut scan.labels);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => resolver.add(&field)?,
            2 => value = field.double()?,
            3 => time_ms = field.int64()?,
            _ => {}
        }
    }
    Ok(resolver.finish().map(|()| (value, time_ms)))
}

/// The default means that the entry has none.
#[derive(Clone, Copy, Default, PartialEq)]
struct Metadata {
    kind: i32,
    help: u32,
    unit: u32,
}

impl Metadata {
    #[inline(always)]
    fn canonical(mut message: &[u8]) -> Option<Self> {
        let mut take = |key: u8| match message {
            [first, rest @ ..] if *first == key => {
                let (value, rest) = split_varint(rest)?;
                message = rest;
                Some(value as u32)
            }
            _ => Some(0),
        };
        let kind = take(key(1, VARINT))?.cast_signed();
        let metadata = Self { kind, help: take(key(3, VARINT))?, unit: take(key(4, VARINT))? };
        message.is_empty().then_some(metadata)
    }

    /// A message field that occurs twice is merged, field by field.
    fn merge(&mut self, message: &[u8]) -> Result<(), WireFault> {
        let mut fields = Fields::of(message);
        while let Some(field) = fields.read()? {
            match field.number {
                1 => self.kind = field.int32()?,
                3 => self.help = field.uint32()?,
                4 => self.unit = field.uint32()?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The help and the unit. Reference 0 means none, also where the table fails to start with an empty symbol.
    #[inline(always)]
    fn texts<'a>(self, table: &[&'a [u8]]) -> Result<(&'a [u8], &'a [u8]), BadEntry> {
        let text = |reference| if reference == 0 { Ok(&[][..]) } else { symbols::look_up(table, reference) };
        Ok((text(self.help)?, text(self.unit)?))
    }
}
