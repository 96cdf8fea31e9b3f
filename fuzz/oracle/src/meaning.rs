//! The read request that follows from prost's reading of some bytes.

use tenantstore_chunks::TimeRange;
use tenantstore_remote::MatcherKind::{Equal, NotEqual, NotRegex, Regex};
use tenantstore_remote::ResponseType::{Samples, Streamed};
use tenantstore_remote::messages::{self, Query};
use tenantstore_remote::{LabelMatcher, ReadQuery, ReadRequest};

/// What prost's reading means. `None` if it names a matcher type or only response types that do not exist.
pub fn meaning(request: messages::ReadRequest) -> Option<ReadRequest> {
    let query = |query: Query| {
        let matcher = |messages::LabelMatcher { kind, name, value }| {
            Some(LabelMatcher { kind: *[Equal, NotEqual, Regex, NotRegex].get(kind as usize)?, name, value })
        };
        let hints = query.hints.unwrap_or_default();
        let range = match (hints.start_ms, hints.end_ms) {
            (0, 0) => TimeRange::new(query.start_timestamp_ms, query.end_timestamp_ms),
            (start, end) => TimeRange::new(start, end),
        };
        let matchers = query.matchers.into_iter().map(matcher).collect::<Option<_>>()?;
        Some(ReadQuery { range, matchers, series_only: hints.func == "series" })
    };
    let response = match request.accepted_response_types.as_slice() {
        [] => Samples,
        types => types.iter().find_map(|number| [Samples, Streamed].get(*number as usize).copied())?,
    };
    Some(ReadRequest { queries: request.queries.into_iter().map(query).collect::<Option<_>>()?, response })
}
