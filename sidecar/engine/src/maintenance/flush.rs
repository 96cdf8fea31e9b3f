//! Writes windows of the head to blocks, while commits and reads go on.

use crate::LabelSet;
use crate::block::BlockWriter;
use crate::catalog::widest_block_ms;
use crate::change::SeriesId;
use crate::damage::DamageSink;
use crate::error::StorageError;
use crate::head::{Eviction, Head, HeadChunks, Index, Listing, PairId, Yielding};
use crate::merge::{ChunkMerger, LOSSLESS, SeriesChunks};
use crate::query::Order;
use crate::store::Store;
use crate::window::{WINDOW_MS, Window, Windows, extent};
use std::time::Duration;
use tenantstore_chunks::TimeRange;

/// Up to this many windows get a block each. More are a backfill, whose windows share blocks as compaction would have
/// them do.
const MAX_SEPARATE_WINDOWS: usize = 16;
/// The chunks that one [`Listing`] may hold. A window that has more is written on its own, and needs none.
const MAX_LISTED_CHUNKS: u64 = 1 << 18;

/// The caller holds the locks on block work and on the head's maintenance, so no series is evicted meanwhile. After an error,
/// some of the windows may be done.
///
/// Until a checkpoint follows, a restart brings the same samples back into the head. Reads and compaction drop the
/// repeats.
pub(super) fn flush_windows(store: &Store, windows: &Windows) -> Result<(), StorageError> {
    let head = &store.head;
    let end_file = head.close_windows(windows, &*store.fs)?;
    let counts = head.data.read().write_queue.chunk_counts(end_file);
    let mut counts = counts.into_iter().filter(|(window, _)| windows.contains(window)).peekable();
    let windows_per_block = windows_per_block(store, windows);
    while let Some((first, mut chunks)) = counts.next() {
        let mut batch = Windows::from([first]);
        while let Some((window, more)) = counts.next_if(|(_, more)| chunks + more <= MAX_LISTED_CHUNKS) {
            batch.insert(window);
            chunks += more;
        }
        let mut done = Windows::new();
        let written = match batch.len() {
            1 => write_window(store, first, end_file).map(|()| done = batch),
            _ => write_listed(store, &batch, end_file, windows_per_block, &mut done),
        };
        head.release_windows(&done, end_file, &*store.reports);
        store.counters.lock().flushes += done.len() as u64;
        written?;
    }
    Ok(())
}

/// Forgets windows that are past retention.
pub(super) fn drop_windows(store: &Store, windows: &Windows) -> Result<(), StorageError> {
    let Some(TimeRange { min_ms, max_ms }) = extent(windows) else { return Ok(()) };
    let end_file = store.head.close_windows(windows, &*store.fs)?;
    store.head.release_windows(windows, end_file, &*store.reports);
    tracing::warn!(min_ms, max_ms, "dropped samples from the head that are older than retention.time");
    Ok(())
}

fn windows_per_block(store: &Store, windows: &Windows) -> i64 {
    let Some(oldest) = windows.first().filter(|_| windows.len() > MAX_SEPARATE_WINDOWS) else { return 1 };
    // A store with a bucket takes samples from before its retention.
    let age = Duration::from_millis(store.clock.now_ms().saturating_sub(oldest.range().max_ms).max(0) as u64);
    widest_block_ms(store.settings().retention.time.max(age)) / WINDOW_MS
}

fn series_in(head: &Head, range: TimeRange) -> Vec<SeriesId> {
    let all = head.index.read().all().clone();
    head.in_range(&head.view(Eviction::Proceeds), &all, range)
}

fn write_window(store: &Store, window: Window, end_file: u32) -> Result<(), StorageError> {
    let (head, range) = (&store.head, window.range());
    write_block(store, series_in(head, range), |id| HeadChunks::before_file(&head.data.read(), id, range, end_file))
}

/// Writes a block for each aligned span of `windows_per_block` windows, and adds its windows to `done`.
fn write_listed(
    store: &Store,
    windows: &Windows,
    end_file: u32,
    windows_per_block: i64,
    done: &mut Windows,
) -> Result<(), StorageError> {
    let ordered = Vec::from_iter(windows.iter().copied());
    let spans: Vec<&[Window]> =
        ordered.chunk_by(|a, b| a.0.div_euclid(windows_per_block) == b.0.div_euclid(windows_per_block)).collect();
    let span_of = |window: Window| spans.partition_point(|span| span[0] <= window) as i32 - 1;
    let series = extent(windows).map(|range| series_in(&store.head, range)).unwrap_or_default();
    let listing = Listing::new(&store.head, &series, windows, end_file, span_of, &*store.reports);
    for (number, span) in (0..).zip(&spans) {
        write_block(store, listing.series(number), |id| listing.chunks(number, id))?;
        done.extend(*span);
    }
    Ok(())
}

fn write_block(
    store: &Store,
    mut ids: Vec<SeriesId>,
    chunks_of: impl Fn(SeriesId) -> HeadChunks,
) -> Result<(), StorageError> {
    let head = &store.head;
    head.sort(&mut ids, Order::STORED);
    let mut writer = store.catalog.writer()?;
    add_symbols(head, &ids, &mut writer)?;
    let (mut stored, mut merger, mut labels) =
        (SeriesChunks::default(), ChunkMerger::new(store.catalog.sizes.part_bytes), LabelSet::default());
    for id in ids {
        store.check_running()?;
        labels.assign(head.index.read().labels(id));
        stored.clear();
        store.add_head_chunks(&mut stored, chunks_of(id), &*store.reports)?;
        stored.rewind();
        let undecodable = merger.merge(&mut stored, LOSSLESS, |part| writer.add_chunks(part))?;
        // Failing would keep every other series of the window in the head for good.
        stored.take_damage(undecodable).into_iter().for_each(|damage| store.reports.report(damage));
        writer.end_series(&labels)?;
    }
    store.catalog.publish(writer)
}

#[derive(Clone, Copy)]
enum Symbol {
    Name(PairId),
    Value(PairId),
}

impl Symbol {
    fn text(self, index: &Index) -> &str {
        match self {
            Self::Name(pair) => index.pairs().text(pair).0,
            Self::Value(pair) => index.pairs().text(pair).1,
        }
    }
}

/// Gives the writer each name and value of the series once, in order, without copying them all first.
fn add_symbols(head: &Head, ids: &[SeriesId], writer: &mut BlockWriter) -> Result<(), StorageError> {
    let pairs = head.pairs_of(ids);
    let (mut index, mut symbols) = (Yielding::new(&head.index), Vec::new());
    let mut names = foldhash::HashSet::default();
    for pair in pairs.into_iter().map(PairId) {
        index.step();
        // All values of a name share its text, so the address tells names apart.
        if names.insert(index.pairs().text(pair).0.as_ptr()) {
            symbols.push(Symbol::Name(pair));
        }
        symbols.push(Symbol::Value(pair));
    }
    symbols.sort_unstable_by(|a, b| {
        index.step();
        a.text(&index).cmp(b.text(&index))
    });
    drop(index);
    let mut last = String::new();
    for symbol in symbols {
        let index = head.index.read();
        if symbol.text(&index) != last {
            symbol.text(&index).clone_into(&mut last);
            drop(index);
            writer.add_symbol(&last)?;
        }
    }
    Ok(())
}
