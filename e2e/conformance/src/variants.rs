//! The other ways to ask for what an instant query asks for, which must all give its answer.

use crate::script::Eval;
use std::fmt;
use tenantstore_promql::Timing;
use tenantstore_promql::syntax::{At, Expr, ExprKind, Function, Shift, WindowFunction};

/// One query to run for an eval.
#[derive(Clone)]
pub(crate) struct Variant {
    pub expr: Expr,
    pub timing: Timing,
    /// Whether `@` ties its selectors to the eval's time.
    is_pinned: bool,
    /// Whether an instant query has become the second of three steps.
    pub is_widened: bool,
}

pub(crate) fn of(eval: &Eval, expr: Expr) -> Vec<Variant> {
    let as_written = Variant { expr, timing: eval.timing, is_pinned: false, is_widened: false };
    let Timing::Instant { time_ms } = eval.timing else { return vec![as_written] };

    let mut instants = vec![(time_ms, as_written.clone())];
    if !reads_the_time(&as_written.expr) {
        let mut pinned = Variant { is_pinned: true, ..as_written };
        pin(&mut pinned.expr, time_ms);
        let mut times = vec![(-10 * time_ms).min(-1000), 0, time_ms / 5, time_ms, (10 * time_ms).max(1000)];
        times.dedup();
        let at = |time_ms| (time_ms, Variant { timing: Timing::Instant { time_ms }, ..pinned.clone() });
        instants.extend(times.into_iter().map(at));
    }

    let reads_the_steps = ["start()", "end()", "step()", "range()"].iter().any(|call| eval.text.contains(call));
    let widens = !reads_the_steps && eval.failure.is_none() && eval.string.is_none() && eval.grid.is_none();
    let mut variants = Vec::new();
    for (time_ms, instant) in instants {
        let timing = Timing::Range { start_ms: time_ms - 60_000, end_ms: time_ms + 60_000, step_ms: 60_000 };
        let widened = widens.then(|| Variant { timing, is_widened: true, ..instant.clone() });
        variants.extend([instant].into_iter().chain(widened));
    }
    variants
}

/// Whether the result changes with the time of the query even if the same samples are selected.
fn reads_the_time(expr: &Expr) -> bool {
    use Function::{Date, End, Range, Start, Step, Time, Timestamp, Window};
    matches!(
        expr.kind,
        ExprKind::Call(
            Date(_) | End | Range | Start | Step | Time | Timestamp | Window(WindowFunction::PredictLinear),
            _
        )
    ) || expr.children().into_iter().any(reads_the_time)
}

/// Gives `@` to the outermost selectors and subqueries that have none. Positions stay those of the text.
fn pin(expr: &mut Expr, time_ms: i64) {
    let fix = |shift: &mut Shift| shift.at = shift.at.or(Some(At::Time(time_ms)));
    let operands = match &mut expr.kind {
        ExprKind::Number(_) | ExprKind::String(_) => return,
        ExprKind::Selector(selector) => return fix(&mut selector.shift),
        ExprKind::Subquery(subquery) => return fix(&mut subquery.shift),
        ExprKind::Paren(inner) | ExprKind::Unary(_, inner) => vec![&mut **inner],
        ExprKind::Binary(binary) => vec![&mut binary.left, &mut binary.right],
        ExprKind::Aggregate(aggregate) => aggregate.parameter.iter_mut().chain([&mut aggregate.input]).collect(),
        ExprKind::Call(_, arguments) => arguments.iter_mut().collect(),
    };
    operands.into_iter().for_each(|operand| pin(operand, time_ms));
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_pinned { "with @ added, " } else { "" })?;
        match self.timing {
            Timing::Instant { time_ms } => write!(f, "at {time_ms} ms"),
            Timing::Range { start_ms, end_ms, .. } if self.is_widened => {
                write!(f, "as the middle step from {start_ms} to {end_ms} ms")
            }
            Timing::Range { start_ms, end_ms, .. } => write!(f, "from {start_ms} to {end_ms} ms"),
        }
    }
}
