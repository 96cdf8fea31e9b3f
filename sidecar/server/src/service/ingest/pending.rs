//! A push between its commit and its answer.

use super::TINY_BYTES;
use crate::admission::{Budget, Charge, RequestLimit, Timer};
use crate::service::{Error, Result, Service};
use futures::FutureExt;
use futures::future::BoxFuture;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tenantstore_engine::{Outcome, Ticket};
use tenantstore_peers::{Admission, Parts};
use tenantstore_remote::otlp::Tally;
use tokio::time::Instant;

/// What a push waits for.
pub(super) enum Commit {
    Local { ticket: Ticket, _admission: Admission },
    Routed(BoxFuture<'static, tenantstore_peers::Result<Outcome>>),
}

impl Commit {
    pub(super) fn routed(parts: Parts) -> Self {
        Self::Routed(parts.commit().boxed())
    }
}

/// A push that waits for its commit. Dropping it, as happens when its connection fails, cancels it if it is still
/// queued.
pub(crate) struct PendingPush<'s, B: Deref<Target = Budget> = &'s Budget> {
    service: &'s Service,
    commit: Commit,
    /// Empty unless it is OTLP.
    pub(super) tally: Tally,
    deadline: Instant,
    charge: Charge<B>,
}

impl<'s, B: Deref<Target = Budget>> PendingPush<'s, B> {
    pub(super) fn new(service: &'s Service, commit: Commit, tally: Tally, charge: Charge<B>) -> Self {
        Self { service, commit, tally, deadline: Instant::now() + service.timeouts.disk_stall, charge }
    }

    /// Whether decoding it has taken so little time that other connections could have waited for that.
    pub(crate) fn is_tiny(&self) -> bool {
        self.charge.amount() <= TINY_BYTES
    }

    pub(crate) fn is_routed(&self) -> bool {
        matches!(self.commit, Commit::Routed(_))
    }

    /// Times out only while no push at all is acknowledged. A long queue that moves is bounded by its charges.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>, timer: &mut Timer) -> Poll<Result<Outcome>> {
        let ticket = match &mut self.commit {
            Commit::Local { ticket, .. } => ticket,
            // Its writes have time limits of their own.
            Commit::Routed(routed) => return routed.poll_unpin(context).map_err(Error::unavailable),
        };
        let acknowledged = &self.service.pushes.acknowledged;
        if let Poll::Ready(answer) = Pin::new(ticket).poll(context) {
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
