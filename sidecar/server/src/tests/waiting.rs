//! Reads that find the memory for reads taken.

use super::limits::wide_read;
use super::*;
use crate::admission::Timeouts;
use std::time::Duration;
use tenantstore_engine::{ReadContext, Reservation};
use tenantstore_remote::messages::{ReadRequest, from_frames};

/// A small store whose reads soon give up waiting.
pub(super) fn with_impatient_reads() -> Setup {
    let api =
        |store| Api::with_timeouts(store, Timeouts { read_wait: Duration::from_millis(300), ..Timeouts::default() });
    Setup { api, ..Setup::small() }
}

pub(super) fn take_all_memory(server: &TestServer) -> Reservation {
    let mut others = ReadContext::default().reservation(server.store.serving_engine().unwrap().read_memory());
    others.resize(others.pool().limit_bytes()).unwrap();
    others
}

fn read(kind: i32) -> Request {
    Request::read(kind, [query(&[("__name__", "a")])])
}

#[test]
fn every_kind_of_read_waits_for_memory_and_is_then_answered() {
    let server = Setup::small().start();
    server.push("a", &[(at(0), 1.0)]).expect(204);
    let look_ups =
        ["labels", "label/a/values", "series?match[]=a", "metadata", "query_exemplars?query=a", "status/tsdb"];
    let look_ups = look_ups.map(|route| Request::get(&format!("/api/v1/{route}")));
    let others = take_all_memory(&server);
    let requests = look_ups.into_iter().chain([ReadRequest::SAMPLES, ReadRequest::STREAMED].map(read));
    let mut waiting: Vec<_> = requests.map(|request| server.begin(&request)).collect();
    assert!(waiting.iter_mut().all(Connection::stays_silent));
    drop(others);
    for mut connection in waiting {
        connection.receive().unwrap().expect(200);
    }
    assert_eq!(server.refused("reads_busy"), 0.0);
}

#[test]
fn a_read_waits_for_memory_pressure_to_pass() {
    let server = Setup::small().start();
    server.store.observe_memory(250 << 20);
    let mut connection = server.begin(&read(ReadRequest::STREAMED));
    assert!(connection.stays_silent());
    server.store.observe_memory(0);
    connection.receive().unwrap().expect(200);
}

#[test]
fn a_read_that_waits_in_vain_is_refused_and_counted_once() {
    let server = with_impatient_reads().start();
    let _others = take_all_memory(&server);
    for mut connection in [(); 3].map(|()| server.begin(&read(ReadRequest::STREAMED))) {
        connection.receive().unwrap().expect_retry("other reads");
    }
    assert_eq!(server.refused("reads_busy"), 3.0);
}

/// Prometheus's timeout is the shorter one, so this is how most refusals end.
#[test]
fn a_read_whose_client_gives_up_waiting_is_counted() {
    let server = Setup::small().start();
    let others = take_all_memory(&server);
    let mut connection = server.begin(&read(ReadRequest::STREAMED));
    assert!((0..5).all(|_| connection.stays_silent()));
    drop(connection);
    wait_until("its session has ended", || server.store.admission.read_sessions.used() == 0);
    drop(others);
    assert_eq!(server.refused("reads_busy"), 1.0);
}

/// Prometheus runs 20 queries at once, and each opens a stream for every selector before it consumes any.
#[test]
fn twenty_queries_of_three_wide_selectors_have_their_streams_at_once() {
    let server = Setup::small().start();
    let wide = wide_read(&server, ReadRequest::STREAMED);
    let mut connections: Vec<_> = (0..60).map(|_| server.begin(&wide)).collect();
    let mut heads: Vec<_> = connections.iter_mut().map(|it| it.receive_head().unwrap().expect(200)).collect();
    connections[59].receive_body(&mut heads[59]).unwrap();
    assert_eq!(from_frames(&heads[59].body).unwrap().len(), 100 * 100);
}
