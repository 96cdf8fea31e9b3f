//! The routes that need no token. They show no series data and no secret.

use super::SharedState;
use crate::service::{Error, Result, blocking};
use crate::store::RunningStore;
use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use tenantstore_crds::{StoreState, StoreStatus};

pub(super) async fn healthy() -> &'static str {
    "healthy\n"
}

pub(super) async fn ready(State(shared): SharedState) -> Result<&'static str> {
    readiness(&shared.service.store)
}

pub(super) fn readiness(store: &RunningStore) -> Result<&'static str> {
    if store.state() == StoreState::Ready { Ok("ready\n") } else { Err(Error::not_ready(store)) }
}

// These two ask the engine, which may wait for a commit that a stalled disk holds up.

pub(super) async fn status(State(shared): SharedState) -> Result<Json<StoreStatus>> {
    blocking(move || Ok(Json(shared.service.store.status()))).await
}

pub(super) async fn metrics(State(shared): SharedState) -> Result<impl IntoResponse> {
    let text = blocking(move || super::metrics::render(shared).map_err(Error::internal)).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
