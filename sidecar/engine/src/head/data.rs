//! The samples of all series: appending, and cutting chunks.

use super::chunk_record::HeadChunkRef;
use super::cutting::ChunkPolicy;
use super::exemplars::ExemplarStore;
use super::paged::Paged;
use super::series::{LastChunk, Series};
use super::view::Generations;
use super::write_queue::WriteQueue;
use super::{SLICE_SERIES, footprint};
use crate::Clock;
use crate::change::{ListedSample, SampleList, SampleValue, SeriesId};
use crate::codec::{Malformed, Put, RecordReader};
use crate::wal::WalPosition;
use crate::window::{Filling, IN_ORDER_LAG_MS, TimeBounds, Window, Windows};
use std::collections::BTreeMap;
use std::sync::Arc;
use tenantstore_chunks::{ChunkList, FloatEncoding, Histogram, OpenChunk, TimeRange};

/// The late samples that a series holds before they are encoded and leave the heap.
const LATE_CAPACITY: usize = 32;
/// One series may hold this share of the memory for open chunks, or else this many bytes. That bounds a slice of a
/// checkpoint.
const SERIES_SHARE: usize = 1024;
const SERIES_OPEN_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Data {
    pub(super) series: Paged<Series>,
    /// Covers each series' samples in the head, except those of the open chunk after its first. It is kept apart
    /// and seldom written, so that a read can prune a million series by time without touching them.
    pub(super) bounds: Paged<TimeBounds>,
    /// For each slice of series, no more than the earliest of their `bounds`. A read passes over those that begin later.
    pub(super) slice_starts_ms: Vec<i64>,
    pub(crate) write_queue: WriteQueue,
    pub(super) generations: Generations,
    pub(crate) exemplars: ExemplarStore,
    /// The newest timestamp ever stored. Flushes and restarts keep it, since the verdicts depend on it.
    pub(crate) newest_ms: Option<i64>,
    pub(crate) oldest_ms: i64,
    /// The end of the last WAL record applied.
    pub(crate) applied: WalPosition,
    pub(crate) open_chunks: u64,
    /// The sums of [`Series::open_bytes`] and [`Series::histogram_bytes`].
    pub(super) open_bytes: usize,
    pub(super) histogram_bytes: usize,
    /// The series that [`Self::shed`] looked at last.
    shed_slot: usize,
    /// The windows that have had samples since they were last closed.
    filling: BTreeMap<Window, Filling>,
    /// When the last of those began, or the head was opened.
    pub(crate) last_window_began_ms: i64,
    clock: Arc<dyn Clock>,
    histogram: Histogram,
    late_chunks: ChunkList,
}

impl Data {
    pub(super) fn new(write_queue: WriteQueue, clock: Arc<dyn Clock>) -> Self {
        Self {
            series: Paged::default(),
            bounds: Paged::default(),
            slice_starts_ms: Vec::new(),
            write_queue,
            generations: Generations::default(),
            exemplars: ExemplarStore::default(),
            newest_ms: None,
            oldest_ms: i64::MAX,
            applied: WalPosition::default(),
            open_chunks: 0,
            open_bytes: 0,
            histogram_bytes: 0,
            shed_slot: 0,
            filling: BTreeMap::new(),
            last_window_began_ms: clock.now_ms(),
            clock,
            histogram: Histogram::default(),
            late_chunks: ChunkList::default(),
        }
    }

    pub(crate) fn grow_to(&mut self, slots: usize) {
        self.series.grow_to(slots);
        self.bounds.grow_to(slots);
        self.slice_starts_ms.resize(self.bounds.len().div_ceil(SLICE_SERIES), i64::MAX);
    }

    fn note_start(&mut self, id: SeriesId, time_ms: i64) {
        let start_ms = &mut self.slice_starts_ms[id.slot() / SLICE_SERIES];
        (*start_ms, self.oldest_ms) = (time_ms.min(*start_ms), time_ms.min(self.oldest_ms));
    }

    /// The time of a series' newest in-order sample. A number past the end has none.
    #[inline]
    pub(crate) fn newest_ms_of(&self, id: SeriesId) -> Option<i64> {
        self.series.get(id.slot())?.newest_ms()
    }

    /// The value at [`Self::newest_ms_of`].
    pub(crate) fn newest_value_of(&self, id: SeriesId) -> SampleValue<'_> {
        self.series[id.slot()].newest_value()
    }

    /// Whether the series may have samples in `range`. If not, it has none.
    #[inline]
    pub(crate) fn may_overlap(&self, id: SeriesId, range: TimeRange) -> bool {
        let bounds = self.bounds[id.slot()];
        let open_reaches = || self.series[id.slot()].open().is_some_and(|chunk| chunk.last_ms() >= range.min_ms);
        bounds.min_ms <= range.max_ms && !bounds.is_empty() && (bounds.max_ms >= range.min_ms || open_reaches())
    }

    /// Whether the series is sure to have a sample in `range`.
    pub(crate) fn surely_overlaps(&self, id: SeriesId, range: TimeRange) -> bool {
        self.series[id.slot()].open().is_some_and(|chunk| chunk.range().overlaps(range))
    }

    /// The newest sample in the open chunk that is known, without decoding, to lie no later than `time_ms`.
    pub(crate) fn open_sample_before(&self, id: SeriesId, time_ms: i64) -> Option<i64> {
        let TimeRange { min_ms, max_ms } = self.series[id.slot()].open()?.range();
        [max_ms, min_ms].into_iter().find(|&sample_ms| sample_ms <= time_ms)
    }

    pub(crate) fn has_samples(&self, id: SeriesId) -> bool {
        !self.bounds[id.slot()].is_empty()
    }

    /// The time that lateness is counted from. A sample from the future does not move it past the clock.
    pub(crate) fn reached_ms(&self, now_ms: i64) -> i64 {
        self.newest_ms.unwrap_or(i64::MIN).min(now_ms)
    }

    /// The windows that may hold unflushed samples.
    pub(crate) fn windows(&self) -> BTreeMap<Window, Filling> {
        let mut windows: BTreeMap<_, _> =
            self.write_queue.windows().map(|window| (window, Filling::LONG_AGO)).collect();
        windows.extend(&self.filling);
        windows
    }

    /// About how many [`Self::windows`] there are, without going through them. It is zero only if there are none.
    pub(crate) fn window_count(&self) -> usize {
        self.filling.len().max(self.write_queue.most_windows_in_a_file())
    }

    /// Treats all that the head holds as having been there for long, as after a restart.
    pub(crate) fn age_windows(&mut self) {
        self.filling.extend(self.write_queue.windows().map(|window| (window, Filling::LONG_AGO)));
        self.filling.values_mut().for_each(|filling| *filling = Filling::LONG_AGO);
    }

    /// Notes that every series is about to be closed for `windows`. Samples that follow mark them again.
    pub(super) fn begin_closing(&mut self, windows: &Windows) {
        self.filling.retain(|window, _| !windows.contains(window));
    }

    /// Undoes [`Self::begin_closing`], since some series were not closed.
    pub(super) fn abandon_closing(&mut self, windows: &Windows) {
        self.filling.extend(windows.iter().map(|&window| (window, Filling::LONG_AGO)));
    }

    /// Stores samples that have been validated.
    pub(crate) fn append(&mut self, list: &SampleList<SeriesId>, policy: ChunkPolicy) {
        let mut newest_ms = self.newest_ms;
        for sample in list.samples() {
            self.shed(policy.max_open_bytes);
            // A late sample that is the newest of its own series can go into the open chunk.
            if sample.late && self.newest_ms_of(sample.series) >= Some(sample.time_ms) {
                self.append_late(sample, list.value(sample));
                self.close_if_large(sample.series, policy);
                continue;
            }
            newest_ms = newest_ms.max(Some(sample.time_ms));
            let series = &mut self.series[sample.series.slot()];
            let appended = match &mut series.last_chunk {
                LastChunk::Open(chunk) => {
                    let before = chunk.heap_bytes();
                    let appended = !policy.is_full(sample.series, chunk, || self.bounds[sample.series.slot()])
                        && sample.time_ms > chunk.last_ms()
                        && Window::of(sample.time_ms) == Window::of(chunk.last_ms())
                        && chunk.append(list.unpack(sample, &mut self.histogram));
                    self.open_bytes = self.open_bytes + chunk.heap_bytes() - before;
                    appended
                }
                _ => false,
            };
            let value = list.value(sample);
            if !appended {
                self.start_chunk(list, sample, policy.floats);
                self.close_if_large(sample.series, policy);
            } else if matches!(value, SampleValue::Histogram(_)) {
                self.remember_newest(sample.series, value);
                self.close_if_large(sample.series, policy);
            }
        }
        self.newest_ms = newest_ms;
    }

    /// Closes chunks and late samples early until the rest take at most `max_bytes`.
    #[inline]
    pub(crate) fn shed(&mut self, max_bytes: usize) {
        if self.open_bytes > max_bytes {
            self.shed_some(max_bytes);
        }
    }

    #[cold]
    fn shed_some(&mut self, max_bytes: usize) {
        // The series below half the average hold at most half, so one turn frees enough to pay for itself.
        let (slots, least_bytes) = (self.series.len(), max_bytes / self.series.len() / 2);
        for _ in 0..slots {
            self.shed_slot = (self.shed_slot + 1) % slots;
            self.close_above(SeriesId(self.shed_slot as u32), least_bytes);
            if self.open_bytes <= max_bytes {
                return;
            }
        }
    }

    fn close_if_large(&mut self, id: SeriesId, policy: ChunkPolicy) {
        self.close_above(id, SERIES_OPEN_BYTES.max(policy.max_open_bytes / SERIES_SHARE));
    }

    fn close_above(&mut self, id: SeriesId, bytes: usize) {
        if self.series[id.slot()].open_bytes() > bytes {
            self.close_chunk(id);
            self.close_late(id);
        }
    }

    fn remember_newest(&mut self, id: SeriesId, value: SampleValue<'_>) {
        let series = &mut self.series[id.slot()];
        self.histogram_bytes =
            self.histogram_bytes + footprint::histogram(value.histogram_bytes()) - series.histogram_bytes();
        if let SampleValue::Histogram(bytes) = value {
            let (newest, capacity) =
                (&mut series.extra.get_or_insert_default().newest_histogram, footprint::allocation(bytes.len()));
            if newest.capacity() != capacity {
                *newest = Vec::with_capacity(capacity);
            }
            bytes.clone_into(newest);
        } else if let Some(extra) = &mut series.extra {
            extra.newest_histogram = Vec::new();
            series.drop_unused_extra();
        }
    }

    #[inline(never)]
    fn start_chunk(&mut self, list: &SampleList<SeriesId>, sample: &ListedSample<SeriesId>, floats: FloatEncoding) {
        let id = sample.series;
        // A replay meets this where the series had forgotten its newest sample, which the WAL does not record.
        if self.newest_ms_of(id) >= Some(sample.time_ms) {
            return self.append_late(sample, list.value(sample));
        }
        let chunk = OpenChunk::start(list.unpack(sample, &mut self.histogram), floats, self.series[id.slot()].open());
        self.close_chunk(id);
        self.open_bytes += chunk.heap_bytes();
        self.series[id.slot()].last_chunk = LastChunk::Open(chunk);
        self.open_chunks += 1;
        self.remember_newest(id, list.value(sample));
        self.note_time(id, sample.time_ms);
    }

    #[inline(never)]
    fn append_late(&mut self, sample: &ListedSample<SeriesId>, value: SampleValue<'_>) {
        let (id, before) = (sample.series, self.series[sample.series.slot()].late_bytes());
        let late = &mut self.series[id.slot()].extra.get_or_insert_default().late;
        let Err(position) = late.samples().binary_search_by_key(&sample.time_ms, |stored| stored.time_ms) else {
            return;
        };
        late.push(id, true, sample.time_ms, sample.start_ms, value);
        late.move_last_to(position);
        let is_full = late.len() >= LATE_CAPACITY;
        self.open_bytes += self.series[id.slot()].late_bytes() - before;
        if is_full {
            self.close_late(id);
        }
        self.note_time(id, sample.time_ms);
    }

    fn note_time(&mut self, id: SeriesId, time_ms: i64) {
        self.bounds[id.slot()].add(time_ms);
        self.note_start(id, time_ms);
        let window = Window::of(time_ms);
        self.filling.entry(window).or_insert_with(|| {
            self.last_window_began_ms = self.clock.now_ms();
            let is_late = Some(window.range().max_ms.saturating_add(IN_ORDER_LAG_MS)) < self.newest_ms;
            Filling { since_ms: self.last_window_began_ms, is_late }
        });
    }

    /// Moves the open chunk, if there is one, to the write queue.
    fn close_chunk(&mut self, id: SeriesId) {
        let Series { last_chunk, chain, .. } = &mut self.series[id.slot()];
        let LastChunk::Open(chunk) = last_chunk else { return };
        let range = chunk.range();
        self.write_queue.append(id, chain, (chunk.encoding(), range), |out| chunk.write_to(out));
        self.open_bytes -= chunk.heap_bytes();
        *last_chunk =
            LastChunk::Closed { time_ms: range.max_ms, float_bits: chunk.last_float().map_or(0, f64::to_bits) };
        self.bounds[id.slot()].add(range.max_ms);
        self.open_chunks -= 1;
    }

    /// Moves the late samples to the write queue.
    fn close_late(&mut self, id: SeriesId) {
        // A place earlier in the chain would let a late sample win over the open chunk, which had its timestamp first.
        let series = &self.series[id.slot()];
        if series.open().is_some_and(|chunk| series.late_times().any(|time_ms| chunk.range().contains(time_ms))) {
            self.close_chunk(id);
        }
        let series = &mut self.series[id.slot()];
        self.late_chunks.clear();
        series.late_chunks(&mut self.histogram, &mut self.late_chunks);
        for chunk in self.late_chunks.iter() {
            let fill = |out: &mut Vec<u8>| out.extend_from_slice(chunk.data);
            self.write_queue.append(id, &mut series.chain, (chunk.encoding, chunk.range), fill);
        }
        self.open_bytes -= series.late_bytes();
        if let Some(extra) = &mut series.extra {
            extra.late = SampleList::default();
        }
        series.drop_unused_extra();
    }

    /// Moves all that a series has in `windows` to the write queue.
    pub(super) fn close_windows(&mut self, id: SeriesId, windows: &Windows) {
        let is_closing = |time_ms: i64| windows.contains(&Window::of(time_ms));
        if self.series[id.slot()].open().is_some_and(|chunk| is_closing(chunk.last_ms())) {
            self.close_chunk(id);
        }
        if self.series[id.slot()].late_times().any(is_closing) {
            self.close_late(id);
        }
    }

    /// Makes a series forget its newest sample, if that lies in `range` and has been flushed. Its next sample is then
    /// stored in order, whatever its time and value.
    pub(super) fn forget_newest(&mut self, id: SeriesId, range: TimeRange) -> bool {
        let forgets =
            matches!(self.series[id.slot()].last_chunk, LastChunk::Closed { time_ms, .. } if range.contains(time_ms));
        if forgets {
            // They came first, so they must rank before the next open chunk.
            self.close_late(id);
            self.remember_newest(id, SampleValue::Float(0));
            self.series[id.slot()].last_chunk = LastChunk::None;
        }
        forgets
    }

    /// Forgets a series.
    pub(crate) fn remove(&mut self, id: SeriesId) {
        self.replace(id, Series::default());
        self.bounds[id.slot()] = TimeBounds::default();
    }

    fn replace(&mut self, id: SeriesId, new: Series) {
        let old = &self.series[id.slot()];
        self.open_chunks = self.open_chunks + u64::from(new.open().is_some()) - u64::from(old.open().is_some());
        self.open_bytes = self.open_bytes + new.open_bytes() - old.open_bytes();
        self.histogram_bytes = self.histogram_bytes + new.histogram_bytes() - old.histogram_bytes();
        self.series[id.slot()] = new;
    }

    /// Appends a series' two entries in a checkpoint.
    pub(crate) fn save(&self, id: SeriesId, chains: &mut Vec<u8>, last_chunks: &mut Vec<u8>) {
        let (series, bounds) = (&self.series[id.slot()], self.bounds[id.slot()]);
        chains.put_uvarint(HeadChunkRef::bits(series.chain));
        chains.put_varint(bounds.min_ms);
        chains.put_varint(bounds.max_ms.wrapping_sub(bounds.min_ms));
        series.save(last_chunks);
    }

    pub(crate) fn restore_chain(&mut self, id: SeriesId, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        let (chain, min_ms) = (HeadChunkRef::from_bits(cursor.uvarint()?), cursor.varint()?);
        self.bounds[id.slot()] = TimeBounds { min_ms, max_ms: min_ms.wrapping_add(cursor.varint()?) };
        self.series[id.slot()].chain = chain;
        self.note_start(id, min_ms);
        Ok(())
    }

    pub(crate) fn restore_last_chunk(&mut self, id: SeriesId, cursor: &mut RecordReader<'_>) -> Result<(), Malformed> {
        let series = Series::restore(cursor, self.series[id.slot()].chain)?;
        self.newest_ms = self.newest_ms.max(series.newest_ms());
        for time_ms in series.open().map(OpenChunk::last_ms).into_iter().chain(series.late_times()) {
            self.filling.insert(Window::of(time_ms), Filling::LONG_AGO);
        }
        // Format version 1 has late samples that are newer than the series. They must rank before its next chunk.
        let has_newer_late = series.late_times().max() > series.newest_ms();
        self.replace(id, series);
        if has_newer_late {
            self.close_late(id);
        }
        Ok(())
    }
}
