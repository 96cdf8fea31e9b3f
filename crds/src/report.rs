//! What a store says about itself, and the operator reads.

use serde::{Deserialize, Serialize};

/// The JSON of `GET /-/status`. Missing and unknown fields are tolerated, since the two sides may differ in version.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoreStatus {
    /// Whether the store serves.
    pub state: StoreState,
    /// The program's version.
    pub version: String,
    /// The tenant that it serves.
    pub tenant: String,
    /// The revision of the manifest in force, if that names one.
    pub revision: Option<String>,
    /// Paths of the manifest's fields that this version does not know.
    pub ignored_fields: Vec<String>,
    /// Why the newest manifest was refused.
    pub config_error: Option<String>,
    /// What is wrong now.
    pub problems: Vec<String>,
    /// Whether it is known to hold no sample, in its head or in a block.
    pub empty: bool,
    /// The time of its newest sample, while its head has any.
    pub newest_sample_ms: Option<i64>,
    /// The [`LiveSettings`](crate::LiveSettings) in force.
    pub settings: serde_json::Value,
}

/// Where a store is in its life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoreState {
    /// Waiting for its settings, or replaying its log.
    #[default]
    Starting,
    /// Serving.
    Ready,
    /// Unable to open its data or its port.
    Failed,
    /// Shutting down.
    Stopping,
}
