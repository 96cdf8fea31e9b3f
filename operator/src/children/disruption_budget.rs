//! The PodDisruptionBudget that keeps drains, and the operator itself, to one replica of a shard at a time.

use serde_json::json;

use super::{Child, stateful_set};
use crate::{api::Kind, store::Store, topology::Shard};

/// A lone pod has none: it would protect nothing, or block every drain.
pub fn build(store: &Store, shard: Shard) -> Option<Child> {
    let spec = json!({
        "maxUnavailable": 1,
        // A pod that serves nothing must stay replaceable, also while the others are down too.
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": stateful_set::selector(store, shard.number)},
    });
    let name = store.stateful_set_name(shard.number);
    (shard.pods > 1).then(|| Child::new(store, Kind::DisruptionBudget, name, json!({"spec": spec})))
}
