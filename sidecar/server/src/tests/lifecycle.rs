use super::*;
use std::io;
use tenantstore_engine::fs::FileSystem;
use tenantstore_remote::messages::ReadRequest;

fn expect_retries(client: Client, cause: &str) {
    client.get("/-/healthy").expect(200);
    client.get("/-/ready").expect_retry(cause);
    client.get("/api/v1/write").expect_retry(cause);
    client.push("refused", &[(at(0), 1.0)]).expect_retry(cause);
    client.call(&Request::read(ReadRequest::STREAMED, [query(&[("a", "b")])])).expect_retry(cause);
    client.call(&Request::form("/api/v1/admin/flush", &[])).expect_retry(cause);
    assert_eq!(client.get("/api/v1/labels").expect_retry(cause).json()["errorType"], "unavailable");
    assert_eq!(client.metric("ready"), 0.0);
}

#[test]
fn a_replaying_store_is_healthy_and_tells_senders_to_retry() {
    let first = Setup::default().start();
    first.push("a", &[(at(0), 1.0)]).expect(204);
    let disk = first.disk.kill();
    let hold = Hold::new(&disk, Call::Map);
    let server = Setup { disk, ..Setup::default() }.launch();
    hold.wait_for_call();
    expect_retries(*server, "starting");
    assert_eq!(server.status()["state"], "Starting");

    drop(hold);
    server.wait_ready();
    assert_eq!((server.samples("a"), server.samples("refused")), (vec![(at(0), 1.0)], vec![]));
}

#[test]
fn a_signal_during_replay_stops_the_store() {
    let setup = Setup::default();
    let hold = Hold::new(&setup.disk, Call::List);
    let mut server = setup.launch();
    hold.wait_for_call();
    server.signal();
    server.join().unwrap();
}

#[test]
fn a_stopping_store_finishes_running_pushes_and_turns_new_ones_away() {
    let mut server = Setup::default().start();
    let mut idle = server.connect();
    idle.call(&Request::get("/-/ready")).unwrap().expect(200);
    let hold = Hold::new(&server.disk, Call::Sync);
    let mut running = server.begin(&Request::push([floats("a", &[(at(0), 1.0)])]));
    hold.wait_for_call();

    server.signal();
    assert_eq!(idle.receive().err().map(|error| error.kind()), Some(io::ErrorKind::UnexpectedEof));
    expect_retries(*server, "stopping");
    assert_eq!(server.status()["state"], "Stopping");
    drop(hold);
    running.receive().unwrap().expect(204);

    let (disk, store) = (server.disk.clone(), server.store.clone());
    server.join().unwrap();
    assert_eq!(store.engine().unwrap().stats().checkpoints, 1);
    let next = Setup { disk: disk.power_loss(), ..Setup::default() }.start();
    assert_eq!((next.samples("a"), next.samples("refused")), (vec![(at(0), 1.0)], vec![]));
}

fn with_broken_disk() -> Setup {
    let setup = Setup::default();
    setup.disk.set_hook(|_, _| Err(io::Error::other("bad cable")));
    setup
}

#[test]
fn data_that_cannot_be_opened_ends_the_store() {
    let TestServer { running, stop: _stop, .. } = with_broken_disk().launch();
    assert!(running.join().unwrap().unwrap_err().to_string().contains("bad cable"));
}

#[test]
fn a_store_that_stays_up_reports_its_data_and_opens_it_once_it_can() {
    let server = with_broken_disk().flag("--stay-up").launch();
    wait_until("the failure shows", || server.status()["state"] == "Failed");
    assert!(server.status()["problems"][0].as_str().unwrap().contains("bad cable"));
    expect_retries(*server, "cannot start");

    server.disk.clear_hook();
    server.wait_ready();
    assert_eq!(server.status()["problems"], serde_json::json!([]));
}

#[test]
fn a_store_that_stays_up_touches_no_data_before_it_has_a_config() {
    let server = Setup::default().flag("--stay-up").path("config").launch();
    assert!(server.status()["configError"].as_str().unwrap().contains("cannot read"));
    server.files.write("config", &manifest("{retention: {tiem: 400d}}"));
    wait_until("the typo is reported", || server.status()["configError"].to_string().contains("tiem"));
    expect_retries(*server, "cannot start");
    assert_eq!(server.disk.list("/".as_ref()).unwrap(), []);

    server.files.write("config", &manifest("{retention: {time: 400d}}"));
    server.wait_ready();
    assert!(server.status()["configError"].is_null());
}

#[test]
fn a_file_that_cannot_be_used_stops_the_start_and_is_named() {
    for (setup, problem) in [
        (Setup::default().path("config"), "cannot read"),
        (Setup::default().spec("{durability: Sometimes}"), "spec.durability"),
        (Setup::default().path("read-token-file"), "read-token-file"),
        (Setup::default().file("write-token-file", " \n"), "write-token-file is empty"),
        (Setup::default().file("tls-cert-file", "").file("tls-key-file", ""), "tls-key-file holds no"),
    ] {
        let error = format!("{:#}", setup.try_launch().err().unwrap());
        assert!(error.contains(problem), "{error}");
    }
}
