//! The JSON around a successful answer of Prometheus's HTTP API.

use crate::service::{Allowance, Error, Reader, Result};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use std::io;
use tenantstore_engine::LabelSet;

pub(super) const JSON_TYPE: &str = "application/json";

/// What comes before the data.
pub(super) const OPENING: &[u8] = br#"{"status":"success","data":"#;

/// What comes after the data.
pub(super) fn closing(truncated: bool, mut warnings: Vec<String>) -> String {
    warnings.extend(truncated.then(|| "results truncated due to limit".to_owned()));
    if warnings.is_empty() { "}".to_owned() } else { format!(r#","warnings":{}}}"#, serde_json::Value::from(warnings)) }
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
pub(super) fn list(items: &[impl Serialize], limit: usize, reader: &Reader, allowance: Allowance) -> Result<Response> {
    measured(&&items[..items.len().min(limit)], &closing(items.len() > limit, reader.warnings()), allowance)
}

/// Measures the answer and charges its memory before writing it.
pub(super) fn measured(data: &impl Serialize, closing: &str, mut allowance: Allowance) -> Result<Response> {
    let mut size = Counter(OPENING.len() + closing.len());
    serde_json::to_writer(&mut size, data).map_err(Error::internal)?;
    allowance.borrow(size.0)?;
    let mut body = Vec::with_capacity(size.0);
    body.extend_from_slice(OPENING);
    append(&mut body, data)?;
    body.extend_from_slice(closing.as_bytes());
    Ok(([(CONTENT_TYPE, JSON_TYPE)], allowance.into_answer(body)?).into_response())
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
