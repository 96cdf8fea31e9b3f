//! One `TenantStore` as read from the cluster, and the names that follow from it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenantstore_crds::{ACKNOWLEDGE_DAMAGE_ANNOTATION, Mode, TenantStoreSpec, UnknownFields, parse_manifest};

use crate::{
    api::{Kind, Object},
    names::{HOLD_ROLLOUT_ANNOTATION, digest},
};

/// How the names of the variables end by which object_store gets into Azure without an identity.
const AZURE_KEY_SUFFIXES: [&str; 6] = ["ACCOUNT_KEY", "ACCESS_KEY", "MASTER_KEY", "SAS_KEY", "_TOKEN", "CLIENT_SECRET"];

#[derive(Debug, Clone)]
pub struct Store {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub created: Option<Time>,
    pub spec: TenantStoreSpec,
    /// A digest of the Secret that `bucket.secretName` names, once that has been found.
    pub bucket_credentials: Option<String>,
    /// Whether that Secret holds a key for Azure.
    has_azure_key: bool,
    /// The size of its volumes, once that has been worked out.
    pub volume_bytes: Option<u64>,
    /// The value of [`ACKNOWLEDGE_DAMAGE_ANNOTATION`].
    pub damage_acknowledgement: Option<String>,
    /// Whether [`HOLD_ROLLOUT_ANNOTATION`] is set.
    pub holds_rollout: bool,
}

impl Store {
    /// Fails for a spec that was admitted under another version's definition.
    pub fn parse(object: &Object) -> Result<Self, anyhow::Error> {
        let annotations = object.annotations();
        Ok(Self {
            name: object.name_any(),
            namespace: object.namespace().unwrap_or_default(),
            uid: object.uid().unwrap_or_default(),
            created: object.creation_timestamp(),
            spec: read_spec(&object.data["spec"])?,
            bucket_credentials: None,
            has_azure_key: false,
            volume_bytes: None,
            damage_acknowledgement: annotations.get(ACKNOWLEDGE_DAMAGE_ANNOTATION).cloned(),
            holds_rollout: annotations.get(HOLD_ROLLOUT_ANNOTATION).is_some_and(|value| value == "true"),
        })
    }

    /// Stands in for a store whose spec cannot be read, so that `whenDeleted: Retain` still saves its claims.
    pub fn paused_stand_in(object: &Object) -> Option<Self> {
        let policy = &object.data["spec"]["storage"]["whenDeleted"];
        Self::parse(&object.clone().data(json!({"spec": {"paused": true, "storage": {"whenDeleted": policy}}}))).ok()
    }

    /// The digest ends up on pods. The Secret's UID keeps those who cannot read it from testing guesses at its values.
    pub fn note_bucket_secret(&mut self, secret: Option<&Object>) {
        self.bucket_credentials = secret.map(|secret| digest(json!([secret.uid(), secret.data["data"]])));
        let mut names = secret.and_then(|secret| secret.data["data"].as_object()).into_iter().flat_map(Map::keys);
        self.has_azure_key = names.any(|name| is_azure_key(name));
    }

    /// Whether the store is to reach its bucket as its service account. An identity would take the place of some keys.
    pub fn uses_azure_identity(&self) -> bool {
        let pod = &self.spec.pod;
        self.spec.bucket.url.as_ref().is_some_and(|url| url.starts_with("az://"))
            && pod.service_account_name.is_some()
            && !self.has_azure_key
            && !pod.env.iter().flatten().any(|variable| is_azure_key(&variable.name))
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

    pub fn sidecar_env_secret_name(&self) -> String {
        format!("{}-sidecar-env", self.name)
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

fn read_spec(spec: &Value) -> anyhow::Result<TenantStoreSpec> {
    TenantStoreSpec::deserialize(spec).or_else(|error| {
        // This error names each bad field, which serde's does not.
        let resource = Kind::TenantStore.resource();
        let manifest =
            json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": "a"}, "spec": spec});
        parse_manifest(&manifest.to_string(), UnknownFields::Ignore)?;
        Err(error.into())
    })
}

fn is_azure_key(variable: &str) -> bool {
    variable.starts_with("AZURE_") && AZURE_KEY_SUFFIXES.iter().any(|suffix| variable.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use tenantstore_crds::ClaimPolicy;

    use super::*;
    use crate::fixtures::object;

    #[test]
    fn a_stored_size_without_a_unit_is_named_and_never_applied() {
        let error = read_spec(&json!({"storage": {"size": 20}})).unwrap_err().to_string();
        assert!(error.starts_with("spec.storage.size: needs a unit"), "{error}");
        let spec = json!({"storage": {"size": 20, "whenDeleted": "Retain"}});
        let stand_in = Store::paused_stand_in(&object(json!({"metadata": {"name": "a"}, "spec": spec}))).unwrap();
        assert!(stand_in.spec.paused && stand_in.spec.storage.when_deleted == ClaimPolicy::Retain);
    }
}
