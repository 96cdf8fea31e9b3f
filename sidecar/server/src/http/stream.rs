//! The body of an answer that may be streamed.

use crate::service::{Batches, Error, ReadOutput, Result};
use axum::body::Body;
use bytes::Bytes;
use hyper::body::Frame;
use std::pin::Pin;
use std::task::{Context, Poll};

pub(super) fn body(output: ReadOutput) -> Body {
    match output {
        ReadOutput::Whole(bytes) | ReadOutput::OneBatch(bytes) => Body::from(bytes),
        ReadOutput::Batches(batches) => Body::new(StreamedBody(batches)),
    }
}

/// On an error, hyper aborts the connection.
struct StreamedBody(Batches);

impl hyper::body::Body for StreamedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.0.poll_next(context).map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        self.0.has_ended()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admission::Timeouts;
    use crate::http::Api;
    use crate::http::failure::Failure;
    use crate::service::{BatchSource, ReadPlan, Rest, Service};
    use crate::store::RunningStore;
    use crate::tests::{Request, Setup, TestServer, wait_until};
    use axum::extract::Path;
    use axum::routing::get;
    use std::io::Read;
    use std::sync::Arc;
    use std::time::Duration;

    /// That of a store with 1 GiB or more.
    const BATCH_BYTES: usize = 256 << 10;
    const ITEM_BYTES: usize = 1024;
    const ITEMS_PER_BATCH: usize = BATCH_BYTES / ITEM_BYTES;

    struct FailsAfter(usize);

    impl BatchSource for FailsAfter {
        fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest> {
            self.0 = self.0.checked_sub(1).ok_or_else(|| Error::unavailable("bad cable"))?;
            out.extend_from_slice(&[0; ITEM_BYTES]);
            Ok(Rest::More)
        }
    }

    /// Serves `/NUMBER` from `source(NUMBER)`, as one stream at a time.
    fn api(store: Arc<RunningStore>, timeouts: Timeouts, source: fn(usize) -> Box<dyn BatchSource>) -> Api {
        let mut service = Service::new(store.clone(), timeouts);
        service.set_max_open_streams(1);
        let service = Arc::new(service);
        let handler = move |Path(number)| async move {
            let read = service.query(false).unwrap();
            let output = read.run_streaming(move |_, allowance| Ok(ReadPlan::Stream(source(number), allowance))).await;
            output.map(body).map_err(|error| Failure::from(error).into_text())
        };
        Api { data: axum::Router::new().route("/{number}", get(handler)), ..Api::with_timeouts(store, timeouts) }
    }

    /// Serves `/ITEMS`, an answer that fails after so many items. A read that finds no free slot does not wait.
    fn serving<const MAX_STALL_MS: u64>() -> TestServer {
        let mut setup = Setup::default();
        setup.api = |store| {
            let answer_stall = Duration::from_millis(MAX_STALL_MS);
            let timeouts = Timeouts { answer_stall, read_wait: Duration::ZERO, ..Timeouts::default() };
            api(store, timeouts, |items| Box::new(FailsAfter(items)))
        };
        setup.start()
    }

    fn failing_server() -> TestServer {
        serving::<600_000>()
    }

    fn endless() -> Request {
        Request::get(&format!("/{}", usize::MAX))
    }

    /// Fills two batches. Before the second, it finds no memory three times.
    struct BusyBetween(usize);

    impl BatchSource for BusyBetween {
        fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest> {
            self.0 += 1;
            if (2..=4).contains(&self.0) {
                return Err(Error::reads_busy());
            }
            out.resize(BATCH_BYTES, self.0 as u8);
            Ok(if self.0 == 1 { Rest::More } else { Rest::Nothing })
        }
    }

    #[test]
    fn an_answer_that_has_begun_waits_for_memory() {
        let mut setup = Setup::default();
        setup.api = |store| api(store, Timeouts::default(), |calls| Box::new(BusyBetween(calls)));
        assert!(setup.start().get("/0").expect(200).body == [vec![1; BATCH_BYTES], vec![5; BATCH_BYTES]].concat());
    }

    #[test]
    fn a_stream_past_the_bound_is_refused_until_a_client_leaves() {
        let server = failing_server();
        let mut first = server.begin(&endless());
        first.receive_head().unwrap().expect(200);
        server.begin(&endless()).receive_head().unwrap().expect(503);
        drop(first);
        wait_until("the slot is free", || server.begin(&endless()).receive_head().unwrap().status == 200);
    }

    #[test]
    fn a_stalled_stream_frees_its_slot_and_never_ends_cleanly() {
        let server = serving::<1000>();
        let mut stalled = server.begin(&endless());
        let mut response = stalled.receive_head().unwrap().expect(200);
        wait_until("the slot is free", || server.begin(&endless()).receive_head().unwrap().status == 200);
        assert!(stalled.receive_body(&mut response).is_err());
    }

    #[test]
    fn a_failure_before_the_first_byte_is_the_status() {
        failing_server().get(&format!("/{}", ITEMS_PER_BATCH - 1)).expect_retry("bad cable");
    }

    #[test]
    fn a_failure_in_mid_stream_aborts_the_connection() {
        let server = failing_server();
        // More than the sockets take, so that the failure cannot overtake the head.
        let mut connection = server.begin(&Request::get(&format!("/{}", 100 * ITEMS_PER_BATCH)));
        let mut response = connection.receive_head().unwrap().expect(200);
        assert!(connection.receive_body(&mut response).is_err());
        assert!(response.body.len() >= BATCH_BYTES && response.body.iter().all(|&byte| byte == 0));
    }

    /// A proxy may speak HTTP/1.0, where the end of the connection is the end of the body.
    #[test]
    fn an_abort_is_no_orderly_close() {
        let server = failing_server();
        let mut connection = server.connect();
        connection.send(format!("GET /{} HTTP/1.0\r\n\r\n", 3 * ITEMS_PER_BATCH).as_bytes()).unwrap();
        let error = connection.0.read_to_end(&mut Vec::new()).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
}
