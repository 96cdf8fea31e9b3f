//! A connection that brings small pushes shares a task with others, and its client sees nothing of that.

use super::slow_disk::impatient;
use super::*;
use std::io::{ErrorKind, Read, Write};
use std::ops::Range;

/// More than it takes to move to a lane.
const RUN: i64 = 10;

fn samples(steps: Range<i64>) -> Vec<(i64, f64)> {
    steps.map(|step| (at(0) + step, (step as f64).sqrt())).collect()
}

fn push_one_by_one(connection: &mut Connection<impl Read + Write>, name: &str, steps: Range<i64>) {
    for sample in samples(steps) {
        connection.call(&Request::push([floats(name, &[sample])])).unwrap().expect(204);
    }
}

#[cfg(target_os = "linux")]
fn has_lane_thread() -> bool {
    let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.any(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "lane\n"))
}

/// Sends every kind of request after a run of small pushes, and checks what a loss of power then leaves of `server`.
pub(super) fn mix_requests(server: &TestServer, mut connection: Connection<impl Read + Write>) {
    let large = Request::push([floats("large", &samples(0..3000))]);
    let refused = Request::push([floats("small", &[(at(0), -1.0)]), floats("", &[(at(0), 1.0)])]);
    let others = [
        (large, 204),
        (Request::get("/-/ready"), 200),
        (refused, 400),
        (Request::new("POST", "/api/v1/write", "no snappy"), 400),
        (Request::get_with("/api/v1/query", &[("query", "small")]), 200),
    ];
    let mut sent = 0;
    for (request, status) in others {
        push_one_by_one(&mut connection, "small", sent..sent + RUN);
        // It is there before the push ahead of it is answered.
        let ahead = Request::push([floats("small", &samples(sent + RUN..sent + RUN + 1))]);
        connection.send(&[ahead.to_bytes(), request.to_bytes()].concat()).unwrap();
        connection.receive().unwrap().expect(204);
        connection.receive().unwrap().expect(status);
        sent += RUN + 1;
    }
    let survivor = server.after_power_loss();
    assert_eq!((survivor.samples("small"), survivor.samples("large")), (samples(0..sent), samples(0..3000)));
}

#[test]
fn any_request_may_follow_small_pushes() {
    let server = Setup::default().start();
    mix_requests(&server, server.connect());
    #[cfg(target_os = "linux")]
    assert!(has_lane_thread());
}

#[test]
fn a_stalled_disk_holds_up_no_lane() {
    let server = impatient().start();
    let mut connections = ["a", "b"].map(|name| (name, server.connect()));
    connections.iter_mut().for_each(|(name, connection)| push_one_by_one(connection, name, 0..RUN));
    let hold = Hold::new(&server.disk, Call::Write);
    for (name, connection) in &mut connections {
        // The body is short, but any other connection would commit so many samples on its own thread.
        let constant = Vec::from_iter((RUN..RUN + 200).map(|step| (at(0) + step, 1.0)));
        connection.send(&Request::push([floats(name, &constant)]).to_bytes()).unwrap();
        hold.wait_for_call();
    }
    for (_, connection) in &mut connections {
        connection.receive().unwrap().expect_retry("the disk");
    }
}

#[test]
fn a_stopping_store_closes_the_idle_connections_of_a_lane_and_answers_the_others() {
    let mut server = Setup::default().start();
    let (mut idle, mut running) = (server.connect(), server.connect());
    push_one_by_one(&mut idle, "idle", 0..RUN);
    push_one_by_one(&mut running, "running", 0..RUN);
    let hold = Hold::new(&server.disk, Call::Sync);
    running.send(&Request::push([floats("running", &samples(RUN..RUN + 1))]).to_bytes()).unwrap();
    hold.wait_for_call();
    server.signal();
    assert_eq!(idle.receive().err().map(|error| error.kind()), Some(ErrorKind::UnexpectedEof));
    drop(hold);
    running.receive().unwrap().expect(204);
    server.join().unwrap();
}
