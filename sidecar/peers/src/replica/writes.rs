//! Stores pushes, and records their times against the siblings.

use super::{Grade, Replica};
use crate::ranges::Ranges;
use crate::wire::bytes::{Cursor, put_bytes};
use crate::wire::messages::{PieceOutcome, Taker, WriteAnswer, WriteHead};
use crate::{Error, ErrorKind, Result, wire};
use bytes::Bytes;
use tenantstore_engine::{Engine, Outcome, Push, PushOptions, Reason};
use tokio::sync::OwnedRwLockReadGuard;

/// A heavier write would hold up the other tasks of its thread.
const INLINE_WEIGHT: usize = 2 << 20;

/// Lets a push that was sent to this pod alone be committed. Keep it until the push is answered.
#[derive(Debug)]
pub struct Admission {
    _guard: Option<OwnedRwLockReadGuard<()>>,
}

/// A write from a router.
#[derive(Debug)]
pub struct WriteRequest {
    head: WriteHead,
    pieces: Pieces,
}

#[derive(Debug)]
enum Pieces {
    /// Each after its length.
    Received(Bytes),
    /// As this pod has split them, so that its own share is not copied.
    Own(Vec<Bytes>),
}

impl WriteRequest {
    /// Decodes its head.
    pub fn parse(request: &Bytes) -> Result<Self> {
        let mut from = Cursor(request);
        let head = wire::decode(from.bytes().ok_or_else(|| Error::malformed("a write has no head"))?)?;
        Ok(Self { head, pieces: Pieces::Received(request.slice(request.len() - from.0.len()..)) })
    }

    pub(crate) fn own(head: WriteHead, pieces: Vec<Bytes>) -> Self {
        Self { head, pieces: Pieces::Own(pieces) }
    }

    /// What [`Self::parse`] reads.
    pub(crate) fn encode(head: &WriteHead, pieces: Vec<Bytes>) -> Bytes {
        let head = wire::encode(head);
        let mut request =
            Vec::with_capacity(head.len() + 8 + pieces.iter().map(|piece| piece.len() + 4).sum::<usize>());
        put_bytes(&mut request, &head);
        pieces.iter().for_each(|piece| put_bytes(&mut request, piece));
        request.into()
    }

    /// About the memory that storing it takes.
    pub fn weight(&self) -> usize {
        self.head.weight
    }
}

fn prepare(engine: &Engine, pieces: &Pieces, weight: usize) -> Result<Vec<Push>> {
    let malformed = || Error::malformed("a piece of a push cannot be decoded, or is heavier than it says");
    let mut room = weight.saturating_mul(4);
    let mut prepare_one = |piece: &[u8]| {
        let mut options = PushOptions::default();
        (options.size_bytes, options.max_prepared_bytes) = (piece.len() as u64, room);
        let push = engine.prepare(options, |push| wire::piece::scan(piece, push).ok_or_else(malformed))?;
        room = room.checked_sub(push.heap_bytes().max(1)).filter(|_| !push.is_too_large()).ok_or_else(malformed)?;
        Ok(push)
    };
    match pieces {
        Pieces::Own(pieces) => pieces.iter().map(|piece| prepare_one(piece)).collect(),
        Pieces::Received(bytes) => {
            let mut from = Cursor(bytes);
            let pieces = std::iter::from_fn(|| (!from.0.is_empty()).then(|| from.bytes()));
            pieces.map(|piece| prepare_one(piece.ok_or_else(malformed)?)).collect()
        }
    }
}

/// Whether it refused samples for a reason that depends on what it holds. A sibling may then have refused other ones.
fn may_diverge(outcome: &Outcome) -> bool {
    use Reason::{Duplicate, MemoryLimit, OutOfBounds, OutOfOrder, SeriesLimit, TooOld};
    let reasons = [Duplicate, OutOfOrder, OutOfBounds, TooOld, SeriesLimit, MemoryLimit];
    outcome.refusals().iter().any(|refusal| reasons.contains(&refusal.reason))
}

impl Replica {
    /// Admits a push that no router has sent to the siblings, unless that needs a wait.
    #[inline]
    pub(crate) fn try_admit(&self, push: &Push) -> Option<Admission> {
        if self.journal.is_idle() {
            return Some(Admission { _guard: None });
        }
        let guard = self.pushes.clone().try_read_owned().ok()?;
        let is_saved = self.journal.note(&Ranges::of_times(push.times_ms()), |_, _| Some(Grade::Direct));
        is_saved.then_some(Admission { _guard: Some(guard) })
    }

    pub(crate) async fn admit(&self, push: &Push) -> Result<Admission> {
        let guard = self.pushes.clone().read_owned().await;
        self.journal.note_durably(&Ranges::of_times(push.times_ms()), |_, _| Some(Grade::Direct)).await?;
        Ok(Admission { _guard: Some(guard) })
    }

    pub(crate) async fn write(&self, WriteRequest { head, pieces }: WriteRequest) -> Result<WriteAnswer> {
        let (engine, weight) = (self.engine.clone(), head.weight);
        // The task that brings this pod's own share also keeps its time limit, so no disk may hold that up.
        let submit = if matches!(pieces, Pieces::Own(_)) { Engine::enqueue } else { Engine::commit };
        let pushes = match weight {
            ..=INLINE_WEIGHT => prepare(&engine, &pieces, weight)?,
            _ => self.executor.run(move || prepare(&engine, &pieces, weight)).await?,
        };
        let guard = self.pushes.read().await;
        if head.stamp != self.stamp() {
            return Ok(WriteAnswer::Stale(self.stamp()));
        }
        if let Some(reason) = self.reason_to_refuse_writes().filter(|_| !pushes.is_empty()) {
            return Err(Error::new(ErrorKind::PodFailed, reason));
        }
        let times = Ranges::of_times(pushes.iter().flat_map(Push::times_ms));
        let mut is_saved = self.journal.note(&times, |replica, sibling| {
            let is_sent = sibling.seen.is_some_and(|seen| head.takers.contains(&Taker { replica, run: seen.run }));
            Some(if is_sent { Grade::Unchecked } else { Grade::Missed })
        });
        for note in &head.notes {
            is_saved &= self.journal.note(&note.times, |it, _| note.missed_by.contains(&it).then_some(Grade::Missed));
        }
        if !is_saved {
            self.journal.save().await?;
        }
        let tickets = Vec::from_iter(pushes.into_iter().map(|push| submit(&self.engine, push)));
        let answers = self.executor.wait(tickets).await;
        let has_doubts = answers.iter().flatten().any(may_diverge);
        let outcomes = answers.into_iter().map(|answer| Ok(PieceOutcome::from(&answer?))).collect();
        drop(guard);
        if has_doubts {
            self.journal.note_durably(&times, |_, _| Some(Grade::Unsure)).await?;
        }
        Ok(WriteAnswer::Done { outcomes, times })
    }
}
