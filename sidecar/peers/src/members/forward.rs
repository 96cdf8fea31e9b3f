//! Sends pieces of pushes to one replica, in order. Those that come while a write is under way share the next.

use crate::link::{Health, Link};
use crate::ranges::Ranges;
use crate::wire::messages::{Note, RunId, Stamp, Taker, WriteAnswer, WriteHead};
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tenantstore_engine::Outcome;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

/// A replica that answers heartbeats, and yet takes longer to store a write, is out of service.
const WRITE_TIMEOUT: Duration = Duration::from_secs(6);
/// How often a write is sent again because deletions keep changing the receiver's stamp.
const MAX_RESENDS: usize = 3;
/// What a job adds to a write beside its piece.
const JOB_WEIGHT: usize = 128;

#[derive(Debug, Clone)]
pub(crate) struct Piece {
    pub(crate) bytes: Bytes,
    pub(crate) weight: usize,
    /// The most that a write with this piece may weigh.
    pub(crate) max_write_weight: usize,
}

/// A piece that a replica has durably.
#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) outcome: Outcome,
    pub(crate) run: RunId,
    /// They include the times of the piece.
    pub(crate) times: Arc<Ranges>,
}

enum Job {
    Piece(Piece, Arc<[Taker]>, oneshot::Sender<Result<Stored>>),
    /// For the run that stored the piece.
    Note(Note, RunId, oneshot::Sender<Result<()>>),
}

impl Job {
    fn is_abandoned(&self) -> bool {
        match self {
            Self::Piece(.., reply) => reply.is_closed(),
            Self::Note(.., reply) => reply.is_closed(),
        }
    }

    fn fail(self, error: &Error) {
        match self {
            Self::Piece(.., reply) => drop(reply.send(Err(error.clone()))),
            Self::Note(.., reply) => drop(reply.send(Err(error.clone()))),
        }
    }
}

/// Dropping one of its futures gives up the job, unless that is on its way.
pub(crate) struct Forwarder(mpsc::UnboundedSender<Job>);

impl Forwarder {
    /// Also returns the work of its task. The pushes that wait are charged for their pieces, which bounds the queue.
    pub(super) fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let (sender, mut jobs) = mpsc::unbounded_channel();
        let forwarding = async move {
            let mut waiting = VecDeque::new();
            while let Some(first) = jobs.recv().await {
                waiting.push_back(first);
                while !waiting.is_empty() {
                    waiting.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
                    deliver(&link, cut_write(&mut waiting)).await;
                }
            }
        };
        (Self(sender), forwarding)
    }

    /// Queues a piece at once.
    pub(crate) fn store(&self, piece: Piece, takers: Arc<[Taker]>) -> impl Future<Output = Result<Stored>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.queue(Job::Piece(piece, takers, reply), answer)
    }

    pub(crate) fn note(&self, note: Note, run: RunId) -> impl Future<Output = Result<()>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.queue(Job::Note(note, run, reply), answer)
    }

    fn queue<T>(&self, job: Job, answer: oneshot::Receiver<Result<T>>) -> impl Future<Output = Result<T>> + use<T> {
        // Without its task the job is dropped, and that ends the wait.
        _ = self.0.send(job);
        async { answer.await.unwrap_or_else(|_| Err(Error::unavailable("the store is stopping"))) }
    }
}

/// Takes the jobs for one write from the front: at least one, and only pieces with the same takers.
fn cut_write(waiting: &mut VecDeque<Job>) -> Vec<Job> {
    let (mut weight, mut shared) = (0, None);
    let fits = |job: &&Job| match job {
        Job::Note(..) => true,
        Job::Piece(piece, takers, _) => {
            weight += JOB_WEIGHT + piece.weight;
            let first = shared.replace(takers.clone());
            first.is_none_or(|first| first == *takers && weight <= piece.max_write_weight)
        }
    };
    let count = waiting.iter().take_while(fits).count();
    waiting.drain(..count).collect()
}

fn reason_not_to_write(health: &Health) -> Option<&str> {
    match health {
        Health::Up(Ok(_)) => None,
        Health::Up(Err(reason)) | Health::Down(reason) => Some(reason),
        Health::Unknown => Some("it has not been reached yet"),
    }
}

async fn deliver(link: &Link, mut jobs: Vec<Job>) {
    let mut error = Error::new(ErrorKind::Busy, "deletions keep coming between");
    for _ in 0..=MAX_RESENDS {
        // A push that has had its answer must not reach the replica under a later stamp.
        jobs.retain(|job| !job.is_abandoned());
        let health = link.health.borrow().clone();
        let Health::Up(Ok(stamp)) = health else {
            error = Error::pod_failed(reason_not_to_write(&health).unwrap_or_default());
            break;
        };
        let restarted = jobs.extract_if(.., |job| matches!(job, Job::Note(_, run, _) if *run != stamp.run));
        restarted.for_each(|job| job.fail(&link.blame(Error::pod_failed("it has restarted during the push"))));
        if jobs.is_empty() {
            return;
        }
        let (head, pieces) = contents(&jobs, stamp);
        let answer = tokio::select! {
            biased;
            answer = link.write(head, pieces) => answer,
            error = link.until(reason_not_to_write) => Err(error),
            () = sleep(WRITE_TIMEOUT) => {
                Err(link.fail(Error::pod_failed(format_args!("it has not stored a push within {WRITE_TIMEOUT:?}"))))
            }
        };
        match answer {
            // Once every pod has a list in which it retires, a pod that was empty may be removed at any time.
            Ok(WriteAnswer::Done { .. }) if !link.replica.list().takes_writes(link.slot) => {
                error = Error::pod_failed("it has stopped taking writes during the push");
                break;
            }
            Ok(WriteAnswer::Done { outcomes, times }) => {
                return reply(link, jobs, outcomes.into_iter().map(|it| it.map(Outcome::from)), stamp.run, times);
            }
            Ok(WriteAnswer::Stale(stamp)) => link.set_stamp(stamp),
            Err(failure) => {
                error = failure;
                break;
            }
        }
    }
    let error = link.blame(error);
    jobs.into_iter().for_each(|job| job.fail(&error));
}

fn contents(jobs: &[Job], stamp: Stamp) -> (WriteHead, Vec<Bytes>) {
    let (mut head, mut pieces) = (WriteHead { stamp, takers: Vec::new(), weight: 0, notes: Vec::new() }, Vec::new());
    for job in jobs {
        match job {
            Job::Piece(piece, takers, _) => {
                head.weight += JOB_WEIGHT + piece.weight;
                takers[..].clone_into(&mut head.takers);
                pieces.push(piece.bytes.clone());
            }
            Job::Note(note, ..) => match head.notes.iter_mut().find(|other| other.missed_by == note.missed_by) {
                Some(other) => other.times.extend(note.times.iter()),
                None => head.notes.push(note.clone()),
            },
        }
    }
    (head, pieces)
}

fn reply(link: &Link, jobs: Vec<Job>, mut outcomes: impl Iterator<Item = Result<Outcome>>, run: RunId, times: Ranges) {
    let times = Arc::new(times);
    for job in jobs {
        match job {
            Job::Piece(.., reply) => {
                let outcome = outcomes.next().unwrap_or_else(|| Err(Error::malformed("a piece has no outcome")));
                let stored = outcome.map(|outcome| Stored { outcome, run, times: times.clone() });
                _ = reply.send(stored.map_err(|error| link.blame(error)));
            }
            Job::Note(.., reply) => _ = reply.send(Ok(())),
        }
    }
}
