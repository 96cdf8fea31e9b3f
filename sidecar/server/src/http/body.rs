//! Receives the body of a request, up to the size limit.

use super::failure::Failure;
use crate::limits::MAX_REQUEST_BYTES;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use std::fmt::Display;

/// How much is allocated on the word of `Content-Length` alone.
const MAX_RESERVED_BYTES: usize = 1 << 20;

/// The whole body. One that came in a single piece, as small ones do, is not copied.
pub(super) async fn collect(
    body: impl Body<Data = Bytes, Error: Display> + Unpin,
    limit: usize,
) -> Result<Bytes, Failure> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut whole, mut joined) = (None, Vec::new());
    receive(body, limit, |piece| {
        if piece.len() == declared && joined.is_empty() && whole.is_none() {
            whole = Some(piece);
        } else {
            joined.reserve(declared.min(MAX_RESERVED_BYTES).saturating_sub(joined.len()));
            joined.extend_from_slice(&piece);
        }
    })
    .await?;
    Ok(whole.unwrap_or_else(|| joined.into()))
}

/// Reads and drops the body of a refused request, so that the connection can carry the client's next one.
pub(super) async fn discard(body: impl Body<Data = Bytes, Error: Display> + Unpin, failure: Failure) -> Failure {
    if receive(body, MAX_REQUEST_BYTES, drop).await.is_ok() { failure } else { failure.closing() }
}

async fn receive(
    mut body: impl Body<Data = Bytes, Error: Display> + Unpin,
    limit: usize,
    mut take: impl FnMut(Bytes),
) -> Result<(), Failure> {
    let mut received = 0_u64;
    loop {
        if received.saturating_add(body.size_hint().lower()) > limit as u64 {
            return Err(Failure::too_large(limit).closing());
        }
        if body.is_end_stream() {
            return Ok(());
        }
        let Some(frame) = body.frame().await else { return Ok(()) };
        let frame = frame.map_err(|error| Failure::bad_request(format!("cannot read the body: {error}")).closing())?;
        if let Ok(piece) = frame.into_data() {
            received += piece.len() as u64;
            take(piece);
        }
    }
}
