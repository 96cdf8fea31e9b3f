//! Receives the body of a request, up to a size limit. How long that may take is the connection's concern.

use super::failure::Failure;
use crate::admission::{Budget, Charge, Rank};
use crate::service::{Error, held_with};
use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use std::sync::Arc;

/// A body's first charge, unless it is shorter. From there the charge doubles with what has arrived, so a client
/// cannot take much of the budget just by declaring a length.
const FIRST_BYTES: usize = 64 << 10;

/// A longer body is bulky, and must leave a part of the budget to shorter ones. Once this much has arrived, the
/// declared rest is charged at once: otherwise many half-received bodies could fill the budget and none finish.
pub(super) const BULKY_BYTES: usize = 256 << 10;

/// How much of a refused request is read to keep its connection.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

/// Why a body was not received.
pub(super) enum ReceiveError {
    TooLarge,
    NoCapacity,
    Broken(axum::Error),
}

impl ReceiveError {
    /// The rest of the body is unread, so the failure closes the connection.
    pub(super) fn explain(self, too_large: impl FnOnce() -> Error, no_capacity: impl FnOnce() -> Error) -> Failure {
        Failure::closing(match self {
            Self::TooLarge => too_large(),
            Self::NoCapacity => no_capacity(),
            Self::Broken(error) => Error::bad_input(format!("cannot read the body: {error}")),
        })
    }
}

/// The whole body, charged to `budget` while it lives. One that came in a single piece, as small ones do, stays in the
/// connection's buffer.
pub(super) async fn collect(body: Body, limit: usize, budget: &Arc<Budget>) -> Result<Bytes, ReceiveError> {
    let declared = body.size_hint().exact().and_then(|len| usize::try_from(len).ok());
    let (mut pieces, mut joined) = (Pieces { body, bytes_left: limit }, Vec::new());
    let mut charge = Charge::on(budget.clone());
    while let Some(piece) = pieces.next().await? {
        if Some(piece.len()) == declared {
            return Ok(piece);
        }
        let needed = joined.len() + piece.len();
        if needed > joined.capacity() {
            let doubled = needed.max(2 * joined.capacity()).max(FIRST_BYTES).min(declared.unwrap_or(limit));
            let capacity = declared.filter(|_| needed > BULKY_BYTES).unwrap_or(doubled);
            let rank = if declared.unwrap_or(needed) > BULKY_BYTES { Rank::Bulky } else { Rank::Ordinary };
            charge.resize_soon(capacity, rank).await.map_err(|_| ReceiveError::NoCapacity)?;
            joined.reserve_exact(capacity.saturating_sub(joined.len()));
        }
        joined.extend_from_slice(&piece);
    }
    Ok(if joined.is_empty() { Bytes::new() } else { held_with(joined, charge) })
}

/// Reads and drops the body of a refused request, so that the connection can carry the client's next one.
pub(super) async fn discard(body: Body, error: Error) -> Failure {
    let mut pieces = Pieces { body, bytes_left: MAX_DISCARDED_BYTES };
    loop {
        match pieces.next().await {
            Ok(Some(_)) => {}
            Ok(None) => return error.into(),
            Err(_) => return Failure::closing(error),
        }
    }
}

struct Pieces {
    body: Body,
    bytes_left: usize,
}

impl Pieces {
    async fn next(&mut self) -> Result<Option<Bytes>, ReceiveError> {
        loop {
            if self.body.size_hint().lower() > self.bytes_left as u64 {
                return Err(ReceiveError::TooLarge);
            }
            if self.body.is_end_stream() {
                return Ok(None);
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            if let Ok(piece) = frame.map_err(ReceiveError::Broken)?.into_data() {
                self.bytes_left = self.bytes_left.checked_sub(piece.len()).ok_or(ReceiveError::TooLarge)?;
                return Ok(Some(piece));
            }
        }
    }
}
