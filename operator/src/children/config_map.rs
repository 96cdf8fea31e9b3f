//! The ConfigMap that carries a store's live settings to its pods.

use serde_json::{Value, json};
use tenantstore_crds::{CONFIG_REVISION_ANNOTATION, TenantStoreSpec};

use super::{Child, to_yaml};
use crate::{api::Kind, names::digest, store::Store};

pub const FILE_NAME: &str = "store.yaml";

pub fn build(store: &Store) -> Child {
    let resource = Kind::TenantStore.resource();
    let manifest = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": store.name, "annotations": {CONFIG_REVISION_ANNOTATION: revision(store)}},
        "spec": spec_for_pods(store),
    });
    Child::new(store, Kind::ConfigMap, store.config_map_name(), json!({"data": {FILE_NAME: to_yaml(&manifest)}}))
}

/// What a pod reports once it runs the store's present settings.
pub fn revision(store: &Store) -> String {
    digest(spec_for_pods(store))
}

/// The fields that a pod needs, less those at their default. So a store from an older image meets a field that it does
/// not know only when someone has set it.
fn spec_for_pods(store: &Store) -> Value {
    let mut spec = json!(store.spec);
    spec["storage"] = json!({"ephemeral": store.spec.storage.ephemeral, "volumeName": store.spec.storage.volume_name});
    if let Value::Object(fields) = &mut spec {
        fields
            .retain(|name, _| !["shards", "replicas", "auth", "tls", "port", "pod", "paused"].contains(&name.as_str()));
    }
    drop_defaults(&mut spec, &json!(TenantStoreSpec::default()));
    spec
}

fn drop_defaults(value: &mut Value, default: &Value) {
    let Value::Object(fields) = value else { return };
    fields.retain(|name, field| {
        drop_defaults(field, &default[name]);
        *field != default[name] && field.as_object().is_none_or(|inner| !inner.is_empty())
    });
}

#[cfg(test)]
mod tests {
    use tenantstore_crds::{LiveSettings, UnknownFields, parse_manifest};

    use super::*;
    use crate::fixtures::store;

    #[test]
    fn a_pod_reads_back_the_specs_live_settings() {
        let odd_labels = json!({"on": "yes", "a: b": "1e3", "#": "x\ny ", "n": "010", "t": "1:30", "~": "null"});
        for spec in [
            json!({}),
            json!({"mode": "Sidecar", "storage": {"volumeName": "db"}, "senderLabels": []}),
            json!({"storage": {"ephemeral": true}, "externalLabels": odd_labels}),
            json!({
                "tenant": "007", "durability": "Buffered", "outOfOrderWindow": "0",
                "coalescing": {"enabled": false, "maxBatchRequests": "7", "maxBatchBytes": 1001},
                "chunks": {"floatEncoding": "xor2"}, "retention": {"time": "1y", "size": "5%"},
            }),
        ] {
            let store = store(spec);
            let text = build(&store).object["data"][FILE_NAME].take();
            let config = parse_manifest(text.as_str().unwrap(), UnknownFields::Refuse).unwrap();
            assert_eq!(config.live, LiveSettings::from(&store.spec));
            assert_eq!(config.tenant, store.spec.tenant.as_deref().unwrap_or("a"));
            assert_eq!(config.revision, Some(revision(&store)));
        }
    }

    #[test]
    fn an_older_store_is_sent_only_the_live_fields_that_were_set() {
        let spec =
            json!({"chunks": {"floatEncoding": "xor2"}, "port": 2000, "storage": {"size": "1Ti"}, "paused": true});
        assert_eq!(spec_for_pods(&store(json!({"shards": 3, "replicas": 2}))), json!({}));
        assert_eq!(spec_for_pods(&store(spec)), json!({"chunks": {"floatEncoding": "xor2"}}));
    }
}
