//! One `TenantStore` as read from the cluster, and the names that follow from it.

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantstore_crds::{Mode, TenantStoreSpec};

use crate::{
    api::{Kind, Object},
    names::digest,
};

#[derive(Debug, Clone)]
pub struct Store {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub spec: TenantStoreSpec,
    /// A digest of the Secret that `bucket.secretName` names, once that has been found.
    pub bucket_credentials: Option<String>,
}

impl Store {
    /// Fails for a spec that only a newer version understands.
    pub fn parse(object: &Object) -> Result<Self, serde_json::Error> {
        Ok(Self {
            name: object.name_any(),
            namespace: object.namespace().unwrap_or_default(),
            uid: object.uid().unwrap_or_default(),
            spec: TenantStoreSpec::deserialize(&object.data["spec"])?,
            bucket_credentials: None,
        })
    }

    /// The digest ends up on pods. The Secret's UID keeps those who cannot read it from testing guesses at its values.
    pub fn note_bucket_secret(&mut self, secret: Option<&Object>) {
        self.bucket_credentials = secret.map(|secret| digest(json!([secret.uid(), secret.data["data"]])));
    }

    /// What a store reads only when it starts, and that does not show in its container.
    pub fn start_up_settings(&self) -> Value {
        let bucket = &self.spec.bucket;
        // Replacing an ephemeral pod for new keys would destroy the blocks that wait for them.
        let loses_data = self.spec.mode == Mode::Standalone && self.spec.storage.ephemeral;
        let credentials = self.bucket_credentials.as_ref().filter(|_| !loses_data);
        json!(bucket.url.as_ref().map(|url| json!([url, bucket.layout, credentials])))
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

    pub fn stateful_set_name(&self, shard: u32) -> String {
        format!("{}-s{shard}", self.name)
    }

    /// The shard whose StatefulSet has this name.
    pub fn shard_of(&self, stateful_set: &str) -> Option<u32> {
        let shard = stateful_set.rsplit_once("-s")?.1.parse().ok()?;
        (self.stateful_set_name(shard) == stateful_set).then_some(shard)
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
}
