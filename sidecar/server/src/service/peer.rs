//! Answers the store's other pods, within this pod's limits.
//!
//! Their reads have slots of their own and never wait for memory. The users of two pods may each be waiting for the other
//! pod, and the pod that asked frees what it holds before it tries again.

use super::limits::Semaphore;
use super::query::{MAX_OPEN_STREAMS, Streams};
use super::{Allowance, BatchSource, Error, ReadOutput, ReadPlan, Reader, Rest, Result, Service, blocking};
use crate::admission::{Charge, Rank};
use crate::store::RunningStore;
use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;
use tenantstore_peers::{self as peers, Compile, ReadAnswer, ReadRequest, WriteRequest};
use tokio::runtime::Handle;
use tokio::time::timeout;

/// How long a write waits for memory. Its router must not take that for a pod that hangs.
const WRITE_PATIENCE: Duration = Duration::from_secs(1);

const SHORT_ANSWER_BYTES: usize = 8 << 10;

pub(super) struct PeerReads {
    slots: Semaphore,
    streams: Streams,
}

impl PeerReads {
    /// The reads run on `threads`.
    pub(super) fn new(store: Arc<RunningStore>, threads: Handle) -> Self {
        let slots = Semaphore::new(move || store.admission.max_concurrent_reads()).on(threads);
        Self { streams: Streams::new(slots.clone(), MAX_OPEN_STREAMS), slots }
    }
}

/// An answer whose start is written.
struct Begun {
    start: Vec<u8>,
    rest: ReadAnswer,
}

impl BatchSource for Begun {
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest> {
        if !self.start.is_empty() {
            out.append(&mut std::mem::take(&mut self.start));
            return Ok(Rest::More);
        }
        Ok(if self.rest.write_next(out) { Rest::More } else { Rest::Nothing })
    }

    fn pause(&mut self) {
        self.rest.pause();
    }
}

/// Writes the start of an answer, so that a short one needs no second thread.
fn begin(mut rest: ReadAnswer, reader: &Reader, mut allowance: Allowance) -> Result<ReadPlan> {
    let mut start = Vec::new();
    while start.len() < SHORT_ANSWER_BYTES {
        reader.cancellation.check()?;
        if !rest.write_next(&mut start) {
            drop(rest);
            return allowance.into_answer(start).map(ReadPlan::Whole);
        }
    }
    rest.pause();
    allowance.borrow(start.capacity())?;
    Ok(ReadPlan::Stream(Box::new(Begun { start, rest }), allowance))
}

/// Runs `work` with a compiler of matchers that charges `allowance`.
fn compiling<T>(reader: &Reader, allowance: &mut Allowance, work: impl FnOnce(Compile<'_>) -> T) -> Result<T> {
    reader.compile(allowance, |compiler| {
        // The pod that asks has compiled them under the same limits, so only memory can be short.
        let busy = |error| peers::Error::new(peers::ErrorKind::Busy, error);
        Ok(work(&|kind, name, value| compiler.compile(kind, name, value).map_err(busy)))
    })
}

impl Service {
    pub(crate) async fn answer_hello(&self, request: &[u8]) -> Result<Vec<u8>> {
        Ok(self.serving()?.1.answer_hello(request).await)
    }

    pub(crate) async fn answer_write(&self, request: Bytes) -> Result<Vec<u8>> {
        let (peers, admission) = (self.serving()?.1, &self.store.admission);
        let (request, budget) = (WriteRequest::parse(&request).map_err(Error::bad_input)?, &*admission.pushes);
        if request.weight() > admission.peer_write_bytes() {
            return Err(Error::too_large(admission.peer_write_bytes()));
        }
        if request.weight() > admission.push_sizes().inline().expanded {
            self.check_pressure()?;
        }
        let mut charge = Charge::on(budget);
        let charged = timeout(WRITE_PATIENCE, charge.resize_soon(request.weight(), Rank::Ordinary)).await;
        charged.ok().and_then(Result::ok).ok_or_else(|| Error::too_much_in_flight(budget))?;
        Ok(peers.answer_write(request).await)
    }

    pub(crate) async fn answer_read(&self, request: &[u8]) -> Result<ReadOutput> {
        let (peers, request) = (self.serving()?.1.clone(), ReadRequest::parse(request).map_err(Error::bad_input)?);
        self.check_pressure()?;
        let (reader, PeerReads { slots, streams }) =
            (Reader::new(&self.store, request.accepts_partial)?, &self.peer_reads);
        let cancellation = reader.cancellation.clone();
        let plan = slots.run(move || {
            let (mut allowance, context) = (reader.allowance(), reader.cancellation.0.clone());
            let answer = compiling(&reader, &mut allowance, |compile| peers.answer_read(request, compile, context))?;
            begin(answer, &reader, allowance)
        });
        let begin = async { streams.begin(plan.await?, &cancellation, self.store.admission.max_open_streams()).await };
        cancellation.cancel_if_dropped(begin).await
    }

    pub(crate) async fn answer_control(&self, request: Bytes) -> Result<Vec<u8>> {
        let (peers, reader) = (self.serving()?.1.clone(), Reader::new(&self.store, false)?);
        let compile = move || {
            let mut allowance = reader.allowance();
            Ok((compiling(&reader, &mut allowance, |compile| peers.answer_control(&request, compile))?, allowance))
        };
        let (answer, _allowance) = blocking(compile).await?;
        Ok(answer.await)
    }
}
