//! One client's connection, from the TLS handshake to its close.
//!
//! Between requests it holds no buffer. A plain push is answered [directly](DirectPush), and any other request gets a
//! [`Session`].

use super::lane::{self, Lanes, Place, Placement};
use super::pace::{CHECK_PERIOD, MAX_CONTENDED_LAG};
use super::session::{Session, SessionEnd};
use super::wire::{self, Socket, Wire};
use crate::admission::{Admission, Budget, Charge, Rank, RequestLimit, Timer};
use crate::http::{self, Api, DirectPush, Rejection, RequestKind};
use crate::logging::Throttle;
use crate::port::Port;
use crate::store::Transport;
use std::future::{pending, poll_fn};
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Poll, ready};
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::coop::unconstrained;
use tokio::task::{AbortHandle, yield_now};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// How long what a client still sends is read and dropped after the last answer.
const LINGER_TIME: Duration = Duration::from_secs(2);

/// A connection moves to a lane after so many small pushes in a row, because the move costs about as much as one.
const PUSHES_BEFORE_LANE: u8 = 4;

/// What TLS encrypts ahead of the socket: one record.
pub(super) const TLS_BUFFER_BYTES: usize = 16 << 10;

static FAILED_HANDSHAKES: LazyLock<Throttle> = LazyLock::new(Throttle::default);

/// Lets a stopping store wait for its connections. Each connection holds a receiver of this channel.
#[derive(Default)]
pub(super) struct Drain(watch::Sender<()>);

impl Drain {
    /// Closes idle connections, and waits until the others have sent their answers. The store must be stopping.
    pub(super) async fn finish(&self) {
        self.0.send_replace(());
        self.0.closed().await;
    }

    /// A receiver that sees a change when the store stops, and that is waited for until it is dropped.
    pub(super) fn subscribe(&self) -> watch::Receiver<()> {
        self.0.subscribe()
    }
}

/// Has a socket send at once, and hold little that is unsent. The kernel would take megabytes for a client that reads
/// nothing, and charge them to the store's cgroup.
pub(super) fn limit_unsent(stream: &TcpStream, admission: &Admission) {
    let _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(stream).set_tcp_notsent_lowat(admission.read_sizes().batch as u32);
    #[cfg(not(target_os = "linux"))]
    let _ = admission;
}

/// A client that only closes the connection is a port check.
pub(super) fn log_failed_handshake(peer: SocketAddr, error: &io::Error) {
    if error.kind() != io::ErrorKind::UnexpectedEof
        && let Some(suppressed) = FAILED_HANDSHAKES.admit()
    {
        tracing::warn!(%peer, %error, suppressed, "TLS handshake failed");
    }
}

pub(super) struct ClientConnection {
    pub(super) peer: SocketAddr,
    pub(super) local: SocketAddr,
    pub(super) port: Port,
    pub(super) api: Arc<Api>,
    /// The connection's slot among those that the port allows. `None` if the port was full. The connection then gets
    /// one answer, which is a rejection unless it asks for a health check.
    pub(super) slot: Option<Charge>,
}

/// A stream that is, or runs over, a TCP socket.
trait OverTcp: Socket {
    fn tcp(&mut self) -> &mut TcpStream;
}

impl OverTcp for &mut TcpStream {
    fn tcp(&mut self) -> &mut TcpStream {
        self
    }
}

impl OverTcp for Box<TlsStream<&mut TcpStream>> {
    fn tcp(&mut self) -> &mut TcpStream {
        self.get_mut().0
    }
}

#[derive(PartialEq)]
enum Close {
    Orderly,
    /// Under HTTP/1.0 an orderly close would pass for the end of an answer that broke off. A reset also frees at once
    /// what the kernel holds for a client that has stopped reading.
    Reset,
}

impl ClientConnection {
    pub(super) fn spawn(self, mut stream: TcpStream, drain: &Drain, lanes: &Arc<Lanes>) -> Option<AbortHandle> {
        limit_unsent(&stream, &self.api.store().admission);
        // Subscribing before the check means that a stop is seen one way or the other.
        let drain = Some(drain.subscribe()).filter(|_| !self.api.store().is_stopping());
        let transport = if self.port == Port::Operations { Transport::Plain } else { self.api.store().transport() };
        // Separate futures, so that a plain connection does not carry the memory for the state of TLS.
        Some(match transport {
            Transport::Plain => lanes.spawn(|placement| async move {
                let how = self.converse(&mut stream, drain, &placement).await;
                close(&mut stream, how, &placement).await;
            }),
            Transport::Tls(settings) => lanes.spawn(|placement| async move {
                let how = match Box::pin(self.shake_hands(&mut stream, settings)).await {
                    Some(secured) => self.converse(secured, drain, &placement).await,
                    None => {
                        drop(drain);
                        Close::Orderly
                    }
                };
                close(&mut stream, how, &placement).await;
            }),
            Transport::Closed => return None,
        })
    }

    /// The budget for the buffers of a connection whose request is not known yet.
    fn buffers(&self) -> &Arc<Budget> {
        let admission = &self.api.store().admission;
        match self.port {
            Port::Data | Port::Store if self.slot.is_some() => &admission.push_sessions,
            Port::Query if self.slot.is_some() => &admission.peer_sessions,
            _ => &admission.reserve,
        }
    }

    async fn shake_hands<'s>(
        &self,
        stream: &'s mut TcpStream,
        settings: Arc<rustls::ServerConfig>,
    ) -> Option<Box<TlsStream<&'s mut TcpStream>>> {
        let (admission, max_wait) = (&self.api.store().admission, self.api.timeouts().handshake);
        // A connection that sends nothing is a port check, and needs no buffers.
        timeout(max_wait, stream.readable()).await.ok()?.ok()?;
        let mut charge = Charge::on(self.buffers().clone());
        // This may be another pod, which would take this one out of service if users' requests kept it waiting.
        if charge.resize(admission.session_bytes, Rank::Ordinary).is_err()
            && self.port != Port::Store
            && admission.has_peers()
        {
            let mut spare = Charge::on(admission.reserve.clone());
            if spare.resize(admission.session_bytes, Rank::Bulky).is_ok() {
                charge = spare;
            }
        }
        if charge.resize_soon(admission.session_bytes, Rank::Ordinary).await.is_err() {
            admission.refusals.count(RequestLimit::Connections);
            return None;
        }
        let accept =
            TlsAcceptor::from(settings).accept_with(stream, |tls| tls.set_buffer_limit(Some(TLS_BUFFER_BYTES)));
        let (mut accept, started) = (pin!(accept), Instant::now());
        let error = loop {
            match timeout(CHECK_PERIOD, &mut accept).await {
                Ok(Ok(secured)) => return Some(Box::new(secured)),
                Ok(Err(error)) => break error,
                Err(_)
                    if started.elapsed()
                        < if charge.budget().is_contended() { MAX_CONTENDED_LAG } else { max_wait } => {}
                Err(elapsed) => {
                    admission.refusals.count(RequestLimit::SlowClient);
                    break elapsed.into();
                }
            }
        };
        log_failed_handshake(self.peer, &error);
        None
    }

    /// Answers requests until the connection ends. `drain` is `None` if it came while the store was stopping. It then
    /// gets one answer, and is not waited for.
    async fn converse(
        &self,
        stream: impl OverTcp,
        mut drain: Option<watch::Receiver<()>>,
        placement: &Placement,
    ) -> Close {
        let (api, is_drained) = (&*self.api, drain.is_some());
        let mut stop = pin!(async {
            if let Some(drain) = &mut drain {
                let _ = unconstrained(drain.changed()).await;
            }
            pending::<()>().await;
        });
        let (mut wire, mut timer) = (Wire::new(stream, self.buffers().clone()), Timer::default());
        let takes_pushes = self.port.takes_writes() && self.slot.is_some() && is_drained;
        let idle_time = if self.slot.is_some() { api.timeouts().idle } else { LINGER_TIME };
        let (mut small_pushes, mut lane, mut has_left_waker) = (0_u8, Place::LaneApart, false);
        loop {
            let is_in_lane = small_pushes >= PUSHES_BEFORE_LANE;
            let place = if is_in_lane { lane } else { Place::OwnTask };
            if place != placement.place() {
                placement.move_to(place).await;
                _ = lane::watch_here(wire.stream.tcp());
                (timer, has_left_waker) = (Timer::default(), false);
            }
            // Polling `stop` takes a lock that all connections share. The waker changes only with the place, so it is enough
            // to leave it there once, and from then on to look at the flag.
            if !std::mem::replace(&mut has_left_waker, true) {
                poll_fn(|context| Poll::Ready(stop.as_mut().poll(context).is_ready())).await;
            }
            let (idle_until, earlier) = (Instant::now() + idle_time, std::mem::take(&mut small_pushes));
            let request = poll_fn(|context| {
                let taken = wire.poll_take(context, |bytes| {
                    takes_pushes.then(|| DirectPush::begin(api, self.port, bytes, is_in_lane)).flatten()
                });
                match taken {
                    Poll::Ready(taken) => Poll::Ready(taken.ok()),
                    Poll::Pending if is_drained && api.store().is_stopping() => Poll::Ready(None),
                    Poll::Pending => timer.poll(context, idle_until).map(|()| None),
                }
            });
            let end = match request.await {
                Some(Some(push)) => {
                    small_pushes = if push.suits_lane { earlier.saturating_add(1) } else { 0 };
                    lane = if push.is_routed() { Place::LaneOnWorkers } else { Place::LaneApart };
                    self.answer_directly(push, is_in_lane, &mut wire, &mut timer).await
                }
                Some(None) if is_in_lane => continue,
                Some(None) => Box::pin(self.answer_in_session(&mut wire, &mut timer)).await,
                None => SessionEnd::Closed,
            };
            match end {
                SessionEnd::Quiet if !api.store().is_stopping() => continue,
                SessionEnd::Quiet | SessionEnd::Closed => {}
                SessionEnd::Broken => return Close::Reset,
                SessionEnd::Rejected(rejection) => {
                    send(&mut wire, &api.reject(rejection), &mut timer, LINGER_TIME).await;
                }
            }
            // Under TLS, this sends `close_notify`.
            let _ = Box::pin(timeout(LINGER_TIME, wire.stream.shutdown())).await;
            return Close::Orderly;
        }
    }

    async fn answer_directly(
        &self,
        mut push: DirectPush<'_>,
        is_in_lane: bool,
        wire: &mut Wire<impl Socket>,
        timer: &mut Timer,
    ) -> SessionEnd {
        let mut has_waited = false;
        let answer = poll_fn(|context| match push.poll(context, timer, self.peer) {
            Poll::Ready(answer) => Poll::Ready(Some(answer)),
            Poll::Pending => {
                has_waited = true;
                wire.poll_gone(context).map(|()| None)
            }
        });
        let Some(answer) = answer.await else { return SessionEnd::Closed };
        drop(push);
        // A client could otherwise keep its lane to itself, with pushes that are answered at once.
        if is_in_lane && !has_waited {
            yield_now().await;
        }
        if send(wire, &answer, timer, self.api.timeouts().answer_stall).await {
            SessionEnd::Quiet
        } else {
            SessionEnd::Broken
        }
    }

    async fn answer_in_session(&self, wire: &mut Wire<impl Socket>, timer: &mut Timer) -> SessionEnd {
        // Some clients end a body with a line break that they do not count.
        if wire.unread().iter().all(|byte| b"\r\n".contains(byte)) {
            wire.consume(wire.unread().len());
            return SessionEnd::Quiet;
        }
        let (api, admission) = (&*self.api, &self.api.store().admission);
        let (kind, bytes) = (RequestKind::of_unparsed(wire.unread()), admission.session_bytes);
        let mut charge = Charge::on(Arc::clone(match kind {
            _ if self.port == Port::Operations => &admission.reserve,
            RequestKind::Push | RequestKind::PeerWrite if self.port.takes_writes() => &admission.push_sessions,
            RequestKind::PeerRead => &admission.peer_sessions,
            RequestKind::Other if http::asks_for_part(wire.unread()) => &admission.peer_sessions,
            _ => &admission.read_sessions,
        }));
        let mut keeps_alive = self.slot.is_some();
        let admitted = match kind {
            _ if self.port == Port::Operations => charge.resize_soon(bytes, Rank::Ordinary).await,
            RequestKind::Operations if keeps_alive && charge.resize(bytes, Rank::Bulky).is_ok() => Ok(()),
            RequestKind::Operations => {
                // No other request may follow it into the reserve.
                (charge, keeps_alive) = (Charge::on(admission.reserve.clone()), false);
                charge.resize_soon(bytes, Rank::Ordinary).await
            }
            _ if self.slot.is_none() => return SessionEnd::Rejected(Rejection::NoSlot),
            RequestKind::Push => charge.resize_soon(bytes, http::push_rank(wire.unread())).await,
            RequestKind::PeerWrite if charge.resize(bytes, Rank::Ordinary).is_ok() => Ok(()),
            RequestKind::PeerWrite => {
                // The pushes that hold the buffers may be waiting for the very pod that sends this.
                charge = Charge::on(admission.peer_sessions.clone());
                charge.resize_soon(bytes, Rank::Ordinary).await
            }
            _ => charge.resize_soon(bytes, Rank::Ordinary).await,
        };
        match admitted {
            Ok(()) => {
                Session {
                    api,
                    port: self.port,
                    peer: self.peer,
                    local: self.local,
                    first_request: kind,
                    keeps_alive,
                    charge,
                }
                .run(wire, timer)
                .await
            }
            Err(_) => SessionEnd::Rejected(Rejection::NoBuffers),
        }
    }
}

/// Whether the client took all of `bytes` in time.
async fn send(wire: &mut Wire<impl Socket>, mut bytes: &[u8], timer: &mut Timer, max_wait: Duration) -> bool {
    let mut since = None;
    poll_fn(|context| {
        if let Poll::Ready(outcome) = wire.poll_send(context, &mut bytes) {
            return Poll::Ready(outcome.is_ok());
        }
        let max_wait = if wire.holds_contended_memory() { MAX_CONTENDED_LAG } else { max_wait };
        while since.get_or_insert_with(Instant::now).elapsed() < max_wait {
            ready!(timer.poll(context, Instant::now() + CHECK_PERIOD));
        }
        Poll::Ready(false)
    })
    .await
}

async fn close(stream: &mut TcpStream, how: Close, placement: &Placement) {
    placement.move_to(Place::OwnTask).await;
    if how == Close::Reset {
        let _ = rustix::net::sockopt::set_socket_linger(&*stream, Some(Duration::ZERO));
    } else {
        // Closing with unread data resets the connection too, and a client that is still sending a refused request
        // would lose the answer.
        let _ = stream.shutdown().await;
        let _ = timeout(LINGER_TIME, poll_fn(|context| wire::poll_discard(stream, context))).await;
    }
}
