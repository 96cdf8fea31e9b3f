//! The exemplars of matching series.

use super::{Query, head_series};
use crate::LabelSet;
use crate::change::SeriesId;
use crate::store::Store;
use std::collections::BTreeMap;

/// One observation, with labels of its own such as a trace's id.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Exemplar {
    /// Its labels.
    pub labels: LabelSet,
    /// What was observed.
    pub value: f64,
    /// When.
    pub time_ms: i64,
}

/// The exemplars of one series.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SeriesExemplars {
    /// The series' final labels.
    pub labels: LabelSet,
    /// In time order.
    pub exemplars: Vec<Exemplar>,
}

pub(crate) fn exemplars(store: &Store, query: &Query) -> Vec<SeriesExemplars> {
    let (head, mut found) = (&store.head, BTreeMap::<LabelSet, Vec<Exemplar>>::new());
    let _held = head.hold_series();
    let matching = head_series::matching(head, query);
    let with_exemplars: Vec<SeriesId> = head.data.read().exemplars.series().collect();
    for id in with_exemplars.into_iter().filter(|id| matching.contains(id.0)) {
        let mut labels = LabelSet::default();
        query.order().write_final(head.index.read().labels(id), &mut labels);
        let data = head.data.read();
        let in_range = data.exemplars.of(id).filter(|stored| query.range.contains(stored.time_ms));
        found.entry(labels).or_default().extend(in_range.map(|stored| Exemplar {
            labels: stored.label_set(),
            value: f64::from_bits(stored.value_bits),
            time_ms: stored.time_ms,
        }));
    }
    let finish = |(labels, mut exemplars): (LabelSet, Vec<Exemplar>)| {
        let compare = |a: &Exemplar, b: &Exemplar| {
            a.time_ms.cmp(&b.time_ms).then(a.value.total_cmp(&b.value)).then_with(|| a.labels.cmp(&b.labels))
        };
        exemplars.sort_by(compare);
        exemplars.dedup_by(|a, b| compare(a, b).is_eq());
        (!exemplars.is_empty()).then_some(SeriesExemplars { labels, exemplars })
    };
    found.into_iter().filter_map(finish).collect()
}
