//! Runs [`reconcile`] for every store: when it or one of its objects changes, and from time to time.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use kube::{
    ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config, Error},
        reflector, watcher,
    },
};
use parking_lot::Mutex;
use tracing::Instrument;

use crate::{
    api::{ApiError, Cluster},
    cache::{self, Cache},
    options::Options,
    reconcile::{Context, ObjectState, pods::StatusClient, reconcile, upgrade::Upgrades},
    store::{RawStore, StoreKey},
};

const CONCURRENCY: u16 = 16;
/// Lets the events of one change arrive together.
const DEBOUNCE: Duration = Duration::from_millis(100);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_mins(2);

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
    states: Mutex<HashMap<StoreKey, ObjectState>>,
}

async fn run_in(cluster: &Cluster, options: &Options, upgrades: &Arc<Upgrades>, namespace: Option<&str>) {
    let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
    let cache = Cache::start(cluster, namespace, sender).await;
    let context = Context {
        cluster: cluster.clone(),
        cache,
        status_client: StatusClient::new(),
        defaults: options.stores.clone(),
        identity: options.identity.clone(),
        upgrades: upgrades.clone(),
    };
    let shared = Arc::new(Shared { context, states: Mutex::default() });

    let (reader, writer) = reflector::store();
    let config = watcher::Config::default().page_size(cache::PAGE_SIZE);
    let (upgrades, scope) = (upgrades.clone(), namespace.map(str::to_owned));
    let stores = watcher::watcher(cluster.scope::<RawStore>(namespace), config)
        .default_backoff()
        .modify(cache::drop_managed_fields)
        .inspect_ok(move |event| match event {
            watcher::Event::InitApply(store) => upgrades.restore_permit(store),
            watcher::Event::InitDone => upgrades.mark_listed(scope.as_deref()),
            _ => {}
        })
        .reflect(writer)
        .applied_objects();
    let mut results = Controller::for_stream(stores, reader)
        .with_config(Config::default().concurrency(CONCURRENCY).debounce(DEBOUNCE))
        .reconcile_on(stream::poll_fn(move |context| changes.poll_recv(context)))
        .run(reconcile_and_measure, schedule_retry, shared.clone())
        .boxed();
    while let Some(result) = results.next().await {
        match result {
            // Every store has a next reconcile scheduled, so a deleted one always ends here.
            Err(Error::ObjectNotFound(store)) => {
                let key = StoreKey { namespace: store.namespace.clone().unwrap_or_default(), name: store.name.clone() };
                shared.states.lock().remove(&key);
                shared.context.forget(&key);
            }
            Err(Error::QueueError(error)) => tracing::warn!(%error, "the watch of stores failed and will be retried"),
            _ => {}
        }
    }
}

async fn reconcile_and_measure(object: Arc<RawStore>, shared: Arc<Shared>) -> Result<Action, ApiError> {
    let (started, key) = (Instant::now(), StoreKey::of(&object));
    // The controller never reconciles one store twice at once, so its state can leave the map meanwhile.
    let mut state = shared.states.lock().remove(&key).unwrap_or_default();
    let span = tracing::info_span!("reconcile", namespace = key.namespace, store = key.name);
    let result = reconcile(&shared.context, &object, &mut state).instrument(span).await;
    state.backoff.take_if(|_| result.is_ok());
    shared.states.lock().insert(key, state);

    let metrics = &shared.context.cluster.metrics;
    let outcome = result.as_ref().map_or_else(|error| if error.is_stale() { "stale" } else { "error" }, |_| "ok");
    metrics.reconciles.get_or_create(&[("result", outcome)]).inc();
    metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
    result.map(Action::requeue)
}

fn schedule_retry(object: Arc<RawStore>, error: &ApiError, shared: Arc<Shared>) -> Action {
    let delay = retry_delay(&mut shared.states.lock().entry(StoreKey::of(&object)).or_default().backoff);
    if !error.is_stale() {
        tracing::warn!(namespace = object.namespace(), store = object.name_any(), ?delay, %error, "reconciling failed");
    }
    Action::requeue(delay)
}

fn retry_delay(backoff: &mut Option<ExponentialBackoff>) -> Duration {
    let policy = ExponentialBuilder::new().with_min_delay(MIN_RETRY_DELAY).with_max_delay(MAX_RETRY_DELAY);
    backoff.get_or_insert_with(|| policy.without_max_times().build()).next().unwrap_or(MAX_RETRY_DELAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_double_up_to_two_minutes() {
        let mut backoff = None;
        let delays_ms: Vec<_> = (0..1000).map(|_| retry_delay(&mut backoff).as_millis()).collect();
        assert_eq!([0, 1, 2, 8, 9, 999].map(|at| delays_ms[at]), [250, 500, 1000, 64_000, 120_000, 120_000]);
    }
}
