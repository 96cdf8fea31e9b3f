//! What the leader knows of the cluster: the stores, and only those other objects that carry one of our labels.

use std::sync::Arc;

use futures::StreamExt;
use kube::{
    ResourceExt,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, store::Writer},
        watcher::{self, Event},
    },
};
use tokio::{sync::mpsc::UnboundedSender, task::JoinSet};

use crate::{
    api::{Cluster, Kind, Object},
    names::{INJECT_LABEL, STORE_LABEL},
    reconcile::pods,
    store::Store,
};

/// The kinds that a store owns. Claims are not among them: they may outlive it.
pub const CHILD_KINDS: [Kind; 5] =
    [Kind::ConfigMap, Kind::Secret, Kind::Service, Kind::StatefulSet, Kind::DisruptionBudget];

/// Small pages bound the memory that listing takes.
pub const PAGE_SIZE: u32 = 100;

pub struct Cache {
    watches: Vec<Watch>,
    /// Dropping them ends the watches.
    _tasks: JoinSet<()>,
}

struct Watch {
    kind: Kind,
    /// The label that names an object's store.
    label: &'static str,
    objects: reflector::Store<Object>,
}

impl Cache {
    /// Returns once every kind has been listed. From then on, the store of each changed object is sent to `changes`.
    pub async fn start(
        cluster: &Cluster,
        namespace: Option<&str>,
        changes: UnboundedSender<ObjectRef<Object>>,
    ) -> Self {
        let labelled = CHILD_KINDS
            .into_iter()
            .chain([Kind::Claim, Kind::Pod])
            .map(|kind| (kind, STORE_LABEL, STORE_LABEL.to_owned()));
        let missing_sidecar = (Kind::Pod, INJECT_LABEL, format!("{INJECT_LABEL},!{STORE_LABEL}"));
        let (mut watches, mut tasks) = (Vec::new(), JoinSet::new());
        for (kind, label, selector) in labelled.chain([missing_sidecar]) {
            let writer = Writer::new(kind.resource());
            watches.push(Watch { kind, label, objects: writer.as_reader() });
            let config = watcher::Config::default().labels(&selector).page_size(PAGE_SIZE);
            let events = watcher::watcher(cluster.objects(kind, namespace).api, config).default_backoff();
            let mut events = events.modify(move |object| slim(kind, object)).reflect(writer).boxed();
            let changes = changes.clone();
            tasks.spawn(async move {
                while let Some(event) = events.next().await {
                    match event {
                        Ok(Event::Apply(object) | Event::Delete(object)) => {
                            if let (Some(name), Some(namespace)) = (object.labels().get(label), object.namespace()) {
                                // The receiver goes only when this task is about to be ended.
                                let _ = changes
                                    .send(ObjectRef::new_with(name, Kind::TenantStore.resource()).within(&namespace));
                            }
                        }
                        // What a new listing brings is seen at each store's next periodic look.
                        Ok(_) => {}
                        Err(error) => tracing::warn!(kind = kind.name(), %error, "a watch failed and will be retried"),
                    }
                }
            });
        }
        for watch in &watches {
            watch.objects.wait_until_ready().await.expect("the writer lives as long as its task");
        }
        Self { watches, _tasks: tasks }
    }

    /// The objects of one kind that are labelled for `store`, by name.
    pub fn of(&self, store: &Store, kind: Kind) -> Vec<Arc<Object>> {
        let in_namespace = |object: &Object| object.metadata.namespace.as_ref() == Some(&store.namespace);
        let mut found: Vec<_> = (self.watches.iter().filter(|watch| watch.kind == kind))
            .flat_map(|watch| {
                watch.objects.state_filter(|object| {
                    in_namespace(object) && object.labels().get(watch.label) == Some(&store.name)
                })
            })
            .collect();
        found.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        found
    }
}

/// Drops what the operator never reads.
pub fn slim(kind: Kind, object: &mut Object) {
    object.metadata.managed_fields = None;
    if kind == Kind::Pod {
        pods::slim(object);
    }
}
