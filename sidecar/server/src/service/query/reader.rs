//! One read's way to the engine.

use crate::config::Config;
use crate::service::limits::CancellationToken;
use crate::service::{Allowance, Error, Result};
use crate::store::RunningStore;
use crate::syntax::{Compiler, Selector};
use std::sync::Arc;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::{Cardinality, Engine, FamilyMetadata, Query, Selection, SeriesExemplars, Stats};

/// The engine, the config and the cancellation token of one request. Its calls block.
#[derive(Clone)]
pub(crate) struct Reader {
    pub(in crate::service) engine: Arc<Engine>,
    config: Arc<Config>,
    pub(in crate::service) cancellation: CancellationToken,
}

impl Reader {
    /// Fails unless the store is serving.
    pub(crate) fn new(store: &RunningStore) -> Result<Self> {
        let (engine, config) = store.serving_engine().zip(store.config()).ok_or_else(|| Error::not_ready(store))?;
        Ok(Self { engine: engine.clone(), config, cancellation: CancellationToken::default() })
    }

    /// The config that was in force when the request came.
    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// Fails once the client has left.
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        self.cancellation.check()
    }

    /// Runs `work` with a compiler of matchers that charges `allowance`, and that stops when the client leaves.
    pub(crate) fn compile<T>(
        &self,
        allowance: &mut Allowance,
        work: impl FnOnce(&Compiler<'_>) -> Result<T>,
    ) -> Result<T> {
        allowance.compile(&self.cancellation, work)
    }

    /// A query that sees the store's external labels on every series.
    pub(crate) fn query(&self, selectors: Vec<Selector>, range: TimeRange) -> Query {
        let mut query = Query::new(selectors, range);
        query.external_labels = self.config.external_labels.clone();
        query
    }

    pub(crate) fn select(&self, query: Query) -> Selection {
        self.engine.select(query)
    }

    pub(crate) fn has_series(&self, query: &Query) -> bool {
        self.engine.has_series(query)
    }

    pub(crate) fn label_names(&self, query: &Query) -> Result<Vec<String>> {
        Ok(self.engine.label_names(query)?)
    }

    pub(crate) fn label_values(&self, name: &str, query: &Query) -> Result<Vec<String>> {
        Ok(self.engine.label_values(name, query)?)
    }

    pub(crate) fn exemplars(&self, query: &Query) -> Result<Vec<SeriesExemplars>> {
        Ok(self.engine.exemplars(query)?)
    }

    pub(crate) fn metadata(&self, family: Option<&str>) -> Vec<FamilyMetadata> {
        self.engine.metadata(family)
    }

    pub(crate) fn cardinality(&self, top: usize) -> Result<Cardinality> {
        Ok(self.engine.cardinality(top)?)
    }

    pub(crate) fn stats(&self) -> Stats {
        self.engine.stats()
    }
}
