//! Reads the WAL back, and tells a torn tail from damage.

use super::WalPosition;
use super::segment::Segment;
use crate::codec::{Malformed, RecordReader};
use crate::error::{Damage, IoContext, StorageError};
use crate::format::{FileKind, Frame, Frames, HEADER_BYTES, NumberedFiles};
use crate::fs::FileSystem;
use crate::inventory::{self, Extent};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The end of a WAL that has been read.
#[derive(Debug, Default)]
pub(crate) struct Replayed {
    /// The segment for the next record.
    pub(crate) next_segment: u32,
    /// The size of the records.
    pub(crate) bytes: u64,
    /// Whether a segment was created after the inventory's folder, and whether one was listed in it.
    pub(crate) proves_inventory: bool,
    pub(crate) proves_listing: bool,
    /// Each segment that has records, and its length once it is settled.
    pub(super) lengths: Vec<(u32, u64)>,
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
    pub(super) fn settle(&self, fs: &dyn FileSystem, names: &NumberedFiles) -> Result<(), StorageError> {
        for &segment in &self.empty {
            Segment::open(fs, names, segment)?.settle(fs, HEADER_BYTES as u64, &[])?;
        }
        let Some(Tail { segment, offset, bytes }) = &self.tail else { return Ok(()) };
        Segment::open(fs, names, *segment)?.settle(fs, *offset, bytes)
    }
}

/// How much of the segment was durable when this record was written, and the record's contents.
fn split_record<'a>(frame: &Frame<'a>) -> Option<Result<(usize, RecordReader<'a>), Malformed>> {
    let mut contents = RecordReader(frame.payload?);
    Some(contents.uvarint().map(|lag| (frame.extent.start.saturating_sub(lag as usize), contents)))
}

/// The segments that should be there and are not: those in the inventory, and the first of each gap.
fn missing_segments(first: Option<u32>, present: &BTreeMap<u32, usize>, listed: &BTreeMap<u32, Extent>) -> Vec<u32> {
    let known: BTreeSet<u32> = present.keys().chain(listed.keys()).copied().chain(first).collect();
    let successors = known.iter().rev().skip(1).map(|number| number + 1);
    let wanted: BTreeSet<u32> = known.iter().copied().chain(successors).collect();
    wanted.into_iter().filter(|number| Some(*number) >= first && !present.contains_key(number)).collect()
}

/// Passes each record from the segment `first` on to `apply`, with the position of its end, and changes nothing.
/// Without `first`, the WAL starts at whichever segment is oldest. `listed` is what the inventory says.
///
/// A bad stretch is a torn tail if it is in the last segment that has records, and neither the inventory nor a later
/// record says that it was synced. Then the WAL ends there. Any other bad stretch is passed to `damaged`, and the
/// records after it are read.
pub(crate) fn replay(
    fs: &dyn FileSystem,
    names: &NumberedFiles,
    first: Option<u32>,
    listed: &BTreeMap<u32, Extent>,
    mut apply: impl FnMut(WalPosition, RecordReader<'_>) -> Result<(), Malformed>,
    damaged: &mut dyn FnMut(Damage),
) -> Result<Replayed, StorageError> {
    let (mut replayed, mut is_damaged) = (Replayed::default(), false);
    let mut damaged = |damage| {
        is_damaged = true;
        damaged(damage);
    };
    // One file is mapped at a time, because a checkpoint that keeps failing leaves many.
    let map = |path: &Path| fs.map(path).context("map", path);
    let mut lengths = BTreeMap::new();
    for number in names.list(fs)?.into_iter().filter(|&number| Some(number) >= first) {
        let path = names.path(number);
        let file = map(&path)?;
        FileKind::Wal.check_header(&path, &file)?.into_iter().for_each(&mut damaged);
        if FileKind::Wal.version_of(&file) >= Some(inventory::SINCE_VERSION) {
            replayed.proves_inventory = true;
            replayed.proves_listing |= file.len() > HEADER_BYTES;
        }
        lengths.insert(number, file.len());
    }
    let missing = missing_segments(first, &lengths, listed);
    missing.iter().for_each(|&number| damaged(Damage::missing(&names.path(number))));
    let last = lengths.iter().rfind(|(_, length)| **length > HEADER_BYTES).map(|(number, _)| *number);
    for (&segment, &length) in &lengths {
        let path = names.path(segment);
        let file = map(&path)?;
        let noted = listed.get(&segment).map_or(0, |extent| extent.size);
        let (mut frames, mut synced, mut end) = (Frames::new(&file), HEADER_BYTES, length);
        let mut is_end_reported = false;
        while let Some(frame) = frames.next() {
            let start = frame.extent.start;
            let applied = match split_record(&frame) {
                Some(record) => record.and_then(|(durable, contents)| {
                    synced = synced.max(durable);
                    apply(WalPosition { segment, offset: frame.extent.end as u64 }, contents)
                }),
                None => {
                    let mut later = frames.clone().filter_map(|frame| split_record(&frame)?.ok());
                    if Some(segment) == last && start as u64 >= noted && later.all(|(durable, _)| durable <= start) {
                        end = start;
                        break;
                    }
                    is_end_reported = frame.extent.end == length;
                    Err(Malformed::Record("a record fails its checksum"))
                }
            };
            applied.unwrap_or_else(|problem| damaged(Damage::new(&path, start as u64, problem)));
        }
        if (length as u64) < noted && !is_end_reported {
            damaged(Damage::new(&path, length as u64, format_args!("the file ends early; {noted} bytes were synced")));
        }
        if end > HEADER_BYTES {
            replayed.bytes += (end - HEADER_BYTES) as u64;
            replayed.lengths.push((segment, end as u64));
        }
        if Some(segment) == last {
            replayed.tail = Some(Tail { segment, offset: synced as u64, bytes: file[synced..end].to_vec() });
        } else if Some(segment) > last && length == HEADER_BYTES {
            replayed.empty.push(segment);
        }
    }
    // An empty segment is made anew, unless that would cover up damage.
    let taken = if is_damaged { lengths.keys().chain(&missing).max().copied() } else { last };
    replayed.next_segment = taken.map_or(lengths.keys().next().copied().unwrap_or(1), |taken| taken + 1);
    Ok(replayed)
}
