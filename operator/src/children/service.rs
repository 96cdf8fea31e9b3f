//! The headless Service that gives a Standalone store's pods their names.

use serde_json::json;

use super::Child;
use crate::{
    api::Kind,
    names::{DATA_PORT, OPS_PORT, STORE_LABEL},
    store::Store,
};

pub fn build(store: &Store) -> Child {
    let spec = json!({
        "clusterIP": "None",
        // A store that is replaying answers 503. A name that failed to resolve would be cached as missing instead.
        "publishNotReadyAddresses": true,
        "selector": {STORE_LABEL: store.name, "app.kubernetes.io/name": "tenantstore"},
        "ports": [
            {"name": DATA_PORT, "port": store.data_port(), "protocol": "TCP"},
            {"name": OPS_PORT, "port": store.ops_port(), "protocol": "TCP"},
        ],
    });
    Child::new(store, Kind::Service, store.name.clone(), json!({"spec": spec}))
}
