//! Runs hyper on a connection for one request, or for several that have arrived together.
//!
//! hyper keeps its buffers for as long as it lives, and they grow with the largest request. So it ends as soon as it
//! has answered all that it has read.

use super::listen::Port;
use super::pace::{Judgement, Pace};
use super::watch::{MAX_BUFFER_BYTES, Progress, Watch, WatchedBody, WatchedStream};
use super::wire::{Stream, Wire};
use crate::admission::{Alarm, Charge, Limit};
use crate::http::{Api, Purpose, Rebuff, is_remote_read};
use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use tokio::time::Instant;

/// How a session ended.
pub(super) enum End {
    /// All requests are answered, and the connection can carry another.
    Quiet,
    Closed,
    /// An answer broke off.
    Broken,
    /// A request has no answer yet, and is to get this one.
    Rebuffed(Rebuff),
}

pub(super) struct Session<'a> {
    pub(super) api: &'a Api,
    pub(super) port: Port,
    pub(super) peer: SocketAddr,
    pub(super) keeps_alive: bool,
    pub(super) room: Charge,
}

impl Session<'_> {
    pub(super) async fn run(self, wire: &mut Wire<impl Stream>, alarm: &mut Alarm) -> End {
        let Self { api, port, peer, keeps_alive, room } = self;
        let (store, watch) = (api.store(), Watch::default());
        let admission = &store.admission;
        let has_room_of_reads = Arc::ptr_eq(room.budget(), &admission.read_sessions);
        let service = service_fn(|request: Request<Incoming>| {
            let purpose = Purpose::of_line(request.method().as_str().as_bytes(), request.uri().path().as_bytes());
            watch.lock().is_push = matches!(purpose, Purpose::Push(_));
            let (request, watch) =
                (request.map(|body| Body::new(WatchedBody::request(body, watch.clone()))), watch.clone());
            async move {
                let mut response = match port {
                    Port::Data => api.answer(request, peer).await,
                    Port::Operations => api.answer_operations(request).await,
                };
                watch.lock().may_lie_unread =
                    has_room_of_reads && purpose == Purpose::Other && response.status().is_success();
                let Progress { requests, received, .. } = *watch.lock();
                // The rest of the body must never be taken for the next request.
                if received < requests {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response.map(|body| WatchedBody::answer(body, watch)))
            }
        });
        // A client that shuts its sending side looks the same as one that has left. Only for remote read, which can run
        // long and whose clients give up by a timeout, is it taken to have left.
        let outlasts_input = !is_remote_read(wire.unread());
        let stream = WatchedStream::new(wire, watch.clone(), Charge::on(room.budget().clone()));
        let mut closing = !keeps_alive || store.is_stopping();
        let mut connection = http1::Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .keep_alive(!closing)
            .half_close(outlasts_input)
            .serve_connection(TokioIo::new(stream), service);
        let mut pace = Pace::new(Instant::now());

        let end = poll_fn(|context| {
            if !closing && store.is_stopping() {
                closing = true;
                Pin::new(&mut connection).graceful_shutdown();
            }
            let mut has_asked_again = false;
            let progress = loop {
                if let Poll::Ready(outcome) = Pin::new(&mut connection).poll(context) {
                    if outcome.as_ref().is_err_and(hyper::Error::is_parse_too_large) {
                        store.admission.refusals.count(Limit::RequestBytes);
                    }
                    let is_broken = outcome.is_err_and(|error| error.is_user());
                    return Poll::Ready(if is_broken { End::Broken } else { End::Closed });
                }
                let progress = *watch.lock();
                let Progress { requests, received, answered, read_waits, write_waits, .. } = progress;
                let is_done = requests > 0 && received == requests && answered == requests && !write_waits;
                // Only by waiting for the next head does hyper show that it would keep the connection.
                if is_done && read_waits {
                    return Poll::Ready(End::Quiet);
                }
                if !is_done || std::mem::replace(&mut has_asked_again, true) {
                    break progress;
                }
            };
            if progress.lacks_room && progress.requests == 0 {
                return Poll::Ready(End::Rebuffed(Rebuff::NoBuffers));
            }
            // Only a request that waits for room of a kind that this one holds is a reason to hurry it.
            let bodies = if progress.is_push { &admission.push_bodies } else { &admission.read_bodies };
            let is_crowded = room.budget().is_awaited() || progress.received < progress.requests && bodies.is_awaited();
            loop {
                match pace.judge(progress, Instant::now(), is_crowded, api.timeouts()) {
                    Judgement::Fine => return Poll::Pending,
                    Judgement::AskAgainAt(deadline) => ready!(alarm.poll(context, deadline)),
                    Judgement::SendsTooSlowly => return Poll::Ready(End::Rebuffed(Rebuff::SlowRequest)),
                    Judgement::StoppedReading => {
                        store.admission.refusals.count(Limit::SlowClient);
                        return Poll::Ready(End::Broken);
                    }
                }
            }
        })
        .await;
        let unread = connection.into_parts().read_buf;
        wire.put_back(&unread);
        end
    }
}
