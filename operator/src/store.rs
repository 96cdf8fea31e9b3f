//! One `TenantStore` as read from the cluster, and the names that follow from it.

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantstore_crds::{Endpoint, Mode, TenantStoreSpec};

use crate::{
    api::{Kind, Object},
    options::StoreDefaults,
};

#[derive(Debug, Clone)]
pub struct Store {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub spec: TenantStoreSpec,
}

/// A store has one shard with one replica. Both are numbered in every name, so that more can come.
pub const SHARD: i32 = 0;
const REPLICA: i32 = 0;

impl Store {
    /// Fails for a spec that only a newer version understands.
    pub fn parse(object: &Object) -> Result<Self, serde_json::Error> {
        Ok(Self {
            name: object.name_any(),
            namespace: object.namespace().unwrap_or_default(),
            uid: object.uid().unwrap_or_default(),
            spec: TenantStoreSpec::deserialize(&object.data["spec"])?,
        })
    }

    pub fn config_map_name(&self) -> String {
        format!("{}-config", self.name)
    }

    pub fn connection_secret_name(&self) -> String {
        format!("{}-connection", self.name)
    }

    pub fn admin_secret_name(&self) -> String {
        format!("{}-admin", self.name)
    }

    pub fn stateful_set_name(&self) -> String {
        format!("{}-s{SHARD}", self.name)
    }

    pub fn data_port(&self) -> u16 {
        self.spec.port.get_u16()
    }

    pub fn ops_port(&self) -> u16 {
        self.data_port() + 1
    }

    /// An owner reference to the store. It does not block deletion, so nothing ever waits for it.
    pub fn owner_reference(&self, controller: bool) -> Value {
        let resource = Kind::TenantStore.resource();
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": self.name,
            "uid": self.uid,
            "controller": controller,
        })
    }

    /// A Standalone store's URLs name its pod, so that no Service ever balances writes.
    pub fn endpoints(&self, defaults: &StoreDefaults) -> Vec<Endpoint> {
        let scheme = if self.spec.tls.secret_name.is_some() { "https" } else { "http" };
        let host = match self.spec.mode {
            Mode::Sidecar => "127.0.0.1".to_owned(),
            Mode::Standalone => {
                let pod = format!("{}-{REPLICA}", self.stateful_set_name());
                format!("{pod}.{}.{}.svc.{}", self.name, self.namespace, defaults.cluster_domain)
            }
        };
        let url = |route| format!("{scheme}://{host}:{}/api/v1/{route}", self.data_port());
        vec![Endpoint { shard: SHARD, replica: REPLICA, write: url("write"), read: url("read") }]
    }
}
