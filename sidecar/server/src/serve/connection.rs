//! One client's connection, from the TLS handshake to its close.

use super::listen::Port;
use crate::http::Api;
use crate::logging::Throttle;
use crate::store::Transport;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// How long what a client still sends is read and dropped after the last answer.
const LINGER_TIME: Duration = Duration::from_secs(2);

/// Bounds a request's head, and what a connection buffers in each direction. Buffers start at 8 KiB.
const MAX_BUFFER_BYTES: usize = 128 << 10;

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

struct Client {
    peer: SocketAddr,
    port: Port,
    api: Arc<Api>,
    /// `None` for one that came while the store was stopping. It gets one answer, and is not waited for.
    drain: Option<watch::Receiver<()>>,
}

pub(super) fn spawn(mut stream: TcpStream, peer: SocketAddr, port: Port, api: Arc<Api>, drain: &Drain) {
    let _ = stream.set_nodelay(true);
    // Subscribing before the check means that a stop is seen one way or the other.
    let drain = Some(drain.0.subscribe()).filter(|_| !api.store().is_stopping());
    let transport = if port == Port::Data { api.store().transport() } else { Transport::Plain };
    let client = Client { peer, port, api, drain };
    // Separate tasks, so that a plain connection does not carry room for the state of TLS.
    match transport {
        Transport::Plain => drop(tokio::spawn(async move {
            let outcome = client.converse(&mut stream).await;
            close(stream, outcome).await;
        })),
        Transport::Tls(settings) => drop(tokio::spawn(async move {
            let handshake = timeout(HANDSHAKE_TIME, TlsAcceptor::from(settings).accept(&mut stream)).await;
            let outcome = match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(secured) => client.converse(secured).await,
                Err(error) => {
                    drop(client);
                    // A connection that sends nothing is a port check.
                    if error.kind() != std::io::ErrorKind::UnexpectedEof
                        && let Some(suppressed) = FAILED_HANDSHAKES.admit()
                    {
                        tracing::warn!(%peer, %error, suppressed, "TLS handshake failed");
                    }
                    Ok(())
                }
            };
            close(stream, outcome).await;
        })),
        Transport::Closed => {}
    }
}

impl Client {
    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<()> {
        let Self { peer, port, api, mut drain } = self;
        let api = &*api;
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(match port {
                Port::Data => api.answer(request, peer).await,
                Port::Operations => api.answer_operations(request).await,
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .max_buf_size(MAX_BUFFER_BYTES)
                .keep_alive(drain.is_some())
                .serve_connection(TokioIo::new(stream), service)
        );
        let Some(drain) = &mut drain else { return connection.await };

        let mut stop = pin!(drain.changed());
        let (mut watching, mut closing) = (false, false);
        poll_fn(|context| {
            // Polling `stop` takes a lock that all connections share. A task's waker does not change, so it is
            // enough to leave it there once, and from then on to look at the flag.
            if !watching {
                watching = true;
                let _ = stop.as_mut().poll(context);
            }
            if !closing && api.store().is_stopping() {
                closing = true;
                connection.as_mut().graceful_shutdown();
            }
            connection.as_mut().poll(context)
        })
        .await
    }
}

async fn close(mut stream: TcpStream, outcome: hyper::Result<()>) {
    if outcome.is_err_and(|error| error.is_user()) {
        // An answer broke off. Under HTTP/1.0 an orderly close would pass for its end, so reset the connection.
        let _ = rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO));
    } else {
        // Closing with unread data resets the connection too, and a client that is still sending a refused request
        // would lose the answer.
        let _ = tokio::io::AsyncWriteExt::shutdown(&mut stream).await;
        let _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}
