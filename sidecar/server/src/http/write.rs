//! Remote write.
//!
//! This runs once per push, and a small push costs a few microseconds in all. So an ordinary one is decoded on the
//! thread that received it, into that thread's buffers, and while it waits for its sync it holds only its ticket.

use super::failure::Failure;
use super::route::Route;
use super::sink::Sink;
use super::{Shared, access, body, operations, refusals};
use crate::limits::MAX_REQUEST_BYTES;
use crate::tokens::Role;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::Incoming;
use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;
use tenantstore_engine::{Engine, Outcome, Push, PushOptions, Ticket};
use tenantstore_remote::{Compression, WriteScanner, WriteVersion, decompress};

/// A push that decodes to more than this would hold up the other connections of its thread, so it gets a thread and
/// buffers of its own. This therefore also bounds the buffer that each thread keeps.
const MAX_INLINE_BYTES: usize = 2 << 20;

static WRITTEN: [HeaderName; 3] = [
    HeaderName::from_static("x-prometheus-remote-write-samples-written"),
    HeaderName::from_static("x-prometheus-remote-write-histograms-written"),
    HeaderName::from_static("x-prometheus-remote-write-exemplars-written"),
];

thread_local! {
    static DECODER: RefCell<Decoder> = RefCell::default();
}

pub(super) async fn answer(shared: &Shared, request: Request<Incoming>, peer: SocketAddr) -> Response {
    let response = match *request.method() {
        Method::POST => push(shared, request, peer).await,
        // Vector checks a receiver's health so.
        Method::GET | Method::HEAD => access::check(&shared.store, Role::Write, request.headers())
            .and_then(|()| operations::readiness(&shared.store))
            .map_or_else(Failure::into_text, IntoResponse::into_response),
        _ => {
            let failure = Failure::new(StatusCode::METHOD_NOT_ALLOWED, "remote write takes POST");
            let failure = Box::pin(body::discard(request.into_body(), failure)).await;
            ([(ALLOW, "GET,HEAD,POST")], failure.into_text()).into_response()
        }
    };
    shared.requests.count(Route::Write, response.status());
    response
}

async fn push(shared: &Shared, request: Request<Incoming>, peer: SocketAddr) -> Response {
    let started = Instant::now();
    let (mut headers, body) = {
        let (head, body) = request.into_parts();
        (head.headers, body)
    };
    let version = WriteVersion::from_content_type(headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes));
    let is_v2 = matches!(version, Ok(WriteVersion::V2));
    let admitted = admit(shared, &headers, version.map_err(Failure::from));
    // The values pin the connection's read buffer. The table itself goes back with the answer, and hyper parses the
    // next request into it.
    headers.clear();

    let outcome = match admitted {
        Ok((engine, format)) => store(shared, engine, format, body).await,
        Err(failure) => Err(Box::pin(body::discard(body, failure)).await),
    };
    shared.activity.record(started, peer, &outcome);
    let written = outcome.as_ref().map_or([0; 3], |outcome| {
        [outcome.floats_written(), outcome.histograms_written(), outcome.exemplars_written()]
    });
    let mut response = match outcome.and_then(|outcome| refusals::check(outcome.refusals(), is_v2)) {
        Ok(()) => {
            let mut response = Response::new(Body::empty());
            *response.status_mut() = StatusCode::NO_CONTENT;
            *response.headers_mut() = headers;
            response
        }
        Err(failure) => {
            if let Some(suppressed) = shared.refused_pushes.admit() {
                let (status, reason) = (failure.status.as_u16(), &failure.message);
                tracing::warn!(%peer, status, reason, suppressed, "refused a push");
            }
            failure.into_text()
        }
    };
    if is_v2 {
        for (name, count) in WRITTEN.iter().zip(written) {
            let count = if count == 0 { const { HeaderValue::from_static("0") } } else { count.into() };
            response.headers_mut().insert(name, count);
        }
    }
    response
}

#[derive(Clone, Copy)]
struct Format {
    version: WriteVersion,
    compression: Compression,
}

/// Everything that the head of a request decides.
fn admit<'s>(
    shared: &'s Shared,
    headers: &HeaderMap,
    version: Result<WriteVersion, Failure>,
) -> Result<(&'s Arc<Engine>, Format), Failure> {
    access::check(&shared.store, Role::Write, headers)?;
    let compression = Compression::from_header(headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes));
    let format = Format { version: version?, compression: compression? };
    let engine = shared.store.serving_engine().ok_or_else(|| Failure::not_ready(&shared.store))?;
    Ok((engine, format))
}

/// When the client disconnects, hyper drops this future and with it the ticket.
async fn store(shared: &Shared, engine: &Arc<Engine>, format: Format, body: Incoming) -> Result<Outcome, Failure> {
    let ticket = {
        let body = body::collect(body, MAX_REQUEST_BYTES).await?;
        match DECODER.with_borrow_mut(|decoder| decoder.prepare(engine, format, &body, MAX_INLINE_BYTES)) {
            Ok(push) => engine.commit(push),
            Err(failure) if failure.status == StatusCode::PAYLOAD_TOO_LARGE => {
                Box::pin(commit_large(shared, engine.clone(), format, body)).await?
            }
            Err(failure) => return Err(failure),
        }
    };
    Ok(ticket.await?)
}

async fn commit_large(shared: &Shared, engine: Arc<Engine>, format: Format, body: Bytes) -> Result<Ticket, Failure> {
    let commit = shared.large_pushes.run(move |interest| {
        let push = Decoder::default().prepare(&engine, format, &body, MAX_REQUEST_BYTES)?;
        interest.check()?;
        Ok(engine.commit(push))
    });
    commit.await
}

#[derive(Default)]
struct Decoder {
    buffer: Vec<u8>,
    scanner: WriteScanner,
}

impl Decoder {
    fn prepare(&mut self, engine: &Engine, format: Format, body: &[u8], limit: usize) -> Result<Push, Failure> {
        let message = decompress(format.compression, body, limit, &mut self.buffer)?;
        let mut options = PushOptions::default();
        options.size_bytes = message.len() as u64;
        Ok(engine.prepare(options, |builder| self.scanner.scan(format.version, message, &mut Sink(builder)))?)
    }
}
