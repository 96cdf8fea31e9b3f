//! The `limits` group of a `TenantStore`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Count, LargeSize, Period, Size};

/// What the store accepts from writers and readers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Limits {
    /// The most series in one pod's memory. No limit by default, but new series are refused anyway when memory runs
    /// short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_series: Option<Count<1, 999_999_999>>,
    /// The decoded size of one request. It shrinks to fit the memory limit.
    pub max_request_bytes: LargeSize,
    /// The decoded size of all requests at once. It shrinks to fit the memory limit.
    pub max_inflight_bytes: LargeSize,
    /// The most labels on one series, its metric name included.
    pub max_labels_per_series: Count<1, 65_535>,
    /// The size of one label's name and value together.
    pub max_label_bytes: Size,
    /// How far ahead of the store's clock a sample may be.
    pub max_future_skew: Period,
    /// How many exemplars are kept. The newest stay.
    pub max_exemplars: Count<0, 100_000_000>,
    /// The most samples in the answer to a sampled read. Streamed reads have no such limit.
    pub max_read_samples: Count<1, 999_999_999>,
    /// How many reads work at once. Others wait.
    pub max_concurrent_reads: Count<1, 256>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_series: None,
            max_request_bytes: LargeSize(64 << 20),
            max_inflight_bytes: LargeSize(256 << 20),
            max_labels_per_series: Count(256),
            max_label_bytes: Size(16 << 10),
            max_future_skew: Period(Duration::from_mins(10)),
            max_exemplars: Count(100_000),
            max_read_samples: Count(50_000_000),
            max_concurrent_reads: Count(16),
        }
    }
}
