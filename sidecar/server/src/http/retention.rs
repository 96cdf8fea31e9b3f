//! The route that ends a hold on retention.

use super::SharedState;
use super::failure::Failure;
use super::work::blocking;
use axum::extract::State;
use axum::http::StatusCode;

pub(super) async fn apply(State(shared): SharedState) -> Result<StatusCode, Failure> {
    let (engine, _) = shared.serving()?;
    let was_held = engine.retention().held_for.is_some();
    blocking(move |_| Ok(engine.apply_retention()?)).await?;
    tracing::warn!(was_held, "applied retention at an admin's request");
    Ok(StatusCode::NO_CONTENT)
}
