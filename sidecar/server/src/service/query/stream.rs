//! Answers of any size in bounded memory.
//!
//! A blocking thread writes one batch and is then released. One or two are written while the client takes the last,
//! and none further ahead. So a slow client costs a few batches, but no thread and no read slot.

use super::{ReadOutput, ReadPlan};
use crate::admission::RequestLimit;
use crate::service::limits::{CancellationToken, Semaphore};
use crate::service::{Allowance, Error, Result, held_with};
use bytes::Bytes;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

/// Beside those that are written ahead, a stream holds one that is being sent, and the rest of the one before.
const BATCHES_SENDING: usize = 2;
/// How long a stream that has begun waits for memory that other reads hold, and how often it checks. It keeps its own
/// memory meanwhile, so the wait must end.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(30);
const MEMORY_PAUSE: Duration = Duration::from_millis(50);

/// Pauses if `error` is for lack of memory that may be freed before `deadline`, and otherwise returns it.
async fn wait_out(error: Error, deadline: Instant) -> Result<()> {
    // What is too large now may fit once the client has taken the stream's earlier batches.
    if !matches!(error.limit, Some(RequestLimit::ReadsBusy | RequestLimit::ReadBytes)) || Instant::now() >= deadline {
        return Err(error);
    }
    sleep(MEMORY_PAUSE).await;
    Ok(())
}

/// What a source has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rest {
    More,
    Nothing,
}

/// Encodes a streamed answer, item by item.
pub(crate) trait BatchSource: Send + 'static {
    /// Appends the next item, if there is one. It may block. A call that fails because other reads hold the memory has
    /// changed nothing, and may be repeated.
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest>;

    /// Frees the buffers that no limit counts. It is called after each batch, since the client may take its time.
    fn pause(&mut self) {}
}

struct ReadyBatch {
    bytes: Bytes,
    rest: Rest,
}

impl ReadyBatch {
    /// The stream's allowance lasts as long as any of its batches.
    fn new(bytes: Vec<u8>, rest: Rest, allowance: &Arc<Allowance>, excess: Allowance) -> Self {
        Self { bytes: held_with(bytes, (allowance.clone(), excess)), rest }
    }
}

struct Producer {
    source: Box<dyn BatchSource>,
    slots: Semaphore,
    cancellation: CancellationToken,
    /// A batch ends with the item that takes it past this size.
    batch_bytes: usize,
}

/// What comes back from the thread that wrote a batch.
struct Written {
    producer: Producer,
    bytes: Vec<u8>,
    /// The source's last result. After an error, `bytes` holds the items before it.
    rest: Result<Rest>,
}

impl Producer {
    /// The memory that stays charged for each batch. Only one that ends in a large item needs more.
    fn usual_capacity(&self) -> usize {
        self.batch_bytes + self.batch_bytes / 8
    }

    /// Fills `bytes` up to a batch.
    async fn write_batch(mut self, mut bytes: Vec<u8>) -> Result<Written> {
        let slots = self.slots.clone();
        let work = slots.run(move || {
            let mut rest = Ok(Rest::More);
            while matches!(rest, Ok(Rest::More)) && bytes.len() < self.batch_bytes {
                self.cancellation.check()?;
                rest = self.source.write_next(&mut bytes);
            }
            self.source.pause();
            Ok(Written { producer: self, bytes, rest })
        });
        work.await
    }

    /// Charges the memory that `bytes` take beyond a usual batch.
    fn excess(&self, bytes: &mut Vec<u8>, allowance: &Allowance) -> Result<Allowance> {
        bytes.shrink_to(self.usual_capacity());
        let mut excess = allowance.sibling();
        excess.borrow(bytes.capacity().saturating_sub(self.usual_capacity())).map(|()| excess)
    }

    /// Sends batches up to the last, or until the receiver is dropped.
    async fn run(mut self, batches: &mpsc::Sender<ReadyBatch>, allowance: Arc<Allowance>) -> Result<()> {
        while let Ok(permit) = batches.reserve().await {
            let (mut bytes, mut deadline) = (Vec::with_capacity(self.usual_capacity()), None);
            let mut deadline = || *deadline.get_or_insert_with(|| Instant::now() + MEMORY_TIMEOUT);
            let rest = loop {
                let written = self.write_batch(bytes).await?;
                (self, bytes) = (written.producer, written.bytes);
                match written.rest {
                    Ok(rest) => break rest,
                    Err(_) if batches.is_closed() => return Ok(()),
                    Err(error) => wait_out(error, deadline()).await?,
                }
            };
            let excess = loop {
                match self.excess(&mut bytes, &allowance) {
                    Ok(excess) => break excess,
                    Err(error) => wait_out(error, deadline()).await?,
                }
            };
            permit.send(ReadyBatch::new(bytes, rest, &allowance, excess));
            if rest == Rest::Nothing {
                break;
            }
        }
        Ok(())
    }
}

pub(in crate::service) struct Streams {
    /// A read slot is taken for each batch.
    slots: Semaphore,
    open: Arc<tokio::sync::Semaphore>,
    max_open: usize,
}

impl Streams {
    pub(in crate::service) fn new(slots: Semaphore, max_open: usize) -> Self {
        Self { slots, open: Arc::new(tokio::sync::Semaphore::new(max_open)), max_open }
    }

    /// Streams that count together with these, but take other slots.
    pub(in crate::service) fn written_in(&self, slots: Semaphore) -> Self {
        Self { slots, open: self.open.clone(), max_open: self.max_open }
    }

    /// Writes the first batch of a stream, and returns any error in it. A task writes the others.
    pub(in crate::service) async fn begin(
        &self,
        plan: ReadPlan,
        cancellation: &CancellationToken,
        max_open_now: usize,
    ) -> Result<ReadOutput> {
        let (source, mut allowance) = match plan {
            ReadPlan::Whole(answer) => return Ok(ReadOutput::Whole(answer)),
            ReadPlan::Stream(source, allowance) => (source, allowance),
        };
        let (slots, cancellation) = (self.slots.clone(), cancellation.clone());
        let producer = Producer { source, slots, cancellation, batch_bytes: allowance.sizes.batch };
        let Written { mut producer, mut bytes, rest } = producer.write_batch(Vec::new()).await?;
        if rest? == Rest::Nothing {
            return allowance.into_answer(bytes).map(ReadOutput::OneBatch);
        }
        let slot = self.open.clone().try_acquire_owned().ok();
        let slot = slot.filter(|_| self.max_open - self.open.available_permits() <= max_open_now).ok_or_else(|| {
            Error::unavailable("too many streamed answers are under way").because(RequestLimit::ReadsBusy)
        })?;
        // Under contention a stream takes less, so that more fit: Prometheus opens one for every selector of a query before it
        // consumes any. It is then slower, because its next batch begins only once the last has gone to the socket.
        let (divisor, ahead) = if allowance.is_contended() { (4, 1) } else { (1, 2) };
        producer.batch_bytes /= divisor;
        allowance.keep_for_client((ahead + BATCHES_SENDING) * producer.usual_capacity())?;
        let (allowance, (sender, later)) = (Arc::new(allowance), mpsc::channel(ahead));
        let excess = producer.excess(&mut bytes, &allowance)?;
        let first = ReadyBatch::new(bytes, Rest::More, &allowance, excess);
        let (report, failure) = oneshot::channel();
        tokio::spawn(async move {
            if let Err(error) = producer.run(&sender, allowance).await {
                tracing::warn!(reason = error.message, "gave up an answer in mid-stream");
                let _ = report.send(error);
            }
            drop(slot);
        });
        Ok(ReadOutput::Batches(Batches { first: Some(first), later, failure, has_ended: false }))
    }
}

/// The batches of a streamed answer. Dropping it stops their producer.
pub(crate) struct Batches {
    first: Option<ReadyBatch>,
    later: mpsc::Receiver<ReadyBatch>,
    /// Why the producer has given up. It says so before `later` closes.
    failure: oneshot::Receiver<Error>,
    has_ended: bool,
}

impl Batches {
    /// After an error the protocol must not end the answer cleanly: the client would take it for whole.
    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let batch = match self.first.take() {
            None => ready!(self.later.poll_recv(context)),
            first => first,
        };
        // Only a batch that says so ends the answer. A producer that is gone for any reason breaks it.
        self.has_ended = batch.as_ref().is_some_and(|batch| batch.rest == Rest::Nothing);
        let failure = || self.failure.try_recv().unwrap_or_else(|_| Error::internal("the answer broke off"));
        Poll::Ready(Some(batch.map(|batch| batch.bytes).ok_or_else(failure)))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }
}
