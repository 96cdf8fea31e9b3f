use super::*;
use std::io;
use std::path::Path;
use tenantstore_engine::fs::FileSystem;

fn admin(route: &str, params: &[(&str, &str)]) -> Request {
    Request::form(&format!("/api/v1/admin/{route}"), params)
}

fn filled() -> TestServer {
    let server = Setup::default().start();
    let samples = [0, 1, 2].map(|second| (at(second), 1.0));
    server.call(&Request::push([floats("a", &samples), floats("b", &samples)])).expect(204);
    server
}

#[test]
fn a_flush_is_answered_when_its_blocks_are_durable() {
    let server = filled();
    let hold = Hold::new(&server.disk, Call::SyncDir);
    let mut flush = server.begin(&admin("flush", &[]));
    hold.wait_for_call();
    assert!(flush.stays_silent());
    drop(hold);
    flush.receive().unwrap().expect(204);
    let survivor = server.after_power_loss();
    assert!(survivor.metric("blocks") >= 1.0);
    assert_eq!(survivor.samples("a").len(), 3);
}

#[test]
fn a_flush_that_fails_names_the_cause_and_can_be_retried() {
    let server = filled();
    server.disk.set_hook(|call, _| if call == Call::Create { Err(io::Error::other("bad cable")) } else { Ok(()) });
    assert_eq!(server.call(&admin("flush", &[])).expect_retry("bad cable").json()["status"], "error");
    server.disk.clear_hook();
    wait_until("a flush succeeds", || server.call(&admin("flush", &[])).status == 204);
    assert_eq!(server.samples("a").len(), 3);
}

#[test]
fn a_snapshot_holds_the_head_unless_told_to_skip_it() {
    let server = filled();
    let has_blocks = |params| {
        let name = server.call(&admin("tsdb/snapshot", params)).data()["name"].take();
        let entries = server.disk.list(&Path::new("/data/snapshots").join(name.as_str().unwrap())).unwrap();
        entries.iter().any(|entry| entry.is_dir)
    };
    assert!(!has_blocks(&[("skip_head", "true")]));
    assert!(has_blocks(&[]));
    assert!(server.call(&admin("tsdb/snapshot", &[("skip_head", "maybe")])).expect(400).text().contains("skip_head"));
}

#[test]
fn a_deletion_takes_only_what_it_names() {
    let server = filled();
    let second = (at(1) / 1000).to_string();
    let mut deletion = admin("tsdb/delete_series", &[("match[]", "a"), ("start", &second), ("end", &second)]);
    deletion.method = "PUT";
    for request in [deletion, admin("tsdb/clean_tombstones", &[])] {
        server.call(&request).expect(204);
        assert_eq!(server.samples("a"), [(at(0), 1.0), (at(2), 1.0)]);
        assert_eq!(server.samples("b").len(), 3);
    }
}

#[test]
fn a_deletion_that_is_unclear_deletes_nothing() {
    let server = filled();
    let path = "/api/v1/admin/tsdb/delete_series?match[]=a";
    for (request, status) in [
        (admin("tsdb/delete_series", &[]), 400),
        (admin("tsdb/delete_series", &[("match[]", "a"), ("match[]", r#"{job=""}"#)]), 400),
        (admin("tsdb/delete_series", &[("match[]", "a"), ("end", "last week")]), 400),
        (admin("tsdb/delete_series", &[("match[]", "a"), ("start", "2"), ("end", "1")]), 400),
        (Request::new("POST", path, r#"{"end": 1}"#).header("Content-Type", "application/json"), 400),
        (Request::get(path), 405),
    ] {
        server.call(&request).expect(status);
    }
    assert_eq!(server.samples("a").len(), 3);
}

#[test]
fn a_deletion_takes_what_the_same_look_up_of_series_lists() {
    for (selector, is_listed) in [(r#"m{team!="shop"}"#, false), (r#"m{team="shop"}"#, true), (r#"m{team=""}"#, false)]
    {
        let server = Setup::default().spec("{externalLabels: {team: shop}}").start();
        server.push("m", &[(at(0), 1.0)]).expect(204);
        let listed = server.call(&Request::form("/api/v1/series", &[("match[]", selector)])).data();
        assert_eq!(listed.as_array().unwrap().len(), usize::from(is_listed), "{selector}");
        server.call(&admin("tsdb/delete_series", &[("match[]", selector)])).expect(204);
        assert_eq!(server.samples("m").is_empty(), is_listed, "{selector}");
    }
}
