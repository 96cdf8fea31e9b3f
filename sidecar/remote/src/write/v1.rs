//! Remote write 1.0.
//!
//! | Message | Fields |
//! | --- | --- |
//! | request | 1 entries, 3 metadata |
//! | entry | 1 labels, 2 samples, 3 exemplars, 4 histograms |
//! | label | 1 name, 2 value |
//! | exemplar | 1 labels, 2 value, 3 timestamp |
//! | metadata | 1 type, 2 family, 4 help, 5 unit |

use super::{Found, Label, MAX_LABELS, Scan, sample};
use crate::WriteVersion::V1;
use crate::protobuf::decode::{Cause, Fields, WireFault, for_each_field, split_field};
use crate::protobuf::{BYTES, key};
use tenantstore_chunks::equal_short;

const ENTRY: u8 = key(1, BYTES);
const LABEL: u8 = key(1, BYTES);
const SAMPLE: u8 = key(2, BYTES);
const NAME: u8 = key(1, BYTES);
const VALUE: u8 = key(2, BYTES);

/// The fields that the first of [`Scan::labels`] were read from. Neighbouring entries share most labels, and one that comes
/// again keeps its slices, so that a sink need not look at its text again.
struct Repeats<'a> {
    fields: [&'a [u8]; 32],
    count: usize,
}

pub(super) fn scan<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<Found, WireFault> {
    let (mut own_fields, mut v2_fields) = (false, false);
    let (mut fields, repeats) = (Fields::of(message), &mut Repeats { fields: Default::default(), count: 0 });
    loop {
        while let Some((contents, rest)) = split_field(fields.rest, ENTRY) {
            entry(scan, repeats, contents)?;
            (fields.rest, own_fields) = (rest, true);
        }
        let Some(field) = fields.read()? else { break };
        match field.number {
            1 => entry(scan, repeats, field.bytes()?)?,
            3 => metadata(scan, field.bytes()?)?,
            4 | 5 => v2_fields |= field.is_delimited(),
            _ => {}
        }
        own_fields |= matches!(field.number, 1 | 3);
    }
    Ok(if v2_fields && !own_fields { Found::OtherVersion } else { Found::ThisVersion })
}

/// The fast path is labels, then one float sample. Anything else goes on from the labels read so far.
#[inline(always)]
fn entry<'a>(scan: &mut Scan<'_, 'a>, repeats: &mut Repeats<'a>, message: &'a [u8]) -> Result<(), WireFault> {
    let (mut rest, mut count) = (message, 0);
    scan.labels.truncate(repeats.count);
    // A message this short cannot hold too many labels.
    if message.len() <= MAX_LABELS as usize {
        while let [LABEL, len @ ..0x80, ref after @ ..] = *rest
            && let Some((field, after)) = after.split_at_checked(len.into())
        {
            let before = scan.labels.get_mut(count).zip(repeats.fields.get(count));
            if !before.as_ref().is_some_and(|(_, before)| equal_short(before, field)) {
                let Some(label) = short_label(field) else { break };
                match before {
                    Some((before, _)) => *before = label,
                    None => scan.labels.push(label),
                }
                repeats.fields.get_mut(count).into_iter().for_each(|before| *before = field);
            }
            (rest, count) = (after, count + 1);
        }
    }
    scan.labels.truncate(count);
    repeats.count = count.min(repeats.fields.len());
    if let Some((contents, [])) = split_field(rest, SAMPLE)
        && let Some(sample) = sample::canonical(contents, V1)
    {
        scan.sink.series(&scan.labels);
        scan.sink.sample(sample);
        return Ok(());
    }
    // Exemplars take the place of the labels.
    repeats.count = 0;
    rest_of_entry(scan, rest)
}

/// The contents of a label field of under 128 bytes, if they are a name and then a value. Both lengths are then single bytes.
#[inline(always)]
fn short_label(field: &[u8]) -> Option<Label<'_>> {
    let [NAME, name_len, ref label @ ..] = *field else { return None };
    let (name, &[VALUE, value_len, ref value @ ..]) = label.split_at_checked(name_len.into())? else { return None };
    (value.len() == value_len.into()).then_some((name, value))
}

#[inline(never)]
fn rest_of_entry<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<(), WireFault> {
    let (mut floats, mut exemplars, mut histograms) = (false, false, false);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => add_label(&mut scan.labels, field.bytes()?)?,
            2 => floats = true,
            3 => exemplars = true,
            4 => histograms = true,
            _ => {}
        }
    }
    if floats || exemplars || histograms {
        scan.sink.series(&scan.labels);
    }
    if floats {
        for_each_field(message, 2, |contents| sample::decode(contents, V1).map(|sample| scan.sink.sample(sample)))?;
    }
    if histograms {
        for_each_field(message, 4, |contents| {
            scan.histograms.decode(contents, V1).map(|sample| scan.sink.sample(sample))
        })?;
    }
    if exemplars {
        for_each_field(message, 3, |contents| exemplar(scan, contents))?;
    }
    Ok(())
}

fn add_label<'a>(labels: &mut Vec<Label<'a>>, message: &'a [u8]) -> Result<(), WireFault> {
    if labels.len() == MAX_LABELS as usize {
        return Err(WireFault::at(message, Cause::TooManyLabels(MAX_LABELS)));
    }
    let mut label: Label<'a> = (&[], &[]);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => label.0 = field.bytes()?,
            2 => label.1 = field.bytes()?,
            _ => {}
        }
    }
    labels.push(label);
    Ok(())
}

fn exemplar<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<(), WireFault> {
    scan.labels.clear();
    let (mut value, mut time_ms) = (0.0, 0);
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => add_label(&mut scan.labels, field.bytes()?)?,
            2 => value = field.double()?,
            3 => time_ms = field.int64()?,
            _ => {}
        }
    }
    scan.sink.exemplar(&scan.labels, value, time_ms);
    Ok(())
}

fn metadata<'a>(scan: &mut Scan<'_, 'a>, message: &'a [u8]) -> Result<(), WireFault> {
    let mut kind = 0;
    let [mut family, mut help, mut unit]: [&[u8]; 3] = [&[]; 3];
    let mut fields = Fields::of(message);
    while let Some(field) = fields.read()? {
        match field.number {
            1 => kind = field.int32()?,
            2 => family = field.bytes()?,
            4 => help = field.bytes()?,
            5 => unit = field.bytes()?,
            _ => {}
        }
    }
    scan.sink.metadata(Some(family), kind, help, unit);
    Ok(())
}
