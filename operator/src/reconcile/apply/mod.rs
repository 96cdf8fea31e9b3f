//! Brings a store's children and claims to what the builders want.

mod credentials;
mod storage;

use std::sync::Arc;

use kube::{ResourceExt, api::DeleteParams};
use serde_json::json;
use tenantstore_crds::Mode;

pub use self::storage::{own_claims, update_claim_owners};
use super::{
    Context, Memory, claims, drift,
    pods::StorePod,
    retirement,
    status::{Finding, Reason},
};
use crate::{
    api::{ApiError, Kind, Object, Objects},
    cache::CHILD_KINDS,
    children::{Child, config_map, disruption_budget, service, sidecar_env, stateful_set},
    names::{STORE_LABEL, digest},
    store::Store,
    topology::Topology,
    webhook::checks,
};

#[derive(Default)]
pub struct Applied {
    /// What the user has to mend before the store can match its spec.
    pub obstacles: Vec<Finding>,
    /// Changes whenever a file that the pods mount does.
    pub files_revision: Option<String>,
    /// The pods that have yet to take new tokens. Until they have, those are not handed out.
    pub pods_awaiting_tokens: Vec<String>,
    /// Whether the StatefulSets are as wanted, so that their pods may be replaced.
    pub pods_may_roll: bool,
}

/// `sets` are the StatefulSets as they were when `topology` was worked out.
pub async fn children(
    context: &Context,
    store: &Store,
    topology: &Topology,
    sets: &[Arc<Object>],
    pods: &[StorePod],
    memory: &mut Memory,
) -> Result<Applied, ApiError> {
    let mut pass = Pass { context, store, topology, memory, wanted: Vec::new(), obstacles: Vec::new() };
    // First, so that no other failure can leave a claim to be deleted against the spec's word.
    update_claim_owners(context, store).await?;
    // New pods get their sidecar also while the store is paused.
    if let Some(secret) = sidecar_env::build(store) {
        pass.ensure(secret).await?;
    }
    if store.spec.paused {
        return Ok(Applied::default());
    }
    pass.ensure(config_map::build(store)).await?;
    let secrets = pass.ensure_secrets(pods).await?;
    if store.spec.mode == Mode::Standalone {
        pass.ensure(service::build(store)).await?;
        if let Err(error) = checks::check_limits(&store.spec.pod) {
            pass.obstacles.push(Finding::new(Reason::PodOptionInvalid, error));
        }
        // Pods that could not start, or mount their files, must not replace ones that work.
        if pass.obstacles.is_empty() {
            pass.replace_unbound_claims().await?;
            pass.ensure_shards(sets).await?;
            pass.mark_used_claims(sets).await?;
        }
    } else if let Err(error) = checks::check(&store.spec.pod) {
        pass.obstacles.push(Finding::new(Reason::PodOptionInvalid, format!("new pods get no sidecar: {error}")));
    }
    if pass.obstacles.is_empty() {
        pass.remove_orphans().await?;
    }
    // Pods take writes without it, so they are made. Running ones are not replaced: they still have the keys.
    if let Some(name) = store.spec.bucket.secret_name.as_ref().filter(|_| store.bucket_credentials.is_none()) {
        pass.obstacles.push(Finding::new(Reason::SecretUnusable, format!("the Secret {name} does not exist")));
    }
    let pods_may_roll = pass.obstacles.is_empty();
    pass.grow_claims().await?;
    let files_revision = digest(json!([config_map::revision(store), secrets.mounted_versions]));
    Ok(Applied {
        obstacles: pass.obstacles,
        files_revision: Some(files_revision),
        pods_awaiting_tokens: secrets.pods_awaiting_tokens,
        pods_may_roll,
    })
}

struct Pass<'a> {
    context: &'a Context,
    store: &'a Store,
    topology: &'a Topology,
    memory: &'a mut Memory,
    wanted: Vec<(Kind, String)>,
    obstacles: Vec<Finding>,
}

impl<'a> Pass<'a> {
    fn objects(&self, kind: Kind) -> Objects<'a> {
        self.context.cluster.objects(kind, Some(&self.store.namespace))
    }

    async fn find(&self, kind: Kind, name: Option<&str>) -> Result<Option<Arc<Object>>, ApiError> {
        let Some(name) = name else { return Ok(None) };
        self.context.find(self.store, kind, name).await
    }

    async fn ensure(&mut self, child: Child) -> Result<(), ApiError> {
        let live = self.find(child.kind, Some(&child.name)).await?;
        if self.is_a_strangers(child.kind, live.as_deref()) {
            return Ok(());
        }
        self.ensure_over(child, live.as_deref()).await.map(drop)
    }

    async fn ensure_shards(&mut self, sets: &[Arc<Object>]) -> Result<(), ApiError> {
        for shard in self.topology.shards() {
            let mut set = stateful_set::build(self.store, shard, &self.context.defaults);
            match sets.iter().find(|live| live.name_any() == set.name) {
                Some(live) if !shard.slots().all(|slot| slot.takes_writes(self.store)) => {
                    retirement::pin(&mut set, live);
                    self.ensure_over(set, Some(live)).await?;
                }
                _ => self.ensure(set).await?,
            }
            if let Some(budget) = disruption_budget::build(self.store, shard) {
                self.ensure(budget).await?;
            }
        }
        Ok(())
    }

    /// Reports an object that has a child's name and is not the store's.
    fn is_a_strangers(&mut self, kind: Kind, live: Option<&Object>) -> bool {
        let Some(foreign) = live.filter(|live| !belongs_to(live, self.store)) else { return false };
        let message =
            format!("the {} {} exists and is not this store's; rename one of the two", kind.name(), foreign.name_any());
        self.obstacles.push(Finding::new(Reason::NameConflict, message));
        true
    }

    /// Applies `child` unless `live` already matches it, and returns the object's version.
    async fn ensure_over(&mut self, child: Child, live: Option<&Object>) -> Result<Option<String>, ApiError> {
        let Child { kind, name, mut object } = child;
        let (key, content) = ((kind, name.clone()), digest(&object));
        self.wanted.push(key.clone());
        if let Some(live) = live {
            let version = live.resource_version();
            // An admission policy may rewrite a field for good, and then applying again would change nothing.
            let just_applied =
                self.memory.applied.get(&key) == Some(&(content.clone(), version.clone().unwrap_or_default()));
            if live.metadata.deletion_timestamp.is_some() || just_applied || drift::is_as_wanted(live, &object) {
                return Ok(version);
            }
            if kind == Kind::StatefulSet && claims::template_differs(&live.data, &object) {
                // The template is immutable. The pods keep running, and the next look creates their new owner,
                // so the rest of that object must be known to be valid.
                object["spec"]["volumeClaimTemplates"] = live.data["spec"]["volumeClaimTemplates"].clone();
                self.objects(kind).rehearse(&name, &object).await?;
                self.objects(kind).delete(live, DeleteParams::orphan()).await?;
                return Ok(None);
            }
            if kind == Kind::Secret {
                // Its tokens came from `live`. If that was stale, writing them would undo a rotation.
                object["metadata"]["resourceVersion"] = version.into();
            }
        }
        let version = self.objects(kind).apply(&name, &object).await?.resource_version();
        self.memory.applied.insert(key, (content, version.clone().unwrap_or_default()));
        Ok(version)
    }

    async fn remove_orphans(&self) -> Result<(), ApiError> {
        for kind in CHILD_KINDS {
            for object in self.context.cache.of(self.store, kind) {
                if is_controlled_by(&object, self.store)
                    && object.metadata.deletion_timestamp.is_none()
                    && !self.wanted.contains(&(kind, object.name_any()))
                {
                    self.objects(kind).delete(&object, DeleteParams::background()).await?;
                }
            }
        }
        Ok(())
    }
}

fn is_controlled_by(object: &Object, store: &Store) -> bool {
    object.owner_references().iter().any(|owner| owner.uid == store.uid && owner.controller == Some(true))
}

/// Either mark is enough: a restore from backup drops owner references, and an edit may drop the label.
fn belongs_to(object: &Object, store: &Store) -> bool {
    object.labels().get(STORE_LABEL) == Some(&store.name)
        || object
            .owner_references()
            .iter()
            .any(|owner| owner.kind == Kind::TenantStore.name() && owner.name == store.name)
}
