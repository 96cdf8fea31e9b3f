//! Replaces outdated pods, one replica of a shard at a time.
//!
//! A StatefulSet's own rolling update goes by ordinal, so it would stop a shard's last working replica to get to a
//! broken one, and it cannot tell when senders have caught up. Pods are evicted, not deleted, so the disruption budget
//! also holds against a drain at the same moment and against a stale view here.
//!
//! Two kinds of outdated pod stay: an ephemeral one that holds data, and one that waits for its store's turn in an
//! [upgrade](super::upgrade).

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{
    Context,
    pods::{self, StorePod},
    retirement,
    status::{Finding, Reason, listed},
    upgrade::{self, Refusal, Turn},
};
use crate::{
    api::{Kind, Object},
    children::{container, stateful_set},
    names::HOLD_ROLLOUT_ANNOTATION,
    store::Store,
    topology::{Shard, Topology},
};

/// How long a replica is ready before the next one goes. Prometheus retries every 5 s at most, once it has resolved
/// the pod's new address.
const PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// How far a replica's newest sample may trail, and it counts as having caught up. Prometheus holds a batch for 5 s.
const MOST_LAG_MS: i64 = 10_000;
/// A replica that has not caught up by now may be missing from the senders' configuration.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

enum Step<'a> {
    Done,
    Replace(&'a StorePod),
    /// With what is waited for.
    Wait(String),
}

/// How the replacing of a store's pods stands.
#[derive(Debug, Default)]
pub struct Rollout {
    /// What an unfinished one is doing.
    pub doing: Option<Finding>,
    /// Why outdated pods wait for an upgrade's turn.
    pub postponed: Option<&'static str>,
    /// Names the outdated pods that only their user may delete.
    pub needs_user: Option<Finding>,
    /// Whether one of those differs from the spec in its port, TLS or tokens.
    pub has_other_access: bool,
}

/// Takes the next step in each shard.
pub async fn advance(
    context: &Context,
    store: &Store,
    topology: &Topology,
    pods: &[StorePod],
    pod_revision: &str,
) -> Rollout {
    let (mut rollout, mut due) = (Rollout::default(), outdated(context, store, pods));
    if store.spec.storage.ephemeral {
        let holding = Vec::from_iter(due.extract_if(.., |pod| retirement::may_hold_data(Some(pod), None)));
        let access_flags = container::access_flags(&container::build(store, &context.defaults, "").container);
        rollout.has_other_access = holding.iter().any(|pod| pod.access_flags != access_flags);
        let names: Vec<&str> = holding.iter().map(|pod| pod.name.as_str()).collect();
        let text = "a change needs new pods, which would lose this ephemeral store's data; to accept that, delete";
        rollout.needs_user = listed(text, &names).map(|message| Finding::new(Reason::RestartNeeded, message));
    }
    if store.holds_rollout {
        let message = format!("held by the annotation {HOLD_ROLLOUT_ANNOTATION}");
        rollout.doing = (!due.is_empty()).then(|| Finding::new(Reason::RollingOut, message));
        return rollout;
    }

    let spec_revision = stateful_set::spec_revision(store);
    // A pod that is empty and ephemeral, has never served or cannot serve has nothing to lose by a bad upgrade.
    let needs_turn = |pod: &StorePod| {
        let differs = pod.pod_revision.as_deref() != Some(pod_revision);
        let is_upgrade = pod.spec_revision.as_ref().is_none_or(|revision| differs && *revision == spec_revision);
        is_upgrade && !store.spec.storage.ephemeral && pod.started && !upgrade::is_broken(pod)
    };
    if due.iter().any(|pod| needs_turn(pod)) && context.upgrades.turn_of(store).is_none() {
        // A store that is unwell already would halt the upgrade of all the others.
        let serves =
            topology.slots().all(|slot| pods::in_slot(pods, slot).is_some_and(|pod| pod.ready_since.is_some()));
        rollout.postponed = match serves.then(|| context.upgrades.take_turn(store)) {
            Some(Ok(())) => None,
            Some(Err(Refusal::OthersFirst)) => Some("the upgrade waits for other stores"),
            Some(Err(Refusal::Halted)) => Some("the upgrade has halted, since it failed in another store"),
            None => Some("the upgrade waits until every pod is ready"),
        };
        due.retain(|pod| rollout.postponed.is_none() || !needs_turn(pod));
    }

    let advance_shard = async |shard: Shard| match next_step(store, shard, &due, pods, Timestamp::now()) {
        Step::Done => None,
        Step::Wait(what) => Some(format!("waiting for {what}")),
        Step::Replace(StorePod { name, uid, .. }) => {
            match context.cluster.objects(Kind::Pod, Some(&store.namespace)).evict(name, uid.as_deref()).await {
                Err(error) if !error.is_stale() => Some(error.to_string()),
                _ => Some(format!("replacing {name}")),
            }
        }
    };
    let step = join_all(topology.shards().map(advance_shard)).await.into_iter().flatten().next();
    rollout.doing = match context.upgrades.turn_of(store) {
        Some(Turn::Failing) => {
            Some(Finding::new(Reason::UpgradeFailed, "a new pod failed, so no further store is upgraded"))
        }
        Some(Turn::Running) => Some(Finding::new(Reason::Upgrading, step.as_deref().unwrap_or("trying the new pods"))),
        None => step.map(|step| Finding::new(Reason::RollingOut, step)),
    };
    rollout
}

/// The pods that their StatefulSet would make differently.
fn outdated<'a>(context: &Context, store: &Store, pods: &'a [StorePod]) -> Vec<&'a StorePod> {
    let sets = context.cache.of(store, Kind::StatefulSet);
    let wanted = |pod: &StorePod| {
        let name = store.stateful_set_name(pod.slot?.shard);
        wanted_revision(sets.iter().find(|set| set.name_any() == name)?)
    };
    pods.iter()
        .filter(|pod| wanted(pod).is_some_and(|wanted| pod.template_revision.as_deref() != Some(wanted)))
        .collect()
}

/// The revision that the StatefulSet would give a new pod, once its controller has seen its template.
fn wanted_revision(set: &Object) -> Option<&str> {
    let status = &set.data["status"];
    let current =
        set.metadata.deletion_timestamp.is_none() && status["observedGeneration"].as_i64() == set.metadata.generation;
    status["updateRevision"].as_str().filter(|_| current)
}

/// `due` are the pods, of any shard, that are to be replaced.
fn next_step<'a>(store: &Store, shard: Shard, due: &[&StorePod], pods: &'a [StorePod], now: Timestamp) -> Step<'a> {
    let outdated = (shard.slots().rev().filter_map(|slot| pods::in_slot(pods, slot)))
        .filter(|pod| due.iter().any(|other| other.slot == pod.slot));
    // One that serves nothing goes first, and at once: the change may be its cure.
    let Some(next) = outdated.min_by_key(|pod| pod.ready_since.is_some()) else { return Step::Done };
    if next.ready_since.is_none() {
        return Step::Replace(next);
    }
    let newest_ms = |pod: &StorePod| pod.report.as_ref()?.newest_sample_ms;
    for slot in shard.slots().filter(|slot| next.slot != Some(*slot)) {
        let name = slot.pod_name(store);
        let Some((other, since)) = pods::in_slot(pods, slot).and_then(|pod| Some((pod, pod.ready_since?))) else {
            return Step::Wait(format!("{name} to be ready"));
        };
        // The kubelet takes a while to notice a pod that hangs.
        if other.report.is_none() && next.report.is_some() {
            return Step::Wait(format!("{name} to answer"));
        }
        let trails = newest_ms(other) < newest_ms(next).map(|time_ms| time_ms.saturating_sub(MOST_LAG_MS));
        if now.duration_since(since) < if trails && slot.takes_writes(store) { LONGEST_PAUSE } else { PAUSE } {
            return Step::Wait(format!("senders to catch up with {name}"));
        }
    }
    Step::Replace(next)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenantstore_crds::StoreStatus;

    use super::*;
    use crate::{
        fixtures::{object, store},
        topology::Slot,
    };

    const NOW_SECONDS: i64 = 100_000;

    /// A pod that has been ready for some seconds, and whose newest sample is some seconds old.
    fn pod(replica: u32, revision: &str, ready_seconds: Option<i64>, lag_seconds: i64) -> StorePod {
        StorePod {
            name: format!("a-s0-{replica}"),
            slot: Some(Slot { shard: 0, replica }),
            template_revision: Some(revision.into()),
            ready_since: ready_seconds.map(|seconds| Timestamp::from_second(NOW_SECONDS - seconds).unwrap()),
            report: Some(StoreStatus {
                newest_sample_ms: Some((NOW_SECONDS - lag_seconds) * 1000),
                ..Default::default()
            }),
            ..StorePod::default()
        }
    }

    fn old(replica: u32) -> StorePod {
        pod(replica, "old", Some(9000), 0)
    }

    /// The next step of a shard that runs `running` pods, of which the spec asks for `replicas`.
    fn step(replicas: u32, running: u32, pods: &[StorePod]) -> String {
        let (store, now) = (store(json!({"replicas": replicas})), Timestamp::from_second(NOW_SECONDS).unwrap());
        let due: Vec<_> = pods.iter().filter(|pod| pod.template_revision.as_deref() != Some("new")).collect();
        match next_step(&store, Shard { number: 0, pods: running }, &due, pods, now) {
            Step::Done => "done".into(),
            Step::Replace(pod) => format!("replace {}", pod.name),
            Step::Wait(what) => what,
        }
    }

    #[test]
    fn the_next_replica_goes_only_when_the_last_is_back_and_has_caught_up() {
        let with = |other| step(2, 2, &[old(0), other]);
        assert_eq!(with(old(1)), "replace a-s0-1");
        assert_eq!(step(2, 2, &[old(0)]), "a-s0-1 to be ready");
        assert_eq!(with(pod(1, "new", None, 0)), "a-s0-1 to be ready");
        assert_eq!(with(pod(1, "new", Some(29), 0)), "senders to catch up with a-s0-1");
        assert_eq!(with(pod(1, "new", Some(599), 11)), "senders to catch up with a-s0-1");
        assert_eq!(with(StorePod { report: None, ..pod(1, "new", Some(900), 0) }), "a-s0-1 to answer");
        assert_eq!(with(pod(1, "new", Some(30), 10)), "replace a-s0-0");
        assert_eq!(with(pod(1, "new", Some(600), 5000)), "replace a-s0-0");
        assert_eq!(step(2, 2, &[pod(0, "new", None, 0), pod(1, "new", Some(30), 0)]), "done");
    }

    #[test]
    fn a_broken_replica_goes_before_the_one_that_serves() {
        assert_eq!(step(2, 2, &[pod(0, "old", None, 0), old(1)]), "replace a-s0-0");
        assert_eq!(step(2, 2, &[pod(0, "new", None, 0), old(1)]), "a-s0-0 to be ready");
    }

    #[test]
    fn a_lone_pod_does_not_wait_and_a_removed_replica_is_not_expected_to_catch_up() {
        assert_eq!(step(1, 1, &[pod(0, "old", Some(1), 0)]), "replace a-s0-0");
        assert_eq!(step(1, 2, &[old(0), pod(1, "new", Some(30), 5000)]), "replace a-s0-0");
    }

    #[test]
    fn no_pod_goes_before_its_successor_would_get_the_new_template() {
        let set = |observed| {
            let status = json!({"observedGeneration": observed, "updateRevision": "r"});
            object(json!({"metadata": {"generation": 2}, "status": status}))
        };
        assert_eq!([wanted_revision(&set(1)), wanted_revision(&set(2))], [None, Some("r")]);
    }
}
