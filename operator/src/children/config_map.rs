//! The ConfigMap that carries a store's live settings to its pods.

use serde_json::{Value, json};
use tenantstore_crds::{
    ACKNOWLEDGE_DAMAGE_ANNOTATION, CONFIG_REVISION_ANNOTATION, TenantStoreSpec, VOLUME_BYTES_ANNOTATION,
};

use super::{Child, drop_nulls, to_yaml};
use crate::{api::Kind, names::digest, store::Store};

pub const FILE_NAME: &str = "store.yaml";

pub fn build(store: &Store) -> Child {
    let resource = Kind::TenantStore.resource();
    let mut annotations = annotations_for_pods(store);
    annotations[CONFIG_REVISION_ANNOTATION] = revision(store).into();
    let manifest = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": store.name, "namespace": store.namespace, "annotations": annotations},
        "spec": spec_for_pods(store),
    });
    Child::new(store, Kind::ConfigMap, store.config_map_name(), json!({"data": {FILE_NAME: to_yaml(&manifest)}}))
}

/// What a pod reports once it runs the store's present settings.
pub fn revision(store: &Store) -> String {
    digest(json!([spec_for_pods(store), annotations_for_pods(store)]))
}

fn annotations_for_pods(store: &Store) -> Value {
    let mut annotations = json!({
        VOLUME_BYTES_ANNOTATION: store.volume_bytes.map(|bytes| bytes.to_string()),
        ACKNOWLEDGE_DAMAGE_ANNOTATION: store.damage_acknowledgement,
    });
    drop_nulls(&mut annotations);
    annotations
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
    fn a_pod_is_told_its_namespace_the_size_of_its_volume_and_what_damage_is_acknowledged() {
        let mut store = store(json!({}));
        let plain = revision(&store);
        (store.volume_bytes, store.damage_acknowledgement) = (Some(20 << 30), Some("2030-01-01".into()));
        let text = build(&store).object["data"][FILE_NAME].take();
        let config = parse_manifest(text.as_str().unwrap(), UnknownFields::Refuse).unwrap();
        assert_eq!((config.namespace.as_deref(), config.volume_bytes), (Some("team"), Some(20 << 30)));
        assert_eq!(config.damage_acknowledgement, store.damage_acknowledgement);
        assert_ne!(config.revision, Some(plain));
    }

    #[test]
    fn an_older_store_is_sent_only_the_live_fields_that_were_set() {
        let spec =
            json!({"chunks": {"floatEncoding": "xor2"}, "port": 2000, "storage": {"size": "1Ti"}, "paused": true});
        assert_eq!(spec_for_pods(&store(json!({"shards": 3, "replicas": 2}))), json!({}));
        assert_eq!(spec_for_pods(&store(spec)), json!({"chunks": {"floatEncoding": "xor2"}}));
    }
}
