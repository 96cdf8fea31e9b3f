//! A push from its body to its outcome: decoded within its bounds, charged, committed and awaited.
//!
//! A small push costs a few microseconds in all. So it is decoded on the thread that received it, into that thread's
//! buffers, and while it waits for its sync it holds only its ticket and its charge.

mod decode;
mod heartbeat;
mod refusals;
mod sink;

use super::limits::{CancellationToken, Semaphore};
use super::{Error, Result, Service};
use crate::admission::{Budget, Charge, Rank, RequestLimit, Timer};
use bytes::Bytes;
use decode::{DecodeError, DecodedPush, PushDecoder};
use heartbeat::Heartbeat;
use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tenantstore_engine::{Engine, Outcome, Ticket};
use tenantstore_remote::claimed_len;
use tokio::time::Instant;

pub(crate) use decode::PushFormat;
pub use sink::Sink;

/// The memory of a waiting push, beside its samples.
const OVERHEAD_BYTES: usize = 512;
/// A large push that outgrows its charge is decoded again with this many times as much.
const GROWTH: usize = 4;
/// How many large pushes are decoded at once. Others wait.
const MAX_LARGE_PUSHES: usize = 4;

thread_local! {
static DECODER: RefCell<PushDecoder> = RefCell::default();
}

/// What all pushes share.
pub(super) struct PushState {
    large_pushes: Semaphore,
    /// Beats when a push is acknowledged.
    acknowledged: Heartbeat,
}

impl PushState {
    pub(super) fn new() -> Self {
        Self { large_pushes: Semaphore::new(|| MAX_LARGE_PUSHES), acknowledged: Heartbeat::new() }
    }
}

impl Service {
    /// Admits a push, if the store is serving.
    #[inline]
    pub(crate) fn ingest(&self, format: PushFormat) -> Result<Ingest<'_>> {
        let engine = self.store.serving_engine().ok_or_else(|| Error::not_ready(&self.store))?;
        Ok(Ingest { service: self, engine, format })
    }
}

/// An admitted push, whose body is still to come.
pub(crate) struct Ingest<'s> {
    service: &'s Service,
    engine: &'s Arc<Engine>,
    format: PushFormat,
}

impl<'s> Ingest<'s> {
    /// Commits a push of any size, and waits until it is durable.
    pub(crate) async fn commit(&self, body: Bytes) -> Result<Outcome> {
        let mut timer = Timer::default();
        if let Some(mut pending) = self.commit_small(&body)? {
            drop(body);
            return poll_fn(|context| pending.poll(context, &mut timer)).await;
        }
        let mut pending = self.commit_large(body).await?;
        poll_fn(|context| pending.poll(context, &mut timer)).await
    }

    /// Commits a push on this thread. `None` means that it is too large for that, and nothing was done.
    pub(crate) fn commit_small(&self, body: &[u8]) -> Result<Option<PendingPush<'s>>> {
        let Self { service, engine, format } = *self;
        let admission = &service.store.admission;
        let sizes = admission.push_sizes();
        let decoded = match DECODER.with_borrow_mut(|decoder| decoder.decode(engine, format, body, sizes.inline())) {
            Ok(decoded) => decoded,
            Err(DecodeError::Malformed(error)) => return Err(error.into()),
            Err(_) if claimed_len(format.compression, body).is_some_and(|claimed| claimed > sizes.message) => {
                return Err(Error::too_large(sizes.message));
            }
            Err(_) => return Ok(None),
        };
        let (budget, bytes) = (&*admission.pushes, decoded.charged_bytes + OVERHEAD_BYTES);
        let mut charge = Charge::on(budget);
        charge.resize(bytes.min(budget.capacity()), Rank::Ordinary).map_err(|_| Error::too_much_in_flight(budget))?;
        Ok(Some(PendingPush::new(service, engine.commit(decoded.push), charge)))
    }

    /// Commits a push on a thread and in buffers of its own. Its memory is charged before it is decoded.
    async fn commit_large(&self, body: Bytes) -> Result<PendingPush<'s, Arc<Budget>>> {
        let Self { service, engine, format } = *self;
        service.check_pressure()?;
        let (budget, sizes) = (&service.store.admission.pushes, service.store.admission.push_sizes());
        let mut capacity = claimed_len(format.compression, &body).unwrap_or(0).max(sizes.inline().expanded).max(1);
        let (mut charge, cancellation) = (Charge::on(budget.clone()), CancellationToken::default());
        loop {
            let bounds = sizes.at_most(capacity);
            let bytes = bounds.message.max(bounds.expanded).min(budget.capacity());
            charge.resize_soon(bytes, Rank::Bulky).await.map_err(|_| Error::too_much_in_flight(budget))?;
            let (engine, body, token) = (engine.clone(), body.clone(), cancellation.clone());
            // The charge moves to the thread, because that works on if the client leaves.
            let attempt = service.pushes.large_pushes.run(move || {
                let decoded = PushDecoder::default().decode(&engine, format, &body, bounds);
                token.check()?;
                let ticket = decoded.map(|DecodedPush { push, charged_bytes }| {
                    charge.force(charged_bytes.min(charge.amount()));
                    engine.commit(push)
                });
                Ok((ticket, charge))
            });
            let ticket;
            (ticket, charge) = cancellation.cancel_if_dropped(attempt).await?;
            match ticket {
                Ok(ticket) => return Ok(PendingPush::new(service, ticket, charge)),
                Err(DecodeError::Malformed(error)) => return Err(error.into()),
                Err(DecodeError::LargeMessage) if capacity >= sizes.message => {
                    return Err(Error::too_large(sizes.message));
                }
                Err(DecodeError::LargeExpansion) if capacity >= sizes.expanded => {
                    return Err(Error::expands_too_far(sizes.expanded));
                }
                Err(_) => capacity = capacity.saturating_mul(GROWTH),
            }
            // Pushes that kept their charge while they waited for a larger one could block each other.
            charge.force(0);
        }
    }
}

/// A push that waits for its commit. Dropping it, as happens when its connection fails, cancels it if it is still
/// queued.
pub(crate) struct PendingPush<'s, B: Deref<Target = Budget> = &'s Budget> {
    service: &'s Service,
    ticket: Ticket,
    deadline: Instant,
    _charge: Charge<B>,
}

impl<'s, B: Deref<Target = Budget>> PendingPush<'s, B> {
    fn new(service: &'s Service, ticket: Ticket, charge: Charge<B>) -> Self {
        Self { service, ticket, deadline: Instant::now() + service.timeouts.disk_stall, _charge: charge }
    }

    /// Times out only while no push at all is acknowledged. A long queue that moves is bounded by its charges.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>, timer: &mut Timer) -> Poll<Result<Outcome>> {
        let acknowledged = &self.service.pushes.acknowledged;
        if let Poll::Ready(answer) = Pin::new(&mut self.ticket).poll(context) {
            return Poll::Ready(answer.inspect(|_| acknowledged.beat()).map_err(Error::from));
        }
        let timeout = self.service.timeouts.disk_stall;
        loop {
            ready!(timer.poll(context, self.deadline));
            let extended = acknowledged.last() + timeout;
            if extended <= self.deadline {
                let message = format!("the disk has completed no write for {timeout:?}");
                return Poll::Ready(Err(Error::unavailable(message).because(RequestLimit::DiskStalled)));
            }
            self.deadline = extended;
        }
    }
}
