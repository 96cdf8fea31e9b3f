//! Tests that stop, change or measure the operator. They take turns.

mod availability;
mod footprint;
mod guides;
mod lifecycle;
mod live;
mod upgrade;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Namespace, Prometheus, expect_eq, release};

/// Waits for this test's turn, and puts the release back to its defaults.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    release::reset();
    turn
}

fn sidecar_spec() -> Value {
    json!({"mode": "Sidecar", "storage": {"ephemeral": true}})
}

fn labelled_pod(name: &str) -> Value {
    Prometheus::idle_pod(name, json!({"tenantstore.dev/inject": "sidecar"}))
}

/// Succeeds if a labelled pod created now would get the store `sidecar`.
fn injects(namespace: &Namespace) -> Result<(), String> {
    expect_eq(&namespace.dry_run(&labelled_pod("probe"))?["spec"]["initContainers"][0]["name"], "tenantstore")
}
