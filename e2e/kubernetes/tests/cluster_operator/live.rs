//! Settings that change while a store is under load.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, eventually, expect_eq};

use crate::{injects, labelled_pod, sidecar_spec, take_turn};

const SERIES_PER_PUSH: u32 = 20;
const XOR: i32 = 1;
const XOR2: i32 = 4;

/// Stops the senders even if the test fails, which would otherwise wait for them for ever.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// The revision of the files that the operator last prompted the kubelet to deliver to a pod.
fn refreshed_files(namespace: &Namespace, pod_name: &str) -> Result<String, String> {
    let pod = namespace.get(&format!("pod/{pod_name}"));
    let annotation = pod["metadata"]["annotations"]["tenantstore.dev/refresh"].as_str().unwrap_or_default();
    annotation.split_once('/').map(|(revision, _)| revision.to_owned()).ok_or("no refresh annotation".into())
}

fn change_under_load(namespace: &Namespace, store: &str, pod_name: &str, write_token: &str, read_token: &str) {
    let pod = namespace.ready_pod(pod_name, &Value::Null);
    let client = Client::connect(namespace, pod_name, 9201);
    let (pushes, stop) = (AtomicU32::new(0), AtomicBool::new(false));
    let await_more_pushes = || {
        let wanted = pushes.load(Relaxed) + 20;
        eventually("more pushes", || expect_eq(pushes.load(Relaxed) >= wanted, true));
    };
    thread::scope(|scope| {
        let _stop = SetOnDrop(&stop);
        for _ in 0..3 {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    let first = pushes.fetch_add(1, Relaxed) * SERIES_PER_PUSH;
                    assert_eq!(client.push(write_token, "load", first..first + SERIES_PER_PUSH), 204);
                    thread::sleep(Duration::from_millis(50));
                }
            });
        }
        await_more_pushes();
        let old_files = eventually("the first refresh", || refreshed_files(namespace, pod_name));
        namespace
            .edit_store(store, json!({"coalescing": {"maxBatchRequests": 2}, "chunks": {"floatEncoding": "xor2"}}));
        let edited = Instant::now();
        namespace.settled(store);
        println!("the change was applied after {:?}", edited.elapsed());
        // Without this prompt, a change would wait up to a minute for the kubelet's periodic sync.
        eventually("another refresh", || expect_eq(refreshed_files(namespace, pod_name)? != old_files, true));
        let settings = namespace.settings_in(pod_name);
        assert_eq!(settings["coalescing"]["maxBatchRequests"], 2);
        assert_eq!(settings["chunks"]["floatEncoding"], "xor2");
        await_more_pushes();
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
fn a_standalone_store_takes_new_settings_with_no_restart_and_no_failed_push() {
    let _turn = take_turn();
    let namespace = Namespace::new("live");
    namespace.create_store("a", json!({}));
    let [write, read] = ["write-token", "read-token"].map(|key| namespace.secret("a-connection", key));
    change_under_load(&namespace, "a", "a-s0-0", &write, &read);
}

#[test]
fn a_sidecar_takes_new_settings_with_no_restart_and_no_failed_push() {
    let _turn = take_turn();
    let namespace = Namespace::new("live-sidecar");
    namespace.create_store("sidecar", sidecar_spec());
    eventually("injection", || injects(&namespace));
    namespace.apply(&labelled_pod("p"));
    namespace.await_reason("sidecar", "Ready", "PodsReady");
    change_under_load(&namespace, "sidecar", "p", "", "");
}
