//! The routes that change what is stored. Once begun, their work goes on even if the client leaves.

use super::allowance::Allowance;
use super::failure::Failure;
use super::params::Params;
use super::work::blocking;
use super::{SharedState, envelope};
use axum::extract::{Extension, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use std::net::SocketAddr;

const STILL_IN_BUCKET: &str = "if some of the deleted samples have been uploaded, the bucket's other readers still see \
                               them; delete them there too";

pub(super) async fn flush(State(shared): SharedState) -> Result<StatusCode, Failure> {
    let (engine, _) = shared.serving()?;
    blocking(move |_| Ok(engine.flush()?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn snapshot(State(shared): SharedState, params: Params) -> Result<Response, Failure> {
    let ((engine, _), skip_head) = (shared.serving()?, params.flag("skip_head")?);
    let name = blocking(move |_| Ok(engine.snapshot(!skip_head)?)).await?;
    tracing::info!(name, skip_head, "took a snapshot");
    envelope::success(&json!({"name": name}))
}

/// It matches as `/series` does, which is therefore its preview.
pub(super) async fn delete_series(
    State(shared): SharedState,
    Extension(peer): Extension<SocketAddr>,
    params: Params,
) -> Result<Response, Failure> {
    params.require_selector()?;
    let (engine, config) = shared.serving()?;
    let mut allowance = Allowance::new(&shared.store.admission);
    let work = blocking(move |interest| {
        params.ordered_range()?;
        let query = allowance.compile(interest, |compiler| params.series_query(&config, compiler))?;
        let series = engine.delete(&query)?;
        // The selectors are left out, since they may hold the very text that is to go.
        tracing::info!(%peer, series, start_ms = query.range.min_ms, end_ms = query.range.max_ms, "deleted series");
        if !engine.has_had_destination() {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        tracing::warn!("{STILL_IN_BUCKET}");
        Ok((StatusCode::NO_CONTENT, [(header::WARNING, format!("299 - \"{STILL_IN_BUCKET}\""))]).into_response())
    });
    work.await
}

pub(super) async fn clean_tombstones(State(shared): SharedState) -> Result<StatusCode, Failure> {
    let (engine, _) = shared.serving()?;
    shared.activity.forget_examples();
    blocking(move |_| Ok(engine.clean_tombstones()?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn acknowledge_damage(State(shared): SharedState) -> Result<StatusCode, Failure> {
    let (engine, _) = shared.serving()?;
    blocking(move |_| Ok(engine.acknowledge_damage()?)).await?;
    Ok(StatusCode::NO_CONTENT)
}
