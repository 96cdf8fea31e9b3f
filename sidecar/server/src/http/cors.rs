//! Lets the web pages of `query.corsOrigins` read the API. A browser adds no password that it remembers to their
//! requests, so they need a token of their own.

use super::route::Route;
use crate::store::RunningStore;
use crate::tokens::Role;
use axum::extract::Request;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ORIGIN, VARY,
};
use axum::http::{HeaderMap, HeaderValue, Method};

/// What CORS adds to one answer.
pub(super) enum Cors {
    /// The manifest names no origin, or the route is not open to any.
    Off,
    /// The request is from none of the named origins.
    Withheld,
    Granted(HeaderValue),
}

impl Cors {
    pub(super) fn of(store: &RunningStore, route: Route, request: &Request) -> Self {
        let is_api = route.role() == Some(Role::Read) && route.path().starts_with("/api/");
        let config = is_api.then(|| store.config()).flatten();
        let named = config.as_ref().map_or(&[][..], |config| &config.manifest.live.query.cors_origins);
        match request.headers().get(ORIGIN) {
            _ if named.is_empty() => Self::Off,
            Some(origin) if named.iter().any(|name| origin == name) => Self::Granted(origin.clone()),
            _ => Self::Withheld,
        }
    }

    /// Whether `request` only asks what its page may send. Such a request never has a token.
    pub(super) fn is_preflight(&self, request: &Request) -> bool {
        matches!(self, Self::Granted(_)) && request.method() == Method::OPTIONS
    }

    pub(super) fn add_to(self, headers: &mut HeaderMap) {
        if !matches!(self, Self::Off) {
            headers.append(VARY, HeaderValue::from_static("Origin"));
        }
        let Self::Granted(origin) = self else { return };
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        for (name, value) in [
            (ACCESS_CONTROL_ALLOW_HEADERS, "Accept, Authorization, Content-Type, Origin, X-Scope-OrgID"),
            (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, OPTIONS"),
            (ACCESS_CONTROL_EXPOSE_HEADERS, "Date"),
        ] {
            headers.insert(name, HeaderValue::from_static(value));
        }
    }
}
