use crate::program::{Folder, PROGRAM, Process, files_under};
use rustix::process::Signal;
use std::fs;
use std::net::TcpListener;
use tenantstore_test_client::{Request, at, floats, wait_until};

#[test]
fn without_a_config_it_uses_data_and_prints_the_lines_for_prometheus() {
    let folder = Folder::new();
    let store = folder.serve(&[]);
    let lines = || store.process.stdout();
    wait_until("the lines are printed", || lines().contains("remote_timeout"));
    for (section, route) in [("remote_write", "write"), ("remote_read", "read")] {
        assert!(lines().contains(&format!("{section}:\n  - url: http://{}/api/v1/{route}\n", store.0)), "{}", lines());
    }
    assert!(!files_under(&folder.path("data")).is_empty());
    store.stop();

    folder.write_config("{}");
    assert_eq!(folder.serve(&["--config=store.yaml"]).process.stdout(), "");
}

#[test]
fn acknowledged_samples_survive_every_kind_of_end() {
    let (folder, mut acknowledged) = (Folder::new(), Vec::new());
    for (second, signal) in (0..).zip([Some(Signal::TERM), None, Some(Signal::INT), None]) {
        let mut store = folder.serve(&[]);
        assert_eq!(store.samples("a"), acknowledged);
        store.push("a", &[(at(second), 1.0)]).expect(204);
        acknowledged.push((at(second), 1.0));
        let _idle = store.connect();
        if let Some(signal) = signal {
            store.process.stop_by(signal);
            assert_eq!(store.process.logged("cutting off the requests that are still running").len(), 0);
        }
    }
}

#[test]
fn a_request_that_never_ends_does_not_prevent_a_clean_stop() {
    let folder = Folder::new();
    let mut store = folder.serve(&[]);
    let mut stuck = store.connect();
    stuck.send(b"POST /api/v1/write HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n").unwrap();
    stuck.receive().unwrap().expect(100);
    store.process.stop_by(Signal::TERM);
    assert_eq!(store.process.logged("cutting off the requests that are still running").len(), 1);
}

#[test]
fn a_second_process_on_the_folder_is_refused() {
    let (folder, other) = (Folder::new(), Folder::new());
    let store = folder.serve(&[]);
    let source = other.path("");
    for command in
        [&["serve", "--listen=127.0.0.1:0"][..], &["dump"], &["verify"], &["import", source.to_str().unwrap()]]
    {
        let error = folder.run(1, command).stderr;
        assert!(error.contains("data is in use by another process"), "{error}");
    }
    store.push("a", &[(at(0), 1.0)]).expect(204);
}

#[test]
fn a_prometheus_folder_is_refused_untouched_with_a_pointer_to_import() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("data/wal")).unwrap();
    folder.write("data/wal/00000000", "");
    assert!(folder.run(1, &["serve", "--listen=127.0.0.1:0"]).stderr.contains("tenantstore import"));
    assert_eq!(fs::read_dir(folder.path("data")).unwrap().count(), 1);
}

#[test]
fn a_taken_port_is_named_and_no_data_is_made() {
    let (folder, taken) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert!(folder.run(1, &["serve", "--listen", &address]).stderr.contains(&format!("cannot listen on {address}")));
    assert!(!folder.path("data").exists());
}

#[test]
fn a_store_that_stays_up_outlasts_a_missing_config_a_taken_port_and_a_locked_folder() {
    let (folder, taken) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let predecessor = folder.serve(&[]);
    predecessor.push("a", &[(at(0), 1.0)]).expect(204);
    let mut process = Process::spawn(
        (folder.command(PROGRAM).args(["serve", "--config=store.yaml", "--ops-listen=127.0.0.1:0"]))
            .env("TENANTSTORE_STAY_UP", "1")
            .env("TENANTSTORE_LISTEN", taken.local_addr().unwrap().to_string()),
    );
    let operations = process.client("Operations");
    let reports = |text: &str| operations.status().to_string().contains(text);
    assert!(reports("cannot read store.yaml") && reports("cannot listen on") && reports("Failed"));

    folder.write_config("{}");
    wait_until("the lock is reported", || reports("in use by another process"));
    operations.get("/-/healthy").expect(200);
    predecessor.stop();
    wait_until("the data is open", || !reports("in use by another process"));
    operations.get("/-/ready").expect(503);
    drop(taken);
    operations.wait_ready();
    assert_eq!(process.client("Data").samples("a"), [(at(0), 1.0)]);
    process.stop_by(Signal::TERM);
}

#[test]
fn the_operations_port_serves_its_four_routes_and_nothing_else() {
    let folder = Folder::new();
    let store = folder.serve(&["--ops-listen=127.0.0.1:0"]);
    let operations = store.process.client("Operations");
    for path in ["/-/healthy", "/-/ready", "/-/status", "/metrics"] {
        operations.get(path).expect(200);
    }
    for path in ["/", "/api/v1/write", "/api/v1/read", "/api/v1/labels", "/api/v1/admin/flush"] {
        operations.get(path).expect(404);
        operations.call(&Request::form(path, &[])).expect(404);
    }
}

#[test]
fn refused_pushes_are_logged_within_bounds_and_tokens_never() {
    let folder = Folder::new();
    folder.write("token", "right-secret");
    let store = folder.serve(&["--write-token-file=token", "--log-level=trace"]);
    let push = |value| Request::push([floats("line\nbreak", &[(at(0), value)])]);
    store.call(&push(1.0).bearer("right-secret")).expect(204);
    store.call(&push(2.0).bearer("right-secret")).expect(400);
    for _ in 0..100 {
        store.call(&push(1.0).bearer("wrong-secret")).expect(401);
    }
    let refusals = store.process.logged("refused a push");
    assert!(refusals[0]["reason"].as_str().unwrap().contains("duplicate") && refusals[1]["status"] == 401);
    assert!(refusals.len() <= 20);
    assert!(!(store.process.log() + &store.process.stdout()).contains("secret"));
}

#[test]
fn more_connections_are_served_than_the_soft_limit_on_files_allows() {
    let folder = Folder::new();
    let script = r#"ulimit -Sn 64 && exec "$0" serve --listen=127.0.0.1:0"#;
    let process = Process::spawn(folder.command("sh").args(["-c", script, PROGRAM]));
    let client = process.client("Data");
    let mut connections: Vec<_> = (0..200).map(|_| client.begin(&Request::get("/-/healthy"))).collect();
    for connection in &mut connections {
        connection.receive().unwrap().expect(200);
    }
}

#[test]
fn an_idle_store_is_small_and_gives_back_what_a_large_request_took() {
    let folder = Folder::new();
    folder.write_config("{}");
    let store = folder.serve(&["--config=store.yaml"]);
    let heap_kib = || -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", store.process.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
    };
    wait_until("the idle heap is under 8 MB", || heap_kib() < 7800);
    let idle_kib = heap_kib();
    let mut nothing = floats("a", &[]);
    nothing.labels[0].value = vec![b'a'; 30 << 20];
    store.call(&Request::push([nothing]));
    wait_until("the memory is back", || heap_kib() < idle_kib + 4096);
}
