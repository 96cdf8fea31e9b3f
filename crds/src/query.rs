//! The `query` group of a `TenantStore`.
//!
//! No field has a default in the schema. The API server would store it in every resource, where a later release could
//! not tell it from a choice.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Count, Period};

/// How PromQL is evaluated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueryOptions {
    /// How long a query may wait and run. A request can only shorten it. Defaults to 2m.
    pub timeout: Option<Period>,
    /// How many queries run at once. Others wait, unless they end within a moment. Defaults to 20.
    pub max_concurrency: Option<Count<1, 256>>,
    /// How long a sample stands for its series. Defaults to 5m.
    pub lookback_delta: Option<Period>,
    /// Experimental parts of PromQL to turn on, by the names of Prometheus's feature flags. None by default.
    #[schemars(length(max = 16))]
    pub features: Option<Vec<QueryFeature>>,
    /// The origins whose web pages may read the HTTP API, such as `https://perses.example.com`. None by default.
    #[schemars(length(max = 32), inner(length(max = 300)))]
    pub cors_origins: Option<Vec<String>>,
    /// A query that takes at least this long is logged. Defaults to 10s.
    pub slow_threshold: Option<Period>,
}

/// An experimental part of PromQL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueryFeature {
    /// Functions such as `info` and `sort_by_label`, and the aggregations `limitk` and `limit_ratio`.
    PromqlExperimentalFunctions,
    /// `anchored` and `smoothed`.
    PromqlExtendedRangeSelectors,
    /// `fill`, `fill_left` and `fill_right`.
    PromqlBinopFillModifiers,
    /// Metric names are dropped only from the final result.
    PromqlDelayedNameRemoval,
    /// A later start timestamp counts as a counter reset.
    UseStartTimestamps,
    /// Changes nothing, as in Prometheus: arithmetic in durations is always on.
    PromqlDurationExpr,
}

/// [`QueryOptions`] with its defaults, which are Prometheus's.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QuerySettings {
    /// How long a query may wait and run.
    pub timeout: Period,
    /// How many queries run at once.
    pub max_concurrency: u32,
    /// How long a sample stands for its series.
    pub lookback_delta: Period,
    /// The experimental parts of PromQL that are on.
    pub features: Vec<QueryFeature>,
    /// The origins whose web pages may read the HTTP API.
    pub cors_origins: Vec<String>,
    /// A query that takes at least this long is logged.
    pub slow_threshold: Period,
}

impl From<&QueryOptions> for QuerySettings {
    fn from(options: &QueryOptions) -> Self {
        Self {
            timeout: options.timeout.unwrap_or(Period(Duration::from_mins(2))),
            max_concurrency: options.max_concurrency.map_or(20, Count::get),
            lookback_delta: options.lookback_delta.unwrap_or(Period(Duration::from_mins(5))),
            features: options.features.clone().unwrap_or_default(),
            cors_origins: options.cors_origins.clone().unwrap_or_default(),
            slow_threshold: options.slow_threshold.unwrap_or(Period(Duration::from_secs(10))),
        }
    }
}
