//! Gives changed files the checksums that they should have, so that the parsers behind the checksums see them.
//!
//! The layouts are those of `docs/formats.md`, `docs/formats-dense.md` and `docs/blocks.md`. Sealing a file that the engine wrote changes
//! nothing.

use crc_fast::crc32_iscsi as checksum;
use prost::encoding::decode_varint;

use crate::input;

const HEADER_BYTES: usize = 16;
const MARK: u8 = 0xa5;
/// Starts a part that goes into the file without a frame, as damage or a torn write would.
const UNFRAMED: u8 = 0xff;

/// The payloads of a file of frames and any blank space after them, as the parts of an input.
pub(crate) fn unframe(file: &[u8]) -> Vec<u8> {
    let (mut rest, mut payloads) = (&file[HEADER_BYTES..], Vec::new());
    while let [MARK, a, b, c, d, ..] = *rest {
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        payloads.push(rest[13..][..length].to_vec());
        rest = &rest[13 + length + 1..];
    }
    if !rest.is_empty() {
        payloads.push([&[UNFRAMED], rest].concat());
    }
    input::join(&payloads)
}

/// The header of `original`, and a frame around each part.
pub(crate) fn frame(original: &[u8], body: &[u8]) -> Vec<u8> {
    let mut file = original[..HEADER_BYTES].to_vec();
    for part in input::parts(body) {
        if let [UNFRAMED, bytes @ ..] = part {
            file.extend(bytes);
            continue;
        }
        let header = [&[MARK][..], &(part.len() as u32).to_le_bytes(), &checksum(part).to_le_bytes()].concat();
        let sum = checksum(&[&(file.len() as u64).to_le_bytes(), &header[..]].concat());
        file.extend([&header[..], &sum.to_le_bytes(), part, &[MARK]].concat());
    }
    file
}

/// A file of the head's full chunks. A record whose checksum is 0 stays damaged.
pub(crate) fn head_chunks(file: &mut [u8]) -> Option<()> {
    let mut rest = file.get_mut(HEADER_BYTES..)?;
    loop {
        let length = match u64::from_le_bytes(*rest.get(8..)?.first_chunk()?) {
            link if link >> 63 == 1 => 16 + (link >> 53 & 511) as usize,
            _ => 33 + u32::from_le_bytes(*rest.get(28..)?.first_chunk()?) as usize,
        };
        let (sum, record) = rest.split_off_mut(..length)?.split_first_chunk_mut()?;
        if *sum != [0; 4] {
            *sum = checksum(record).to_le_bytes();
        }
    }
}

/// Puts the checksum after `length` bytes from `start`, and returns where it ends.
fn follow(file: &mut [u8], start: usize, length: usize) -> Option<usize> {
    let (body, rest) = file.get_mut(start..)?.split_at_mut_checked(length)?;
    *rest.first_chunk_mut()? = checksum(body).to_be_bytes();
    Some(start + length + 4)
}

/// Seals what follows a length of four bytes.
fn section(file: &mut [u8], start: usize) -> Option<usize> {
    let length = u32::from_be_bytes(*file.get(start..)?.first_chunk()?);
    follow(file, start + 4, length as usize)
}

/// Seals what follows a varint length, which leaves out `extra` bytes.
fn entry(file: &mut [u8], start: usize, extra: usize) -> Option<usize> {
    let mut rest = file.get(start..)?;
    let length = (decode_varint(&mut rest).ok()? as usize).checked_add(extra)?;
    follow(file, file.len() - rest.len(), length)
}

pub(crate) fn index(file: &mut [u8]) -> Option<()> {
    let toc = file.len().checked_sub(52)?;
    let offsets: [[u8; 8]; 6] = *file[toc..].as_chunks().0.first_chunk()?;
    let [symbols, series, _, _, lists, pairs] = offsets.map(|bytes| toc.min(u64::from_be_bytes(bytes) as usize));
    let mut next = Some(series);
    while let Some(start) = next.map(|end| end.next_multiple_of(16)).filter(|&start| start < lists) {
        next = entry(file, start, 0);
    }
    next = Some(lists);
    while let Some(start) = next.map(|end| end.next_multiple_of(4)).filter(|&start| start < pairs) {
        next = section(file, start);
    }
    section(file, symbols);
    section(file, pairs);
    follow(file, toc, 48).map(drop)
}

pub(crate) fn dense_index(file: &mut [u8]) -> Option<()> {
    let toc = file.len().checked_sub(36)?;
    let offsets: [[u8; 8]; 3] = *file[toc..].as_chunks().0.first_chunk()?;
    let [series, lists, pairs] = offsets.map(|bytes| toc.min(u64::from_be_bytes(bytes) as usize));
    for (mut next, end, alignment) in [(Some(series), lists, 64), (Some(lists), pairs, 1)] {
        while let Some(start) = next.map(|end| end.next_multiple_of(alignment)).filter(|&start| start < end) {
            next = entry(file, start, 0);
        }
    }
    section(file, 8);
    section(file, pairs);
    follow(file, toc, 32).map(drop)
}

pub(crate) fn segment(file: &mut [u8]) -> Option<()> {
    let mut start = 8;
    loop {
        start = entry(file, start, 1)?;
    }
}

pub(crate) fn tombstones(file: &mut [u8]) -> Option<()> {
    follow(file, 5, file.len().checked_sub(9)?).map(drop)
}

pub(crate) fn meta(file: &mut [u8]) -> Option<()> {
    const FIELD: &[u8] = b",\n  \"tenantstoreChecksum\": \"";
    let (before, rest) = file.split_at_mut(file.windows(FIELD.len()).rposition(|window| window == FIELD)?);
    rest.get_mut(FIELD.len()..FIELD.len() + 8)?.copy_from_slice(format!("{:08x}", checksum(before)).as_bytes());
    Some(())
}
