//! The routes that a pod answers for a store of several by asking each of them.

use super::access::with_tokens;
use super::*;
use serde_json::{Value, json};
use std::net::{SocketAddr, TcpListener};
use tenantstore_chunks::TimeRange;
use tenantstore_engine::fs::FileSystem;
use tenantstore_remote::messages::TimeSeries;

fn entry(index: usize, address: SocketAddr) -> Value {
    json!({"shard": index / 2, "replica": index % 2, "url": format!("http://{address}")})
}

fn series(name: &str, job: &str, id: usize) -> TimeSeries {
    TimeSeries::floats(&[("__name__", name), ("id", &id.to_string()), ("job", job)], [(at(0), 1.0)])
}

fn series_of(shard: usize) -> Vec<TimeSeries> {
    match shard {
        0 => vec![series("a", "api", 1), series("a", "api", 2), series("b", "api", 1)],
        _ => vec![series("b", "api", 3), series("b", "db", 1)],
    }
}

/// Two shards of two replicas, of which the first `running` are there. The others take connections, and say nothing.
fn store(running: usize) -> (Vec<TestServer>, Vec<TcpListener>) {
    let pods = Vec::from_iter((0..running).map(|index| {
        let setup = with_tokens(&["peer"]).spec("{}").flag("--store-listen=127.0.0.1:0");
        let pod = setup.flag(&format!("--shard={}", index / 2)).flag(&format!("--replica={}", index % 2)).start();
        pod.call(&Request::push(series_of(index / 2))).expect(204);
        pod
    }));
    let hung = Vec::from_iter((running..4).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
    let addresses = pods.iter().map(|pod| pod.0).chain(hung.iter().map(|it| it.local_addr().unwrap()));
    let list = Vec::from_iter(addresses.enumerate().map(|(index, address)| entry(index, address)));
    pods.iter().for_each(|pod| pod.list("{}", &list));
    pods.iter().for_each(|pod| pod.await_list(4));
    wait_until("the replicas of each running shard have compared their samples", || {
        let mut statuses = pods[..running / 2 * 2].iter().filter_map(|pod| pod.store.peers_status());
        statuses.all(|it| it.repair.is_none() && it.ahead_of.is_empty() && (running < 4 || it.unreachable.is_empty()))
    });
    (pods, hung)
}

fn admin(route: &str) -> Request {
    Request::form(&format!("/api/v1/admin/{route}"), &[])
}

fn done(pod: &TestServer, route: &str) -> usize {
    let counter = format!(r#"route="/api/v1/admin/{route}",code="204"}} "#);
    let page = pod.get("/metrics").text();
    page.lines().find_map(|line| line.split_once(&counter)).map_or(0, |(_, count)| count.parse().unwrap())
}

#[test]
fn admin_routes_reach_every_pod_from_the_store_port_and_only_cleaning_from_the_data_port() {
    let (pods, _) = store(4);
    for route in ["flush", "damage/acknowledge", "retention/apply", "tsdb/clean_tombstones"] {
        let others = || Vec::from_iter(pods[1..].iter().map(|pod| done(pod, route)));
        pods[0].store_port().call(&admin(route)).expect(204);
        assert_eq!(others(), [1; 3], "{route}");
        pods[0].call(&admin(route)).expect(204);
        assert_eq!(others(), [1 + usize::from(route.contains("clean")); 3], "{route}");
    }
    assert!(pods.iter().all(|pod| pod.metric("blocks") > 0.0));
}

#[test]
fn a_snapshot_has_one_name_on_all_pods() {
    let (pods, _) = store(4);
    let answer = pods[3].store_port().call(&admin("tsdb/snapshot")).data();
    for (pod, place) in pods.iter().zip(0..) {
        let (place, name) = (&answer["pods"][place], answer["name"].as_str().unwrap());
        assert_eq!([&place["url"], &place["folder"]], [&format!("http://{}", pod.0), &format!("snapshots/{name}")]);
        assert_eq!(place["whole"], true);
        assert!(pod.disk.list(&Path::new("/data/snapshots").join(name)).unwrap().iter().any(|entry| entry.is_dir));
    }
    assert!(pods[3].call(&admin("tsdb/snapshot")).data().get("pods").is_none());
}

/// Two replicas with different series. One that is short of memory answers no read, so its sibling stays behind.
fn replicas_that_cannot_be_read(short: &[usize], is_second_read_only: bool) -> [TestServer; 2] {
    let pods = [0, 1].map(|index| {
        let setup = Setup::small().spec("{}").flag("--store-listen=127.0.0.1:0");
        let pod = setup.flag(&format!("--replica={index}")).start();
        pod.call(&Request::push(series_of(index))).expect(204);
        pod
    });
    short.iter().for_each(|&index| pods[index].store.observe_memory(250 << 20));
    let mut list = [0, 1].map(|index| entry(index, pods[index].0));
    list[1]["readOnly"] = is_second_read_only.into();
    pods.iter().for_each(|pod| pod.list("{}", &list));
    pods.iter().for_each(|pod| pod.await_list(2));
    pods
}

/// Waits until the store takes a snapshot, and says which of its parts are whole.
fn whole_parts(pod: &TestServer) -> Value {
    let mut answer = None;
    wait_until("a replica is whole", || answer.insert(pod.store_port().call(&admin("tsdb/snapshot"))).status == 200);
    answer.unwrap().data()["pods"].as_array().unwrap().iter().map(|part| part["whole"].clone()).collect()
}

#[test]
fn the_snapshot_of_a_replica_that_is_behind_never_passes_for_whole() {
    let (pods, snapshot) = (replicas_that_cannot_be_read(&[0, 1], false), admin("tsdb/snapshot"));
    wait_until("both are behind", || pods.iter().all(|pod| pod.store.peers_status().unwrap().repair.is_some()));
    pods[0].store_port().call(&snapshot).expect_retry("each replica of shard 0 lacks samples");
    assert!(pods[0].disk.list(Path::new("/data/snapshots")).unwrap_or_default().is_empty());

    pods[1].store.observe_memory(0);
    assert_eq!(whole_parts(&pods[1]), json!([true, false]));
    pods[1].call(&snapshot).expect_retry("fetching samples that it has missed");
    pods[0].call(&snapshot).expect(200);

    pods[0].store.observe_memory(0);
    wait_until("both are whole", || whole_parts(&pods[1]) == json!([true, true]));
}

#[test]
fn a_read_only_or_damaged_replica_takes_a_snapshot_and_is_not_whole() {
    let (pods, snapshot) = (replicas_that_cannot_be_read(&[], true), admin("tsdb/snapshot"));
    assert_eq!(whole_parts(&pods[0]), json!([true, false]));
    pods[1].call(&snapshot).expect(200);

    pods[1].store.observe_memory(250 << 20);
    pods[0].store.engine().unwrap().report_gap(TimeRange::new(at(0), at(1)), "it is a test").unwrap();
    pods[0].store_port().call(&snapshot).expect_retry("has damage");
    pods[0].call(&snapshot).expect(200);
}

#[test]
fn a_hung_pod_is_named_and_its_sibling_stands_for_it() {
    let (pods, hung) = store(3);
    let (port, address) = (pods[0].store_port(), hung[0].local_addr().unwrap().to_string());
    let requests = [Request::get("/api/v1/status/tsdb"), Request::get("/page/overview"), admin("damage/acknowledge")];
    let [tsdb, overview, change] = requests.map(|it| port.begin(&it)).map(|mut it| it.receive().unwrap());
    assert_eq!(tsdb.data()["headStats"]["numSeries"], 5);
    let overview = overview.data();
    assert_eq!([&overview["head"]["series"], &overview["pods"][3]["state"]], [&json!(5), &Value::Null]);
    assert!(overview["status"]["problems"].to_string().contains("shard 1, replica 1: it does not answer"));
    assert!(change.expect_retry(&address).text().contains("1 of the 4 pods"));
    assert_eq!(done(&pods[2], "damage/acknowledge"), 1);
}

#[test]
fn a_slow_pod_is_waited_for_while_it_lives() {
    let (pods, _) = store(4);
    let hold = Hold::new(&pods[3].disk, Call::Rename);
    let mut flush = pods[0].store_port().begin(&admin("flush"));
    hold.wait_for_call();
    let checks = r#"route="/-/healthy",code="200"} 2"#;
    wait_until("the pod has been checked twice", || pods[3].get("/metrics").text().contains(checks));
    assert!(flush.stays_silent());
    drop(hold);
    flush.receive().unwrap().expect(204);
}

#[test]
fn the_tsdb_status_is_that_of_one_pod_with_all_series() {
    let ((pods, _), single) = (store(4), Setup::default().start());
    single.call(&Request::push([series_of(0), series_of(1)].concat())).expect(204);
    for path in ["/api/v1/status/tsdb", "/api/v1/status/tsdb?limit=1"] {
        let expected = single.get(path).expect(200).json();
        for port in [pods[0].client, pods[3].store_port()] {
            assert_eq!(port.get(path).json(), expected);
        }
    }
    pods[0].call(&Request::push((10..600).map(|id| series("a", "api", id)))).expect(204);
    assert!(pods[2].get("/api/v1/status/tsdb").json()["warnings"].to_string().contains("500 largest rows"));
}

#[test]
fn an_answer_without_a_shard_says_so() {
    let (pods, hung) = store(2);
    let port = pods[1].store_port();
    let paths = ["/api/v1/status/tsdb", "/api/v1/status/tsdb?partial_response=true", "/page/overview"];
    let [whole, partial, overview] = paths.map(|it| port.begin(&Request::get(it))).map(|mut it| it.receive().unwrap());
    whole.expect_retry("no pod of shard 1 answers");
    assert!(partial.json()["warnings"].to_string().contains(&hung[1].local_addr().unwrap().to_string()));
    assert_eq!(partial.data()["headStats"]["numSeries"], 3);
    assert!(overview.data()["status"]["problems"][0].as_str().unwrap().contains("No pod of shard 1"));
}

#[test]
fn every_store_port_shows_the_same_store_and_the_data_port_its_pod() {
    let (pods, _) = store(4);
    pods[2].call(&Request::new("POST", "/api/v1/write", "not snappy")).expect(400);
    pods[1].files.write("config", "not a manifest");
    wait_until("the fault shows", || pods[1].store.status().config_error.is_some());
    for pod in &pods {
        let overview = pod.store_port().get("/page/overview").data();
        assert_eq!(
            [&overview["head"]["series"], &overview["refused"][0]["pod"]],
            [&json!(5), &json!("shard 1, replica 0")]
        );
        let [problem] = &overview["status"]["problems"].as_array().unwrap()[..] else { panic!("{overview}") };
        assert!(problem.as_str().unwrap().starts_with("shard 0, replica 1: the config file"), "{problem}");
        assert_eq!(Value::from_iter((0..4).map(|row| overview["pods"][row]["series"].clone())), json!([3, 3, 2, 2]));
    }
    let own = pods[0].get("/page/overview").data();
    assert!(own["head"]["series"] == 3 && own.get("pods").is_none());
    assert_eq!(pods[0].store_port().status()["configError"], Value::Null);
}

const SIDECAR: &str = "{mode: Sidecar, storage: {ephemeral: true}}";

/// Only the first has the list.
pub(super) fn sidecars() -> [TestServer; 2] {
    let pods = ["a", "b"].map(|name| {
        let setup = with_tokens(&["query", "peer"]).spec(SIDECAR).flag("--query-listen=127.0.0.1:0");
        setup.flag("--store-listen=127.0.0.1:0").flag(&format!("--replica={name}")).start()
    });
    let entry = |name, pod: &TestServer| json!({"replica": name, "url": format!("http://{}", pod.query_port().0)});
    pods[0].list(SIDECAR, &[entry("a", &pods[0]), entry("b", &pods[1])]);
    pods[0].await_list(2);
    pods
}

#[test]
fn a_sidecar_keeps_a_push_to_its_store_port() {
    let pods = sidecars();
    pods[0].store_port().call(&Request::push(series_of(0))).expect(204);
    assert_eq!(pods.each_ref().map(|pod| pod.metric("head_series")), [3.0, 0.0]);
}

#[test]
fn a_sidecar_answers_for_all_pods_only_on_its_query_port() {
    let pods = sidecars();
    pods[1].call(&Request::push(series_of(0))).expect(204);

    let get = |path| pods[0].query_port().call(&Request::get(path).bearer("query-secret")).data();
    assert_eq!(get("/api/v1/status/tsdb")["headStats"]["numSeries"], 3);
    assert_eq!(get("/page/overview")["pods"][1]["name"], "b");
    assert_eq!(pods[0].get("/api/v1/status/tsdb").data()["headStats"]["numSeries"], 0);
    pods[0].call(&admin("tsdb/clean_tombstones")).expect(204);
    assert_eq!(done(&pods[1], "tsdb/clean_tombstones"), 0);
}

#[test]
fn a_list_of_only_this_pod_asks_nobody() {
    let (pod, silent) = (Setup::default().spec("{}").start(), TcpListener::bind("127.0.0.1:0").unwrap());
    pod.list("{}", &[entry(0, silent.local_addr().unwrap())]);
    pod.await_list(1);
    pod.call(&admin("tsdb/clean_tombstones")).expect(204);
    for name in ["replica_behind_seconds", "peers_unreachable", "repair_samples_total"] {
        assert_eq!(pod.metric(name), 0.0);
    }
}
