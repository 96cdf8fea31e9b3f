//! Who may use a route.

use super::failure::Failure;
use crate::store::Store;
use crate::tokens::{Denial, Role};
use axum::http::header::{AUTHORIZATION, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

static TENANT: HeaderName = HeaderName::from_static("x-scope-orgid");

pub(super) fn check(store: &Store, role: Role, headers: &HeaderMap) -> Result<(), Failure> {
    if store.tokens.guard(role) {
        let authorization = headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
        store.tokens.check(role, authorization).map_err(|denial| explain(denial, role))?;
    }
    // A browser that has logged in to the status page adds the token to requests that other sites make it send.
    if role == Role::Admin && headers.contains_key(ORIGIN) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "the admin routes take no request from a web page (Origin)"));
    }
    for named in headers.get_all(&TENANT).iter().filter(|named| !named.is_empty()) {
        let config = store.config().ok_or_else(|| Failure::not_ready(store))?;
        let tenant = &config.manifest.tenant;
        if named != tenant {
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
    }
}
