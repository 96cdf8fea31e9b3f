//! A push from its body to its outcome: decoded within its bounds, charged, committed and awaited.
//!
//! A small push costs a few microseconds in all. So it is decoded on the thread that received it, into that thread's
//! buffers, and while it waits for its sync it holds only its ticket and its charge.

mod decode;
mod heartbeat;
mod pending;
mod refusals;

use super::limits::{CancellationToken, Semaphore};
use super::{Error, Result, Scope, Service};
use crate::admission::{Budget, Charge, Rank, Timer};
use bytes::Bytes;
use decode::{Contents, DecodeError, DecodedPush, Destination, PushDecoder};
use heartbeat::Heartbeat;
use pending::Commit;
use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::Arc;
use tenantstore_engine::{Engine, Outcome};
use tenantstore_peers::Peers;
use tenantstore_remote::otlp::Tally;
use tenantstore_remote::{Compression, claimed_len};
use tokio::runtime::Handle;

pub(crate) use decode::{Protocol, PushFormat};
pub(crate) use pending::PendingPush;

/// The memory of a waiting push, beside its samples.
const OVERHEAD_BYTES: usize = 512;
/// The most that a tiny push takes, decompressed or prepared. That is about a hundred series.
const TINY_BYTES: usize = 32 << 10;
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
    pub(crate) fn ingest(&self, scope: Scope, format: PushFormat) -> Result<Ingest<'_>> {
        let (engine, peers) = self.serving()?;
        let is_routed = scope == Scope::Store && !self.store.to_pods.are_independent();
        let write_bytes = is_routed.then(|| self.store.admission.peer_write_bytes());
        Ok(Ingest { service: self, engine, peers, write_bytes, format })
    }
}

/// An admitted push, whose body is still to come.
pub(crate) struct Ingest<'s> {
    service: &'s Service,
    engine: &'s Arc<Engine>,
    peers: &'s Arc<Peers>,
    /// For a push to the whole store, the size of a write that each pod takes.
    write_bytes: Option<usize>,
    format: PushFormat,
}

/// A push that is durable.
pub(crate) struct Committed {
    pub(crate) outcome: Outcome,
    /// Empty unless it is OTLP.
    pub(crate) tally: Tally,
}

impl<'s> Ingest<'s> {
    /// Commits a push of any size, and waits until it is durable.
    pub(crate) async fn commit(&self, body: Bytes) -> Result<Committed> {
        let mut timer = Timer::default();
        if let Some(mut pending) = self.commit_small(&body, false)? {
            drop(body);
            let outcome = poll_fn(|context| pending.poll(context, &mut timer)).await?;
            return Ok(Committed { outcome, tally: pending.tally });
        }
        let mut pending = self.commit_large(body).await?;
        let outcome = poll_fn(|context| pending.poll(context, &mut timer)).await?;
        Ok(Committed { outcome, tally: pending.tally })
    }

    /// Commits a push on this thread. `None` means that it is too large for that or has to wait, and nothing was done. In a
    /// lane, it must be [tiny](PendingPush::is_tiny), and is only queued.
    pub(crate) fn commit_small(&self, body: &[u8], is_in_lane: bool) -> Result<Option<PendingPush<'s>>> {
        let Self { service, engine, peers, write_bytes, ref format } = *self;
        let admission = &service.store.admission;
        let sizes = admission.push_sizes();
        let bounds = if is_in_lane { sizes.inline().at_most(TINY_BYTES) } else { sizes.inline() };
        let to = Destination { engine, pods: write_bytes.map(|bytes| (&**peers, bytes)) };
        let attempt = match format.compression {
            // Empty blocks and members take time to inflate, and never reach a bound on the output.
            Compression::Gzip | Compression::Deflate if body.len() > bounds.message => Err(DecodeError::LargeMessage),
            _ => DECODER.with_borrow_mut(|decoder| decoder.decode(to, format, body, bounds)),
        };
        let decoded = match attempt {
            Ok(decoded) => decoded,
            Err(DecodeError::Malformed(error)) => return Err(error.into()),
            Err(_) if claimed_len(format.compression, body).is_some_and(|claimed| claimed > sizes.message) => {
                return Err(Error::too_large(sizes.message));
            }
            Err(_) => return Ok(None),
        };
        let (budget, bytes) = (&*admission.pushes, decoded.charged_bytes + OVERHEAD_BYTES);
        let mut charge = Charge::on(budget);
        // Pushes that wait for other pods leave room for the parts that those send here.
        let rank = if matches!(decoded.contents, Contents::ForPods(_)) { Rank::Bulky } else { Rank::Ordinary };
        charge
            .resize(bytes.min(most_charged(&decoded.contents, budget)), rank)
            .map_err(|_| Error::too_much_in_flight(budget))?;
        let commit = match decoded.contents {
            Contents::ForPods(parts) => Commit::routed(parts),
            Contents::ForPod(push) => match peers.try_admit(&push) {
                Some(admission) => {
                    let ticket = if is_in_lane { engine.enqueue(push) } else { engine.commit(push) };
                    Commit::Local { ticket, _admission: admission }
                }
                None => return Ok(None),
            },
        };
        Ok(Some(PendingPush::new(service, commit, decoded.tally, charge)))
    }

    /// Commits a push on a thread and in buffers of its own. Its memory is charged before it is decoded.
    async fn commit_large(&self, body: Bytes) -> Result<PendingPush<'s, Arc<Budget>>> {
        let Self { service, engine, peers, write_bytes, ref format } = *self;
        service.check_pressure()?;
        let (budget, sizes) = (&service.store.admission.pushes, service.store.admission.push_sizes());
        let mut capacity = claimed_len(format.compression, &body).unwrap_or(0).max(sizes.inline().expanded).max(1);
        let (mut charge, cancellation) = (Charge::on(budget.clone()), CancellationToken::default());
        loop {
            let bounds = sizes.at_most(capacity);
            let bytes = bounds.message.max(bounds.expanded).min(budget.capacity());
            charge.resize_soon(bytes, Rank::Bulky).await.map_err(|_| Error::too_much_in_flight(budget))?;
            let (engine, body, token) = (engine.clone(), body.clone(), cancellation.clone());
            let (peers, format) = (peers.clone(), format.clone());
            // The charge moves to the thread, because that works on if the client leaves.
            let attempt = service.pushes.large_pushes.run(move || {
                let to = Destination { engine: &engine, pods: write_bytes.map(|bytes| (&*peers, bytes)) };
                let decoded = PushDecoder::default().decode(to, &format, &body, bounds);
                token.check()?;
                let commit = match decoded {
                    Ok(DecodedPush { contents, charged_bytes, tally }) => {
                        charge.force(charged_bytes.min(charge.amount()).min(most_charged(&contents, charge.budget())));
                        Ok((commit_blocking(&engine, &peers, contents)?, tally))
                    }
                    Err(error) => Err(error),
                };
                Ok((commit, charge))
            });
            let commit;
            (commit, charge) = cancellation.cancel_if_dropped(attempt).await?;
            match commit {
                Ok((commit, tally)) => return Ok(PendingPush::new(service, commit, tally, charge)),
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

/// A bulky charge may be joined to a quarter of the budget. With this much it still leaves an eighth, which is the most
/// that the coalesced write of another pod weighs.
fn most_charged(contents: &Contents, budget: &Budget) -> usize {
    if matches!(contents, Contents::ForPods(_)) { budget.capacity() / 8 * 5 } else { budget.capacity() }
}

fn commit_blocking(engine: &Engine, peers: &Peers, contents: Contents) -> Result<Commit> {
    let push = match contents {
        Contents::ForPods(parts) => return Ok(Commit::routed(parts)),
        Contents::ForPod(push) => push,
    };
    let admission = peers.try_admit(&push).map_or_else(|| Handle::current().block_on(peers.admit(&push)), Ok);
    Ok(Commit::Local { _admission: admission.map_err(Error::unavailable)?, ticket: engine.commit(push) })
}
