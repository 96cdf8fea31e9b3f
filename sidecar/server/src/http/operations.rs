//! The routes that need no token. They show no series data and no secret.

use super::SharedState;
use super::failure::Failure;
use super::work::blocking;
use crate::store::Store;
use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use tenantstore_crds::{StoreState, StoreStatus};

pub(super) async fn healthy() -> &'static str {
    "healthy\n"
}

pub(super) async fn ready(State(shared): SharedState) -> Result<&'static str, Failure> {
    readiness(&shared.store)
}

pub(super) fn readiness(store: &Store) -> Result<&'static str, Failure> {
    if store.state() == StoreState::Ready { Ok("ready\n") } else { Err(Failure::not_ready(store)) }
}

// These two ask the engine, which may wait for a commit that a stalled disk holds up.

pub(super) async fn status(State(shared): SharedState) -> Result<Json<StoreStatus>, Failure> {
    blocking(move |_| Ok(Json(shared.store.status()))).await
}

pub(super) async fn metrics(State(shared): SharedState) -> Result<impl IntoResponse, Failure> {
    let text = blocking(move |_| super::metrics::render(shared).map_err(Failure::internal)).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
