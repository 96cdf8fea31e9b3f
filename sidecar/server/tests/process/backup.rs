//! Runs the shell commands of the manual's page on backups.

use crate::program::{Folder, PROGRAM, Serving, files_under, finish};
use std::fs;
use std::path::Path;
use std::process::Command;
use tenantstore_test_client::{Request, at};

const MANUAL: &str = include_str!("../../../../docs/backup.md");

/// A shell that runs the first block of commands under `heading`, with the variables that the page asks for.
/// As in a terminal, it goes on after a failure.
fn steps(heading: &str, folder: &Folder) -> Command {
    let section = MANUAL.split_once(&format!("\n## {heading}\n")).unwrap().1;
    let script = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = folder.command("sh");
    shell.args(["-uc", script]).env("PATH", path).env("no_proxy", "127.0.0.1");
    shell.envs([("DATA", "data"), ("BACKUP", "last backup"), ("CONFIG", "store.yaml")]);
    shell
}

fn back_up(folder: &Folder, store: &Serving, token: &str) -> Command {
    let mut shell = steps("Back up", folder);
    shell.env("STORE", format!("http://{}", store.0)).env("ADMIN_TOKEN", token);
    shell
}

fn serve(folder: &Folder) -> Serving {
    folder.serve(&["--config=store.yaml", "--admin-token-file=token"])
}

/// A backup of two samples of `a`, and a store that has taken a third since.
fn backed_up() -> Folder {
    let folder = Folder::new();
    folder.write_config("{}");
    folder.write("token", "secret");
    let store = serve(&folder);
    store.push("a", &[(at(0), 1.0)]).expect(204);
    store.call(&Request::form("/api/v1/admin/flush", &[]).bearer("secret")).expect(204);
    store.push("a", &[(at(1), 2.0)]).expect(204);
    finish(0, &mut back_up(&folder, &store, "secret"));
    assert_eq!(files_under(&folder.path("data/snapshots")).len(), 0);
    store.push("a", &[(at(2), 3.0)]).expect(204);
    store.stop();
    folder
}

#[test]
fn a_backup_restores_a_lost_store() {
    let folder = backed_up();
    fs::remove_dir_all(folder.path("data")).unwrap();
    finish(0, &mut steps("Restore", &folder));
    let store = serve(&folder);
    store.push("a", &[(at(3), 4.0)]).expect(204);
    assert_eq!(store.samples("a"), [(at(0), 1.0), (at(1), 2.0), (at(3), 4.0)]);
}

#[test]
fn a_backup_joins_what_a_new_store_has_taken_meanwhile() {
    let folder = backed_up();
    fs::remove_dir_all(folder.path("data")).unwrap();
    let store = serve(&folder);
    store.push("a", &[(at(1), 2.0), (at(3), 4.0)]).expect(204);
    store.stop();
    finish(0, &mut steps("Restore", &folder));
    assert_eq!(serve(&folder).samples("a"), [(at(0), 1.0), (at(1), 2.0), (at(3), 4.0)]);
}

#[test]
fn a_backup_that_fails_removes_nothing() {
    let folder = backed_up();
    let store = serve(&folder);
    store.call(&Request::form("/api/v1/admin/tsdb/snapshot", &[]).bearer("secret")).expect(200);
    let snapshots = files_under(&folder.path("data/snapshots"));
    assert!(!back_up(&folder, &store, "wrong").env("BACKUP", "next").output().unwrap().status.success());
    assert_eq!(files_under(&folder.path("data/snapshots")), snapshots);
}
