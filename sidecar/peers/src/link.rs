//! The way to one pod, which may be this one, and whether it is in service.

use crate::replica::Replica;
use crate::wire::messages::{Control, Hello, Report, RunId, Stamp, WriteAnswer, WriteHead};
use crate::{AnswerBytes, Channel, Error, ErrorKind, Pod, Result, Slot, Transport, WriteRequest, wire};
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tenantstore_engine::Matcher;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);
const SHORTEST_PERIOD: Duration = Duration::from_millis(20);
/// A pod that takes longer to say how it stands is out of service.
const HELLO_TIMEOUT: Duration = Duration::from_secs(3);
/// A heartbeat that comes this late shows that this process was frozen.
const FROZEN_AFTER: Duration = Duration::from_secs(2);
/// Far above any answer but that to a read.
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Health {
    /// The first heartbeat is under way.
    Unknown,
    /// It is read, and if the result is a stamp, written to.
    Up(Result<Stamp, String>),
    Down(String),
}

pub(crate) struct Link {
    pub(crate) slot: Slot,
    pub(crate) url: String,
    pub(crate) replica: Arc<Replica>,
    transport: Arc<dyn Transport>,
    pub(crate) health: watch::Sender<Health>,
    run: AtomicU64,
    /// Brings the next heartbeat forward.
    pub(crate) wake: Notify,
}

impl Link {
    pub(crate) fn new(pod: &Pod, replica: Arc<Replica>, transport: Arc<dyn Transport>) -> Self {
        let (health, wake) = (watch::Sender::new(Health::Unknown), Notify::new());
        Self { slot: pod.slot, url: pod.url.clone(), replica, transport, health, run: AtomicU64::new(0), wake }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.slot == self.replica.slot
    }

    /// Says which pod an error has come from.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match error.pod {
            Some(_) => error,
            None => Error { message: format!("{}: {error}", self.url), pod: Some(self.slot), ..error },
        }
    }

    fn set_health(&self, health: Health) {
        self.health.send_if_modified(|known| {
            match (&*known, &health) {
                (Health::Down(_), Health::Down(_)) => {}
                (_, Health::Down(reason)) => tracing::warn!(pod = self.url, reason, "a pod is out of service"),
                (Health::Down(_), _) => tracing::info!(pod = self.url, "a pod is in service again"),
                _ => {}
            }
            std::mem::replace(known, health.clone()) != health
        });
    }

    /// Whether the pod is in service, and has last answered a heartbeat in this run of its process.
    pub(crate) fn knows(&self, run: RunId) -> bool {
        matches!(*self.health.borrow(), Health::Up(_)) && self.run.load(Relaxed) == run
    }

    pub(crate) fn set_stamp(&self, stamp: Stamp) {
        self.set_health(Health::Up(Ok(stamp)));
    }

    /// Takes the pod out of service until its next heartbeat, unless it has only been busy.
    pub(crate) fn fail(&self, error: impl Into<Error>) -> Error {
        let error = error.into();
        if error.kind == ErrorKind::PodFailed {
            self.set_health(Health::Down(error.message.clone()));
        }
        self.blame(error)
    }

    /// Waits until `reason` finds one in the pod's health.
    pub(crate) fn until(&self, reason: fn(&Health) -> Option<&str>) -> impl Future<Output = Error> + Send + use<> {
        let mut health = self.health.subscribe();
        async move {
            let found = health.wait_for(|health| reason(health).is_some()).await;
            Error::pod_failed(found.as_deref().ok().and_then(reason).unwrap_or("it has left the list"))
        }
    }

    fn until_down(&self) -> impl Future<Output = Error> + Send + use<> {
        self.until(|health| if let Health::Down(reason) = health { Some(reason) } else { None })
    }

    /// Gives up `call` as soon as the pod is out of service, so a call needs no time limit of its own.
    pub(crate) async fn while_up<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.until_down() => Err(self.blame(error)),
            result = call => result,
        }
    }

    /// The answer's stream ends early if the pod is out of service and silent. One that is stopping still ends its answers.
    pub(crate) async fn read(self: &Arc<Self>, request: Bytes) -> Result<AnswerBytes> {
        let answer = self.while_up(self.send(Channel::Read, request)).await?;
        let next_piece = |(mut answer, link): (AnswerBytes, Arc<Self>)| async move {
            let silence = async {
                link.until_down().await;
                sleep(HEARTBEAT_PERIOD).await;
            };
            let piece = tokio::select! {
                biased;
                piece = answer.next() => piece,
                () = silence => None,
            };
            Some((piece?, (answer, link)))
        };
        Ok(stream::unfold((answer, self.clone()), next_piece).fuse().boxed())
    }

    async fn send(&self, channel: Channel, request: Bytes) -> Result<AnswerBytes> {
        self.transport.send(&self.url, channel, request).await.map_err(|error| self.fail(error))
    }

    async fn call<T: DeserializeOwned>(&self, channel: Channel, request: Bytes) -> Result<T> {
        let (mut pieces, mut answer) = (self.send(channel, request).await?, Vec::new());
        while let Some(piece) = pieces.next().await {
            answer.extend_from_slice(&piece.map_err(|error| self.fail(error))?);
            if answer.len() > MAX_ANSWER_BYTES {
                return Err(self.fail(Error::malformed("an answer is too long")));
            }
        }
        wire::decode::<Result<T>>(&answer).map_err(|error| self.fail(error))?.map_err(|error| self.blame(error))
    }

    pub(crate) async fn write(&self, head: WriteHead, pieces: Vec<Bytes>) -> Result<WriteAnswer> {
        match self.is_local() {
            true => self.replica.write(WriteRequest::own(head, pieces)).await.map_err(|error| self.blame(error)),
            false => self.call(Channel::Write, WriteRequest::encode(&head, pieces)).await,
        }
    }

    pub(crate) async fn control<T: DeserializeOwned>(&self, request: &Control) -> Result<T> {
        let request = wire::encode(request);
        if !self.is_local() {
            return self.while_up(self.call(Channel::Control, request.into())).await;
        }
        let compile = |kind, name: &str, value: &str| Matcher::new(kind, name, value).map_err(Error::malformed);
        let answer = self.replica.control(&request, &compile);
        wire::decode::<Result<T>>(&answer.await)?.map_err(|error| self.blame(error))
    }

    /// Asks the pod how it stands, whether or not it is in service.
    pub(crate) async fn hello(&self, labels: &[String]) -> Result<Report> {
        let Replica { slot: from, run, .. } = *self.replica;
        let hello = Hello { from, run, list_digest: self.replica.list().digest, labels: labels.to_vec() };
        if self.is_local() {
            return self.replica.hello(hello).await.map_err(|error| self.blame(error));
        }
        match timeout(HELLO_TIMEOUT, self.call::<Report>(Channel::Hello, wire::encode(&hello).into())).await {
            Ok(Ok(Report { slot: Slot { shard, replica }, .. })) if (Slot { shard, replica }) != self.slot => {
                Err(self.fail(Error::pod_failed(format_args!("it says that it is replica {replica} of shard {shard}"))))
            }
            Ok(report) => report,
            Err(_) => Err(self.fail(Error::pod_failed(format_args!("it has not answered for {HELLO_TIMEOUT:?}")))),
        }
    }

    pub(crate) async fn keep_watch(&self) {
        loop {
            match self.hello(&[]).await {
                Ok(report) => {
                    if let Err(error) = self.replica.observe(&report).await {
                        tracing::warn!(pod = self.url, %error, "cannot record that a sibling has lost its volume");
                    }
                    self.run.store(report.stamp.run, Relaxed);
                    self.set_health(Health::Up(report.refuses_writes.map_or(Ok(report.stamp), Err)));
                }
                Err(_) if matches!(*self.health.borrow(), Health::Down(_)) => {}
                Err(error) => self.set_health(Health::Down(error.message)),
            }
            let began = Instant::now();
            // Two pods that cannot take each other into service would otherwise keep waking each other.
            sleep(SHORTEST_PERIOD).await;
            _ = timeout(HEARTBEAT_PERIOD, self.wake.notified()).await;
            if began.elapsed() > HEARTBEAT_PERIOD + FROZEN_AFTER && self.slot.shard == self.replica.slot.shard {
                self.replica.note_absence(|replica| replica == self.slot.replica);
            }
        }
    }
}
