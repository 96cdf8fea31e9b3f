//! What the comments of a token file ask of a store.

use super::*;
use serde_json::Value;

#[test]
fn until_the_time_that_the_file_gives_a_push_without_the_token_is_to_be_retried() {
    let setup = Setup::default().file("write-token-file", "new\n# retry-until: 9000-01-01T00:00:00Z\n");
    let server = setup.file("read-token-file", "reader").start();
    let push = || Request::push([floats("a", &[(at(0), 1.0)])]);
    server.call(&push()).expect_retry("tokens have just changed");
    server.call(&push().bearer("old")).expect_retry("tokens have just changed");
    assert_eq!(server.metric("pushes_total"), 0.0);
    let statuses = [push().bearer("new"), push().bearer("reader"), Request::get("/api/v1/labels")];
    assert_eq!(statuses.map(|request| server.call(&request).status), [204, 403, 401]);

    server.files.write("write-token-file", "new\n# retry-until: 2000-01-01T00:00:00Z\n");
    wait_until("the time is over", || server.call(&push()).status == 401);
    assert_eq!(server.call(&push().bearer("old")).status, 401);
}

#[test]
fn the_status_shows_a_revision_once_every_file_of_it_is_in_force() {
    let setup = Setup::default().file("write-token-file", "w\n# revision: 1");
    let server = setup.file("read-token-file", "r\n# revision: 1").start();
    assert_eq!(server.status()["tokenRevision"], "1");
    server.files.write("write-token-file", "w\n# revision: 2");
    wait_until("the files disagree", || server.status()["tokenRevision"] == Value::Null);
    server.files.write("read-token-file", "r\n# revision: 2");
    wait_until("the files agree", || server.status()["tokenRevision"] == "2");
}
