//! The parameters of Prometheus's HTTP API, from the URL and from a form in the body.

use super::body;
use super::failure::Failure;
use super::work::Interest;
use crate::config::Config;
use crate::limits::{MAX_FORM_BYTES, MAX_PARAMETERS};
use crate::syntax::{self, Compiler, Selector};
use axum::extract::{FromRequest, Request};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use std::fmt::Display;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::Query;

const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// Names and values. As in Prometheus, those of the body come first, and the first of a name counts.
pub(super) struct Params(Vec<(String, String)>);

impl<S: Sync> FromRequest<S> for Params {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let (head, body) = request.into_parts();
        let body = body::collect(body, MAX_FORM_BYTES).await?;
        let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        // Ignoring such a body could drop the `start` and `end` of a deletion.
        if !body.is_empty() && !media_type.is_some_and(|given| given.trim().eq_ignore_ascii_case(FORM_TYPE)) {
            return Err(Failure::bad_request(format!("parameters in the body need Content-Type: {FORM_TYPE}")));
        }
        Self::parse(&body, &head.uri)
    }
}

impl Params {
    pub(super) fn parse(form: &[u8], uri: &Uri) -> Result<Self, Failure> {
        let pairs = [form, uri.query().unwrap_or_default().as_bytes()].into_iter().flat_map(form_urlencoded::parse);
        let pairs: Vec<_> = pairs.take(MAX_PARAMETERS + 1).map(|(name, value)| (name.into(), value.into())).collect();
        if pairs.len() > MAX_PARAMETERS {
            return Err(Failure::bad_request(format!("a request may have at most {MAX_PARAMETERS} parameters")));
        }
        Ok(Self(pairs))
    }

    pub(super) fn invalid(name: &str, problem: impl Display) -> Failure {
        Failure::bad_request(format!("parameter {name}: {problem}"))
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as none.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub(super) fn integer(&self, name: &str) -> Result<Option<i64>, Failure> {
        let parse =
            |text: &str| text.parse().map_err(|_| Self::invalid(name, format!("{text:?} is not a whole number")));
        self.get(name).map(parse).transpose()
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Failure> {
        match self.get(name) {
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
            Some("0" | "f" | "F" | "false" | "False" | "FALSE") | None => Ok(false),
            Some(other) => Err(Self::invalid(name, format!("{other:?} is neither true nor false"))),
        }
    }

    /// The most results to return. `limit=0` means all.
    pub(super) fn limit(&self) -> Result<usize, Failure> {
        match self.integer("limit")? {
            None | Some(0) => Ok(usize::MAX),
            Some(limit) => {
                usize::try_from(limit).map_err(|_| Self::invalid("limit", "give a count, or 0 for no limit"))
            }
        }
    }

    pub(super) fn range(&self) -> Result<TimeRange, Failure> {
        let time =
            |name| self.get(name).map(syntax::parse_time_ms).transpose().map_err(|error| Self::invalid(name, error));
        Ok(syntax::time_range(time("start")?, time("end")?))
    }

    /// As [`Self::range`], for a route on which an empty range is surely a mistake.
    pub(super) fn ordered_range(&self) -> Result<TimeRange, Failure> {
        let range = self.range()?;
        if range.max_ms < range.min_ms {
            return Err(Failure::bad_request("the range is empty, because start is later than end"));
        }
        Ok(range)
    }

    /// Compiles patterns, so it belongs on a blocking thread.
    pub(super) fn selectors(&self, compiler: &Compiler<'_>) -> Result<Vec<Selector>, Failure> {
        let parse = |text| match syntax::parse_selector_with(text, compiler) {
            Ok(selector) if syntax::selects_by_value(&selector) => Ok(selector),
            Ok(_) => Err(Self::invalid("match[]", "a selector needs a matcher that an absent label fails")),
            Err(error) => Err(Self::invalid("match[]", error)),
        };
        self.all("match[]").map(parse).collect()
    }

    pub(super) fn require_selector(&self) -> Result<(), Failure> {
        self.all("match[]")
            .next()
            .map(drop)
            .ok_or_else(|| Failure::bad_request("name the series in at least one match[]"))
    }

    /// The series that `match[]`, `start` and `end` select.
    pub(super) fn series_query(&self, config: &Config, interest: &Interest) -> Result<Query, Failure> {
        let mut query = Query::new(self.selectors(&interest.compiler())?, self.range()?);
        query.external_labels = config.external_labels.clone();
        query.series_only = true;
        Ok(query)
    }
}
