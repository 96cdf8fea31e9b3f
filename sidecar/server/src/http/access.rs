//! Who may use a route.

use super::browser;
use super::failure::Failure;
use crate::exposure::UNGUARDED;
use crate::store::Store;
use crate::tokens::{Denial, Role};
use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use std::net::SocketAddr;

/// A proxy on this machine adds one of these to the requests that it passes on for others.
const PROXY_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];

static TENANT: HeaderName = HeaderName::from_static("x-scope-orgid");

/// The values of the headers that say who is asking.
pub(super) struct Credentials<'h, T> {
    pub(super) authorization: Option<&'h [u8]>,
    pub(super) tenants: T,
}

pub(super) fn credentials(headers: &HeaderMap) -> Credentials<'_, impl Iterator<Item = &[u8]>> {
    Credentials {
        authorization: headers.get(AUTHORIZATION).map(HeaderValue::as_bytes),
        tenants: headers.get_all(&TENANT).into_iter().map(HeaderValue::as_bytes),
    }
}

pub(super) fn check(store: &Store, role: Role, request: &Request) -> Result<(), Failure> {
    check_credentials(store, role, credentials(request.headers()))?;
    if role == Role::Admin && !store.tokens.guard(role) && !is_from_this_machine(request) {
        let message = "without --admin-token-file, the admin routes answer only on loopback, and not through a proxy";
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    browser::check(store, role, request)
}

fn is_from_this_machine(request: &Request) -> bool {
    let peer = request.extensions().get::<SocketAddr>();
    peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback())
        && !PROXY_HEADERS.iter().any(|&name| request.headers().contains_key(name))
}

pub(super) fn check_credentials<'h>(
    store: &Store,
    role: Role,
    credentials: Credentials<'h, impl Iterator<Item = &'h [u8]>>,
) -> Result<(), Failure> {
    if store.tokens.guard(role) {
        store.tokens.check(role, credentials.authorization).map_err(|denial| explain(denial, role))?;
    } else if store.exposure.must_stay_closed() {
        // The manifest has withdrawn its consent since the port was opened. On a 503, senders keep their samples.
        return Err(Failure::unavailable(UNGUARDED));
    }
    for named in credentials.tenants.filter(|named| !named.is_empty()) {
        let config = store.config().ok_or_else(|| Failure::not_ready(store))?;
        let tenant = &config.manifest.tenant;
        if named != tenant.as_bytes() {
            let named = String::from_utf8_lossy(named);
            let message = format!("X-Scope-OrgID names the tenant {named:?}, and this store holds {tenant:?}");
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
    }
    Ok(())
}

fn explain(denial: Denial, role: Role) -> Failure {
    let role = role.name();
    match denial {
        Denial::NoToken => Failure::new(
            StatusCode::UNAUTHORIZED,
            format!("this route needs the {role} token, as a bearer token or as the password of basic authentication"),
        ),
        Denial::WrongToken => Failure::new(StatusCode::UNAUTHORIZED, "the token is not one of this store's"),
        Denial::WrongRole => Failure::new(StatusCode::FORBIDDEN, format!("this route needs the {role} token")),
        // On a 401 the sender would drop its samples, for a fault that is ours.
        Denial::CannotCheck => Failure::unavailable(format!("the store's {role} token file is missing or empty")),
        Denial::JustChanged => {
            Failure::unavailable(format!("the store's tokens have just changed, and this route needs its {role} token"))
        }
    }
}
