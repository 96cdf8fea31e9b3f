//! Who may use a route.

use super::browser;
use crate::service::{Credentials, Error, Result, Service};
use crate::tokens::Role;
use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use std::net::SocketAddr;

/// A proxy on this machine adds one of these to the requests that it passes on for others.
const PROXY_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];

static TENANT: HeaderName = HeaderName::from_static("x-scope-orgid");

pub(super) fn credentials(headers: &HeaderMap) -> Credentials<'_, impl Iterator<Item = &[u8]>> {
    Credentials {
        authorization: headers.get(AUTHORIZATION).map(HeaderValue::as_bytes),
        tenants: headers.get_all(&TENANT).into_iter().map(HeaderValue::as_bytes),
    }
}

pub(super) fn check(service: &Service, role: Role, request: &Request) -> Result<()> {
    service.authorize(role, credentials(request.headers()))?;
    if role == Role::Admin && !service.store.tokens.guard(role) && !is_from_this_machine(request) {
        let message = "without --admin-token-file, the admin routes answer only on loopback, and not through a proxy";
        return Err(Error::forbidden(message));
    }
    browser::check(&service.store, role, request)
}

fn is_from_this_machine(request: &Request) -> bool {
    let peer = request.extensions().get::<SocketAddr>();
    peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback())
        && !PROXY_HEADERS.iter().any(|&name| request.headers().contains_key(name))
}
