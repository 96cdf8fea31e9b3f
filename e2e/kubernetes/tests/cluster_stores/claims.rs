//! What a store makes of the claims that it finds.

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, Prometheus, eventually, expect_eq, items, metric, try_run};

/// The size of its volume, as the store's pods are told it.
fn volume_bytes(namespace: &Namespace, store: &str) -> Option<u64> {
    let config = namespace.get(&format!("configmap/{store}-config"));
    let manifest: Value = serde_saphyr::from_str(config["data"]["store.yaml"].as_str()?).unwrap();
    manifest["metadata"]["annotations"]["tenantstore.dev/volume-bytes"].as_str()?.parse().ok()
}

/// Waits until `retention.size` comes to this many GiB in a pod.
#[track_caller]
fn await_limit(namespace: &Namespace, pod: &str, gibibytes: f64) {
    eventually("the limit on the store's files", || {
        let bytes = metric(&namespace.fetch(pod, 9202, "/metrics")?, "tenantstore_disk_limit_bytes", "");
        expect_eq((bytes / f64::from(1 << 20)).round(), gibibytes * 1024.0)
    });
}

#[test]
fn a_store_that_is_created_again_keeps_its_tokens_its_room_and_its_removed_shard() {
    let namespace = Namespace::new("again");
    namespace.create_store("a", json!({"shards": 2, "storage": {"size": "20Gi"}}));
    await_limit(&namespace, "a-s0-0", 16.0);
    let [write, read] = ["write-token", "read-token"].map(|key| namespace.secret("a-connection", key));
    let admin = namespace.secret("a-admin", "admin-token");
    assert_eq!(Client::connect(&namespace, "a-s1-0", 9201).push(&write, "removed", [0]), 204);
    namespace.edit_store("a", json!({"shards": 1}));
    namespace.settled("a");
    namespace.run("delete tstore/a");
    namespace.await_gone("pod/a-s0-0 pod/a-s1-0 configmap/a-config");

    let store = namespace.create_store("a", json!({}));
    let takes_writes = items(&store["status"]["endpoints"]).iter().map(|endpoint| endpoint["write"].is_string());
    assert_eq!(Vec::from_iter(takes_writes), [true, false]);
    assert_eq!(Client::connect(&namespace, "a-s1-0", 9201).read(&read, "removed").len(), 1);
    let client = Client::connect(&namespace, "a-s0-0", 9201);
    assert_eq!([&write, &admin].map(|token| client.push(token, "m", [0])), [204, 204]);
    await_limit(&namespace, "a-s0-0", 16.0);

    namespace.run("delete tstore/a");
    namespace.run("delete pvc --all");
    namespace.await_gone("secret/a-connection secret/a-admin");
}

#[test]
fn a_claim_that_never_got_a_volume_is_replaced_when_its_store_is_created_again() {
    let namespace = Namespace::new("class");
    namespace.apply(&Namespace::store_manifest("a", json!({"storage": {"storageClassName": "misspelt"}})));
    assert!(namespace.await_reason("a", "Degraded", "PodFailing").contains("cannot be scheduled"));
    namespace.run("delete tstore/a");
    namespace.create_store("a", json!({}));
    assert_ne!(namespace.get("pvc/data-a-s0-0")["spec"]["storageClassName"], "misspelt");
}

#[test]
fn a_sidecar_is_told_the_size_of_its_pods_volume_and_what_damage_is_acknowledged() {
    let namespace = Namespace::new("told");
    namespace.create_store("ephemeral", json!({"mode": "Sidecar", "storage": {"ephemeral": true}}));
    assert_eq!(volume_bytes(&namespace, "ephemeral"), Some(40 << 30));

    namespace.create_store("a", json!({"mode": "Sidecar", "storage": {"volumeName": "db"}}));
    Prometheus::start(&namespace, "main", "{}", json!({"tenantstore.dev/inject": "a"}), None);
    await_limit(&namespace, "main-0", 0.25);

    let client = Client::connect(&namespace, "main-0", 9201);
    eventually("a push", || expect_eq(client.push("", "m", [0]), 204));
    assert_eq!(client.request("POST", "/api/v1/admin/flush", "", &[]).0, 204);
    // The command can end with the container, before it has reported its success.
    let lose_blocks = "rm -r /data/tenantstore/0* && kill 1";
    let _ = try_run(namespace.kubectl("exec main-0 -c tenantstore -- sh -c").arg(lose_blocks), "");
    namespace.await_reason("a", "Degraded", "StoreProblem");
    namespace.run("annotate tstore/a tenantstore.dev/acknowledge-damage=seen");
    namespace.settled("a");
}
