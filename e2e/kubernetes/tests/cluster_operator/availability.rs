//! The operator going away and coming back.

use std::time::Instant;

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Namespace, Prometheus, eventually, expect_eq, items, release};

use crate::{injects, labelled_pod, sidecar_spec, take_turn};

#[test]
fn reconciling_and_injection_go_on_after_the_leader_is_killed() {
    let _turn = take_turn();
    let namespace = Namespace::new("failover");
    namespace.create_store("sidecar", sidecar_spec());
    assert_eq!(release::pods().len(), 2);
    let leader = release::leader();

    let killed = Instant::now();
    release::namespace().run(&format!("delete --force --grace-period=0 pod/{leader}"));
    eventually("injection", || injects(&namespace));
    println!("injection worked after {:?}", killed.elapsed());
    eventually("another leader", || expect_eq(release::leader() != leader, true));
    namespace.edit_store("sidecar", json!({"outOfOrderWindow": "5m"}));
    namespace.settled("sidecar");
    println!("reconciling worked after {:?}", killed.elapsed());
    injects(&namespace).unwrap();
}

#[test]
fn the_lease_of_a_leader_that_died_without_a_word_lasts_fifteen_seconds_and_is_taken_over() {
    let _turn = take_turn();
    let namespace = Namespace::new("takeover");
    namespace.create_store("sidecar", sidecar_spec());
    // A deleted pod still gets SIGTERM and gives its lease back. This is what a lost node leaves instead.
    let lease = format!("lease/{}", release::NAME);
    eventually("a lease of 15 s", || expect_eq(&release::namespace().get(&lease)["spec"]["leaseDurationSeconds"], 15));
    release::namespace().patch(&lease, &json!({"spec": {"holderIdentity": "on-a-lost-node"}}));
    let lost = Instant::now();
    eventually("injection without a leader", || injects(&namespace));
    release::leader();
    namespace.edit_store("sidecar", json!({"outOfOrderWindow": "5m"}));
    namespace.settled("sidecar");
    println!("reconciling worked after {:?}", lost.elapsed());
}

#[test]
fn pods_created_while_the_webhook_is_down_are_admitted_and_then_named() {
    let _turn = take_turn();
    let namespace = Namespace::new("down");
    namespace.create_store("sidecar", sidecar_spec());
    release::install(&release::chart(), "--set replicaCount=0");
    namespace.apply(&labelled_pod("early"));
    namespace.ready_pod("early", &Value::Null);

    release::install(&release::chart(), "--set replicaCount=0,webhook.failurePolicy=Fail");
    eventually("a labelled pod to be refused", || expect_eq(namespace.dry_run(&labelled_pod("strict")).is_err(), true));
    namespace.dry_run(&Prometheus::idle_pod("unrelated", json!({}))).unwrap();

    release::install(&release::chart(), "");
    assert!(namespace.await_reason("sidecar", "Degraded", "SidecarMissing").contains("early"));
    assert_eq!(namespace.get("tstore/sidecar")["status"]["pods"]["missingSidecar"], 1);
    eventually("a warning that names the pod", || {
        let events = namespace.get("events --field-selector type=Warning,reason=SidecarMissing");
        expect_eq(items(&events["items"]).iter().any(|event| event["message"].to_string().contains("early")), true)
    });
    namespace.run("delete pod/early");
    eventually("injection", || injects(&namespace));
    namespace.apply(&labelled_pod("early"));
    namespace.await_reason("sidecar", "Ready", "PodsReady");
}

#[test]
fn the_webhooks_certificate_is_replaced_without_a_missed_pod() {
    let _turn = take_turn();
    let namespace = Namespace::new("certificate");
    namespace.create_store("sidecar", sidecar_spec());
    eventually("injection", || injects(&namespace));
    let operator = release::namespace();
    let certificates_served = || {
        let count =
            |pod: String| operator.run(&format!("logs {pod}")).matches("serving a new webhook certificate").count();
        release::pods().into_iter().map(count).collect::<Vec<_>>()
    };
    let wanted: Vec<usize> = certificates_served().iter().map(|count| count + 1).collect();
    operator.run(&format!("delete secret/{}-webhook", release::NAME));
    eventually("both replicas to serve the new certificate", || {
        let served = certificates_served();
        (0..3).for_each(|_| injects(&namespace).unwrap());
        expect_eq(&served, &wanted)
    });
}

#[test]
fn the_strict_policy_refuses_a_pod_whose_store_is_missing_and_says_why() {
    let _turn = take_turn();
    let namespace = Namespace::new("strict");
    release::install(&release::chart(), "--set webhook.failurePolicy=Fail");
    eventually("the refusal", || {
        let error = namespace.dry_run(&labelled_pod("p")).err().unwrap_or_default();
        if error.contains("the namespace has no TenantStore sidecar") { Ok(()) } else { Err(error) }
    });
    namespace.apply(&Namespace::store_manifest("sidecar", sidecar_spec()));
    eventually("injection", || injects(&namespace));
}
