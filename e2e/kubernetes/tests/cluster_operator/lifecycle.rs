//! `helm upgrade` and `helm uninstall`.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, eventually, expect_eq, release, run};

use crate::{injects, labelled_pod, sidecar_spec, take_turn};

#[test]
fn an_upgrade_brings_the_new_schema_and_an_uninstall_leaves_the_stores_and_their_data() {
    let _turn = take_turn();
    let namespace = Namespace::new("lifecycle");

    // An older chart: one whose definition has a field under another name.
    let older = tempfile::tempdir().unwrap();
    run(Command::new("cp").arg("-R").arg(format!("{}/.", release::chart())).arg(older.path()));
    let definition = older.path().join("files/crd.yaml");
    fs::write(&definition, fs::read_to_string(&definition).unwrap().replace(" senderLabels:", " formerLabels:"))
        .unwrap();
    release::install(older.path().to_str().unwrap(), "");
    let keeps_new_field = || {
        let store = namespace.dry_run(&Namespace::store_manifest("probe", json!({"senderLabels": ["a"]})));
        store.is_ok_and(|store| store["spec"]["senderLabels"] == json!(["a"]))
    };
    eventually("the older schema", || expect_eq(keeps_new_field(), false));
    namespace.create_store("sidecar", sidecar_spec());
    namespace.create_store("a", json!({}));
    Client::seed(&namespace, "a");
    let (old_pod, tokens) = (namespace.uid("pod/a-s0-0"), namespace.get("secret/a-admin")["data"].take());

    // Another user rolls the operator and the store, as another image would.
    let assigned = "--set runAsUser=1000650000,fsGroup=1000650000";
    release::install(&release::chart(), assigned);
    eventually("the newer schema", || expect_eq(keeps_new_field(), true));
    let pod = namespace.ready_pod("a-s0-0", &old_pod);
    assert_eq!(pod["spec"]["securityContext"]["runAsUser"], 1_000_650_000);
    namespace.settled("a");
    Client::assert_seeded(&namespace, "a");
    eventually("injection", || injects(&namespace));

    let doomed = Namespace::new("doomed");
    doomed.create_store("sidecar", sidecar_spec());
    doomed.apply(&labelled_pod("p"));
    doomed.ready_pod("p", &Value::Null);
    release::uninstall();
    namespace.assert_undisturbed(&pod);
    namespace.get("tstore/a");
    Client::assert_seeded(&namespace, "a");
    namespace.dry_run(&labelled_pod("p")).unwrap();
    doomed.run(&format!("delete --timeout 3m namespace/{}", doomed.name));

    release::install(&release::chart(), assigned);
    namespace.edit_store("a", json!({"outOfOrderWindow": "5m"}));
    namespace.settled("a");
    namespace.assert_undisturbed(&pod);
    assert_eq!(namespace.get("secret/a-admin")["data"], tokens);
}
