//! Settings that change while a store is under load.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, PATIENCE, eventually, expect_eq, within};

use crate::{injects, labelled_pod, sidecar_spec, take_turn};

const SERIES_PER_PUSH: u32 = 20;
const XOR: i32 = 1;
const XOR2: i32 = 4;

fn change_under_load(namespace: &Namespace, store: &str, pod_name: &str, write_token: &str, read_token: &str) {
    let pod = namespace.ready_pod(pod_name, &Value::Null);
    let client = Client::connect(namespace, pod_name, 9201);
    let (pushes, stop, started) = (AtomicU32::new(0), AtomicBool::new(false), Instant::now());
    let await_more_pushes = || {
        let wanted = pushes.load(Relaxed) + 20;
        eventually("more pushes", || expect_eq(pushes.load(Relaxed) >= wanted, true));
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !stop.load(Relaxed) && started.elapsed() < PATIENCE {
                    let first = pushes.fetch_add(1, Relaxed) * SERIES_PER_PUSH;
                    assert_eq!(client.push(write_token, "load", first..first + SERIES_PER_PUSH), 204);
                    thread::sleep(Duration::from_millis(50));
                }
            });
        }
        await_more_pushes();
        namespace
            .edit_store(store, json!({"coalescing": {"maxBatchRequests": 2}, "chunks": {"floatEncoding": "xor2"}}));
        let edited = Instant::now();
        within(Duration::from_secs(10), "ConfigApplied", || namespace.check_settled(store));
        println!("the change was applied after {:?}", edited.elapsed());
        let settings = namespace.settings_in(pod_name);
        assert_eq!(settings["coalescing"]["maxBatchRequests"], 2);
        assert_eq!(settings["chunks"]["floatEncoding"], "xor2");
        await_more_pushes();
        stop.store(true, Relaxed);
    });

    let series = client.read(read_token, "load");
    let total = pushes.into_inner() * SERIES_PER_PUSH;
    assert_eq!(series.len(), total as usize);
    let encoding_of = |id: u32| {
        let found =
            series.iter().find(|series| series.labels.iter().any(|label| label.value == id.to_string().as_bytes()));
        found.unwrap().chunks[0].encoding
    };
    assert_eq!([encoding_of(0), encoding_of(total - 1)], [XOR, XOR2]);
    namespace.assert_undisturbed(&pod);
}

#[test]
fn a_standalone_store_takes_new_settings_within_ten_seconds_with_no_restart_and_no_failed_push() {
    let _turn = take_turn();
    let namespace = Namespace::new("live");
    namespace.create_store("a", json!({}));
    let [write, read] = ["write-token", "read-token"].map(|key| namespace.secret("a-connection", key));
    change_under_load(&namespace, "a", "a-s0-0", &write, &read);
}

#[test]
fn a_sidecar_takes_new_settings_within_ten_seconds_with_no_restart_and_no_failed_push() {
    let _turn = take_turn();
    let namespace = Namespace::new("live-sidecar");
    namespace.create_store("sidecar", sidecar_spec());
    eventually("injection", || injects(&namespace));
    namespace.apply(&labelled_pod("p"));
    namespace.await_reason("sidecar", "Ready", "PodsReady");
    change_under_load(&namespace, "sidecar", "p", "", "");
}
