//! Lets an upgrade of the operator, which outdates every store's pods at once, replace them a few stores at a time.
//!
//! A store takes a turn before its first pod goes, and gives it back once its new pods have served for a while. The
//! first store goes alone, and no turn is given while a store that has one is failing. A turn shows as the reason of
//! the store's `Ready` condition, from which a new leader learns of it.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use parking_lot::Mutex;
use tenantstore_crds::StoreState;

use super::{
    pods::{self, StorePod},
    status::{READY, Reason},
};
use crate::{
    api::{Object, items},
    store::Store,
    topology::Topology,
};

/// How long a store's new pods are ready before its upgrade counts as a success.
const TRIAL_TIME: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Running,
    Failing,
}

/// Why a store gets no turn yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    OthersFirst,
    Halted,
}

/// A store's namespace and name.
type Key = (String, String);

fn key(store: &Store) -> Key {
    (store.namespace.clone(), store.name.clone())
}

/// The turns of all stores, in all watched namespaces.
pub struct Upgrades {
    most_at_once: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The watches whose stores have not been listed yet, and may have turns. `None` watches every namespace.
    unlisted: HashSet<Option<String>>,
    turns: HashMap<Key, Turn>,
    has_succeeded: bool,
}

impl Upgrades {
    pub fn new(most_at_once: usize, scopes: &[Option<&str>]) -> Self {
        let unlisted = scopes.iter().map(|scope| scope.map(str::to_owned)).collect();
        Self { most_at_once, state: Mutex::new(State { unlisted, ..State::default() }) }
    }

    /// Takes note of a turn that a listed store's status shows.
    pub fn recall(&self, object: &Object) {
        let ready = items(&object.data["status"]["conditions"]).iter().find(|condition| condition["type"] == READY);
        let has_reason = |reason: Reason| ready.is_some_and(|ready| ready["reason"] == reason.name());
        for (reason, turn) in [(Reason::Upgrading, Turn::Running), (Reason::UpgradeFailed, Turn::Failing)] {
            if has_reason(reason) {
                self.state.lock().turns.insert((object.namespace().unwrap_or_default(), object.name_any()), turn);
            }
        }
    }

    pub fn note_listed(&self, scope: Option<&str>) {
        self.state.lock().unlisted.remove(&scope.map(str::to_owned));
    }

    /// Ends the turn of a store that is gone, or is no longer looked after.
    pub fn forget(&self, namespace: &str, name: &str) {
        self.state.lock().turns.remove(&(namespace.to_owned(), name.to_owned()));
    }

    pub fn turn_of(&self, store: &Store) -> Option<Turn> {
        self.state.lock().turns.get(&key(store)).copied()
    }

    pub fn take_turn(&self, store: &Store) -> Result<(), Refusal> {
        let mut state = self.state.lock();
        if state.turns.values().any(|turn| *turn == Turn::Failing) {
            return Err(Refusal::Halted);
        }
        let most = if state.has_succeeded { self.most_at_once } else { 1 };
        if !state.unlisted.is_empty() || state.turns.len() >= most {
            return Err(Refusal::OthersFirst);
        }
        state.turns.insert(key(store), Turn::Running);
        Ok(())
    }

    /// Judges the turn that a store has, if any, by its pods.
    pub fn review(&self, store: &Store, topology: &Topology, pods: &[StorePod], pod_revision: &str, now: Timestamp) {
        let mut state = self.state.lock();
        let Some(turn) = state.turns.get_mut(&key(store)) else { return };
        let is_new = |pod: &StorePod| pod.pod_revision.as_deref() == Some(pod_revision);
        let has_proved_itself = |pod: &StorePod| {
            is_new(pod) && pod.ready_since.is_some_and(|since| now.duration_since(since) >= TRIAL_TIME)
        };
        if topology.slots().all(|slot| pods::in_slot(pods, slot).is_some_and(has_proved_itself)) {
            // The success of a rollback says nothing about the next upgrade.
            state.has_succeeded = *turn == Turn::Running;
            state.turns.remove(&key(store));
        } else if pods.iter().any(|pod| is_new(pod) && is_broken(pod)) {
            *turn = Turn::Failing;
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

    fn named(name: &str) -> Store {
        let mut store = store(json!({}));
        store.name = name.to_owned();
        store
    }

    fn review(upgrades: &Upgrades, name: &str, ready_seconds: Option<i64>, failure: Option<&'static str>) {
        let (store, now) = (named(name), Timestamp::from_second(1000).unwrap());
        let pod = StorePod {
            slot: Some(Slot { shard: 0, replica: 0 }),
            pod_revision: Some("new".into()),
            ready_since: ready_seconds.map(|seconds| now - SignedDuration::from_secs(seconds)),
            failure,
            ..StorePod::default()
        };
        upgrades.review(&store, &Topology::new(&store, []), &[pod], "new", now);
    }

    #[test]
    fn one_store_goes_first_and_then_a_few_until_one_fails() {
        let upgrades = Upgrades::new(2, &[]);
        let take = |name| upgrades.take_turn(&named(name));
        assert_eq!(["a", "b"].map(take), [Ok(()), Err(Refusal::OthersFirst)]);
        review(&upgrades, "a", Some(9), None);
        assert_eq!(take("b"), Err(Refusal::OthersFirst));
        review(&upgrades, "a", Some(10), None);
        assert_eq!(["b", "c", "d"].map(take), [Ok(()), Ok(()), Err(Refusal::OthersFirst)]);

        review(&upgrades, "b", None, Some("keeps exiting"));
        review(&upgrades, "c", Some(10), None);
        // A container that keeps exiting also runs at times.
        review(&upgrades, "b", None, None);
        assert_eq!(take("d"), Err(Refusal::Halted));
        upgrades.forget("team", "b");
        assert_eq!(take("d"), Ok(()));
    }

    #[test]
    fn a_store_that_fails_without_a_turn_halts_nothing() {
        let upgrades = Upgrades::new(2, &[]);
        review(&upgrades, "a", None, Some("keeps exiting"));
        assert_eq!(upgrades.take_turn(&named("b")), Ok(()));
    }

    #[test]
    fn a_new_leader_gives_no_turn_before_it_knows_those_of_every_namespace() {
        let upgrades = Upgrades::new(2, &[Some("team"), Some("other")]);
        upgrades.note_listed(Some("team"));
        assert_eq!(upgrades.take_turn(&named("a")), Err(Refusal::OthersFirst));
        let status = json!({"conditions": [{"type": "Ready", "reason": "UpgradeFailed"}]});
        upgrades.recall(&object(json!({"metadata": {"name": "a", "namespace": "other"}, "status": status})));
        upgrades.note_listed(Some("other"));
        assert_eq!(upgrades.take_turn(&named("a")), Err(Refusal::Halted));
    }
}
