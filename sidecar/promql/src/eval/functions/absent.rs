//! `absent` and `absent_over_time`.

use crate::error::Result;
use crate::eval::context::Context;
use crate::eval::fold::Presence;
use crate::eval::row::ABSENT;
use crate::eval::vector::{Table, Vector};
use crate::labels::{Labels, METRIC_NAME};
use crate::syntax::{Expr, ExprKind};
use foldhash::{HashMap, HashSet};
use tenantstore_matcher::MatchKind;

/// The labels that a series of `argument` would surely have: those whose last matcher is their only `=`.
fn implied_labels(argument: &Expr) -> Labels {
    let ExprKind::Selector(selector) = &argument.without_parens().kind else { return Labels::default() };
    let (mut values, mut fixed) = (HashMap::default(), HashSet::default());
    for matcher in selector.matchers.iter().filter(|matcher| matcher.name() != METRIC_NAME) {
        let is_sure = matcher.kind() == MatchKind::Equal && fixed.insert(matcher.name());
        values.insert(matcher.name(), if is_sure { matcher.value() } else { "" });
    }
    values.into_iter().collect()
}

/// One series, which is 1 at the steps at which `input` has no sample.
pub(crate) fn absent<'q>(
    context: &'q Context<'q>,
    argument: &Expr,
    input: &dyn Vector,
    steps: usize,
) -> Result<Table<'q>> {
    let presence = Presence::of_all(context, input, steps)?;
    Table::of_one(context, implied_labels(argument), steps, |step| if presence.has(0, step) { ABSENT } else { 1.0 })
}
