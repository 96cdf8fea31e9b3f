//! Walks the syntax tree, and collects the result.

mod calls;
mod clock;
mod nodes;
mod result;
mod survey;

pub(crate) use clock::Clock;

use super::context::Context;
use super::parallel::Busy;
use super::select::ReadOptions;
use super::steps::Steps;
use crate::answer::Answer;
use crate::error::Result;
use crate::options::Options;
use crate::storage::{Order, Storage};
use crate::syntax::Expr;
use survey::{Pinned, names_label};

/// What a node's place in the tree means for it.
#[derive(Debug, Clone, Copy)]
struct Scope {
    steps: Steps,
    /// The order that its series should have.
    order: Order,
    /// How often each of its samples counts in the statistics.
    weight: u64,
    /// Whether it is all that a subquery of a counter function evaluates.
    is_counter: bool,
    buckets: Buckets,
}

/// What the nodes above want of the buckets of histograms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Buckets {
    /// Nothing yet but to pass them on.
    Passed,
    Skipped,
    /// No node further down may skip them.
    Needed,
}

impl Scope {
    fn needing_buckets(self) -> Self {
        Self { buckets: Buckets::Needed, ..self }
    }

    fn read_options(self, is_counter: bool) -> ReadOptions {
        ReadOptions { order: self.order, is_counter, skips_buckets: self.buckets == Buckets::Skipped }
    }
}

struct Planner<'q> {
    context: &'q Context<'q>,
    clock: Clock,
    pinned: Pinned,
}

/// Evaluates `expr`, which was parsed from `text`.
pub(crate) fn evaluate(
    (text, expr): (&str, &Expr),
    clock: Clock,
    options: &Options,
    storage: &dyn Storage,
    threads: Option<usize>,
) -> Result<Answer> {
    let _busy = Busy::new();
    let replica_labels = options.replica_labels.iter().map(String::as_str).filter(|name| !names_label(expr, name));
    let context = Context::new(storage, options, replica_labels.collect(), threads);
    // The series of a range are sorted at the end anyway.
    let order = if clock.is_instant() { Order::ByLabels } else { Order::Any };
    let scope = Scope { steps: clock.steps(), order, weight: 1, is_counter: false, buckets: Buckets::Passed };
    let value = Planner { context: &context, clock, pinned: Pinned::of(expr) }.result(expr, scope)?;
    let report = context.take_report();
    let (warnings, infos) = report.annotations.into_lists(text);
    Ok(Answer { value, warnings, infos, stats: report.stats })
}
