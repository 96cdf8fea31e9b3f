//! Fills an empty head from a checkpoint.

use super::load_samples::{SampleLoader, SampleRecord};
use super::{EXEMPLARS, LAST_CHUNKS, METADATA, PLAIN_SERIES_RECORD, SERIES_RECORD, SUMMARY, Summary, position};
use crate::change::{Definitions, FamilyMetadata, SeriesId};
use crate::codec::{Malformed, RecordReader};
use crate::error::{Damage, IoContext, StorageError};
use crate::format::Frames;
use crate::head::footprint::SERIES_SLOT;
use crate::head::{Data, ExemplarLimit, Footprint, Head, Index, SLICE_SERIES};
use crate::settings::Settings;
use crate::wal::WalPosition;
use std::path::Path;
use std::sync::mpsc;
use std::{panic, thread};

/// What a series that has a sample takes in a record of last chunks, at least.
const LEAST_SERIES_BYTES: usize = 10;

/// How many records the labels may be ahead of the samples.
const MAX_LEAD: usize = 16;

/// How much of the WAL each part of the head already reflects. A part that was damaged or absent reflects none.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    slices: Vec<WalPosition>,
    pub(crate) exemplars: WalPosition,
    /// One more than the highest series number among the exemplars.
    pub(crate) exemplar_slots: usize,
    /// The furthest of them all.
    pub(crate) furthest: WalPosition,
}

impl Loaded {
    #[inline]
    pub(crate) fn covers(&self, series: SeriesId, record_end: WalPosition) -> bool {
        self.slices.get(series.slot() / SLICE_SERIES).is_some_and(|&seen| seen >= record_end)
    }
}

/// Series numbers are dense, apart from the vacant end of a slice and the gaps that damage leaves. Every number takes
/// memory, so one beyond a gap is believed only if that many series would fit.
pub(crate) fn slots_are_plausible(index: &Index, slots: usize, settings: &Settings) -> Result<(), Malformed> {
    // Holds where there is no budget, as in `verify`.
    const MAX_SLOTS: usize = 1 << 25;
    let affordable = MAX_SLOTS.min(settings.memory.start_bytes / SERIES_SLOT);
    let is_plausible = slots <= affordable.max(index.slots() + SLICE_SERIES);
    is_plausible.then_some(()).ok_or(Malformed::Record("a series number is too high for the store's memory"))
}

/// Finds an intact copy of the summary, and about how many series come before it.
pub(crate) fn read_summary(file: &[u8]) -> (Option<Summary>, usize) {
    let mut series = 0;
    let summary = Frames::new(file).find_map(|frame| match frame.payload?.split_first()? {
        (&SUMMARY, contents) => Summary::decode(RecordReader(contents)).ok(),
        (&LAST_CHUNKS, contents) => {
            series += SLICE_SERIES.min(contents.len() / LEAST_SERIES_BYTES);
            None
        }
        _ => None,
    });
    (summary, series)
}

/// Loads every intact record of `file`, and passes the others to `damaged`. `make_room` follows each record, and is told what
/// the index took at that point. So the result does not depend on the timing of the two threads.
pub(crate) fn load(
    head: &Head,
    (path, file): (&Path, &[u8]),
    settings: &Settings,
    make_room: &mut (dyn FnMut(Footprint, &mut Data) -> Result<(), StorageError> + Send),
    damaged: &mut dyn FnMut(Damage),
) -> Result<Loaded, StorageError> {
    let (passed_on, records) = mpsc::sync_channel::<(usize, Option<SampleRecord<'_>>, Footprint)>(MAX_LEAD);
    let load_samples = move || {
        let (mut data, mut samples, mut problems) = (head.data.write(), SampleLoader::default(), Vec::new());
        for (offset, record, of_index) in records {
            let loaded = record.map_or(Ok(()), |record| samples.load(&mut data, record, ExemplarLimit::of(settings)));
            problems.extend(loaded.err().map(|problem| (offset, problem)));
            make_room(of_index, &mut data)?;
        }
        Ok::<_, StorageError>((samples.exemplars, problems))
    };
    let (mut index, mut problems) = (head.index.write(), Vec::new());
    let mut labels = LabelLoader { index: &mut index, slices: Vec::new(), summaries: 0 };
    let ((exemplars, exemplar_slots), of_samples) = thread::scope(|scope| {
        let samples = thread::Builder::new().name("replay".to_owned()).spawn_scoped(scope, load_samples);
        let samples = samples.context("start a thread for", path)?;
        for frame in Frames::new(file) {
            let offset = frame.extent.start;
            let record = labels.load(frame.payload, settings).unwrap_or_else(|problem| {
                problems.push((offset, problem));
                None
            });
            let of_index = Footprint::of_index(labels.index);
            // `make_room` fails for an index that is too large.
            if passed_on.send((offset, record, of_index)).is_err() || of_index.exceeds(settings.memory.start_bytes) {
                break;
            }
        }
        drop(passed_on);
        samples.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })?;
    problems.extend(of_samples);
    problems.sort_by_key(|&(offset, _)| offset);
    if problems.is_empty() && labels.summaries < 2 {
        damaged(Damage::new(path, file.len() as u64, "the file ends early"));
    }
    problems.into_iter().for_each(|(offset, problem)| damaged(Damage::new(path, offset as u64, problem)));
    let furthest = labels.slices.iter().copied().fold(exemplars, Ord::max);
    Ok(Loaded { slices: labels.slices, exemplars, exemplar_slots, furthest })
}

struct LabelLoader<'a> {
    index: &'a mut Index,
    /// See [`Loaded`].
    slices: Vec<WalPosition>,
    summaries: usize,
}

impl LabelLoader<'_> {
    /// Loads the part of a record that concerns the index, and returns the rest.
    fn load<'f>(
        &mut self,
        payload: Option<&'f [u8]>,
        settings: &Settings,
    ) -> Result<Option<SampleRecord<'f>>, Malformed> {
        let (&kind, contents) =
            payload.and_then(<[u8]>::split_first).ok_or(Malformed::Record("a record fails its checksum"))?;
        let mut cursor = RecordReader(contents);
        match kind {
            EXEMPLARS => Ok(Some(SampleRecord::Exemplars(cursor))),
            METADATA => self.metadata(cursor, settings.memory.metadata_bytes()).map(|()| None),
            SERIES_RECORD => self.series_record(cursor, decompress, settings),
            PLAIN_SERIES_RECORD => self.series_record(cursor, |numbers| Ok(numbers.to_vec()), settings),
            LAST_CHUNKS if cursor.u32()? as usize + 1 == self.slices.len() => {
                Ok(Some(SampleRecord::LastChunks(cursor)))
            }
            LAST_CHUNKS => Err(Malformed::Record("the series of a record are unknown")),
            SUMMARY => Summary::decode(cursor).map(|_| self.summaries += 1).map(|()| None),
            _ => Err(Malformed::Record("a record has an unknown type")),
        }
    }

    fn metadata(&mut self, mut cursor: RecordReader<'_>, max_bytes: usize) -> Result<(), Malformed> {
        for _ in 0..cursor.count()? {
            self.index.metadata_mut().insert(&FamilyMetadata::decode(&mut cursor)?, cursor.varint()?, max_bytes);
        }
        cursor.finish()
    }

    fn series_record<'f>(
        &mut self,
        mut cursor: RecordReader<'f>,
        unpack: fn(&[u8]) -> Result<Vec<u8>, Malformed>,
        settings: &Settings,
    ) -> Result<Option<SampleRecord<'f>>, Malformed> {
        let (slice, seen, mut definitions) = (cursor.u32()? as usize, position(&mut cursor)?, Definitions::default());
        if slice + 1 == self.slices.len() {
            return Ok(None);
        }
        definitions.decode_labels(&mut cursor)?;
        let numbers = unpack(cursor.0)?;
        let mut cursor = RecordReader(&numbers);
        definitions.decode_series(&mut cursor)?;
        if slice < self.slices.len() || definitions.iter().any(|(id, _)| id.slot() / SLICE_SERIES != slice) {
            return Err(Malformed::Record("a series is in the wrong record"));
        }
        slots_are_plausible(self.index, slice * SLICE_SERIES, settings)?;
        self.index.reserve(slice * SLICE_SERIES);
        self.slices.resize(slice, WalPosition::default());
        self.slices.push(seen);
        let (series, mut replaced) = (definitions.iter().map(|(id, _)| id).collect(), Vec::new());
        self.index.define(&definitions, |_| true, |id| replaced.push(id));
        Ok(Some(SampleRecord::Chains { series, replaced, slots: self.index.slots(), chains: cursor.0.to_vec() }))
    }
}

fn decompress(compressed: &[u8]) -> Result<Vec<u8>, Malformed> {
    /// Snappy gives at most 64 bytes for 3. The length that a record claims is allocated before that shows.
    const MAX_RATIO: usize = 22;
    if snap::raw::decompress_len(compressed).is_ok_and(|length| length > MAX_RATIO * compressed.len()) {
        return Err(Malformed::Record("a record claims more than it can hold"));
    }
    let numbers = snap::raw::Decoder::new().decompress_vec(compressed);
    numbers.map_err(|_| Malformed::Record("the series of a record cannot be decompressed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_ratio_is_decompressed_and_a_higher_claim_is_refused() {
        let same = vec![7; 1 << 20];
        assert_eq!(decompress(&snap::raw::Encoder::new().compress_vec(&same).unwrap()).unwrap(), same);
        let refused = decompress(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 7]).unwrap_err();
        assert_eq!(refused.to_string(), "a record claims more than it can hold");
    }
}
