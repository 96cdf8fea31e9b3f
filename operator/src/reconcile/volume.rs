//! Works out the capacity of a store's volumes. The pod cannot: storage without a quota shows it the whole disk.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Volume};
use kube::ResourceExt;
use tenantstore_crds::{Amount, Mode};

use super::{Context, apply, claims, pods::StorePod};
use crate::{
    api::ApiError,
    children::resources::{self, EPHEMERAL_STORAGE},
    store::ParsedStore,
};

/// The capacity assumed for an emptyDir, chosen so that a store keeps 10Gi in it by default.
///
/// The store itself keeps to this bound. A `sizeLimit` would have the kubelet evict the pod instead, which destroys
/// the data, and for a sidecar stops its Prometheus.
const EMPTY_DIR_BYTES: u64 = 40 << 30;

/// A smaller request says nothing about capacity: it only binds a volume that was made by hand, or lacks its unit.
const MIN_CLAIM_BYTES: u64 = 64 << 20;

/// The volume that a pod's store keeps its data on.
#[derive(Debug, Clone, Default)]
pub enum DataVolume {
    /// Holds the claim's name.
    Claim(String),
    /// Holds the `sizeLimit` in bytes.
    EmptyDir(Option<u64>),
    #[default]
    Other,
}

impl DataVolume {
    pub fn new(pod: &str, volume: &Volume) -> Self {
        match volume {
            Volume { persistent_volume_claim: Some(source), .. } => Self::Claim(source.claim_name.clone()),
            Volume { ephemeral: Some(_), name, .. } => Self::Claim(format!("{pod}-{name}")),
            Volume { empty_dir: Some(source), .. } => {
                Self::EmptyDir(bytes(source.size_limit.as_ref().and_then(Amount::of)))
            }
            _ => Self::Other,
        }
    }
}

fn bytes(amount: Option<Amount>) -> Option<u64> {
    amount.map(Amount::whole).filter(|&bytes| bytes > 0)
}

fn requested_bytes(claim: &PersistentVolumeClaim) -> Option<u64> {
    bytes(claims::requested(claim)).filter(|&bytes| bytes >= MIN_CLAIM_BYTES)
}

/// The size of the largest of the store's volumes, if it is known. The pods share one manifest, and a smaller figure
/// would make a pod delete data that it has the capacity to keep.
pub async fn size_bytes(context: &Context, store: &ParsedStore, pods: &[StorePod]) -> Result<Option<u64>, ApiError> {
    let limit = resources::limit(store.spec.pod.resources.as_ref(), EPHEMERAL_STORAGE).and_then(Amount::of);
    let empty_dir_bytes = bytes(limit).filter(|_| store.spec.storage.ephemeral).unwrap_or(EMPTY_DIR_BYTES);

    // A claim that an earlier store left, or that was made beforehand, may be larger than the spec says.
    let claims = apply::own_claims(context, store);
    let mut largest = (claims.iter().filter_map(|claim| requested_bytes(claim)))
        .chain(store.spec.claim_size().map(|size| size.bytes()))
        .chain(store.spec.storage.ephemeral.then_some(empty_dir_bytes))
        .max();
    for pod in pods.iter().filter(|pod| pod.has_store) {
        let size = match &pod.data_volume {
            DataVolume::Claim(name) if claims.iter().any(|claim| claim.name_any() == *name) => None,
            DataVolume::Claim(name) => context.find(store, name).await?.as_deref().and_then(requested_bytes),
            DataVolume::EmptyDir(limit) => limit.or(Some(empty_dir_bytes)),
            DataVolume::Other if store.spec.mode == Mode::Sidecar => return Ok(None),
            DataVolume::Other => None,
        };
        largest = largest.max(size);
    }
    Ok(largest)
}
