//! One client's connection, from the TLS handshake to its close.
//!
//! Between requests it holds no buffer. A plain push is answered [directly](DirectPush), and any other request gets a
//! [`Session`].

use super::listen::Port;
use super::pace::{CHECK_PERIOD, MAX_LAG_IN_CROWD};
use super::session::{End, Session};
use super::wire::{self, Stream, Wire};
use crate::admission::{Alarm, Budget, Charge, Limit, Rank};
use crate::http::{self, Api, DirectPush, Rebuff};
use crate::logging::Throttle;
use crate::store::Transport;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Poll, ready};
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// How long what a client still sends is read and dropped after the last answer.
const LINGER_TIME: Duration = Duration::from_secs(2);

/// What TLS encrypts ahead of the socket: one record.
const TLS_BUFFER_BYTES: usize = 16 << 10;

static FAILED_HANDSHAKES: LazyLock<Throttle> = LazyLock::new(Throttle::default);

/// Knows the connections that were open when the store began to stop. Each holds a receiver.
#[derive(Default)]
pub(super) struct Drain(watch::Sender<()>);

impl Drain {
    /// Closes idle connections, and waits until the others have sent their answers. The store must be stopping.
    pub(super) async fn finish(&self) {
        self.0.send_replace(());
        self.0.closed().await;
    }
}

pub(super) struct Client {
    pub(super) peer: SocketAddr,
    pub(super) port: Port,
    pub(super) api: Arc<Api>,
    /// `None` for one that found the port full. It gets one answer, which is a refusal unless it is a health check.
    pub(super) place: Option<Charge>,
}

#[derive(PartialEq)]
enum Close {
    Orderly,
    /// Under HTTP/1.0 an orderly close would pass for the end of an answer that broke off. A reset also frees at once
    /// what the kernel holds for a client that has stopped reading.
    Reset,
}

impl Client {
    pub(super) fn spawn(self, mut stream: TcpStream, drain: &Drain) -> Option<AbortHandle> {
        let _ = stream.set_nodelay(true);
        // The kernel would take megabytes for a client that reads nothing, and charge them to the store's cgroup.
        #[cfg(target_os = "linux")]
        {
            let unsent_bytes = self.api.store().admission.read_sizes().batch;
            let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(unsent_bytes as u32);
        }
        // Subscribing before the check means that a stop is seen one way or the other.
        let drain = Some(drain.0.subscribe()).filter(|_| !self.api.store().is_stopping());
        let transport = if self.port == Port::Data { self.api.store().transport() } else { Transport::Plain };
        // Separate tasks, so that a plain connection does not carry room for the state of TLS.
        let task = match transport {
            Transport::Plain => tokio::spawn(async move {
                let how = self.converse(&mut stream, drain).await;
                close(&mut stream, how).await;
            }),
            Transport::Tls(settings) => tokio::spawn(async move {
                let how = match Box::pin(self.shake_hands(&mut stream, settings)).await {
                    Some(secured) => self.converse(secured, drain).await,
                    None => {
                        drop(drain);
                        Close::Orderly
                    }
                };
                close(&mut stream, how).await;
            }),
            Transport::Closed => return None,
        };
        Some(task.abort_handle())
    }

    /// Where its buffers are charged until it is known what for.
    fn buffers(&self) -> &Arc<Budget> {
        let admission = &self.api.store().admission;
        if self.port == Port::Data && self.place.is_some() { &admission.push_sessions } else { &admission.reserve }
    }

    async fn shake_hands<'s>(
        &self,
        stream: &'s mut TcpStream,
        settings: Arc<rustls::ServerConfig>,
    ) -> Option<Box<TlsStream<&'s mut TcpStream>>> {
        let (admission, patience) = (&self.api.store().admission, self.api.timeouts().handshake);
        // A connection that sends nothing is a port check, and needs no room.
        timeout(patience, stream.readable()).await.ok()?.ok()?;
        let mut room = Charge::on(self.buffers().clone());
        if room.resize_soon(admission.session_bytes, Rank::Ordinary).await.is_err() {
            admission.refusals.count(Limit::Connections);
            return None;
        }
        let accept =
            TlsAcceptor::from(settings).accept_with(stream, |tls| tls.set_buffer_limit(Some(TLS_BUFFER_BYTES)));
        let (mut accept, started) = (pin!(accept), Instant::now());
        let error = loop {
            match timeout(CHECK_PERIOD, &mut accept).await {
                Ok(Ok(secured)) => return Some(Box::new(secured)),
                Ok(Err(error)) => break error,
                Err(_) if started.elapsed() < if self.buffers().is_awaited() { MAX_LAG_IN_CROWD } else { patience } => {
                }
                Err(elapsed) => {
                    admission.refusals.count(Limit::SlowClient);
                    break elapsed.into();
                }
            }
        };
        if error.kind() != io::ErrorKind::UnexpectedEof
            && let Some(suppressed) = FAILED_HANDSHAKES.admit()
        {
            tracing::warn!(peer = %self.peer, %error, suppressed, "TLS handshake failed");
        }
        None
    }

    /// Without `drain` it came while the store was stopping. It then gets one answer, and is not waited for.
    async fn converse(&self, stream: impl Stream, mut drain: Option<watch::Receiver<()>>) -> Close {
        let (api, is_drained) = (&*self.api, drain.is_some());
        let mut stop = pin!(async {
            if let Some(drain) = &mut drain {
                let _ = unconstrained(drain.changed()).await;
            }
        });
        // Polling `stop` takes a lock that all connections share. A task's waker does not change, so it is enough to
        // leave it there once, and from then on to look at the flag.
        poll_fn(|context| Poll::Ready(stop.as_mut().poll(context).is_ready())).await;

        let (mut wire, mut alarm) = (Wire::new(stream, self.buffers().clone()), Alarm::default());
        let takes_pushes = self.port == Port::Data && self.place.is_some() && is_drained;
        let idle_time = if self.place.is_some() { api.timeouts().idle } else { LINGER_TIME };
        loop {
            let idle_until = Instant::now() + idle_time;
            let request = poll_fn(|context| {
                let taken =
                    wire.poll_take(context, |bytes| takes_pushes.then(|| DirectPush::begin(api, bytes)).flatten());
                match taken {
                    Poll::Ready(taken) => Poll::Ready(taken.ok()),
                    Poll::Pending if is_drained && api.store().is_stopping() => Poll::Ready(None),
                    Poll::Pending => alarm.poll(context, idle_until).map(|()| None),
                }
            });
            let end = match request.await {
                Some(Some(push)) => self.answer_directly(push, &mut wire, &mut alarm).await,
                Some(None) => Box::pin(self.answer_in_session(&mut wire, &mut alarm)).await,
                None => End::Closed,
            };
            match end {
                End::Quiet if !api.store().is_stopping() => continue,
                End::Quiet | End::Closed => {}
                End::Broken => return Close::Reset,
                End::Rebuffed(rebuff) => {
                    send(&mut wire, &api.rebuff(rebuff), &mut alarm, LINGER_TIME).await;
                }
            }
            // TLS says so itself when it closes.
            let _ = Box::pin(timeout(LINGER_TIME, wire.stream.shutdown())).await;
            return Close::Orderly;
        }
    }

    async fn answer_directly(&self, mut push: DirectPush<'_>, wire: &mut Wire<impl Stream>, alarm: &mut Alarm) -> End {
        let answer = poll_fn(|context| match push.poll(context, alarm, self.peer) {
            Poll::Ready(answer) => Poll::Ready(Some(answer)),
            Poll::Pending => wire.poll_gone(context).map(|()| None),
        });
        let Some(answer) = answer.await else { return End::Closed };
        drop(push);
        if send(wire, &answer, alarm, self.api.timeouts().answer_stall).await { End::Quiet } else { End::Broken }
    }

    async fn answer_in_session(&self, wire: &mut Wire<impl Stream>, alarm: &mut Alarm) -> End {
        // Some clients end a body with a line break that they do not count.
        if wire.unread().iter().all(|byte| b"\r\n".contains(byte)) {
            wire.consume(wire.unread().len());
            return End::Quiet;
        }
        let (api, admission) = (&*self.api, &self.api.store().admission);
        let (purpose, bytes) = (http::Purpose::of(wire.unread()), admission.session_bytes);
        let mut room = Charge::on(Arc::clone(match purpose {
            _ if self.port == Port::Operations => &admission.reserve,
            http::Purpose::Push(_) => &admission.push_sessions,
            http::Purpose::Operations | http::Purpose::Other => &admission.read_sessions,
        }));
        let mut keeps_alive = self.place.is_some();
        let admitted = match purpose {
            _ if self.port == Port::Operations => room.resize_soon(bytes, Rank::Ordinary).await,
            http::Purpose::Operations if keeps_alive && room.resize(bytes, Rank::Bulky).is_ok() => Ok(()),
            http::Purpose::Operations => {
                // No other request may follow it into the reserve.
                (room, keeps_alive) = (Charge::on(admission.reserve.clone()), false);
                room.resize_soon(bytes, Rank::Ordinary).await
            }
            _ if self.place.is_none() => return End::Rebuffed(Rebuff::NoPlace),
            http::Purpose::Push(rank) => room.resize_soon(bytes, rank).await,
            http::Purpose::Other => room.resize_soon(bytes, Rank::Ordinary).await,
        };
        match admitted {
            Ok(()) => Session { api, port: self.port, peer: self.peer, keeps_alive, room }.run(wire, alarm).await,
            Err(_) => End::Rebuffed(Rebuff::NoBuffers),
        }
    }
}

/// Whether the client took all of `bytes` in time.
async fn send(wire: &mut Wire<impl Stream>, mut bytes: &[u8], alarm: &mut Alarm, patience: Duration) -> bool {
    let mut since = None;
    poll_fn(|context| {
        if let Poll::Ready(outcome) = wire.poll_send(context, &mut bytes) {
            return Poll::Ready(outcome.is_ok());
        }
        let patience = if wire.holds_awaited_room() { MAX_LAG_IN_CROWD } else { patience };
        while since.get_or_insert_with(Instant::now).elapsed() < patience {
            ready!(alarm.poll(context, Instant::now() + CHECK_PERIOD));
        }
        Poll::Ready(false)
    })
    .await
}

async fn close(stream: &mut TcpStream, how: Close) {
    if how == Close::Reset {
        let _ = rustix::net::sockopt::set_socket_linger(&*stream, Some(Duration::ZERO));
    } else {
        // Closing with unread data resets the connection too, and a client that is still sending a refused request
        // would lose the answer.
        let _ = stream.shutdown().await;
        let _ = timeout(LINGER_TIME, poll_fn(|context| wire::poll_discard(stream, context))).await;
    }
}
