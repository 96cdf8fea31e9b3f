//! As many connections as the limit on open files allows.

use crate::program::{Folder, PROGRAM, Process};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::time::Duration;
use tenantstore_test_client::{Request, anonymous_bytes, at, floats};

/// What the store keeps of its limit for files and health checks.
const SPARE: usize = 512;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn a_store_that_is_full_of_idle_connections_keeps_them_all_and_still_works() {
    let (count, idle_seconds) =
        (setting("TENANTSTORE_TEST_CONNECTIONS", 2000), setting("TENANTSTORE_TEST_IDLE_SECONDS", 1));
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.maximum, ..own }).unwrap();
    let folder = Folder::new();
    let limited = format!(r#"ulimit -Sn 256 && ulimit -Hn {} && exec "$0" "$@""#, count + SPARE);
    let flags = ["serve", "--listen=127.0.0.1:0", "--ops-listen=127.0.0.1:0", "--memory-limit=2Gi"];
    let process = Process::spawn(folder.command("sh").args(["-c", &limited, PROGRAM]).args(flags));
    let (store, operations) = (process.client("Data"), process.client("Operations"));
    operations.wait_ready();
    assert_eq!(operations.metric("connections_limit") as usize, count);

    let (push, before) = (Request::push([floats("a", &[(at(0), 1.0)])]), anonymous_bytes(process.id()));
    // This push goes through hyper, whose buffers grow to hold its head. None of them may stay.
    let mut padded = push.clone().header("X-Padding", &"x".repeat(30_000));
    padded.path += "?through=hyper";
    let open = |_| {
        let mut connection = store.connect();
        connection.call(&padded).unwrap().expect(204);
        connection.call(&push).unwrap().expect(204);
        connection
    };
    let mut connections: Vec<_> = (0..count).map(open).collect();
    std::thread::sleep(Duration::from_secs(idle_seconds as u64));
    let each = anonymous_bytes(process.id()).saturating_sub(before) / count;
    println!("each of {count} idle connections takes {each} bytes");
    assert!(each < 4000);

    store.call(&push).expect_retry("connections");
    store.get("/-/healthy").expect(200);
    operations.get("/-/ready").expect(200);
    connections[0].call(&Request::form("/api/v1/admin/flush", &[])).unwrap().expect(204);
    for connection in &mut connections {
        connection.call(&push).unwrap().expect(204);
    }
}
