//! The series of all pods, as the evaluator takes them.

use crate::config::Config;
use crate::service::Error;
use crate::service::query::PodsReader;
use tenantstore_chunks::{Columns, TimeRange};
use tenantstore_engine::Query;
use tenantstore_peers::Gathered;
use tenantstore_promql::{Labels, Scratch, Selection};
use tenantstore_query::{Pods, QueryError};

/// The labels whose absence saves the evaluator work.
pub(super) fn labels_of_interest(config: &Config) -> Vec<String> {
    config.evaluation.replica_labels.iter().cloned().chain(["__type__", "__unit__"].map(str::to_owned)).collect()
}

fn failure(error: impl Into<Error>) -> QueryError {
    QueryError::Pods(Box::new(error.into()))
}

impl Pods for PodsReader {
    fn select(&self, query: Query) -> Result<Box<dyn Selection + '_>, QueryError> {
        Ok(Box::new(Selected(self.wait(self.view.select_all(query, &self.context)).map_err(failure)?)))
    }

    fn may_have_label(&self, name: &str) -> bool {
        self.view.may_have_label(name)
    }
}

struct Selected(Gathered);

type Evaluated<T> = Result<T, tenantstore_promql::Error>;

impl Selection for Selected {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn labels(&self, series: usize) -> Evaluated<Labels> {
        Ok(Labels::from_sorted_with_capacity(self.0.label_bytes(series), self.0.labels(series)))
    }

    fn samples(&self, series: usize, range: TimeRange, scratch: &mut Scratch, out: &mut Columns) -> Evaluated<()> {
        Ok(self.0.samples(series, range, scratch.get(), out).map_err(failure)?)
    }

    fn last_sample(&self, series: usize, range: TimeRange, scratch: &mut Scratch, out: &mut Columns) -> Evaluated<()> {
        Ok(self.0.last_sample(series, range, scratch.get(), out).map_err(failure)?)
    }
}
