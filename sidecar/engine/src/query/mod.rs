//! Reads: match postings, prune by time, sort by final labels, and produce one series at a time.

pub(crate) mod block_series;
mod cardinality;
mod exemplars;
pub(crate) mod head_series;
mod labels;
mod memory;
mod order;
mod plan;
mod presence;
mod scratch;
mod selection;
pub(crate) mod sorting;
pub(crate) mod stored;

use crate::{LabelSet, Matcher};
use tenantstore_chunks::TimeRange;

pub use cardinality::Cardinality;
pub(crate) use cardinality::cardinality;
pub(crate) use exemplars::exemplars;
pub use exemplars::{Exemplar, SeriesExemplars};
pub(crate) use labels::{label_names, label_values};
pub(crate) use order::Order;
pub(crate) use presence::has_series;
pub use scratch::ReadScratch;
pub use selection::{Selection, Series};

/// Which series to read, and how to present them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Query {
    /// A series must pass all matchers of one selector. No selectors match every series; one with no matcher, none.
    pub selectors: Vec<Vec<Matcher>>,
    /// The timestamps of interest.
    pub range: TimeRange,
    /// Added to each series that lacks the name. Matchers and the order see them.
    pub external_labels: LabelSet,
    /// Series are sorted as if they had no labels of these names, for a reader that strips them.
    pub unsorted_names: Vec<String>,
    /// Only labels are wanted: each series comes without samples.
    pub series_only: bool,
}

impl Query {
    /// A query for the series as they are stored.
    pub fn new(selectors: Vec<Vec<Matcher>>, range: TimeRange) -> Self {
        Self { selectors, range, external_labels: LabelSet::default(), unsorted_names: Vec::new(), series_only: false }
    }

    /// A range that ends before it starts overlaps nothing.
    fn overlaps(&self, range: TimeRange) -> bool {
        self.range.min_ms <= self.range.max_ms && self.range.overlaps(range)
    }

    #[inline]
    fn order(&self) -> Order<'_> {
        Order {
            external: Some(&self.external_labels).filter(|labels| !labels.is_empty()),
            unsorted: &self.unsorted_names,
        }
    }
}
