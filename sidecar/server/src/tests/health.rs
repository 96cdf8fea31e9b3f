//! What the store says about damage and about its disk, and how an admin answers.

use super::*;
use std::io;
use std::path::Path;
use tenantstore_engine::fs::FileSystem;

fn problems(server: &TestServer) -> Vec<String> {
    serde_json::from_value(server.status()["problems"].take()).unwrap()
}

/// A second server, on what is left of this one's disk without the newest log file.
fn without_the_log(server: &TestServer, setup: Setup) -> TestServer {
    server.push("a", &[(at(0), 1.0)]).expect(204);
    server.store.engine().unwrap().record_integrity().unwrap();
    let (disk, log) = (server.disk.power_loss(), Path::new("/data/log"));
    disk.remove(&log.join(disk.list(log).unwrap().pop().unwrap().name)).unwrap();
    let next = Setup { disk, ..setup }.start();
    assert!(matches!(&problems(&next)[..], [only] if only.contains(".log is damaged")), "{:?}", problems(&next));
    assert_eq!(next.metric("damage_unacknowledged"), 1.0);
    next
}

#[test]
fn an_acknowledgement_is_answered_when_it_is_durable() {
    let server = without_the_log(&Setup::default().start(), Setup::default());
    let acknowledge = Request::form("/api/v1/admin/damage/acknowledge", &[]);
    server.disk.set_hook(|call, _| if call == Call::Create { Err(io::Error::other("bad cable")) } else { Ok(()) });
    server.call(&acknowledge).expect_retry("bad cable");
    let server = server.after_power_loss();
    assert_eq!(problems(&server).len(), 1);

    server.call(&acknowledge).expect(204);
    assert_eq!((server.metric("damage_unacknowledged"), server.metric("damage_reports_total")), (0.0, 1.0));
    assert_eq!(problems(&server.after_power_loss()), [""; 0]);
}

#[test]
fn a_new_value_of_the_annotation_acknowledges_and_one_that_stays_does_not() {
    let annotated = |value: &str| {
        let annotation = format!("  name: shop\n  annotations: {{tenantstore.dev/acknowledge-damage: {value}}}\n");
        manifest("{}").replace("  name: shop\n", &annotation)
    };
    let setup = |value| Setup::default().file("config", &annotated(value));
    let server = without_the_log(&setup("monday").start(), setup("monday"));
    server.files.write("config", &annotated("tuesday"));
    wait_until("the damage is acknowledged", || problems(&server).is_empty());
    without_the_log(&server, setup("tuesday"));
}

#[test]
fn a_stalled_disk_is_a_problem_for_as_long_as_it_lasts() {
    let stall = |held: Call| {
        let server = Setup::default().start();
        let hold = Hold::new(&server.disk, held);
        let mut push = server.begin(&Request::push([floats("a", &[(at(0), 1.0)])]));
        hold.wait_for_call();
        wait_until("the store is not writable", || server.metric("writable") == 0.0);
        assert!(problems(&server)[0].starts_with("the disk has stalled"), "{:?}", problems(&server));
        drop(hold);
        push.receive().unwrap();
        wait_until("it has recovered", || server.metric("writable") == 1.0 && problems(&server).is_empty());
    };
    thread::scope(|scope| [Call::Write, Call::Sync].into_iter().for_each(|held| _ = scope.spawn(move || stall(held))));
}
