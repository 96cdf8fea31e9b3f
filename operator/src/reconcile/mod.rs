//! One look at one store: read, ask the pods, apply what differs, remove orphans, replace a pod, write the status.
//!
//! A store that is as it should be causes no write. There are no finalizers: children go by their owner references,
//! so deleting a store or its namespace never waits for the operator.

mod apply;
mod claims;
mod drift;
mod events;
pub mod pods;
mod refresh;
mod retirement;
mod rollout;
mod status;
mod tokens;
pub mod upgrade;
mod volume;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;
use tenantstore_crds::{Mode, TenantStoreStatus};

use self::{
    apply::Applied,
    pods::StorePod,
    rollout::Rollout,
    status::{Finding, Observation, Reason},
    upgrade::Upgrades,
};
use crate::{
    api::{ApiError, Cluster, Kind, Object},
    cache::Cache,
    children::{config_map, stateful_set},
    names::REFRESH_ANNOTATION,
    options::StoreDefaults,
    store::Store,
    webhook::sidecar,
};

/// How often a settled store's pods are asked how they are, and the user's Secrets are read.
const SETTLED_INTERVAL: Duration = Duration::from_secs(15);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);

pub struct Context {
    pub cluster: Cluster,
    pub cache: Cache,
    pub defaults: StoreDefaults,
    /// This replica's name, for events.
    pub identity: String,
    pub upgrades: Arc<Upgrades>,
}

impl Context {
    /// Drops what is kept about a store that is gone.
    pub fn forget(&self, namespace: &str, name: &str) {
        self.upgrades.forget(namespace, name);
        self.cluster.metrics.forget_store(namespace, name);
    }

    /// The cache misses an object that is very new, has lost its label or is someone else's, so a miss is checked.
    async fn find(&self, store: &Store, kind: Kind, name: &str) -> Result<Option<Arc<Object>>, ApiError> {
        match self.cache.of(store, kind).into_iter().find(|object| object.name_any() == name) {
            Some(object) => Ok(Some(object)),
            None => Ok(self.cluster.objects(kind, Some(&store.namespace)).get(name).await?.map(Arc::new)),
        }
    }
}

/// What is remembered of a store between looks. Losing it costs time, never correctness.
#[derive(Default)]
pub struct Memory {
    pub failures: u32,
    /// For each child, what was last applied and the version that resulted.
    applied: HashMap<(Kind, String), (String, String)>,
    /// The versions of the store and its pods, and when they were first seen.
    last_change: Option<(Vec<Option<String>>, Instant)>,
}

/// Returns the time until the next look.
pub async fn reconcile(context: &Context, object: &Object, memory: &mut Memory) -> Result<Duration, ApiError> {
    let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
    if object.metadata.deletion_timestamp.is_some() {
        context.forget(&namespace, &name);
        return Ok(SETTLED_INTERVAL);
    }
    let previous = TenantStoreStatus::deserialize(&object.data["status"]).unwrap_or_default();
    let generation = object.metadata.generation;
    let mut store = match Store::parse(object) {
        Ok(store) => store,
        Err(error) => {
            if let Some(store) = Store::paused_stand_in(object) {
                apply::update_claim_owners(context, &store).await?;
            }
            context.upgrades.forget(&namespace, &name);
            context.cluster.metrics.note_store(&namespace, &name, 0, true);
            let status = status::unreadable(&error, &previous, generation, Timestamp::now());
            write_status(context, object, &previous, &status).await?;
            return Ok(SETTLED_INTERVAL);
        }
    };

    if let Some(name) = &store.spec.bucket.secret_name {
        let secret = context.find(&store, Kind::Secret, name).await?;
        store.note_bucket_secret(secret.as_deref());
    }
    let cached_pods = context.cache.of(&store, Kind::Pod);
    let pods =
        join_all(cached_pods.iter().filter_map(|pod| StorePod::new(&store, pod)).map(StorePod::with_report)).await;
    let sets = context.cache.of(&store, Kind::StatefulSet);
    let topology = retirement::topology(context, &store, &sets, &pods).await?;

    store.volume_bytes = volume::size_bytes(context, &store, &pods).await?;

    let outcome = apply::children(context, &store, &topology, &sets, &pods, memory).await;
    let (applied, failure) = match outcome {
        Ok(applied) => (applied, None),
        Err(error) if error.is_stale() => return Err(error),
        Err(error) => {
            let obstacle = Finding::new(Reason::ApplyFailed, &error);
            (Applied { obstacles: vec![obstacle], ..Applied::default() }, Some(error))
        }
    };

    let pod_revision = match store.spec.mode {
        Mode::Standalone => stateful_set::pod_revision(&store, &context.defaults),
        Mode::Sidecar => sidecar::pod_revision(&store, &context.defaults),
    };
    // A store whose pods cannot be replaced must not keep the others waiting, unless the upgrade has broken it.
    context.upgrades.review(&store, &topology, &pods, &pod_revision, Timestamp::now());
    let is_stuck = !applied.pods_may_roll && context.upgrades.turn_of(&store) != Some(upgrade::Turn::Failing);
    if store.spec.paused || store.holds_rollout || is_stuck {
        context.upgrades.forget(&namespace, &name);
    }
    let rollout = match applied.pods_may_roll {
        true => rollout::advance(context, &store, &topology, &pods, &pod_revision).await,
        false => Rollout::default(),
    };
    let config_revision = config_map::revision(&store);
    let refreshing = refresh_files(context, &store, &pods, &applied, &config_revision).await;

    let observation = Observation {
        store: &store,
        topology: &topology,
        pods: &pods,
        rollout: &rollout,
        pods_awaiting_tokens: &applied.pods_awaiting_tokens,
        obstacles: &applied.obstacles,
        config_revision: &config_revision,
        pod_revision: &pod_revision,
    };
    let status =
        observation.status(topology.endpoints(&store, &context.defaults), &previous, generation, Timestamp::now());
    context.cluster.metrics.note_store(&namespace, &name, observation.absent_pods(), status::is_degraded(&status));
    write_status(context, object, &previous, &status).await?;
    if let Some(error) = failure {
        return Err(error);
    }

    let versions = cached_pods.iter().map(|pod| pod.resource_version()).chain([object.resource_version()]).collect();
    let quiet_for = memory.time_since_change(versions);
    // A pod's replay or reload causes no event, so it is polled: briskly after a change, then ever less often.
    let waiting = refreshing || rollout.postponed.is_some() || !status::is_settled(&status);
    Ok(if waiting { (quiet_for / 4).clamp(SHORTEST_INTERVAL, SETTLED_INTERVAL) } else { SETTLED_INTERVAL })
}

/// Returns whether a pod is still being prompted to take its files.
async fn refresh_files(
    context: &Context,
    store: &Store,
    pods: &[StorePod],
    applied: &Applied,
    config_revision: &str,
) -> bool {
    let Some(files_revision) = &applied.files_revision else { return false };
    let mut refreshing = false;
    for pod in pods {
        let behind = applied.pods_awaiting_tokens.contains(&pod.name)
            || pod.report.as_ref().is_some_and(|report| report.revision.as_deref() != Some(config_revision));
        let step = refresh::next_step(pod, files_revision, behind, Timestamp::now());
        refreshing |= step != refresh::Step::Done;
        if let refresh::Step::Annotate(value) = step {
            let patch = json!({"metadata": {"annotations": {REFRESH_ANNOTATION: value}}});
            let annotated = context.cluster.objects(Kind::Pod, Some(&store.namespace)).merge(&pod.name, &patch).await;
            if let Err(error) = annotated
                && !error.is_stale()
            {
                tracing::warn!(%error, "the pod gets its files when the kubelet next looks");
            }
        }
    }
    refreshing
}

impl Memory {
    fn time_since_change(&mut self, versions: Vec<Option<String>>) -> Duration {
        self.last_change.take_if(|(seen, _)| *seen != versions);
        self.last_change.get_or_insert_with(|| (versions, Instant::now())).1.elapsed()
    }
}

async fn write_status(
    context: &Context,
    object: &Object,
    previous: &TenantStoreStatus,
    status: &TenantStoreStatus,
) -> Result<(), ApiError> {
    if status == previous {
        return Ok(());
    }
    let resource = Kind::TenantStore.resource();
    // With the version, a look at a stale copy fails here instead of repeating its events.
    let metadata = json!({"resourceVersion": object.resource_version()});
    let body =
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "status": status});
    let namespace = object.metadata.namespace.as_deref();
    context.cluster.objects(Kind::TenantStore, namespace).apply_status(&object.name_any(), &body).await?;
    for event in events::for_changes(object, previous, status, &context.identity, Timestamp::now()) {
        if let Err(error) = context.cluster.objects(Kind::Event, namespace).create(&event).await
            && !error.is_stale()
        {
            tracing::warn!(%error, "an event was lost");
        }
    }
    Ok(())
}
