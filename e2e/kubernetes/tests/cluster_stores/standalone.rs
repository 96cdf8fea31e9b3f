//! A store's pod.

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace};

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

    let state = namespace
        .while_stopped("a-s0-0", || namespace.get("pod/a-s0-0")["status"]["containerStatuses"][0]["state"].take());
    assert_eq!(state["terminated"]["exitCode"], 0);
}
