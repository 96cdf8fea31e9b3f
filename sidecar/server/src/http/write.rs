//! The route of remote write, and what it shares with [`direct`](super::direct) pushes.

use super::access::{self, Credentials};
use super::failure::Failure;
use super::push::{self, Format};
use super::route::Route;
use super::{Shared, body, browser, operations, refusals};
use crate::admission::Alarm;
use crate::tokens::Role;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;
use tenantstore_engine::{Engine, Outcome};
use tenantstore_remote::{Compression, Unsupported, WriteVersion};

pub(super) const PATHS: [&str; 2] = ["/api/v1/write", "/api/v1/push"];

const WRITTEN: [&str; 3] = [
    "x-prometheus-remote-write-samples-written",
    "x-prometheus-remote-write-histograms-written",
    "x-prometheus-remote-write-exemplars-written",
];

pub(super) async fn answer(shared: &Shared, request: Request, peer: SocketAddr) -> Response {
    let response = match *request.method() {
        Method::POST => return push(shared, request, peer).await,
        // Vector checks a receiver's health so.
        Method::GET | Method::HEAD => access::check(&shared.store, Role::Write, &request)
            .and_then(|()| operations::readiness(&shared.store))
            .map_or_else(Failure::into_text, IntoResponse::into_response),
        _ => {
            let failure = Failure::new(StatusCode::METHOD_NOT_ALLOWED, "remote write takes POST");
            ([(ALLOW, "GET,HEAD,POST")], body::discard(request.into_body(), failure).await.into_text()).into_response()
        }
    };
    shared.requests.count(Route::Write, response.status());
    response
}

async fn push(shared: &Shared, request: Request, peer: SocketAddr) -> Response {
    let from_no_page = browser::check(&shared.store, Role::Write, &request);
    let (started, (head, body)) = (Instant::now(), request.into_parts());
    let header = |name| head.headers.get(name).map(HeaderValue::as_bytes);
    let version = WriteVersion::from_content_type(header(CONTENT_TYPE));
    let is_v2 = matches!(version, Ok(WriteVersion::V2));
    let admitted = from_no_page
        .and_then(|()| admit(shared, access::credentials(&head.headers), version, header(CONTENT_ENCODING)));
    // It pins a buffer of the connection.
    drop(head);

    let outcome = match admitted {
        Ok((engine, format)) => store(shared, engine, format, body).await,
        Err(failure) => Err(body::discard(body, failure).await),
    };
    let verdict = Verdict::record(shared, outcome, is_v2, started, peer);
    let written = verdict.written();
    let mut response = verdict.failure.map_or_else(|| StatusCode::NO_CONTENT.into_response(), Failure::into_text);
    for (name, count) in written {
        response.headers_mut().insert(name, count.into());
    }
    response
}

/// Everything that the head of a request decides.
pub(super) fn admit<'s, 'h>(
    shared: &'s Shared,
    credentials: Credentials<'h, impl Iterator<Item = &'h [u8]>>,
    version: Result<WriteVersion, Unsupported>,
    encoding: Option<&[u8]>,
) -> Result<(&'s Arc<Engine>, Format), Failure> {
    access::check_credentials(&shared.store, Role::Write, credentials)?;
    let format = Format { version: version?, compression: Compression::from_header(encoding)? };
    let engine = shared.store.serving_engine().ok_or_else(|| Failure::not_ready(&shared.store))?;
    Ok((engine, format))
}

async fn store(shared: &Shared, engine: &Arc<Engine>, format: Format, body: Body) -> Result<Outcome, Failure> {
    let admission = &shared.store.admission;
    let limit = admission.push_sizes().message;
    let body = body::collect(body, limit, &admission.push_bodies).await.map_err(|unreceived| {
        unreceived.explain(|| Failure::too_large(limit), || Failure::too_much_in_flight(&admission.push_bodies))
    })?;
    let (_small_charge, _large_charge, mut waiting);
    match push::commit_small(shared, engine, format, &body)? {
        Some(committed) => {
            drop(body);
            (waiting, _small_charge) = committed;
        }
        None => (waiting, _large_charge) = push::commit_large(shared, engine, format, body).await?,
    }
    let mut alarm = Alarm::default();
    poll_fn(|context| waiting.poll(context, shared, &mut alarm)).await
}

/// The answer to a push.
pub(super) struct Verdict {
    pub(super) failure: Option<Failure>,
    /// Only 2.0 reports them.
    counts: Option<[u32; 3]>,
}

impl Verdict {
    /// Counts the answer too, and logs a refusal.
    pub(super) fn record(
        shared: &Shared,
        outcome: Result<Outcome, Failure>,
        is_v2: bool,
        started: Instant,
        peer: SocketAddr,
    ) -> Self {
        shared.activity.record(started, peer, &outcome);
        let counts = outcome.as_ref().map_or([0; 3], |outcome| {
            [outcome.floats_written(), outcome.histograms_written(), outcome.exemplars_written()]
        });
        let failure = outcome.and_then(|outcome| refusals::check(&shared.store, outcome.refusals(), is_v2)).err();
        if let Some(failure) = &failure {
            shared.count_limit(failure);
            if let Some(suppressed) = shared.refused_pushes.admit() {
                let (status, reason) = (failure.status.as_u16(), &failure.message);
                tracing::warn!(%peer, status, reason, suppressed, "refused a push");
            }
        }
        shared.requests.count(Route::Write, failure.as_ref().map_or(StatusCode::NO_CONTENT, |failure| failure.status));
        Self { failure, counts: is_v2.then_some(counts) }
    }

    /// The headers that say what was written.
    pub(super) fn written(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        WRITTEN.into_iter().zip(self.counts.into_iter().flatten())
    }
}
