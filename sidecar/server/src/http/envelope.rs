//! The JSON around a successful answer of Prometheus's HTTP API.

use super::compression::Encoding;
use crate::service::{Allowance, Error, ReadOutput, Reader, Result};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::{Serialize, Serializer};
use std::io;
use tenantstore_engine::LabelSet;

pub(super) const JSON_TYPE: &str = "application/json";

/// What comes before the data.
pub(super) const OPENING: &[u8] = br#"{"status":"success","data":"#;

/// The most warnings, and the most infos, that an answer spells out.
const MAX_NOTES: usize = 10;

/// What comes after the data of a look-up.
pub(super) fn closing(truncated: bool, warnings: Vec<String>) -> String {
    closing_with_infos(truncated, warnings, Vec::new())
}

/// What comes after the data of a query.
pub(super) fn closing_with_infos(truncated: bool, mut warnings: Vec<String>, infos: Vec<String>) -> String {
    // It comes first, so that it is never among those left out.
    warnings.splice(..0, truncated.then(|| "results truncated due to limit".to_owned()));
    let mut text = String::new();
    for (kind, mut notes) in [("warning", warnings), ("info", infos)].into_iter().filter(|list| !list.1.is_empty()) {
        if let Some(omitted @ 1..) = notes.len().checked_sub(MAX_NOTES) {
            notes.splice(MAX_NOTES.., [format!("{omitted} more {kind} annotations omitted")]);
        }
        text += &format!(r#","{kind}s":{}"#, serde_json::Value::from(notes));
    }
    text + "}"
}

pub(super) fn append(out: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(out, value).map_err(Error::internal)
}

/// For data whose size does not depend on what is stored.
pub(super) fn success(data: &impl Serialize) -> Result<Response> {
    let mut body = OPENING.to_vec();
    append(&mut body, data)?;
    body.push(b'}');
    Ok(([(CONTENT_TYPE, JSON_TYPE)], body).into_response())
}

/// The first `limit` items, with a warning if there are more.
pub(super) fn list(
    items: &[impl Serialize],
    limit: usize,
    reader: &Reader,
    encoding: Encoding,
    allowance: Allowance,
) -> Result<Response> {
    measured(&&items[..items.len().min(limit)], &closing(items.len() > limit, reader.warnings()), encoding, allowance)
}

/// An answer with the [`body`].
pub(super) fn measured(
    data: &impl Serialize,
    closing: &str,
    encoding: Encoding,
    allowance: Allowance,
) -> Result<Response> {
    Ok(encoding.respond(JSON_TYPE, ReadOutput::Whole(body(data, closing, encoding, allowance)?)))
}

/// Measures the answer and charges its memory before writing it.
pub(super) fn body(
    data: &impl Serialize,
    closing: &str,
    encoding: Encoding,
    mut allowance: Allowance,
) -> Result<Bytes> {
    let mut size = Counter(OPENING.len() + closing.len());
    serde_json::to_writer(&mut size, data).map_err(Error::internal)?;
    allowance.borrow(size.0)?;
    let mut body = Vec::with_capacity(size.0);
    body.extend_from_slice(OPENING);
    append(&mut body, data)?;
    body.extend_from_slice(closing.as_bytes());
    encoding.whole(body, allowance)
}

struct Counter(usize);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Labels as a JSON object.
pub(super) struct LabelsJson<'a>(pub(super) &'a LabelSet);

impl Serialize for LabelsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter())
    }
}
