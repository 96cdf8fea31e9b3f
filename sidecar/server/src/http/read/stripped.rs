//! Which labels a reader will strip from its answer.
//!
//! A Prometheus adds a matcher for each of its external labels to a read, strips those labels from the answer, and
//! merges the series with its own as if they were still sorted. They may not be: `m{a="b", site="x"}` sorts before
//! `m{site="x"}`, but `m` before `m{a="b"}`. It would then see a series twice. So the store sorts as if those labels
//! were absent, and must first tell their matchers from the query's own, since the request does not say.

use crate::service::{Reader, Result};
use tenantstore_engine::{MatchKind, Matcher, Query};

const METRIC_NAME: &str = "__name__";

/// Every scraped series has these of its own, so they are of no use as external labels.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

/// Labels that the targets in a Kubernetes cluster commonly have, and an external label seldom is.
const USUAL_TARGET_LABELS: [&str; 7] = ["app", "container", "endpoint", "namespace", "node", "pod", "service"];

/// Far above the external labels of any Prometheus. It bounds the work for a query with very many matchers.
const MAX_EXTERNAL_LABELS: usize = 64;

/// The names of the labels that a Prometheus would strip from the answer to `query`, which has one selector.
/// `sender_labels` are known to be external labels.
pub(super) fn names(reader: &Reader, query: &Query, sender_labels: &[String]) -> Result<Vec<String>> {
    let [matchers] = &query.selectors[..] else { return Ok(Vec::new()) };
    let (own, candidates) = matchers.split_at(matchers.len() - count_candidates(matchers));
    // PromQL's parser puts the name of `m{a="b"}` after the matchers in its braces, so the query ends there.
    let query_has_ended = matches!(own, [_, .., last] if is_metric_name(last));
    let mut external: Vec<Matcher> = Vec::new();
    // No series has a label with an empty value, so there is nothing to strip for such a matcher.
    for candidate in candidates.iter().rev().filter(|candidate| !candidate.value().is_empty()) {
        let is_known = query_has_ended || sender_labels.iter().any(|name| name == candidate.name());
        if !is_known && !looks_external(reader, query, candidate, &external)? {
            break;
        }
        external.push(candidate.clone());
    }
    Ok(external.iter().map(|matcher| matcher.name().to_owned()).collect())
}

fn is_metric_name(matcher: &Matcher) -> bool {
    matcher.name() == METRIC_NAME && matcher.kind() == MatchKind::Equal
}

/// How many matchers at the end may have been added. Prometheus adds equality matchers, in order of their names, and
/// none for a label that the query names. The query has at least one matcher of its own.
fn count_candidates(matchers: &[Matcher]) -> usize {
    let may_be_added = |&position: &usize| {
        let matcher = &matchers[position];
        matcher.kind() == MatchKind::Equal
            && matcher.name() != METRIC_NAME
            && matchers.get(position + 1).is_none_or(|next| matcher.name() < next.name())
            && matchers[..position].iter().all(|earlier| earlier.name() != matcher.name())
    };
    (1..matchers.len()).rev().take(MAX_EXTERNAL_LABELS).take_while(may_be_added).count()
}

/// Whether the stored series suggest that `candidate` is an external label of the sender that has the `others`.
///
/// Prometheus puts its external labels on all that it writes. A series without the label may be another sender's, or
/// older than the label. So an `up` that has it outweighs such a series: `up` has only its target's labels and the
/// external ones. That holds only for the last matcher: its label already tells the sender's series from the others.
fn looks_external(reader: &Reader, query: &Query, candidate: &Matcher, others: &[Matcher]) -> Result<bool> {
    let sender_has = |labels: &[(&str, &str)]| {
        let matchers = labels.iter().flat_map(|(name, value)| Matcher::new(MatchKind::Equal, name, value));
        reader.has_series(&reader.query(vec![others.iter().cloned().chain(matchers).collect()], query.range))
    };
    let (name, value) = (candidate.name(), candidate.value());
    let trusts_up = others.is_empty() && !USUAL_TARGET_LABELS.contains(&name);
    Ok(!TARGET_LABELS.contains(&name)
        && (trusts_up && sender_has(&[(METRIC_NAME, "up"), (name, value)])? || !sender_has(&[(name, "")])?))
}
