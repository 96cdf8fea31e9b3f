use super::*;
use serde_json::json;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

fn with_revision(revision: &str, spec: &str) -> String {
    let annotated = format!("  name: shop\n  annotations: {{tenantstore.dev/config-revision: {revision}}}\n");
    manifest(spec).replace("  name: shop\n", &annotated)
}

#[test]
fn a_changed_config_applies_without_a_failed_push() {
    let server = Setup::default().spec("{}").start();
    server.push("late", &[(at(10), 1.0), (at(1), 1.0)]).expect(204);
    let (client, done) = (*server, Arc::new(AtomicBool::new(false)));
    let load = thread::spawn({
        let done = done.clone();
        move || {
            let times = (at(0)..).take_while(|_| !done.load(Ordering::Relaxed));
            times.inspect(|&time| drop(client.push("load", &[(time, 1.0)]).expect(204))).count()
        }
    });

    let spec = "{outOfOrderWindow: 0s, coalescing: {maxBatchRequests: 3}, chunks: {floatEncoding: xor2}}";
    server.files.write("config", &with_revision("second", spec));
    wait_until("the revision is in force", || server.status()["revision"] == "second");
    server.push("late", &[(at(2), 1.0)]).expect(400);
    assert_eq!(server.status()["settings"]["coalescing"]["maxBatchRequests"], 3);

    done.store(true, Ordering::Relaxed);
    assert_eq!(load.join().unwrap(), server.samples("load").len());
}

#[test]
fn a_bad_config_is_reported_and_the_last_good_one_stays() {
    let server = Setup::default().file("config", &with_revision("good", "{outOfOrderWindow: 0s}")).start();
    server.push("a", &[(at(10), 1.0)]).expect(204);
    for (contents, problem) in [
        (Some(with_revision("bad", "{outOfOrderWindow: soon}")), "spec.outOfOrderWindow"),
        (Some(with_revision("bad", "{outOfOrderWindwo: 1h}")), "outOfOrderWindwo"),
        (Some(with_revision("bad", "{tenant: other}")), "tenant cannot change"),
        (None, "cannot read"),
    ] {
        contents.map_or_else(|| server.files.remove("config"), |text| server.files.write("config", &text));
        wait_until(problem, || server.status()["configError"].to_string().contains(problem));
        let status = server.status();
        assert_eq!([&status["state"], &status["revision"], &status["tenant"]], ["Ready", "good", "shop"]);
        assert_eq!(server.metric("config_last_reload_successful"), 0.0);
        server.push("a", &[(at(1), 1.0)]).expect(400);
    }

    server.files.write("config", &manifest("{}"));
    wait_until("the error is gone", || server.status()["configError"].is_null());
    server.push("a", &[(at(1), 1.0)]).expect(204);
}

#[test]
fn the_kubelets_swap_of_a_link_is_seen() {
    let setup = Setup::default().path("config");
    let dir = setup.files.0.path().to_owned();
    let publish = |revision: &str| {
        fs::create_dir(dir.join(revision)).unwrap();
        fs::write(dir.join(revision).join("config"), with_revision(revision, "{}")).unwrap();
        symlink(revision, dir.join("..data_tmp")).unwrap();
        fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
    };
    publish("one");
    symlink("..data/config", dir.join("config")).unwrap();
    let server = setup.start();
    assert_eq!(server.status()["revision"], "one");
    publish("two");
    wait_until("the second revision is in force", || server.status()["revision"] == "two");
}

#[test]
fn a_change_during_replay_is_in_force_after_it() {
    let setup = Setup::default().spec("{}");
    let hold = Hold::new(&setup.disk, Call::List);
    let server = setup.launch();
    hold.wait_for_call();
    server.files.write("config", &with_revision("second", "{outOfOrderWindow: 0s}"));
    wait_until("the change is seen", || server.status()["revision"] == "second");
    drop(hold);
    server.wait_ready();
    server.push("a", &[(at(10), 1.0), (at(1), 1.0)]).expect(400);
}

#[test]
fn unknown_fields_are_listed_where_they_are_allowed() {
    let server = Setup::default().flag("--allow-unknown-fields").spec("{future: 1, durability: Buffered}").start();
    let status = server.status();
    assert_eq!(status["ignoredFields"], json!(["spec.future"]));
    assert_eq!(status["settings"]["durability"], "Buffered");
}
