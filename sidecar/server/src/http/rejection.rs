//! The answers that a connection gives by itself, to a request that never reaches a route.

use super::{Api, raw};
use crate::admission::RequestLimit;
use crate::service::Error;

/// Why a connection turns a request away.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rejection {
    NoSlot,
    NoBuffers,
    SlowRequest,
}

impl Api {
    /// Counts a rejection, and returns the connection's last answer. It is a 503 also for a slow client, because on a
    /// 408 Prometheus would drop its samples.
    pub(crate) fn reject(&self, rejection: Rejection) -> Vec<u8> {
        let error = match rejection {
            Rejection::NoSlot => Error::unavailable(format!(
                "the store has the {} connections that its limits on memory and open files allow",
                self.store().admission.connections.capacity()
            ))
            .because(RequestLimit::Connections),
            Rejection::NoBuffers => {
                Error::unavailable("more requests are under way than the store's memory limit allows")
                    .because(RequestLimit::Connections)
            }
            Rejection::SlowRequest => {
                Error::unavailable("the request is arriving too slowly").because(RequestLimit::SlowClient)
            }
        };
        self.shared.service.count_refusal(&error);
        if let Some(suppressed) = self.shared.rejections.admit() {
            tracing::warn!(reason = error.message, suppressed, "closed a connection");
        }
        raw::answer(Some(&error.into()), std::iter::empty(), true)
    }
}
