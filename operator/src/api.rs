//! Calls to the API server. Objects of every kind are handled as JSON, and every write is counted.

use std::{sync::Arc, time::Duration};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    apps::v1::StatefulSet,
    coordination::v1::Lease,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service},
    events::v1::Event,
    policy::v1::PodDisruptionBudget,
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tenantstore_crds::TenantStore;

use crate::{metrics::Metrics, names::MANAGER};

/// Any Kubernetes object.
pub type Object = DynamicObject;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Shorter than the delay after which the client repeats a refused eviction, by when it may no longer be wanted.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(5);

/// The kinds of object that the operator touches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    TenantStore,
    ConfigMap,
    Secret,
    Service,
    StatefulSet,
    DisruptionBudget,
    Claim,
    Pod,
    Event,
    Lease,
    StorageClass,
    WebhookConfiguration,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::TenantStore => ApiResource::erase::<TenantStore>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::DisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::Event => ApiResource::erase::<Event>(&()),
            Self::Lease => ApiResource::erase::<Lease>(&()),
            Self::StorageClass => ApiResource::erase::<StorageClass>(&()),
            Self::WebhookConfiguration => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TenantStore => "TenantStore",
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::Service => "Service",
            Self::StatefulSet => "StatefulSet",
            Self::DisruptionBudget => "PodDisruptionBudget",
            Self::Claim => "PersistentVolumeClaim",
            Self::Pod => "Pod",
            Self::Event => "Event",
            Self::Lease => "Lease",
            Self::StorageClass => "StorageClass",
            Self::WebhookConfiguration => "MutatingWebhookConfiguration",
        }
    }
}

/// A failed call, with the step that it belonged to.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {verb} {} {name}: {cause}", kind.name())]
pub struct ApiError {
    verb: &'static str,
    kind: Kind,
    name: String,
    cause: String,
    stale: bool,
}

impl ApiError {
    /// Whether the object changed, went away or is going with its namespace, so that only a fresh look is needed.
    pub fn is_stale(&self) -> bool {
        self.stale
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub metrics: Arc<Metrics>,
}

impl Cluster {
    pub fn new(client: Client, metrics: Arc<Metrics>) -> Self {
        Self { client, metrics }
    }

    /// The objects of one kind in a namespace or, with `None`, in the whole cluster.
    pub fn objects(&self, kind: Kind, namespace: Option<&str>) -> Objects<'_> {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind.resource()),
            None => Api::all_with(self.client.clone(), &kind.resource()),
        };
        Objects { api, kind, metrics: &self.metrics }
    }
}

pub struct Objects<'a> {
    pub api: Api<Object>,
    kind: Kind,
    metrics: &'a Metrics,
}

impl Objects<'_> {
    pub async fn get(&self, name: &str) -> Result<Option<Object>, ApiError> {
        self.call("read", name, self.api.get_opt(name)).await
    }

    pub async fn create(&self, object: &Object) -> Result<Object, ApiError> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        self.write("create", &object.name_any(), self.api.create(&params, object)).await
    }

    /// Applies server-side, taking back any field that someone else has changed.
    pub async fn apply(&self, name: &str, object: &Value) -> Result<Object, ApiError> {
        self.write("apply", name, self.api.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object)))
            .await
    }

    /// Fails if [`Self::apply`] would, and changes nothing.
    pub async fn rehearse(&self, name: &str, object: &Value) -> Result<(), ApiError> {
        let (params, patch) = (PatchParams::apply(MANAGER).force().dry_run(), Patch::Apply(object));
        self.call("apply", name, self.api.patch(name, &params, &patch)).await.map(drop)
    }

    pub async fn apply_status(&self, name: &str, object: &Value) -> Result<Object, ApiError> {
        let (params, patch) = (PatchParams::apply(MANAGER).force(), Patch::Apply(object));
        self.write("write the status of", name, self.api.patch_status(name, &params, &patch)).await
    }

    /// Sends a merge patch, which unlike an apply never creates the object.
    pub async fn merge(&self, name: &str, patch: &Value) -> Result<Object, ApiError> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        self.write("patch", name, self.api.patch(name, &params, &Patch::Merge(patch))).await
    }

    /// Deletes this very object, and not a later one of the same name.
    pub async fn delete(&self, object: &Object, params: DeleteParams) -> Result<(), ApiError> {
        let params = params.preconditions(Preconditions { uid: object.uid(), resource_version: None });
        let name = object.name_any();
        self.write("delete", &name, self.api.delete(&name, &params)).await.map(drop)
    }

    /// Deletes the object only if it is still as it was read.
    pub async fn delete_unchanged(&self, object: &Object) -> Result<(), ApiError> {
        let unchanged = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let (name, params) = (object.name_any(), DeleteParams::background().preconditions(unchanged));
        self.write("delete", &name, self.api.delete(&name, &params)).await.map(drop)
    }

    /// Deletes this very pod, if its disruption budget allows.
    pub async fn evict(&self, name: &str, uid: Option<&str>) -> Result<(), ApiError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let params = PostParams::default();
        let request = self.api.create_subresource::<_, Value>("eviction", name, &params, &eviction);
        let Ok(outcome) = tokio::time::timeout(EVICTION_TIMEOUT, self.write("evict", name, request)).await else {
            let cause = "a disruption budget forbids it, or the API server is busy".to_owned();
            return Err(ApiError { verb: "evict", kind: self.kind, name: name.to_owned(), cause, stale: false });
        };
        outcome.map(drop)
    }

    async fn write<T>(
        &self,
        verb: &'static str,
        name: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        tracing::info!(verb, kind = self.kind.name(), name, "writing");
        self.metrics.api_writes.get_or_create(&[("kind", self.kind.name())]).inc();
        self.call(verb, name, request).await
    }

    async fn call<T>(
        &self,
        verb: &'static str,
        name: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let (cause, stale) = match tokio::time::timeout(CALL_TIMEOUT, Box::pin(request)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                let mut causes = status.details.iter().flat_map(|details| &details.causes);
                let stale =
                    matches!(status.code, 404 | 409) || causes.any(|cause| cause.reason == "NamespaceTerminating");
                (status.message, stale)
            }
            Ok(Err(error)) => (error.to_string(), false),
            Err(_) => ("the API server did not answer".into(), false),
        };
        Err(ApiError { verb, kind: self.kind, name: name.to_owned(), cause, stale })
    }
}

/// Text as the API holds bytes.
pub fn encode_bytes(text: &str) -> Value {
    STANDARD.encode(text).into()
}

/// The text in a field of bytes, unless it is missing, blank or not text.
pub fn decode_bytes(field: &Value) -> Option<String> {
    String::from_utf8(STANDARD.decode(field.as_str()?).ok()?).ok().filter(|text| !text.trim().is_empty())
}

/// The text under one key of a Secret.
pub fn secret_text(secret: &Object, key: &str) -> Option<String> {
    decode_bytes(&secret.data["data"][key])
}

/// The items of a list that may be missing.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The item of a list that has the given `name`.
pub fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    items(list).iter().find(|item| item["name"] == name)
}
