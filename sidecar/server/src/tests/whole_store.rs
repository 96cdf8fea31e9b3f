//! Pushes, reads and repair in a store of several pods.

use super::access::with_tokens;
use super::*;
use crate::admission::Charge;
use serde_json::{Value, json};
use tenantstore_remote::messages::{MetricMetadata, TimeSeries, WriteRequest, to_body, v2};

fn start_pod(index: usize) -> TestServer {
    let setup = with_tokens(&["peer"]).spec("{}").flag("--store-listen=127.0.0.1:0");
    setup.flag(&format!("--shard={}", index / 2)).flag(&format!("--replica={}", index % 2)).start()
}

/// One shard of two replicas, with the least memory that the documentation gives figures for.
fn small_pair(spec: &str) -> [TestServer; 2] {
    let setup = || Setup::small().spec(spec).flag("--store-listen=127.0.0.1:0");
    let pods = [0, 1].map(|replica| setup().flag(&format!("--replica={replica}")).start());
    list_with(spec, &pods);
    pods
}

fn list(pods: &[TestServer]) {
    list_with("{}", pods);
}

fn list_with(spec: &str, pods: &[TestServer]) {
    let entry = |(index, pod): (usize, &TestServer)| json!({"shard": index / 2, "replica": index % 2, "url": format!("http://{}", pod.0)});
    let list = Vec::from_iter(pods.iter().enumerate().map(entry));
    pods.iter().for_each(|pod| pod.list(spec, &list));
    let is_whole = |pod: &TestServer| {
        let status = pod.store.peers_status().unwrap();
        json!(pod.store.config().unwrap().manifest.pods)
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["url"])
            .eq(list.iter().map(|it| &it["url"]))
            && (status.repair, status.unreachable, status.ahead_of) == (None, vec![], vec![])
    };
    wait_until("every pod is whole", || pods.iter().all(is_whole));
}

fn push(pod: &TestServer, second: i64) -> Response {
    let series =
        |id: usize| TimeSeries::floats(&[("__name__", "m"), ("instance", &id.to_string())], [(at(second), 1.0)]);
    pod.store_port().call(&Request::push(Vec::from_iter((0..40).map(series))))
}

fn count(pod: &TestServer) -> Value {
    let time = (at(100) / 1000).to_string();
    let query = [("query", "sum(count_over_time(m[1h]))"), ("time", &time)];
    pod.call(&Request::form("/api/v1/query", &query)).data()["result"][0]["value"][1].clone()
}

#[test]
fn a_new_volume_fills_itself_and_every_pod_answers_for_all() {
    let mut pods = Vec::from_iter((0..4).map(start_pod));
    list(&pods);
    (0..4).for_each(|second| _ = push(&pods[second as usize], second).expect(204));
    let own = Vec::from_iter(pods.iter().map(|pod| pod.metric("head_series")));
    assert!(own[0] == own[1] && own[2] == own[3] && own[0] + own[2] == 40.0 && own[0] * own[2] > 0.0, "{own:?}");
    assert!(pods.iter().all(|pod| count(pod) == "160"));

    for index in [0, 1] {
        pods[index] = start_pod(index);
        list(&pods);
        assert!(pods.iter().all(|pod| count(pod) == "160"));
        assert_eq!(pods[index].metric("repair_samples_total"), 4.0 * own[0]);
    }
}

#[test]
fn pods_keep_their_places_whatever_labels_they_have_in_a_bucket() {
    let pods = [0, 1].map(|replica| {
        let setup = Setup::default().spec("{}").flag("--store-listen=127.0.0.1:0").flag("--shard=7");
        setup.flag("--replica=east").flag("--listed-shard=0").flag(&format!("--listed-replica={replica}")).start()
    });
    list(&pods);
    push(&pods[0], 0).expect(204);
    assert_eq!(pods.each_ref().map(|pod| pod.metric("head_series")), [40.0; 2]);
    assert_eq!(pods[1].store.identity.replica.as_deref(), Some("east"));
}

#[test]
fn writes_fit_in_what_a_replicas_own_routed_pushes_leave() {
    let pods = small_pair("{limits: {maxInflightBytes: 4Mi}}");
    let budget = &pods[1].store.admission.pushes;
    let mut routed = Charge::on(budget.clone());
    routed.force(budget.capacity() / 8 * 7);
    pods[0].store_port().call(&limits::push_of("a", 2 << 20)).expect(204);
    assert_eq!(pods[1].samples("a").len(), (2 << 20) / 18);
}

#[test]
fn the_largest_routed_push_leaves_room_for_a_write() {
    let pods = small_pair("{limits: {maxInflightBytes: 4Mi}}");
    let (budget, hold) = (&pods[0].store.admission.pushes, Hold::new(&pods[1].disk, Call::Sync));
    let mut pushing = pods[0].store_port().begin(&limits::push_of("a", 3 << 20));
    wait_until("the push waits for the replica", || pods[1].store.admission.pushes.used() > 0);
    wait_until("its charge is cut", || budget.used() == budget.capacity() / 8 * 5);
    drop(hold);
    pushing.receive().unwrap().expect(204);
}

#[test]
fn a_series_that_outweighs_a_coalesced_write_passes_with_all_its_samples() {
    let (pods, value) = (small_pair("{limits: {maxLabelBytes: 4Mi}}"), "v".repeat(2 << 20));
    let series = TimeSeries::floats(&[("__name__", "m"), ("long", &value)], (0..100).map(|second| (at(second), 1.0)));
    pods[0].store_port().call(&Request::push([series])).expect(204);
    assert!(pods.iter().all(|pod| pod.samples("m").len() == 100));
}

#[test]
fn many_families_may_share_one_long_help_text() {
    let (pods, names) = (small_pair("{}"), Vec::from_iter((0..500).map(|number| format!("m{number}"))));
    let mut request = WriteRequest::new(names.iter().map(|name| floats(name, &[(at(0), 1.0)])));
    let describe = |name: String| MetricMetadata { kind: 2, family: name.into(), help: vec![b'h'; 1000], unit: vec![] };
    request.metadata = names.into_iter().map(describe).collect();
    let push = Request::new("POST", "/api/v1/write", to_body(&v2::Request::from(&request)));
    pods[0].store_port().call(&push.header("Content-Type", v2::CONTENT_TYPE)).expect(204);
    assert!(pods.iter().all(|pod| pod.store.engine().unwrap().metadata(None).len() == 500));
}

#[test]
fn a_read_goes_to_the_sibling_of_a_busy_replica_and_waits_if_both_are_busy() {
    let pods = Vec::from_iter((0..4).map(start_pod));
    list(&pods);
    push(&pods[0], 0).expect(204);
    let squeeze = |pod: &TestServer| pod.store.observe_memory(pod.store.memory.limit_bytes());
    squeeze(&pods[2]);
    assert_eq!(count(&pods[0]), "40");

    squeeze(&pods[3]);
    let mut waiting = pods[0].begin(&Request::get("/api/v1/label/instance/values"));
    assert!(waiting.stays_silent());
    pods[3].store.observe_memory(0);
    assert_eq!(waiting.receive().unwrap().data().as_array().unwrap().len(), 40);
}

#[test]
fn any_request_may_follow_small_routed_pushes() {
    let pods = small_pair("{}");
    lanes::mix_requests(&pods[1], pods[0].store_port().connect());
}

#[test]
fn a_large_push_goes_on_without_its_own_routers_stalled_disk() {
    let pods = small_pair("{}");
    let samples = |first: i64| Vec::from_iter((first..first + 1000).map(|step| (at(0) + step, 1.0)));
    pods[0].store_port().push("m", &samples(0)).expect(204);
    let _hold = Hold::at(&pods[0].disk, |call, path| call == Call::Write && path.starts_with("/data/log"));
    pods[0].store_port().push("m", &samples(1000)).expect(204);
    assert_eq!(pods[1].after_power_loss().samples("m").len(), 2000);
}
