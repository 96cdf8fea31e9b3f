//! A push from its body to its outcome: decoded within its bounds, charged, committed and awaited.
//!
//! A small push costs a few microseconds in all. So an ordinary one is decoded on the thread that received it, into
//! that thread's buffers, and while it waits for its sync it holds only its ticket and its charge.

use super::Shared;
use super::failure::Failure;
use super::sink::Sink;
use crate::admission::{Alarm, Budget, Charge, Limit, PushSizes, Rank};
use bytes::Bytes;
use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tenantstore_engine::{Engine, Outcome, Push, PushOptions, Ticket};
use tenantstore_remote::{BodyError, Compression, Malformed, WriteScanner, WriteVersion, claimed_len, decompress};
use tokio::time::Instant;

/// What a waiting push takes beside its samples.
const OVERHEAD_BYTES: usize = 512;

/// A large push that outgrows its charge starts again with this many times as much.
const GROWTH: usize = 4;

thread_local! {
    static DECODER: RefCell<Decoder> = RefCell::default();
}

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub(super) version: WriteVersion,
    pub(super) compression: Compression,
}

/// Commits a push on this thread. `None` means that it is one for [`commit_large`].
pub(super) fn commit_small<'s>(
    shared: &'s Shared,
    engine: &Engine,
    format: Format,
    body: &[u8],
) -> Result<Option<(Waiting, Charge<&'s Budget>)>, Failure> {
    let admission = &shared.store.admission;
    let sizes = admission.push_sizes();
    let prepared = DECODER.with_borrow_mut(|decoder| decoder.prepare(engine, format, body, sizes.inline()));
    let (push, decoded_bytes) = match prepared {
        Ok(prepared) => prepared,
        Err(Unprepared::Malformed(error)) => return Err(error.into()),
        Err(_) if claimed_len(format.compression, body).is_some_and(|claimed| claimed > sizes.message) => {
            return Err(Failure::too_large(sizes.message));
        }
        Err(_) => return Ok(None),
    };
    let (budget, bytes) = (&*admission.pushes, decoded_bytes.max(push.heap_bytes()) + OVERHEAD_BYTES);
    let mut charge = Charge::on(budget);
    charge.resize(bytes.min(budget.capacity()), Rank::Ordinary).map_err(|_| Failure::too_much_in_flight(budget))?;
    Ok(Some((Waiting::new(shared, engine.commit(push)), charge)))
}

/// Commits a push on a thread and in buffers of its own. The room is taken before it is decoded.
pub(super) async fn commit_large(
    shared: &Shared,
    engine: &Arc<Engine>,
    format: Format,
    body: Bytes,
) -> Result<(Waiting, Charge), Failure> {
    shared.check_pressure()?;
    let (budget, sizes) = (&shared.store.admission.pushes, shared.store.admission.push_sizes());
    let mut room = claimed_len(format.compression, &body).unwrap_or(0).max(sizes.inline().expanded).max(1);
    let mut charge = Charge::on(budget.clone());
    loop {
        let bounds = sizes.at_most(room);
        let bytes = bounds.message.max(bounds.expanded).min(budget.capacity());
        charge.resize_soon(bytes, Rank::Bulky).await.map_err(|_| Failure::too_much_in_flight(budget))?;
        let (engine, body) = (engine.clone(), body.clone());
        // The charge goes along, because the thread works on if the client leaves.
        let attempt = shared.large_pushes.run(move |interest| {
            let prepared = Decoder::default().prepare(&engine, format, &body, bounds);
            interest.check()?;
            let ticket = prepared.map(|(push, decoded_bytes)| {
                charge.force(decoded_bytes.max(push.heap_bytes()).min(charge.amount()));
                engine.commit(push)
            });
            Ok((ticket, charge))
        });
        let ticket;
        (ticket, charge) = attempt.await?;
        match ticket {
            Ok(ticket) => return Ok((Waiting::new(shared, ticket), charge)),
            Err(Unprepared::Malformed(error)) => return Err(error.into()),
            Err(Unprepared::LargeMessage) if room >= sizes.message => return Err(Failure::too_large(sizes.message)),
            Err(Unprepared::LargeExpansion) if room >= sizes.expanded => {
                return Err(Failure::expands_too_far(sizes.expanded));
            }
            Err(_) => room = room.saturating_mul(GROWTH),
        }
        // Pushes that kept their room while they waited for more could block each other.
        charge.force(0);
    }
}

enum Unprepared {
    Malformed(Malformed),
    LargeMessage,
    LargeExpansion,
}

impl Unprepared {
    fn of(error: BodyError, too_large: Self) -> Self {
        match error {
            BodyError::TooLarge { .. } => too_large,
            BodyError::Malformed(error) => Self::Malformed(error),
        }
    }
}

#[derive(Default)]
struct Decoder {
    buffer: Vec<u8>,
    scanner: WriteScanner,
}

impl Decoder {
    /// Returns the push and the size of its message.
    fn prepare(
        &mut self,
        engine: &Engine,
        format: Format,
        body: &[u8],
        sizes: PushSizes,
    ) -> Result<(Push, usize), Unprepared> {
        let message = decompress(format.compression, body, sizes.message, &mut self.buffer)
            .map_err(|error| Unprepared::of(error, Unprepared::LargeMessage))?;
        let mut options = PushOptions::default();
        options.size_bytes = message.len() as u64;
        options.max_prepared_bytes = sizes.expanded;
        let version = format.version;
        let push = engine
            .prepare(options, |push| {
                self.scanner.scan_within(sizes.expanded, version, message, &mut Sink { push, version })
            })
            .map_err(|error| Unprepared::of(error, Unprepared::LargeExpansion))?;
        if push.is_too_large() { Err(Unprepared::LargeExpansion) } else { Ok((push, message.len())) }
    }
}

/// A committed push. Dropping it, as happens when its connection fails, cancels it if it is still queued.
pub(super) struct Waiting {
    ticket: Ticket,
    deadline: Instant,
}

impl Waiting {
    fn new(shared: &Shared, ticket: Ticket) -> Self {
        Self { ticket, deadline: Instant::now() + shared.timeouts.disk_stall }
    }

    /// Gives up only when no push at all is acknowledged. A long queue that moves is bounded by its charges.
    pub(super) fn poll(
        &mut self,
        context: &mut Context<'_>,
        shared: &Shared,
        alarm: &mut Alarm,
    ) -> Poll<Result<Outcome, Failure>> {
        if let Poll::Ready(answer) = Pin::new(&mut self.ticket).poll(context) {
            return Poll::Ready(answer.inspect(|_| shared.acknowledged.beat()).map_err(Failure::from));
        }
        let patience = shared.timeouts.disk_stall;
        loop {
            ready!(alarm.poll(context, self.deadline));
            let extended = shared.acknowledged.last() + patience;
            if extended <= self.deadline {
                let message = format!("the disk has completed no write for {patience:?}");
                return Poll::Ready(Err(Failure::unavailable(message).because(Limit::DiskStalled)));
            }
            self.deadline = extended;
        }
    }
}

/// When something last happened, coarsely, so that threads seldom write to the cache line that they share.
pub(super) struct Pulse {
    origin: Instant,
    beats: AtomicU64,
}

impl Pulse {
    const BEAT_MS: u64 = 16;

    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), beats: AtomicU64::new(0) }
    }

    fn beat(&self) {
        let beats = self.origin.elapsed().as_millis() as u64 / Self::BEAT_MS;
        if self.beats.load(Relaxed) < beats {
            self.beats.fetch_max(beats, Relaxed);
        }
    }

    fn last(&self) -> Instant {
        self.origin + Duration::from_millis(self.beats.load(Relaxed) * Self::BEAT_MS)
    }
}
