//! Writes one window of the head to a block, while commits and reads go on.

use crate::LabelSet;
use crate::block::{BlockWriter, SeriesMerger};
use crate::change::SeriesId;
use crate::damage::{Damage, StorageError};
use crate::format::NumberedFiles;
use crate::head::{Gatherer, Head, Index, PairId, Window, Yielding};
use crate::query::{Order, head_series, sorting};
use crate::store::Store;
use tenantstore_chunks::{ChunkList, Merger, TimeRange};

/// The caller holds the locks on block work and on the head's upkeep, so no series is evicted meanwhile.
///
/// Until a checkpoint follows, a restart brings the same samples back into the head. Reads and compaction drop the
/// repeats.
pub(super) fn flush_window(store: &Store, window: Window) -> Result<(), StorageError> {
    let (head, range) = (&store.head, window.range());
    let end_file = head.close_window(window, &*store.fs)?;
    let all = head.index.read().all().clone();
    let mut ids = head_series::in_range(head, &all, range);
    sorting::sort(head, &mut ids, Order::STORED);

    let mut writer = store.catalog.writer()?;
    add_symbols(head, &ids, &mut writer)?;
    let (mut gatherer, mut merger, mut labels) = (Gatherer::default(), SeriesMerger::default(), LabelSet::default());
    for id in ids {
        store.check_running()?;
        labels.clear();
        head.index.read().labels(id).for_each(|(name, value)| labels.push(name, value));
        let gather = |part: TimeRange, _: &mut Merger, out: &mut ChunkList| {
            if part == TimeRange::ALL {
                gatherer.before_file(head.data.read(), (id, range), end_file, &store.reports, out);
            } else {
                gatherer.again(head.data.read(), part, out);
            }
            Ok(())
        };
        if let Some(problem) = merger.write(&mut writer, &labels, gather)? {
            // Failing would keep every other series of the window in the head for good.
            store.reports.report(Damage::new(&NumberedFiles::chunks(&store.dir).dir, 0, problem));
        }
    }
    store.catalog.publish(writer)?;
    head.release_window(window, end_file, &store.reports);
    store.counters.lock().flushes += 1;
    Ok(())
}

/// Forgets a window that is past retention.
pub(super) fn drop_window(store: &Store, window: Window) -> Result<(), StorageError> {
    let end_file = store.head.close_window(window, &*store.fs)?;
    store.head.release_window(window, end_file, &store.reports);
    let TimeRange { min_ms, max_ms } = window.range();
    tracing::warn!(min_ms, max_ms, "dropped samples from the head that are older than retention.time");
    Ok(())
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
    let pairs = head_series::pairs_of(head, ids);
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
