//! Which metrics and labels the series in memory come from.

use super::ReadContext;
use crate::StorageError;
use crate::head::Yielding;
use crate::labels::METRIC_NAME;
use crate::store::Store;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The largest entries of four rankings, largest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cardinality {
    /// The number of distinct labels.
    pub label_pairs: u64,
    /// Series by metric name.
    pub series_by_metric: Vec<(String, u64)>,
    /// Distinct values by label name.
    pub values_by_label: Vec<(String, u64)>,
    /// By label name, the bytes that its names and values would take if every series held its own copy.
    pub bytes_by_label: Vec<(String, u64)>,
    /// Series by `name=value`.
    pub series_by_pair: Vec<(String, u64)>,
}

/// Keeps the largest counts. Of equal ones, it keeps those whose names come first.
struct Ranking {
    limit: usize,
    /// The entry that would be dropped next is on top.
    entries: BinaryHeap<(Reverse<u64>, String)>,
    /// The length of their names.
    name_bytes: usize,
}

impl Ranking {
    fn offer(&mut self, count: u64, name: impl FnOnce() -> String) {
        if self.entries.len() < self.limit || self.entries.peek().is_some_and(|(least, _)| count >= least.0) {
            let name = name();
            self.name_bytes += name.len();
            self.entries.push((Reverse(count), name));
            if self.entries.len() > self.limit {
                self.name_bytes -= self.entries.pop().map_or(0, |(_, name)| name.len());
            }
        }
    }

    fn finish(self) -> Vec<(String, u64)> {
        self.entries.into_sorted_vec().into_iter().map(|(count, name)| (name, count.0)).collect()
    }
}

pub(crate) fn cardinality(store: &Store, limit: usize, context: &ReadContext) -> Result<Cardinality, StorageError> {
    let (head, mut memory) = (&store.head, context.reservation(&store.read_memory));
    let [mut by_metric, mut values, mut bytes, mut by_pair] =
        [(); 4].map(|()| Ranking { limit, entries: BinaryHeap::new(), name_bytes: 0 });
    let _held = head.hold_series();
    let mut index = Yielding::new(&head.index);
    for name in index.pairs().names().cloned().collect::<Vec<_>>() {
        let (mut value_count, mut byte_count) = (0, 0);
        for pair in index.pairs().with_name(&name) {
            index.step();
            let ((_, value), series) = (index.pairs().text(pair), index.pairs().postings(pair).len());
            value_count += 1;
            byte_count += (name.len() + value.len()) as u64 * series;
            by_pair.offer(series, || format!("{name}={value}"));
            if *name == *METRIC_NAME {
                by_metric.offer(series, || value.to_owned());
            }
            // Each entry has its own copy of a label's name, and the caller will copy the entries once more.
            let needed =
                2 * [&by_metric, &values, &bytes, &by_pair].iter().map(|ranking| ranking.name_bytes).sum::<usize>();
            if needed > memory.bytes() {
                memory.resize(needed)?;
            }
        }
        values.offer(value_count, || name.to_string());
        bytes.offer(byte_count, || name.to_string());
    }
    Ok(Cardinality {
        label_pairs: index.pairs().len() as u64,
        series_by_metric: by_metric.finish(),
        values_by_label: values.finish(),
        bytes_by_label: bytes.finish(),
        series_by_pair: by_pair.finish(),
    })
}
