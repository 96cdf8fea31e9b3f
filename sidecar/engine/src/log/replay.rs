//! Reads the log back, and tells a torn tail from damage.

use super::LogPosition;
use super::segment::Segment;
use crate::codec::{Cursor, Malformed};
use crate::damage::{Damage, IoContext, StorageError};
use crate::format::{FileKind, Frame, Frames, HEADER_BYTES, NumberedFiles};
use crate::fs::FileSystem;
use std::path::Path;

/// The end of a log that has been read.
#[derive(Debug)]
pub(crate) struct Replayed {
    /// The segment for the next record.
    pub(crate) next_segment: u32,
    /// The size of the records.
    pub(crate) bytes: u64,
    tail: Option<Tail>,
    /// The segments after the tail. They read as empty, but the truncation that made them so may not be durable.
    empty: Vec<u32>,
}

/// The end of the last segment that has records, from where nothing shows that it was synced.
#[derive(Debug)]
struct Tail {
    segment: u32,
    offset: u64,
    bytes: Vec<u8>,
}

impl Replayed {
    /// Cuts off what a crash tore, and makes the rest durable. A killed process leaves records that were never
    /// synced, and a retry of one is about to be acknowledged as a repeat.
    pub(crate) fn settle(&self, fs: &dyn FileSystem, names: &NumberedFiles) -> Result<(), StorageError> {
        for &segment in &self.empty {
            Segment::open(fs, names, segment)?.settle(fs, HEADER_BYTES as u64, &[])?;
        }
        let Some(Tail { segment, offset, bytes }) = &self.tail else { return Ok(()) };
        Segment::open(fs, names, *segment)?.settle(fs, *offset, bytes)
    }
}

/// How much of the segment was durable when this record was written, and the record's contents.
fn split_record<'a>(frame: &Frame<'a>) -> Option<Result<(usize, Cursor<'a>), Malformed>> {
    let mut contents = Cursor(frame.payload?);
    Some(contents.uvarint().map(|lag| (frame.extent.start.saturating_sub(lag as usize), contents)))
}

/// Passes each record from the segment `first` on to `apply`, with the position of its end, and changes nothing.
/// Without `first`, the log starts at whichever segment is oldest.
///
/// A bad stretch is a torn tail if it is in the last segment that has records, no later record says that it was
/// synced, and it looks like a write that did not finish. Then the log ends there. Any other bad stretch is passed to
/// `damaged`, and the records after it are read.
pub(crate) fn replay(
    fs: &dyn FileSystem,
    names: &NumberedFiles,
    first: Option<u32>,
    mut apply: impl FnMut(LogPosition, Cursor<'_>) -> Result<(), Malformed>,
    damaged: &mut dyn FnMut(Damage),
) -> Result<Replayed, StorageError> {
    // One file is mapped at a time, because a checkpoint that keeps failing leaves many.
    let map = |path: &Path| fs.map(path).context("map", path);
    let mut segments = Vec::new();
    for number in names.list(fs)?.into_iter().filter(|&number| Some(number) >= first) {
        let path = names.path(number);
        let file = map(&path)?;
        FileKind::Log.check_header(&path, &file)?.into_iter().for_each(&mut *damaged);
        segments.push((number, file.len()));
    }
    let mut expected = first.or(segments.first().map(|(number, _)| *number)).unwrap_or(1);
    if first.is_some() && segments.is_empty() {
        damaged(Damage::new(&names.path(expected), 0, "the file is missing"));
    }
    let last = segments.iter().rfind(|(_, length)| *length > HEADER_BYTES).map(|(number, _)| *number);
    let empty = segments.iter().filter(|&&(number, length)| Some(number) > last && length == HEADER_BYTES);
    let empty = empty.map(|(number, _)| *number).collect();
    let mut replayed = Replayed { next_segment: last.map_or(expected, |last| last + 1), bytes: 0, tail: None, empty };
    for (segment, _) in segments {
        let path = names.path(segment);
        let file = map(&path)?;
        if segment != expected {
            damaged(Damage::new(&names.path(expected), 0, "the file is missing"));
        }
        expected = segment + 1;
        let (mut frames, mut synced, mut end) = (Frames::new(&file), HEADER_BYTES, file.len());
        while let Some(frame) = frames.next() {
            let start = frame.extent.start;
            let applied = match split_record(&frame) {
                Some(record) => record.and_then(|(durable, contents)| {
                    synced = synced.max(durable);
                    apply(LogPosition { segment, offset: frame.extent.end as u64 }, contents)
                }),
                None => {
                    let mut later = frames.clone().filter_map(|frame| split_record(&frame)?.ok());
                    if Some(segment) == last
                        && frames.looks_torn(&frame.extent)
                        && later.all(|(durable, _)| durable <= start)
                    {
                        end = start;
                        break;
                    }
                    Err(Malformed::Record("a record fails its checksum"))
                }
            };
            applied.unwrap_or_else(|problem| damaged(Damage::new(&path, start as u64, problem)));
        }
        replayed.bytes += end.saturating_sub(HEADER_BYTES) as u64;
        if Some(segment) == last {
            replayed.tail = Some(Tail { segment, offset: synced as u64, bytes: file[synced..end].to_vec() });
        }
    }
    Ok(replayed)
}
