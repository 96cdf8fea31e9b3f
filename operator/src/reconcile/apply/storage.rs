//! Carries out what [`claims`] decides about a store's claims.

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use kube::ResourceExt;

use super::{Applier, is_controlled_by};
use crate::{
    api::{ApiError, Object},
    children::stateful_set,
    names::{STORE_LABEL, USED_BY_ANNOTATION},
    reconcile::{
        Context, claims,
        pods::CachedPod,
        retirement,
        status::{Finding, Reason},
    },
    store::ParsedStore,
};

/// The claims that carry the store's label, and have the name of one of its pods' claims.
pub fn own_claims(context: &Context, store: &ParsedStore) -> Vec<Arc<PersistentVolumeClaim>> {
    let mut claims = context.cache.of::<PersistentVolumeClaim>(store);
    claims.retain(|claim| stateful_set::slot_of_claim(store, &claim.name_any()).is_some());
    claims
}

pub async fn update_claim_owners(context: &Context, store: &ParsedStore) -> Result<(), ApiError> {
    for claim in own_claims(context, store) {
        if let Some(patch) = claims::ownership_patch(store, &claim).filter(|_| !claim.is_terminating()) {
            context.cluster.namespaced(&store.namespace).merge(&claim.name_any(), &patch).await?;
        }
    }
    Ok(())
}

impl Applier<'_> {
    /// Deletes the claims that need replacing. Their StatefulSet recreates them from its template.
    pub(super) async fn replace_unbound_claims(&self) -> Result<(), ApiError> {
        for claim in own_claims(self.context, self.store) {
            if !claim.is_terminating() && claims::needs_replacing(self.store, &claim) {
                self.objects().delete_unchanged(&*claim).await?;
            }
        }
        Ok(())
    }

    /// Annotates each claim that one of this store's StatefulSets has a pod for. From then on the claim does not
    /// count as inherited, and the StatefulSet alone records whether it is read: see [`retirement`].
    pub(super) async fn mark_used_claims(&self, sets: &[Arc<StatefulSet>]) -> Result<(), ApiError> {
        let store = self.store;
        for claim in own_claims(self.context, self.store) {
            let Some(slot) = stateful_set::slot_of_claim(store, &claim.name_any()) else { continue };
            let is_used = sets.iter().any(|set| {
                set.name_any() == store.stateful_set_name(slot.shard)
                    && is_controlled_by(&**set, store)
                    && retirement::replicas(set) > slot.replica
            });
            if is_used && claims::last_user(&claim) != Some(&store.uid) && !claims::needs_replacing(store, &claim) {
                let api = self.objects::<PersistentVolumeClaim>();
                api.annotate(&claim.name_any(), USED_BY_ANNOTATION, store.uid.clone()).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn grow_claims(&mut self) -> Result<(), ApiError> {
        if self.store.spec.claim_size().is_none() {
            return Ok(());
        }
        let own_claims = own_claims(self.context, self.store);
        let pods = self.context.cache.of::<CachedPod>(self.store);
        for slot in self.topology.slots() {
            let pod_name = slot.pod_name(self.store);
            let name = stateful_set::claim_of(&pod_name);
            let Some(claim) = own_claims.iter().find(|claim| claim.name_any() == name) else {
                // A StatefulSet mounts a claim that was made beforehand, but does not label it.
                if pods.iter().any(|pod| pod.name_any() == pod_name && pod.phase == "Running") {
                    let message = format!(
                        "label the claim {name} with {STORE_LABEL}={}; until then, storage.size and whenDeleted do not apply to it",
                        self.store.name
                    );
                    self.blockers.push(Finding::new(Reason::ClaimUnlabelled, message));
                }
                continue;
            };
            let Some(patch) = claims::growth_patch(self.store, claim).filter(|_| slot.takes_writes(self.store)) else {
                self.blockers.extend(claims::failed_expansion(claim));
                continue;
            };
            let class = match claims::class_name(claim).filter(|class| !class.is_empty()) {
                Some(class) => self.context.cluster.all::<StorageClass>().get(class).await?,
                None => None,
            };
            match claims::refused_expansion(claim, class.as_ref()) {
                Some(blocker) => self.blockers.push(blocker),
                None => self.objects().merge(&name, &patch).await?,
            }
        }
        Ok(())
    }
}
