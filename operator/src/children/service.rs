//! The headless Service that gives a Standalone store's pods their DNS names.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};

use super::{APP, APP_LABEL, child, string_map};
use crate::{
    names::{DATA_PORT, OPS_PORT, STORE_LABEL},
    store::ParsedStore,
};

pub fn build(store: &ParsedStore) -> Service {
    let port = |name: &str, port: u16| ServicePort {
        name: Some(name.into()),
        port: port.into(),
        protocol: Some("TCP".into()),
        ..Default::default()
    };
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        // A store that is replaying answers 503. If its name did not resolve, senders would cache that failure.
        publish_not_ready_addresses: Some(true),
        selector: Some(string_map([(STORE_LABEL, &store.name), (APP_LABEL, APP)])),
        ports: Some(vec![port(DATA_PORT, store.data_port()), port(OPS_PORT, store.ops_port())]),
        ..Default::default()
    };
    child(store, store.name.clone(), Service { spec: Some(spec), ..Default::default() })
}
