//! Inputs for unit tests.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{options::StoreDefaults, store::ParsedStore, topology::Shard};

pub const LONE_SHARD: Shard = Shard { number: 0, pods: 1 };

pub fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// The store `a` in the namespace `team`, as a deploy tool would have labelled it.
pub fn store(spec: Value) -> ParsedStore {
    let metadata = json!({
        "name": "a", "namespace": "team", "uid": "1234",
        "labels": {"app.kubernetes.io/instance": "tracked"},
        "annotations": {"argocd.argoproj.io/tracking-id": "tracked"},
    });
    ParsedStore::parse(&object(json!({"metadata": metadata, "spec": spec}))).unwrap()
}

pub fn sidecar_store() -> ParsedStore {
    store(json!({"mode": "Sidecar", "storage": {"volumeName": "db"}}))
}

pub fn defaults() -> StoreDefaults {
    StoreDefaults {
        image: "tenantstore:1".into(),
        image_pull_policy: "IfNotPresent".into(),
        run_as_user: Some(65532),
        fs_group: Some(65532),
        bind_address: [0, 0, 0, 0].into(),
        cluster_domain: "cluster.local".into(),
    }
}

pub fn secret(entries: &[(&str, &str)]) -> Secret {
    let data: Value = entries.iter().map(|(key, text)| (*key, json!(ByteString(text.as_bytes().into())))).collect();
    object(json!({"metadata": {"name": "mine"}, "data": data}))
}

/// Fails if `value` has a field that the Kubernetes type lacks.
pub fn assert_is<T: Serialize + DeserializeOwned>(value: &Value) {
    assert_eq!(&json!(serde_json::from_value::<T>(value.clone()).unwrap()), value);
}
