//! Limits how many stores replace their pods at once after an upgrade of the operator, which outdates them all.
//!
//! A store acquires a permit before its first pod is replaced, and releases it once its new pods have served for a
//! while. The first store is a canary and goes alone. No permit is given while a store that holds one is failing. A
//! permit shows as the reason of the store's `Ready` condition, from which a new leader restores it.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tenantstore_crds::StoreState;

use super::{
    pods::{self, StorePod},
    status::{READY, Reason},
};
use crate::{
    store::{ParsedStore, RawStore, StoreKey},
    topology::Topology,
};

/// How long a store's new pods must be ready before its upgrade counts as a success.
const SOAK_TIME: SignedDuration = SignedDuration::from_secs(10);

/// How the upgrade of a store that holds a permit is going.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permit {
    Running,
    Failing,
}

/// Why a store gets no permit yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PermitDenied {
    OthersFirst,
    Halted,
}

/// The permits of all stores, in all watched namespaces.
pub struct Upgrades {
    max_concurrent: usize,
    state: Mutex<UpgradeState>,
}

#[derive(Default)]
struct UpgradeState {
    /// The namespaces whose stores have not been listed yet, and may hold permits. `None` stands for all namespaces.
    unlisted: HashSet<Option<String>>,
    permits: HashMap<StoreKey, Permit>,
    canary_succeeded: bool,
}

impl Upgrades {
    pub fn new(max_concurrent: usize, scopes: &[Option<&str>]) -> Self {
        let unlisted = scopes.iter().map(|scope| scope.map(str::to_owned)).collect();
        Self { max_concurrent, state: Mutex::new(UpgradeState { unlisted, ..UpgradeState::default() }) }
    }

    /// Restores the permit that a listed store's status shows, if any.
    pub fn restore_permit(&self, object: &RawStore) {
        let ready = object.status.iter().flat_map(|status| &status.conditions).find(|it| it.type_ == READY);
        for (reason, permit) in [(Reason::Upgrading, Permit::Running), (Reason::UpgradeFailed, Permit::Failing)] {
            if ready.is_some_and(|ready| ready.reason == reason.name()) {
                self.state.lock().permits.insert(StoreKey::of(object), permit);
            }
        }
    }

    pub fn mark_listed(&self, scope: Option<&str>) {
        self.state.lock().unlisted.remove(&scope.map(str::to_owned));
    }

    /// Releases the permit of a store that is gone, or whose pods are not being replaced.
    pub fn release(&self, store: &StoreKey) {
        self.state.lock().permits.remove(store);
    }

    pub fn permit_of(&self, store: &ParsedStore) -> Option<Permit> {
        self.state.lock().permits.get(&store.key()).copied()
    }

    pub fn try_acquire(&self, store: &ParsedStore) -> Result<(), PermitDenied> {
        let mut state = self.state.lock();
        if state.permits.values().any(|permit| *permit == Permit::Failing) {
            return Err(PermitDenied::Halted);
        }
        let limit = if state.canary_succeeded { self.max_concurrent } else { 1 };
        if !state.unlisted.is_empty() || state.permits.len() >= limit {
            return Err(PermitDenied::OthersFirst);
        }
        state.permits.insert(store.key(), Permit::Running);
        Ok(())
    }

    /// Releases the store's permit if all its new pods have soaked, and marks it as failing if one is broken.
    pub fn update(
        &self,
        store: &ParsedStore,
        topology: &Topology,
        pods: &[StorePod],
        pod_revision: &str,
        now: Timestamp,
    ) {
        let mut state = self.state.lock();
        let Some(permit) = state.permits.get_mut(&store.key()) else { return };
        let is_new = |pod: &StorePod| pod.pod_revision.as_deref() == Some(pod_revision);
        let has_soaked =
            |pod: &StorePod| is_new(pod) && pod.ready_since.is_some_and(|since| now.duration_since(since) >= SOAK_TIME);
        if topology.slots().all(|slot| pods::in_slot(pods, slot).is_some_and(has_soaked)) {
            // The success of a rollback says nothing about the next upgrade.
            state.canary_succeeded = *permit == Permit::Running;
            state.permits.remove(&store.key());
        } else if pods.iter().any(|pod| is_new(pod) && is_broken(pod)) {
            *permit = Permit::Failing;
        }
    }
}

/// Whether waiting will not make the pod serve.
pub fn is_broken(pod: &StorePod) -> bool {
    pod.failure.is_some() || pod.report.as_ref().is_some_and(|report| report.state == StoreState::Failed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{object, store},
        topology::Slot,
    };

    fn named(name: &str) -> ParsedStore {
        let mut store = store(json!({}));
        store.name = name.to_owned();
        store
    }

    fn update(upgrades: &Upgrades, name: &str, ready_seconds: Option<i64>, failure: Option<&'static str>) {
        let (store, now) = (named(name), Timestamp::from_second(1000).unwrap());
        let pod = StorePod {
            slot: Some(Slot { shard: 0, replica: 0 }),
            pod_revision: Some("new".into()),
            ready_since: ready_seconds.map(|seconds| now - SignedDuration::from_secs(seconds)),
            failure,
            ..StorePod::default()
        };
        upgrades.update(&store, &Topology::new(&store, []), &[pod], "new", now);
    }

    #[test]
    fn one_store_goes_first_and_then_a_few_until_one_fails() {
        let upgrades = Upgrades::new(2, &[]);
        let take = |name| upgrades.try_acquire(&named(name));
        assert_eq!(["a", "b"].map(take), [Ok(()), Err(PermitDenied::OthersFirst)]);
        update(&upgrades, "a", Some(9), None);
        assert_eq!(take("b"), Err(PermitDenied::OthersFirst));
        update(&upgrades, "a", Some(10), None);
        assert_eq!(["b", "c", "d"].map(take), [Ok(()), Ok(()), Err(PermitDenied::OthersFirst)]);

        update(&upgrades, "b", None, Some("keeps exiting"));
        update(&upgrades, "c", Some(10), None);
        // A container that keeps exiting also runs at times.
        update(&upgrades, "b", None, None);
        assert_eq!(take("d"), Err(PermitDenied::Halted));
        upgrades.release(&named("b").key());
        assert_eq!(take("d"), Ok(()));
    }

    #[test]
    fn a_store_that_fails_without_a_permit_halts_nothing() {
        let upgrades = Upgrades::new(2, &[]);
        update(&upgrades, "a", None, Some("keeps exiting"));
        assert_eq!(upgrades.try_acquire(&named("b")), Ok(()));
    }

    #[test]
    fn a_new_leader_gives_no_permit_before_it_knows_those_of_every_namespace() {
        let upgrades = Upgrades::new(2, &[Some("team"), Some("other")]);
        upgrades.mark_listed(Some("team"));
        assert_eq!(upgrades.try_acquire(&named("a")), Err(PermitDenied::OthersFirst));
        let status = json!({"conditions": [{"type": "Ready", "reason": "UpgradeFailed", "lastTransitionTime": "2030-01-01T00:00:00Z"}]});
        upgrades.restore_permit(&object(json!({"metadata": {"name": "a", "namespace": "other"}, "status": status})));
        upgrades.mark_listed(Some("other"));
        assert_eq!(upgrades.try_acquire(&named("a")), Err(PermitDenied::Halted));
    }
}
