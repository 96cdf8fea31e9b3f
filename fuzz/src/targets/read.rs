//! Read requests: the decoder against prost, and the indexes against the matchers.

use fastrand::Rng;
use tenantstore_engine::{MatchKind, Query};
use tenantstore_remote::messages::{self, LabelMatcher, Message};
use tenantstore_remote::{MatcherKind, ReadQuery, ReadRequest};

use crate::store::{self, FILLED, NOW_MS};
use tenantstore::test_support::syntax::Compiler;
use tenantstore_oracle::generate::{READ, Writer};
use tenantstore_oracle::meaning::meaning;

pub(super) fn run(message: &[u8]) {
    let decoded = ReadRequest::decode(message);
    match (&decoded, messages::ReadRequest::decode(message)) {
        // prost allows a few more levels.
        (Err(error), _) if error.to_string().contains("groups nest") => {}
        (_, Ok(request)) => assert_eq!(decoded.clone().ok(), meaning(request)),
        // Hints that change no answer are skipped unread, so only prost sees damage in them.
        (_, Err(error)) => assert!(decoded.is_err() || error.to_string().contains("ReadHints"), "{error}"),
    }
    let compiler = store::compiler();
    decoded.iter().flat_map(|request| &request.queries).try_for_each(|query| answer(query, &compiler));
}

fn answer(query: &ReadQuery, compiler: &Compiler<'_>) -> Option<()> {
    let compile = |matcher: &tenantstore_remote::LabelMatcher| {
        let kind = match matcher.kind {
            MatcherKind::Equal => MatchKind::Equal,
            MatcherKind::NotEqual => MatchKind::NotEqual,
            MatcherKind::Regex => MatchKind::Regex,
            MatcherKind::NotRegex => MatchKind::NotRegex,
        };
        compiler.compile(kind, &matcher.name, &matcher.value).ok()
    };
    let matchers: Vec<_> = query.matchers.iter().map(compile).collect::<Option<_>>()?;
    store::check_selection(matchers.clone());
    for (_, samples) in store::read(&FILLED, Query::new(vec![matchers], query.range)).unwrap() {
        assert!(samples.iter().all(|(time_ms, _)| query.range.contains(*time_ms)));
    }
    Some(())
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(0);
    let mut seeds = Vec::from([0, 0, 0, 20, 50].map(|liberties| Writer { rng, liberties }.message(READ)));
    for (kind, value) in [(0, "api"), (1, ""), (2, "api.*|k"), (3, "(?i)a[p-q]+i")] {
        let matchers = [LabelMatcher::new(0, "__name__", "up"), LabelMatcher::new(kind, "job", value)];
        let queries = vec![messages::Query::new(NOW_MS - 59_000, NOW_MS - 56_000, matchers)];
        seeds.push(messages::ReadRequest { queries, accepted_response_types: vec![1, 0] }.encode_to_vec());
    }
    seeds
}
