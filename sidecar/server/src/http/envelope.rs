//! The JSON around a successful answer of Prometheus's HTTP API.

use super::failure::Failure;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use tenantstore_engine::LabelSet;

pub(super) const JSON_TYPE: &str = "application/json";

/// What comes before the data.
pub(super) const OPENING: &[u8] = br#"{"status":"success","data":"#;

/// What comes after the data.
pub(super) fn closing(truncated: bool) -> &'static [u8] {
    if truncated { br#","warnings":["results truncated due to limit"]}"# } else { b"}" }
}

pub(super) fn append(out: &mut Vec<u8>, value: &impl Serialize) -> Result<(), Failure> {
    serde_json::to_writer(out, value).map_err(Failure::internal)
}

pub(super) fn success(data: &impl Serialize) -> Result<Response, Failure> {
    respond(data, false)
}

/// The first `limit` items, with a warning if there are more.
pub(super) fn list(items: &[impl Serialize], limit: usize) -> Result<Response, Failure> {
    respond(&&items[..items.len().min(limit)], items.len() > limit)
}

fn respond(data: &impl Serialize, truncated: bool) -> Result<Response, Failure> {
    let mut body = OPENING.to_vec();
    append(&mut body, data)?;
    body.extend_from_slice(closing(truncated));
    Ok(([(CONTENT_TYPE, JSON_TYPE)], body).into_response())
}

/// Labels as a JSON object.
pub(super) struct Labels<'a>(pub(super) &'a LabelSet);

impl Serialize for Labels<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter())
    }
}
