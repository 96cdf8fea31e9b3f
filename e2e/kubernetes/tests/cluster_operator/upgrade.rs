//! An upgrade that gives every store new pods.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Namespace, condition, eventually, expect_eq, items, release, run};

use crate::take_turn;

const STORES: [&str; 3] = ["a", "b", "c"];

#[test]
fn an_upgrade_halts_at_the_first_store_that_fails_and_a_good_one_goes_a_few_at_a_time() {
    let _turn = take_turn();
    let namespace = Namespace::new("upgrade");
    STORES.iter().for_each(|name| namespace.apply(&Namespace::store_manifest(name, json!({}))));
    let old_pods = STORES.map(|name| namespace.ready_pod(&format!("{name}-s0-0"), &Value::Null));
    let reasons = || {
        let stores = namespace.get("tstore");
        Vec::from_iter(items(&stores["items"]).iter().map(|store| condition(store, "Ready")["reason"].clone()))
    };

    // A chart whose operator runs, and whose stores cannot.
    let broken = tempfile::tempdir().unwrap();
    run(Command::new("cp").arg("-R").arg(format!("{}/.", release::chart())).arg(broken.path()));
    let deployment = broken.path().join("templates/deployment.yaml");
    let text = fs::read_to_string(&deployment).unwrap();
    let text = text
        .replace("--image=%s", "--image=%s-absent")
        .replace("policy={{ .Values.image.pullPolicy }}", "policy=Never");
    fs::write(&deployment, text).unwrap();
    release::install(broken.path().to_str().unwrap(), "");
    let failed = eventually("a store to fail", || {
        reasons().iter().position(|reason| reason == "UpgradeFailed").ok_or_else(|| format!("{:?}", reasons()))
    });

    // A new leader knows of the failure too. The edit shows when it has reconciled.
    release::namespace().run("delete pods --all");
    for (name, pod) in STORES.iter().zip(&old_pods).filter(|(name, _)| **name != STORES[failed]) {
        namespace.edit_store(name, json!({"limits": {"maxSeries": 1000}}));
        assert!(namespace.await_reason(name, "Ready", "PodsReady").contains("the upgrade has halted"));
        namespace.assert_undisturbed(pod);
    }

    release::install(&release::chart(), "--set maxConcurrentUpgrades=1,fsGroup=2000");
    eventually("every store to be upgraded", || {
        let reasons = reasons();
        // One that has just released its permit may not have said so yet.
        assert!(reasons.iter().any(|reason| reason == "PodsReady"), "{reasons:?}");
        let pods = namespace.get("pods");
        let groups = items(&pods["items"]).iter().map(|pod| &pod["spec"]["securityContext"]["fsGroup"]);
        expect_eq(groups.filter(|group| **group == 2000).count(), STORES.len())
    });
    let created = |pod: &Value| pod["metadata"]["creationTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>();
    let mut seconds =
        Vec::from_iter(items(&namespace.get("pods")["items"]).iter().map(|pod| created(pod).unwrap().as_second()));
    seconds.sort_unstable();
    assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] >= 10), "{seconds:?}");
}
