//! The routes that change what is stored.

use super::params::Params;
use super::{SharedState, envelope};
use crate::service::Result;
use axum::extract::{Extension, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use std::net::SocketAddr;

pub(super) async fn flush(State(shared): SharedState) -> Result<StatusCode> {
    shared.service.admin()?.flush().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn snapshot(State(shared): SharedState, params: Params) -> Result<Response> {
    let name = shared.service.admin()?.snapshot(params.flag("skip_head")?).await?;
    envelope::success(&json!({"name": name}))
}

/// It matches as `/series` does, which is therefore its preview.
pub(super) async fn delete_series(
    State(shared): SharedState,
    Extension(peer): Extension<SocketAddr>,
    params: Params,
) -> Result<Response> {
    params.require_selector()?;
    let deletion = shared.service.admin()?.delete_series(peer, move |reader, allowance| {
        params.ordered_range()?;
        params.series_query(reader, allowance)
    });
    let warning = deletion.await?.map(|warning| [(header::WARNING, format!("299 - \"{warning}\""))]);
    Ok((StatusCode::NO_CONTENT, warning, ()).into_response())
}

pub(super) async fn clean_tombstones(State(shared): SharedState) -> Result<StatusCode> {
    let admin = shared.service.admin()?;
    shared.activity.forget_examples();
    admin.clean_tombstones().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn acknowledge_damage(State(shared): SharedState) -> Result<StatusCode> {
    shared.service.admin()?.acknowledge_damage().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn apply_retention(State(shared): SharedState) -> Result<StatusCode> {
    shared.service.admin()?.apply_retention().await?;
    Ok(StatusCode::NO_CONTENT)
}
