//! The chart as a deploy tool renders it, without a cluster.

use serde_json::Value;
use tenantstore_cluster_tests::{helm, release, repository_path, try_run};

fn render(flags: &[&str]) -> Result<String, String> {
    try_run(helm("template tenantstore").arg(release::chart()).args(flags), "")
}

fn every_option() -> String {
    render(&["--set=crds.install=false", "--values", &repository_path("e2e/kubernetes/every-option.yaml")]).unwrap()
}

fn kinds(rendered: &str) -> Vec<String> {
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(rendered).unwrap();
    objects.iter().filter_map(|object| object["kind"].as_str()).map(str::to_owned).collect()
}

#[test]
fn rendering_twice_gives_the_same_and_holds_no_certificate() {
    let rendered = render(&[]).unwrap();
    assert_eq!(rendered, render(&[]).unwrap());
    assert_eq!(every_option(), every_option());
    assert!(!rendered.contains("caBundle:") && !kinds(&rendered).contains(&"Secret".to_owned()));
}

#[test]
fn optional_objects_come_only_when_asked_for() {
    let (default, every) = (kinds(&render(&[]).unwrap()), kinds(&every_option()));
    for kind in ["Certificate", "Issuer", "PodMonitor", "PrometheusRule"].map(str::to_owned) {
        assert!(every.contains(&kind) && !default.contains(&kind), "{kind}");
    }
}

#[test]
fn the_user_and_group_can_be_left_to_the_platform() {
    let rendered = every_option();
    assert!(rendered.contains("runAsNonRoot: true"));
    assert!(["runAsUser", "fsGroup", "--run-as-user", "--fs-group"].iter().all(|fixed| !rendered.contains(fixed)));
}

#[test]
fn named_namespaces_are_refused_where_no_policy_can_bound_the_webhook() {
    let error = render(&["--kube-version=1.29.0", "--set=watchNamespaces={a}"]).unwrap_err();
    assert!(error.contains("watchNamespaces needs Kubernetes 1.30"), "{error}");
    assert!(!render(&["--kube-version=1.29.0"]).unwrap().contains("ValidatingAdmissionPolicy"));
}

#[test]
fn a_misspelt_value_is_refused() {
    for (flag, named) in [("--set=replicas=2", "replicas"), ("--set=webhook.failurePolicy=fail", "failurePolicy")] {
        assert!(render(&[flag]).unwrap_err().contains(named));
    }
}

#[test]
fn the_dashboard_and_the_alerts_are_installed_as_their_files_have_them() {
    let file = |name| std::fs::read_to_string(repository_path(&format!("charts/tenantstore/files/{name}"))).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&every_option()).unwrap();
    let object = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(object("ConfigMap")["data"]["tenantstore.json"], file("dashboard.json"));

    let mut alerts: Value = serde_saphyr::from_str(&file("alerts.yaml")).unwrap();
    for group in alerts["groups"].as_array_mut().unwrap() {
        group["rules"].as_array_mut().unwrap().retain(|rule| rule["alert"] != "TenantStoreSlowPushes");
    }
    assert_eq!(object("PrometheusRule")["spec"], alerts);
    let misspelt = render(&["--set=prometheusRule.enabled=true,prometheusRule.without={Slow}"]);
    assert!(misspelt.unwrap_err().contains("no alert is called Slow"));
}
