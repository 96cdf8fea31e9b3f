//! Two shards of two replicas, through failures, a rollout and resharding.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, eventually, expect_eq, items, now_seconds, within};

use super::listed;
use crate::fleet::Fleet;

/// A sender holds a batch for 5 s, and the machine may be busy.
const DELIVERY_SECONDS: f64 = 20.0;

fn pods(namespace: &Namespace) -> Vec<Value> {
    items(&namespace.get("pods -l tenantstore.dev/store=a")["items"]).to_vec()
}

#[test]
fn a_reader_gets_every_sample_once_through_failures_a_rollout_and_resharding() {
    let namespace = Namespace::new("shards");
    let store = namespace.create_store("a", json!({"shards": 2, "replicas": 2}));
    assert_eq!(listed(&store), "0-0 0-1 1-0 1-1");
    assert_eq!(namespace.run("get services -o jsonpath={.items[*].spec.clusterIP}"), "None");
    let mut fleet = Fleet::start(&namespace);
    fleet.assert_split(2, fleet.await_complete(0));

    let missed_until = a_replica_is_down(&namespace, &fleet);
    roll(&namespace, &fleet, missed_until);
    let before = pods(&namespace);
    add_and_remove_a_shard(&namespace, &mut fleet);
    expire_the_removed_shard(&namespace);
    before.iter().for_each(|pod| namespace.assert_undisturbed(pod));
}

/// Returns a time up to which the replica has missed samples.
fn a_replica_is_down(namespace: &Namespace, fleet: &Fleet) -> f64 {
    let end = namespace.while_stopped("a-s0-0", || {
        assert!(namespace.await_reason("a", "Ready", "PodsNotReady").contains("a-s0-0"));
        fleet.await_complete(1)
    });
    namespace.await_sample_after("a-s0-0", end + 1.0);
    // Now only it can supply what it missed.
    namespace.while_stopped("a-s0-1", || eventually("what it missed", || expect_eq(fleet.compare(end)?, 1)));
    namespace.settled("a");
    end
}

fn roll(namespace: &Namespace, fleet: &Fleet, delivered: f64) {
    let old: Vec<Value> = pods(namespace).iter().map(|pod| pod["metadata"]["uid"].clone()).collect();
    namespace.edit_store("a", json!({"pod": {"annotations": {"example.com/change": "1"}}}));
    let (started, mut queries, mut with_warnings) = (Instant::now(), 0, 0);
    within(Duration::from_mins(6), "the rollout", || {
        let warnings = fleet.compare(delivered.max(now_seconds() - DELIVERY_SECONDS)).unwrap();
        (queries, with_warnings) = (queries + 1, with_warnings + u32::from(warnings > 0));
        namespace.check_settled("a")
    });
    println!(
        "the rollout took {:?}; {queries} queries were complete, {with_warnings} with a pod away",
        started.elapsed()
    );

    let new = pods(namespace);
    assert!(new.len() == 4 && new.iter().all(|pod| !old.contains(&pod["metadata"]["uid"])));
    let seconds = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    for [second, first] in new.as_chunks().0 {
        let ready =
            items(&first["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready").unwrap();
        assert!(seconds(&second["metadata"]["creationTimestamp"]) - seconds(&ready["lastTransitionTime"]) >= 30);
    }
}

fn add_and_remove_a_shard(namespace: &Namespace, fleet: &mut Fleet) {
    namespace.edit_store("a", json!({"shards": 3, "limits": {"maxSeries": 100_000}}));
    assert_eq!(listed(&namespace.settled("a")), "0-0 0-1 1-0 1-1 2-0 2-1");
    fleet.await_complete(0);
    assert!(fleet.series_in("a-s2-0").is_empty());
    fleet.reconfigure();
    fleet.assert_split(3, fleet.await_complete(0));

    namespace.edit_store("a", json!({"shards": 2}));
    assert_eq!(listed(&namespace.settled("a")), "0-0 0-1 1-0 1-1 (2-0) (2-1)");
    fleet.reconfigure();
    let end = fleet.await_complete(0);
    fleet.assert_split(2, end);
    assert!(fleet.series_in("a-s2-0").is_empty());
    fleet.read_back();
    assert_eq!(fleet.compare(end), Ok(0));
}

fn expire_the_removed_shard(namespace: &Namespace) {
    let admin = namespace.secret("a-admin", "admin-token");
    let post = |pod: &str, route: &str| {
        let path = format!("/api/v1/admin/{route}");
        let (status, _) = Client::connect(namespace, pod, 9201).request("POST", &path, &admin, &[]);
        assert!((200..300).contains(&status), "{status}");
    };
    namespace.edit_store("a", json!({"retention": {"time": "1s"}}));
    namespace.await_reason("a", "ConfigApplied", "Applied");
    assert!(namespace.await_reason("a", "Degraded", "StoreProblem").contains("retention/apply"));
    assert_eq!(listed(&namespace.get("tstore/a")), "0-0 0-1 1-0 1-1 (2-0) (2-1)");
    // These do now what the clock would do within a day.
    for pod in ["a-s0-0", "a-s0-1", "a-s1-0", "a-s1-1", "a-s2-1", "a-s2-0"] {
        post(pod, "flush");
        post(pod, "retention/apply");
    }
    eventually("the shard to go", || expect_eq(listed(&namespace.check_settled("a")?), "0-0 0-1 1-0 1-1"));
    namespace.await_gone("statefulset/a-s2 pdb/a-s2 pod/a-s2-0 pod/a-s2-1");
    assert!(!namespace.secret("a-connection", "reader.yaml").contains("a-s2"));
    namespace.get("pvc/data-a-s2-0");
}
