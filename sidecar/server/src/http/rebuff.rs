//! What a connection must know of a request before it has room to run hyper, and the refusals that it gives itself.

use super::failure::Failure;
use super::route::Route;
use super::{Api, body, direct, raw, write};
use crate::admission::{Limit, Rank};

/// What a request is for, by its first bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// One of the routes that need no token.
    Operations,
    /// Bulky if it declares a long body.
    Push(Rank),
    Other,
}

impl Purpose {
    pub(crate) fn of(start: &[u8]) -> Self {
        let mut words = start.split(|byte| b" ?".contains(byte));
        match Self::of_line(words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
            Self::Push(_) if direct::declared_len(start).is_some_and(|len| len > body::BULKY_BYTES) => {
                Self::Push(Rank::Bulky)
            }
            purpose => purpose,
        }
    }

    pub(crate) fn of_line(method: &[u8], path: &[u8]) -> Self {
        let is_open = |route: &Route| route.role().is_none() && route.path().as_bytes() == path;
        match method {
            b"GET" | b"HEAD" if Route::ALL.iter().any(is_open) => Self::Operations,
            b"POST" if write::PATHS.iter().any(|own| own.as_bytes() == path) => Self::Push(Rank::Ordinary),
            _ => Self::Other,
        }
    }
}

/// Whether a request that starts with these bytes is for remote read.
pub(crate) fn is_remote_read(start: &[u8]) -> bool {
    start.split(|byte| b" ?".contains(byte)).nth(1) == Some(Route::Read.path().as_bytes())
}

/// Why a connection turns a request away.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rebuff {
    NoPlace,
    NoBuffers,
    SlowRequest,
}

impl Api {
    /// Counts a refusal, and returns the connection's last answer. It is a 503 also for a slow client, because on a 408
    /// Prometheus would drop its samples.
    pub(crate) fn rebuff(&self, rebuff: Rebuff) -> Vec<u8> {
        let failure = match rebuff {
            Rebuff::NoPlace => Failure::unavailable(format!(
                "the store has the {} connections that its limits on memory and open files allow",
                self.store().admission.connections.capacity()
            ))
            .because(Limit::Connections),
            Rebuff::NoBuffers => {
                Failure::unavailable("more requests are under way than the store's memory limit allows")
                    .because(Limit::Connections)
            }
            Rebuff::SlowRequest => {
                Failure::unavailable("the request is arriving too slowly").because(Limit::SlowClient)
            }
        };
        self.shared.count_limit(&failure);
        if let Some(suppressed) = self.shared.rebuffs.admit() {
            tracing::warn!(reason = failure.message, suppressed, "closed a connection");
        }
        raw::answer(Some(&failure), std::iter::empty(), true)
    }
}
