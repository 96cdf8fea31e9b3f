//! The lists in `Accept` and `Accept-Encoding`.

use axum::http::{HeaderMap, HeaderName};

/// One item, such as `text/plain;version=0.0.4;q=0.5`.
#[derive(Clone, Copy)]
pub(super) struct Offer<'a>(&'a str);

/// In the order of the request.
pub(super) fn offers(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = Offer<'_>> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(Offer)
}

impl<'a> Offer<'a> {
    pub(super) fn is(self, name: &str) -> bool {
        self.0.split(';').next().is_some_and(|own| own.trim().eq_ignore_ascii_case(name))
    }

    pub(super) fn parameter(self, name: &str) -> Option<&'a str> {
        let mut parameters = self.0.split(';').filter_map(|parameter| parameter.split_once('='));
        parameters.find(|(own, _)| own.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub(super) fn weight(self) -> f32 {
        self.parameter("q").and_then(|weight| weight.parse().ok()).unwrap_or(1.0)
    }
}
