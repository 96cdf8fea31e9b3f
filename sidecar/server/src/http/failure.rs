//! Every answer that is no success, and the one place where errors get their status.

use crate::admission::{Budget, Limit};
use crate::store::Store;
use axum::Json;
use axum::http::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tenantstore_crds::StoreState;
use tenantstore_engine::{StorageError, Unavailable};
use tenantstore_remote::{BodyError, Malformed, Unsupported};

/// Prometheus logs 1,024 bytes of an answer. This leaves room for the final line break.
pub(super) const MAX_MESSAGE_BYTES: usize = 1022;

#[derive(Debug, Clone)]
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) message: String,
    /// The limit that it is counted under.
    pub(super) limit: Option<Limit>,
    /// Part of the request was left unread, so the connection cannot carry another.
    closes: bool,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        let mut message = message.to_string();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES - 3));
            message.push_str("...");
        }
        Self { status, message, limit: None, closes: false }
    }

    pub(super) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The client should try again. This is never 429, on which Prometheus drops its samples.
    pub(super) fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(super) fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub(super) fn oversized(message: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message).because(Limit::RequestBytes)
    }

    pub(super) fn too_large(limit: usize) -> Self {
        Self::oversized(format_args!(
            "the request is larger than {limit} bytes, as sent or decoded (limits.maxRequestBytes, which shrinks to fit \
             limits.maxInflightBytes and the memory limit); send less at a time"
        ))
    }

    pub(super) fn expands_too_far(limit: usize) -> Self {
        Self::oversized(format_args!(
            "the request's symbols, new series and samples expand to more than {limit} bytes (which follows from \
             limits.maxRequestBytes and the memory limit); send less at a time"
        ))
    }

    pub(super) fn too_much_in_flight(budget: &Budget) -> Self {
        Self::unavailable(format_args!(
            "other pushes hold the {} bytes that may be in flight (limits.maxInflightBytes, which shrinks to fit the \
             memory limit)",
            budget.capacity()
        ))
        .because(Limit::InflightBytes)
    }

    pub(super) fn reads_busy() -> Self {
        Self::unavailable("other reads hold the memory that the store's memory limit leaves for reads")
            .because(Limit::ReadsBusy)
    }

    pub(super) fn not_ready(store: &Store) -> Self {
        Self::unavailable(match store.state() {
            StoreState::Stopping => "the store is stopping",
            StoreState::Failed => "the store cannot start; /-/status and its log say why",
            _ => "the store is starting",
        })
    }

    pub(super) fn because(self, limit: Limit) -> Self {
        Self { limit: Some(limit), ..self }
    }

    pub(super) fn closing(self) -> Self {
        Self { closes: true, ..self }
    }

    /// Recovers the failure that a handler returned.
    pub(super) fn split_off(mut response: Response) -> Result<Response, Self> {
        response.extensions_mut().remove().map_or(Ok(response), Err)
    }

    pub(super) fn into_text(self) -> Response {
        self.respond(format!("{}\n", self.message))
    }

    pub(super) fn into_json(self) -> Response {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::INTERNAL_SERVER_ERROR => "internal",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            _ => "bad_data",
        };
        self.respond(Json(json!({"status": "error", "errorType": kind, "error": self.message})))
    }

    /// Those that do not depend on the form of the answer or on its connection.
    pub(super) fn headers(&self) -> impl Iterator<Item = (HeaderName, &'static str)> {
        let (retries, asks) = (self.status == StatusCode::SERVICE_UNAVAILABLE, self.status == StatusCode::UNAUTHORIZED);
        [
            Some((X_CONTENT_TYPE_OPTIONS, "nosniff")),
            retries.then_some((RETRY_AFTER, "1")),
            asks.then_some((WWW_AUTHENTICATE, r#"Basic realm="tenantstore""#)),
            asks.then_some((WWW_AUTHENTICATE, r#"Bearer realm="tenantstore""#)),
        ]
        .into_iter()
        .flatten()
    }

    fn respond(&self, body: impl IntoResponse) -> Response {
        let mut response = (self.status, body).into_response();
        for (name, value) in self.headers().chain(self.closes.then_some((CONNECTION, "close"))) {
            response.headers_mut().append(name, HeaderValue::from_static(value));
        }
        response
    }
}

/// Carries the failure out to the route's guard, which knows the form to give it.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

impl From<Unsupported> for Failure {
    fn from(error: Unsupported) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error)
    }
}

impl From<Malformed> for Failure {
    fn from(error: Malformed) -> Self {
        Self::bad_request(error)
    }
}

impl From<BodyError> for Failure {
    fn from(error: BodyError) -> Self {
        if let BodyError::TooLarge { limit } = error { Self::too_large(limit) } else { Self::bad_request(error) }
    }
}

impl From<Unavailable> for Failure {
    fn from(error: Unavailable) -> Self {
        let limit = match error {
            Unavailable::Overloaded => Some(Limit::DiskStalled),
            Unavailable::ShortOfMemory => Some(Limit::MemoryPressure),
            _ => None,
        };
        Self { limit, ..Self::unavailable(error) }
    }
}

impl From<StorageError> for Failure {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Stopping | StorageError::Io { .. } | StorageError::Log(_) => Self::unavailable(error),
            StorageError::ReadsBusy => Self::unavailable(error).because(Limit::ReadsBusy),
            StorageError::ReadTooLarge { .. } => Self::bad_request(error).because(Limit::ReadBytes),
            _ => Self::internal(error),
        }
    }
}
