//! The operator's part in uploads. Nothing listens at the endpoint, which is on the pod's own loopback.

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, Prometheus, eventually, expect_eq};

fn bucket() -> Value {
    json!({"url": "s3://blocks/east", "secretName": "keys"})
}

fn set_keys(namespace: &Namespace, secret_key: &str) {
    let keys = json!({
        "AWS_ENDPOINT": "http://127.0.0.1:9000", "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "static", "AWS_SECRET_ACCESS_KEY": secret_key,
    });
    namespace.apply_secret("keys", keys);
}

#[track_caller]
fn assert_environment(namespace: &Namespace, pod: &str, wanted: &[&str]) {
    let environment = namespace.run(&format!("exec {pod} -c tenantstore -- env"));
    assert!(wanted.iter().all(|variable| environment.lines().any(|line| line == *variable)), "{environment}");
}

#[test]
fn a_missing_secret_and_a_failing_bucket_are_reported_and_new_keys_replace_the_pod() {
    let namespace = Namespace::new("bucket");
    namespace.apply(&Namespace::store_manifest("a", json!({"bucket": bucket()})));
    assert!(namespace.await_reason("a", "Degraded", "SecretUnusable").contains("the Secret keys does not exist"));
    assert!(namespace.try_get("statefulset/a-s0").is_err());

    set_keys(&namespace, "first-key");
    let pod = namespace.ready_pod("a-s0-0", &Value::Null);
    assert_environment(&namespace, "a-s0-0", &["TENANTSTORE_SHARD=0", "TENANTSTORE_REPLICA=0"]);
    namespace.run("exec a-s0-0 -- grep -q CERTIFICATE /etc/ssl/certs/ca-certificates.crt");
    let message = namespace.await_reason("a", "Degraded", "StoreProblem");
    assert!(message.contains("s3://blocks") && !message.contains("first-key"), "{message}");
    namespace.await_reason("a", "Ready", "PodsReady");
    Client::seed(&namespace, "a");

    set_keys(&namespace, "second-key");
    let pod = namespace.ready_pod("a-s0-0", &pod["metadata"]["uid"]);
    assert_environment(&namespace, "a-s0-0", &["AWS_SECRET_ACCESS_KEY=second-key"]);

    namespace.edit_store("a", json!({"bucket": null}));
    namespace.ready_pod("a-s0-0", &pod["metadata"]["uid"]);
    namespace.settled("a");
    Client::assert_seeded(&namespace, "a");
}

#[test]
fn a_sidecar_gets_the_keys_and_is_outdated_when_they_change() {
    let namespace = Namespace::new("bucket-sidecar");
    set_keys(&namespace, "first-key");
    namespace.create_store("a", json!({"mode": "Sidecar", "storage": {"ephemeral": true}, "bucket": bucket()}));
    namespace.apply(&Prometheus::idle_pod("p", json!({"tenantstore.dev/inject": "a"})));
    let pod = namespace.ready_pod("p", &Value::Null);
    assert_environment(&namespace, "p", &["TENANTSTORE_REPLICA=p", "AWS_SECRET_ACCESS_KEY=first-key"]);
    assert!(namespace.await_reason("a", "Degraded", "StoreProblem").contains("s3://blocks"));
    let outdated = || namespace.get("tstore/a")["status"]["pods"]["outdated"].take();
    assert_eq!(outdated(), 0);

    set_keys(&namespace, "second-key");
    eventually("the pod to be outdated", || expect_eq(outdated(), 1));
    namespace.assert_undisturbed(&pod);
}
