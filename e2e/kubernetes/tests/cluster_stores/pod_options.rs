//! What the operator makes of a store's `pod` options.

use std::fs;

use serde_json::{Value, json};
use tenantstore_cluster_tests::{
    Client, Namespace, Prometheus, eventually, expect_eq, items, now_seconds, release, repository_path,
};

fn labelled_pod() -> Value {
    Prometheus::idle_pod("p", json!({"tenantstore.dev/inject": "a"}))
}

#[test]
fn defaults_fill_the_resources_and_a_limit_in_thousandths_stops_no_pod() {
    let namespace = Namespace::new("resources");
    namespace.create_store("a", json!({"pod": {"resources": {"requests": {"cpu": "20m"}}}}));
    let pod = namespace.ready_pod("a-s0-0", &Value::Null);
    assert_eq!(
        pod["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "20m", "memory": "128Mi"}, "limits": {"memory": "2Gi"}})
    );
    namespace.edit_store("a", json!({"pod": {"resources": {"limits": {"memory": "512m"}}}}));
    assert!(namespace.await_reason("a", "Degraded", "PodOptionInvalid").contains("such as 512Mi"));
    namespace.assert_undisturbed(&pod);
}

#[test]
fn a_guaranteed_pod_stays_so_with_its_sidecar() {
    let namespace = Namespace::new("guaranteed");
    namespace.create_store("a", json!({"mode": "Sidecar", "storage": {"ephemeral": true}}));
    let mut pod = labelled_pod();
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    let pod = namespace.dry_run(&pod).unwrap();
    assert_eq!([&pod["spec"]["initContainers"][0]["name"], &pod["status"]["qosClass"]], ["tenantstore", "Guaranteed"]);
}

#[test]
fn a_sidecar_gets_its_variables_although_the_webhook_tells_no_value() {
    let namespace = Namespace::new("variables");
    let env = json!([{"name": "A", "value": "private"}, {"name": "B", "value": "hidden:$(A)@$$(A)"}]);
    let spec = json!({"mode": "Sidecar", "storage": {"ephemeral": true}, "pod": {"env": env}});
    namespace.apply(&Namespace::store_manifest("a", spec));
    namespace.apply(&labelled_pod());
    // All that the webhook answers ends up in the pod.
    let pod = namespace.ready_pod("p", &Value::Null).to_string();
    assert!(!pod.contains("private") && !pod.contains("hidden"), "{pod}");
    let environment = namespace.run("exec p -c tenantstore -- env");
    for wanted in ["A=private", "B=hidden:private@$(A)"] {
        assert!(environment.lines().any(|line| line == wanted), "{environment}");
    }
}

#[test]
fn a_store_with_an_azure_bucket_and_a_service_account_asks_for_its_identity() {
    let namespace = Namespace::new("azure");
    // No node has this label, so the pod never runs and looks for no identity.
    let pod = json!({"serviceAccountName": "default", "nodeSelector": {"example.com/absent": "true"}});
    let spec = json!({"storage": {"ephemeral": true}, "bucket": {"url": "az://blocks"}, "pod": pod});
    namespace.apply(&Namespace::store_manifest("a", spec));
    let pod = eventually("the pod", || namespace.try_get("pod/a-s0-0"));
    assert_eq!(pod["metadata"]["labels"]["azure.workload.identity/use"], "true");
}

#[test]
fn a_pod_that_stays_pending_meets_the_condition_of_an_alert() {
    let namespace = Namespace::new("pending");
    let spec = json!({"storage": {"ephemeral": true}, "pod": {"nodeSelector": {"example.com/absent": "true"}}});
    namespace.apply(&Namespace::store_manifest("a", spec));
    let alerts = fs::read_to_string(repository_path("charts/tenantstore/files/alerts.yaml")).unwrap();
    let alerts: Value = serde_saphyr::from_str(&alerts).unwrap();
    let mut rules = items(&alerts["groups"]).iter().flat_map(|group| items(&group["rules"]));
    let expression = rules.find(|rule| rule["alert"] == "TenantStorePodsAbsent").unwrap()["expr"].as_str().unwrap();

    let operators = release::namespace().get("pods");
    let target = |pod: &Value| format!("{}:8080", pod["status"]["podIP"].as_str().unwrap());
    let targets = Vec::from_iter(items(&operators["items"]).iter().map(target));
    let job = json!({"job_name": "operator", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    let prometheus =
        Prometheus::start(&namespace, "main", &json!({"scrape_configs": [job]}).to_string(), json!({}), None);
    let alerted = || {
        let result = prometheus.query(expression, now_seconds())?;
        Ok::<_, String>(result.iter().any(|series| series["metric"]["store_namespace"] == namespace.name))
    };
    eventually("the alert", || expect_eq(alerted()?, true));
    namespace.edit_store("a", json!({"pod": null}));
    eventually("the alert to end", || expect_eq(alerted()?, false));
}

#[test]
fn an_ephemeral_pod_is_replaced_only_while_it_is_empty() {
    let namespace = Namespace::new("ephemeral");
    namespace.create_store("a", json!({"storage": {"ephemeral": true}}));
    let change =
        |value: &str| namespace.edit_store("a", json!({"pod": {"annotations": {"example.com/change": value}}}));
    let empty = namespace.uid("pod/a-s0-0");
    change("1");
    let pod = namespace.ready_pod("a-s0-0", &empty);
    Client::seed(&namespace, "a");

    change("2");
    assert!(namespace.await_reason("a", "Degraded", "RestartNeeded").contains("a-s0-0"));
    namespace.await_reason("a", "Ready", "PodsReady");
    namespace.assert_undisturbed(&pod);
    Client::assert_seeded(&namespace, "a");
    // The pod no longer serves where the store says it does.
    namespace.edit_store("a", json!({"port": 9300}));
    namespace.await_reason("a", "Ready", "RestartNeeded");
    namespace.replace_pod("a-s0-0");
    namespace.settled("a");
}
