//! Answers of any size in bounded memory.
//!
//! A blocking thread writes one batch and is given back. The next is written while the client takes the last, and
//! no further ahead, so a slow client costs a few batches, no thread and no other read's turn.

use super::allowance::{Allowance, held_with};
use super::failure::Failure;
use super::work::Turns;
use crate::admission::Limit;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::Frame;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep};

/// One that is being sent, the rest of the one before, and one that is ready.
const BATCHES_HELD: usize = 3;

/// How long an answer that has begun waits for room that other reads hold, and how often it looks. It keeps its own room
/// meanwhile, so the wait must end.
const ROOM_PATIENCE: Duration = Duration::from_secs(30);
const ROOM_PAUSE: Duration = Duration::from_millis(50);

/// Pauses if `failure` is for lack of room that may come before `deadline`, and otherwise returns it.
async fn wait_out(failure: Failure, deadline: Instant) -> Result<(), Failure> {
    if failure.limit != Some(Limit::ReadsBusy) || Instant::now() >= deadline {
        return Err(failure);
    }
    sleep(ROOM_PAUSE).await;
    Ok(())
}

/// What a source has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    More,
    Nothing,
}

pub(super) trait Source: Send + 'static {
    /// Appends the next item, if there is one. It may block. A call that fails because other reads hold the room has
    /// changed nothing, and may be repeated.
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest, Failure>;

    /// Frees the buffers that no limit counts. It is called after each batch, since the client may take its time.
    fn pause(&mut self) {}
}

struct Batch {
    bytes: Bytes,
    rest: Rest,
}

impl Batch {
    /// The stream's allowance lasts as long as any of its batches.
    fn new(bytes: Vec<u8>, rest: Rest, allowance: &Arc<Allowance>, excess: Allowance) -> Self {
        Self { bytes: held_with(bytes, (allowance.clone(), excess)), rest }
    }
}

struct Producer<S> {
    source: S,
    turns: Turns,
    /// A batch ends with the item that takes it past this size.
    batch_bytes: usize,
}

impl<S: Source> Producer<S> {
    /// The room that is kept for each batch. Only one that ends in a large item needs more.
    fn usual_capacity(&self) -> usize {
        self.batch_bytes + self.batch_bytes / 8
    }

    /// Fills `out` up to a batch. The inner result is that of the source.
    async fn write_batch(mut self, mut out: Vec<u8>) -> Result<(Self, Vec<u8>, Result<Rest, Failure>), Failure> {
        let turns = self.turns.clone();
        let work = turns.run(move |interest| {
            let mut rest = Ok(Rest::More);
            while matches!(rest, Ok(Rest::More)) && out.len() < self.batch_bytes {
                interest.check()?;
                rest = self.source.write_next(&mut out);
            }
            self.source.pause();
            Ok((self, out, rest))
        });
        work.await
    }

    /// Takes the room that `bytes` need beyond a usual batch.
    fn excess(&self, bytes: &mut Vec<u8>, allowance: &Allowance) -> Result<Allowance, Failure> {
        bytes.shrink_to(self.usual_capacity());
        let mut excess = allowance.sibling();
        excess.borrow(bytes.capacity().saturating_sub(self.usual_capacity())).map(|()| excess)
    }

    /// Sends batches up to the last, unless the client leaves or its connection gives it up.
    async fn run(mut self, batches: mpsc::Sender<Batch>, allowance: Arc<Allowance>) -> Result<(), Failure> {
        while let Ok(room) = batches.reserve().await {
            let (mut bytes, mut deadline) = (Vec::with_capacity(self.usual_capacity()), None);
            let mut deadline = || *deadline.get_or_insert_with(|| Instant::now() + ROOM_PATIENCE);
            let rest = loop {
                let written;
                (self, bytes, written) = self.write_batch(bytes).await?;
                match written {
                    Ok(rest) => break rest,
                    Err(_) if batches.is_closed() => return Ok(()),
                    Err(failure) => wait_out(failure, deadline()).await?,
                }
            };
            let excess = loop {
                match self.excess(&mut bytes, &allowance) {
                    Ok(excess) => break excess,
                    Err(failure) => wait_out(failure, deadline()).await?,
                }
            };
            room.send(Batch::new(bytes, rest, &allowance, excess));
            if rest == Rest::Nothing {
                break;
            }
        }
        Ok(())
    }
}

pub(super) struct Streams {
    /// One is taken for each batch.
    turns: Turns,
    open: Arc<Semaphore>,
}

impl Streams {
    pub(super) fn new(turns: Turns, max_open: usize) -> Self {
        Self { turns, open: Arc::new(Semaphore::new(max_open)) }
    }

    /// A failure within the first batch is returned, and becomes the status. A later one aborts the connection, because
    /// a client would take a body that ends cleanly for the whole answer.
    pub(super) async fn respond(
        &self,
        content_type: &'static str,
        source: impl Source,
        mut allowance: Allowance,
    ) -> Result<Response, Failure> {
        let producer = Producer { source, turns: self.turns.clone(), batch_bytes: allowance.sizes.batch };
        let (mut producer, mut first, rest) = producer.write_batch(Vec::new()).await?;
        let rest = rest?;
        let body = match rest {
            Rest::Nothing => Body::from(allowance.into_answer(first)?),
            Rest::More => {
                let place = self.open.clone().try_acquire_owned().map_err(|_| {
                    Failure::unavailable("too many streamed answers are under way").because(Limit::ReadsBusy)
                })?;
                producer.batch_bytes = allowance.batch_bytes();
                allowance.keep_for_client(BATCHES_HELD * producer.usual_capacity())?;
                let (allowance, (sender, later)) = (Arc::new(allowance), mpsc::channel(1));
                let excess = producer.excess(&mut first, &allowance)?;
                let first = Batch::new(first, rest, &allowance, excess);
                tokio::spawn(async move {
                    if let Err(failure) = producer.run(sender, allowance).await {
                        tracing::warn!(reason = failure.message, "gave up an answer in mid-stream");
                    }
                    drop(place);
                });
                Body::new(Batches { first: Some(first), later, ended: false })
            }
        };
        Ok(([(CONTENT_TYPE, content_type)], body).into_response())
    }
}

struct Batches {
    first: Option<Batch>,
    later: mpsc::Receiver<Batch>,
    ended: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the answer broke off")]
struct BrokenOff;

impl hyper::body::Body for Batches {
    type Data = Bytes;
    type Error = BrokenOff;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BrokenOff>>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let batch = match self.first.take() {
            None => ready!(self.later.poll_recv(context)),
            first => first,
        };
        // Only a batch that says so ends the body. A producer that is gone for any reason breaks it.
        self.ended = batch.as_ref().is_some_and(|batch| batch.rest == Rest::Nothing);
        Poll::Ready(Some(batch.map(|batch| Frame::data(batch.bytes)).ok_or(BrokenOff)))
    }

    fn is_end_stream(&self) -> bool {
        self.ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admission::Timeouts;
    use crate::http::Api;
    use crate::tests::{Request, Setup, TestServer, wait_until};
    use axum::extract::Path;
    use axum::routing::get;
    use std::io::Read;

    /// That of a store with 1 GiB or more.
    const BATCH_BYTES: usize = 256 << 10;
    const ITEM_BYTES: usize = 1024;
    const ITEMS_PER_BATCH: usize = BATCH_BYTES / ITEM_BYTES;

    struct FailsAfter(usize);

    impl Source for FailsAfter {
        fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest, Failure> {
            self.0 = self.0.checked_sub(1).ok_or_else(|| Failure::unavailable("bad cable"))?;
            out.extend_from_slice(&[0; ITEM_BYTES]);
            Ok(Rest::More)
        }
    }

    /// Serves `/ITEMS`, an answer that fails after so many items, as one stream at a time.
    fn serving<const MAX_STALL_MS: u64>() -> TestServer {
        let mut setup = Setup::default();
        setup.api = |store| {
            let (streams, limited) = (Arc::new(Streams::new(Turns::new(|| 1), 1)), store.clone());
            let handler = move |Path(items)| async move {
                let answer = streams.respond("text/plain", FailsAfter(items), Allowance::new(&limited.admission));
                answer.await.unwrap_or_else(Failure::into_text)
            };
            let timeouts = Timeouts { answer_stall: Duration::from_millis(MAX_STALL_MS), ..Timeouts::default() };
            Api { data: axum::Router::new().route("/{items}", get(handler)), ..Api::with_timeouts(store, timeouts) }
        };
        setup.start()
    }

    fn failing_server() -> TestServer {
        serving::<600_000>()
    }

    fn endless() -> Request {
        Request::get(&format!("/{}", usize::MAX))
    }

    /// Fills two batches. Before the second, it finds no room three times.
    struct BusyBetween(usize);

    impl Source for BusyBetween {
        fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest, Failure> {
            self.0 += 1;
            if (2..=4).contains(&self.0) {
                return Err(Failure::reads_busy());
            }
            out.resize(BATCH_BYTES, self.0 as u8);
            Ok(if self.0 == 1 { Rest::More } else { Rest::Nothing })
        }
    }

    #[test]
    fn an_answer_that_has_begun_waits_for_room() {
        let mut setup = Setup::default();
        setup.api = |store| {
            let (streams, limited) = (Arc::new(Streams::new(Turns::new(|| 1), 1)), store.clone());
            let handler = move || async move {
                let answer = streams.respond("text/plain", BusyBetween(0), Allowance::new(&limited.admission));
                answer.await.unwrap_or_else(Failure::into_text)
            };
            Api { data: axum::Router::new().route("/", get(handler)), ..Api::new(store) }
        };
        assert!(setup.start().get("/").expect(200).body == [vec![1; BATCH_BYTES], vec![5; BATCH_BYTES]].concat());
    }

    #[test]
    fn a_stream_past_the_bound_is_refused_until_a_client_leaves() {
        let server = failing_server();
        let mut first = server.begin(&endless());
        first.receive_head().unwrap().expect(200);
        server.begin(&endless()).receive_head().unwrap().expect(503);
        drop(first);
        wait_until("there is room", || server.begin(&endless()).receive_head().unwrap().status == 200);
    }

    #[test]
    fn a_stalled_stream_frees_its_place_and_never_ends_cleanly() {
        let server = serving::<1000>();
        let mut stalled = server.begin(&endless());
        let mut response = stalled.receive_head().unwrap().expect(200);
        wait_until("there is room", || server.begin(&endless()).receive_head().unwrap().status == 200);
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
