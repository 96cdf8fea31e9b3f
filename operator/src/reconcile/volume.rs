//! Works out how much room a store was given. Storage without a quota shows it the whole disk instead.

use kube::ResourceExt;
use serde_json::{Value, json};
use tenantstore_crds::Mode;

use super::{Context, apply, pods::StorePod};
use crate::{
    api::{ApiError, Kind},
    quantity::amount,
    store::Store,
};

/// What an emptyDir counts as, so that a store keeps 10Gi in it by default.
///
/// The store itself keeps to this bound. A `sizeLimit` would have the kubelet evict the pod instead, which destroys
/// the data, and for a sidecar stops its Prometheus.
const EMPTY_DIR_BYTES: u64 = 40 << 30;

/// A smaller request only serves to bind a volume that was made by hand, or lacks its unit.
const LEAST_CLAIM_BYTES: u64 = 64 << 20;

/// The volume that a pod's store keeps its data on.
#[derive(Debug, Clone, Default)]
pub enum DataVolume {
    /// With its name.
    Claim(String),
    /// With its `sizeLimit` in bytes.
    EmptyDir(Option<u64>),
    #[default]
    Other,
}

impl DataVolume {
    /// Takes an item of the pod's `volumes`.
    pub fn new(pod: &str, volume: &Value) -> Self {
        match (volume["persistentVolumeClaim"]["claimName"].as_str(), volume["name"].as_str()) {
            (Some(claim), _) => Self::Claim(claim.to_owned()),
            (_, Some(name)) if volume["ephemeral"].is_object() => Self::Claim(format!("{pod}-{name}")),
            _ if volume["emptyDir"].is_object() => Self::EmptyDir(bytes(&volume["emptyDir"]["sizeLimit"])),
            _ => Self::Other,
        }
    }
}

fn bytes(quantity: &Value) -> Option<u64> {
    amount(quantity).map(|amount| amount as u64).filter(|&bytes| bytes > 0)
}

/// The size of the largest of the store's volumes, if it is known. The pods share one manifest, and a smaller figure
/// would have a pod delete data that it has room for.
pub async fn size_bytes(context: &Context, store: &Store, pods: &[StorePod]) -> Result<Option<u64>, ApiError> {
    let empty_dir_bytes =
        bytes(&json!(store.spec.pod.resources)["limits"]["ephemeral-storage"]).filter(|_| store.spec.storage.ephemeral);
    let empty_dir_bytes = empty_dir_bytes.unwrap_or(EMPTY_DIR_BYTES);
    let requested = |claim: &Value| {
        bytes(&claim["spec"]["resources"]["requests"]["storage"]).filter(|&bytes| bytes >= LEAST_CLAIM_BYTES)
    };

    // A claim that an earlier store left, or that was made beforehand, may be larger than the spec says.
    let claims = apply::own_claims(context, store);
    let mut largest = (claims.iter().filter_map(|claim| requested(&claim.data)))
        .chain(store.spec.claim_size().map(|size| size.bytes()))
        .chain(store.spec.storage.ephemeral.then_some(empty_dir_bytes))
        .max();
    for pod in pods.iter().filter(|pod| pod.has_store) {
        let size = match &pod.data_volume {
            DataVolume::Claim(name) if claims.iter().any(|claim| claim.name_any() == *name) => None,
            DataVolume::Claim(name) => {
                context.find(store, Kind::Claim, name).await?.and_then(|claim| requested(&claim.data))
            }
            DataVolume::EmptyDir(limit) => limit.or(Some(empty_dir_bytes)),
            DataVolume::Other if store.spec.mode == Mode::Sidecar => return Ok(None),
            DataVolume::Other => None,
        };
        largest = largest.max(size);
    }
    Ok(largest)
}
