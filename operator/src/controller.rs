//! Runs [`reconcile`] for every store: when it or one of its objects changes, and from time to time.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use kube::{
    ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config, Error},
        reflector::{ObjectRef, store::Writer},
        watcher,
    },
};
use parking_lot::Mutex;
use tracing::Instrument;

use crate::{
    api::{ApiError, Cluster, Kind, Object},
    cache::{self, Cache},
    options::Options,
    reconcile::{Context, Memory, reconcile, upgrade::Upgrades},
};

const CONCURRENCY: u16 = 16;
/// Lets the events of one change arrive together.
const DEBOUNCE: Duration = Duration::from_millis(100);

pub async fn run(cluster: Cluster, options: Arc<Options>) {
    let mut scopes: Vec<Option<&str>> =
        options.watch_namespaces.iter().map(|namespace| Some(namespace.as_str())).collect();
    if scopes.is_empty() {
        scopes.push(None);
    }
    let upgrades = Arc::new(Upgrades::new(options.max_concurrent_upgrades.get(), &scopes));
    join_all(scopes.into_iter().map(|namespace| run_in(&cluster, &options, &upgrades, namespace))).await;
}

struct Shared {
    context: Context,
    memories: Mutex<HashMap<ObjectRef<Object>, Memory>>,
}

async fn run_in(cluster: &Cluster, options: &Options, upgrades: &Arc<Upgrades>, namespace: Option<&str>) {
    let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
    let cache = Cache::start(cluster, namespace, sender).await;
    let context = Context {
        cluster: cluster.clone(),
        cache,
        defaults: options.stores.clone(),
        identity: options.identity.clone(),
        upgrades: upgrades.clone(),
    };
    let shared = Arc::new(Shared { context, memories: Mutex::default() });

    let writer = Writer::new(Kind::TenantStore.resource());
    let reader = writer.as_reader();
    let config = watcher::Config::default().page_size(cache::PAGE_SIZE);
    let (upgrades, scope) = (upgrades.clone(), namespace.map(str::to_owned));
    let stores = watcher::watcher(cluster.objects(Kind::TenantStore, namespace).api, config)
        .default_backoff()
        .modify(|object| cache::slim(Kind::TenantStore, object))
        .inspect_ok(move |event| match event {
            watcher::Event::InitApply(store) => upgrades.recall(store),
            watcher::Event::InitDone => upgrades.note_listed(scope.as_deref()),
            _ => {}
        })
        .reflect(writer)
        .applied_objects();
    let mut results = Controller::for_stream_with(stores, reader, Kind::TenantStore.resource())
        .with_config(Config::default().concurrency(CONCURRENCY).debounce(DEBOUNCE))
        .reconcile_on(stream::poll_fn(move |context| changes.poll_recv(context)))
        .run(reconcile_and_measure, back_off, shared.clone())
        .boxed();
    while let Some(result) = results.next().await {
        match result {
            // Every store has a next look scheduled, so a deleted one always ends here.
            Err(Error::ObjectNotFound(store)) => {
                shared.memories.lock().retain(|key, _| (&key.name, &key.namespace) != (&store.name, &store.namespace));
                shared.context.forget(store.namespace.as_deref().unwrap_or_default(), &store.name);
            }
            Err(Error::QueueError(error)) => tracing::warn!(%error, "the watch of stores failed and will be retried"),
            _ => {}
        }
    }
}

fn key(object: &Object) -> ObjectRef<Object> {
    ObjectRef::from_obj_with(object, Kind::TenantStore.resource())
}

async fn reconcile_and_measure(object: Arc<Object>, shared: Arc<Shared>) -> Result<Action, ApiError> {
    let started = Instant::now();
    // The controller never runs one store twice at once, so its memory can be taken out meanwhile.
    let mut memory = shared.memories.lock().remove(&key(&object)).unwrap_or_default();
    let span = tracing::info_span!("reconcile", namespace = object.namespace(), store = object.name_any());
    let result = reconcile(&shared.context, &object, &mut memory).instrument(span).await;
    memory.failures = if result.is_ok() { 0 } else { memory.failures.saturating_add(1) };
    shared.memories.lock().insert(key(&object), memory);

    let metrics = &shared.context.cluster.metrics;
    let outcome = result.as_ref().map_or_else(|error| if error.is_stale() { "stale" } else { "error" }, |_| "ok");
    metrics.reconciles.get_or_create(&[("result", outcome)]).inc();
    metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
    result.map(Action::requeue)
}

fn back_off(object: Arc<Object>, error: &ApiError, shared: Arc<Shared>) -> Action {
    let failures = shared.memories.lock().get(&key(&object)).map_or(1, |memory| memory.failures);
    if !error.is_stale() {
        tracing::warn!(namespace = object.namespace(), store = object.name_any(), failures, %error, "reconciling failed");
    }
    Action::requeue(retry_delay(failures))
}

fn retry_delay(failures: u32) -> Duration {
    Duration::from_millis(125).saturating_mul(2u32.saturating_pow(failures)).min(Duration::from_mins(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_double_up_to_two_minutes() {
        assert_eq!(
            [1, 2, 3, 9, 10, u32::MAX].map(|failures| retry_delay(failures).as_millis()),
            [250, 500, 1000, 64_000, 120_000, 120_000]
        );
    }
}
