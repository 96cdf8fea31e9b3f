//! From `kubectl apply` to a Prometheus that writes and another that reads.

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, Prometheus, eventually, expect_eq};

#[test]
fn a_second_prometheus_answers_like_the_writer_also_after_the_stores_pod_is_deleted() {
    let namespace = Namespace::new("standalone");
    let coalescing = json!({"enabled": true, "maxBatchRequests": 7, "maxBatchSamples": 900, "maxBatchBytes": 65536});
    let store = namespace.create_store("metrics", json!({"coalescing": coalescing}));
    assert_eq!(namespace.settings_in("metrics-s0-0")["coalescing"], coalescing);
    let url = |route| format!("http://metrics-s0-0.metrics.{}.svc.cluster.local:9201/api/v1/{route}", namespace.name);
    assert_eq!(
        store["status"]["endpoints"],
        json!([{"shard": 0, "replica": 0, "write": url("write"), "read": url("read")}])
    );
    let table = namespace.run("get tstore");
    let words: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(
        words[..15].join(" "),
        "NAME MODE READY REASON APPLIED DEGRADED PODS AGE metrics Standalone True PodsReady True False 1"
    );

    let config = |base: &str, key| format!("{base}{}", namespace.secret("metrics-connection", key));
    let writer = Prometheus::start(&namespace, "writer", &config(Prometheus::SCRAPING, "writer.yaml"), json!({}), None);
    let reader_base = "global: {external_labels: {role: reader}}\n";
    let reader = Prometheus::start(&namespace, "reader", &config(reader_base, "reader.yaml"), json!({}), None);
    let time = writer.await_scrapes();
    let written = writer.fingerprint(time).unwrap();
    eventually("the reader to answer like the writer", || expect_eq(&reader.fingerprint(time)?, &written));

    // With the writer gone, nothing can be sent again.
    namespace.run("delete --cascade=foreground statefulset/writer");
    namespace.replace_pod("metrics-s0-0");
    eventually("the same answers from the new pod", || expect_eq(&reader.fingerprint(time)?, &written));
}

#[test]
fn a_store_stops_cleanly_under_an_assigned_user_and_a_read_only_root() {
    let namespace = Namespace::new("stop");
    let assigned = json!({"runAsUser": 1_000_650_000, "runAsGroup": 0});
    namespace.create_store("a", json!({"storage": {"ephemeral": true}, "pod": {"securityContext": assigned}}));
    let pod = namespace.ready_pod("a-s0-0", &Value::Null);
    assert!(pod["spec"]["securityContext"]["fsGroup"].is_null());
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 120);
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(container["resources"]["limits"]["memory"], "2Gi");
    Client::seed(&namespace, "a");

    // The finalizer keeps the ended pod, so that its exit code can be read.
    namespace.patch("pod/a-s0-0", &json!({"metadata": {"finalizers": ["tenantstore.dev/test"]}}));
    namespace.run("delete --wait=false pod/a-s0-0");
    let exit_code = eventually("the store to exit", || {
        let state = namespace.get("pod/a-s0-0")["status"]["containerStatuses"][0]["state"].take();
        state["terminated"]["exitCode"].as_i64().ok_or(state.to_string())
    });
    namespace.patch("pod/a-s0-0", &json!({"metadata": {"finalizers": null}}));
    assert_eq!(exit_code, 0);
}
