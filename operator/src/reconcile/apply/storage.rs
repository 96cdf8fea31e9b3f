//! Carries out what [`claims`] decides about a store's claims.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::{Pass, is_controlled_by};
use crate::{
    api::{ApiError, Kind, Object},
    children::stateful_set,
    names::{STORE_LABEL, USED_BY_ANNOTATION},
    reconcile::{
        Context, claims,
        status::{Finding, Reason},
    },
    store::Store,
};

/// The claims that carry the store's label, and have the name of one of its pods' claims.
pub fn own_claims(context: &Context, store: &Store) -> Vec<Arc<Object>> {
    let mut claims = context.cache.of(store, Kind::Claim);
    claims.retain(|claim| stateful_set::slot_of_claim(store, &claim.name_any()).is_some());
    claims
}

pub async fn update_claim_owners(context: &Context, store: &Store) -> Result<(), ApiError> {
    for claim in own_claims(context, store).iter().filter(|claim| claim.metadata.deletion_timestamp.is_none()) {
        if let Some(patch) = claims::ownership_patch(store, claim) {
            context.cluster.objects(Kind::Claim, Some(&store.namespace)).merge(&claim.name_any(), &patch).await?;
        }
    }
    Ok(())
}

impl Pass<'_> {
    /// A StatefulSet makes the claim again, from its template.
    pub(super) async fn replace_unbound_claims(&self) -> Result<(), ApiError> {
        for claim in own_claims(self.context, self.store) {
            if claim.metadata.deletion_timestamp.is_none() && claims::needs_replacing(self.store, &claim) {
                self.objects(Kind::Claim).delete_unchanged(&claim).await?;
            }
        }
        Ok(())
    }

    /// Marks each claim that one of this very store's StatefulSets has a pod for. From then on that StatefulSet is the
    /// record of whether the claim is read: see [`retirement`].
    pub(super) async fn mark_used_claims(&self, sets: &[Arc<Object>]) -> Result<(), ApiError> {
        let store = self.store;
        for claim in own_claims(self.context, self.store) {
            let Some(slot) = stateful_set::slot_of_claim(store, &claim.name_any()) else { continue };
            let is_used = sets.iter().any(|set| {
                set.name_any() == store.stateful_set_name(slot.shard)
                    && is_controlled_by(set, store)
                    && set.data["spec"]["replicas"].as_u64() > Some(slot.replica.into())
            });
            if is_used && claims::last_user(&claim) != Some(&store.uid) && !claims::needs_replacing(store, &claim) {
                let patch = json!({"metadata": {"annotations": {USED_BY_ANNOTATION: store.uid}}});
                self.objects(Kind::Claim).merge(&claim.name_any(), &patch).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn grow_claims(&mut self) -> Result<(), ApiError> {
        if self.store.spec.claim_size().is_none() {
            return Ok(());
        }
        let (own_claims, pods) = (own_claims(self.context, self.store), self.context.cache.of(self.store, Kind::Pod));
        for slot in self.topology.slots() {
            let pod_name = slot.pod_name(self.store);
            let name = stateful_set::claim_of(&pod_name);
            let Some(claim) = own_claims.iter().find(|claim| claim.name_any() == name) else {
                // A StatefulSet mounts a claim that was made beforehand, but does not label it.
                if pods.iter().any(|pod| pod.name_any() == pod_name && pod.data["phase"] == "Running") {
                    let message = format!(
                        "label the claim {name} with {STORE_LABEL}={}; until then, storage.size and whenDeleted do not apply to it",
                        self.store.name
                    );
                    self.obstacles.push(Finding::new(Reason::ClaimUnlabelled, message));
                }
                continue;
            };
            let Some(patch) = claims::growth_patch(self.store, claim).filter(|_| slot.takes_writes(self.store)) else {
                self.obstacles.extend(claims::failed_expansion(claim));
                continue;
            };
            let class = match claim.data["spec"]["storageClassName"].as_str().filter(|class| !class.is_empty()) {
                Some(class) => self.context.cluster.objects(Kind::StorageClass, None).get(class).await?,
                None => None,
            };
            match claims::refused_expansion(claim, class.as_ref()) {
                Some(obstacle) => self.obstacles.push(obstacle),
                None => drop(self.objects(Kind::Claim).merge(&name, &patch).await?),
            }
        }
        Ok(())
    }
}
