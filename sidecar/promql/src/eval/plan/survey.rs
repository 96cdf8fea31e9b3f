//! What the plan needs to know of a whole expression.

use crate::syntax::{Expr, ExprKind, Function, WindowFunction};
use foldhash::HashSet;

/// Whether an expression names a label: in a matcher, in a list of labels, or as an argument.
pub(super) fn names_label(expr: &Expr, name: &str) -> bool {
    let lists = |labels: &[String]| labels.iter().any(|label| label == name);
    let is_here = match &expr.kind {
        ExprKind::String(text) => text == name,
        ExprKind::Selector(selector) => selector.matchers.iter().any(|matcher| matcher.name() == name),
        ExprKind::Aggregate(aggregate) => lists(&aggregate.labels),
        ExprKind::Binary(binary) => {
            binary.matching.iter().any(|matching| lists(&matching.labels) || lists(&matching.included))
        }
        _ => false,
    };
    is_here || expr.children().into_iter().any(|child| names_label(child, name))
}

/// The nodes that have the same value at every step, because `@` fixes the times of all their samples.
#[derive(Default)]
pub(super) struct Pinned(HashSet<usize>);

fn address(expr: &Expr) -> usize {
    std::ptr::from_ref(expr).addr()
}

impl Pinned {
    pub(super) fn of(expr: &Expr) -> Self {
        let mut pinned = Self::default();
        pinned.visit(expr);
        pinned
    }

    pub(super) fn contains(&self, expr: &Expr) -> bool {
        self.0.contains(&address(expr))
    }

    fn visit(&mut self, expr: &Expr) -> bool {
        let children = expr.children();
        // Each child is visited, whatever the others are.
        let are_children_pinned = children.iter().filter(|child| !self.visit(child)).count() == 0;
        let is_pinned = match &expr.kind {
            ExprKind::Number(_) | ExprKind::String(_) => return true,
            ExprKind::Selector(selector) => selector.shift.at.is_some(),
            ExprKind::Subquery(subquery) => subquery.shift.at.is_some(),
            ExprKind::Call(Function::Time | Function::Window(WindowFunction::PredictLinear), _) => false,
            ExprKind::Call(Function::Date(_), arguments) if arguments.is_empty() => false,
            // Of anything but a selector, it is the time of the step.
            ExprKind::Call(Function::Timestamp, arguments) => {
                are_children_pinned && matches!(arguments[0].without_parens().kind, ExprKind::Selector(_))
            }
            // Without a selector, it looks for info series at each step.
            ExprKind::Call(Function::Info, arguments) => self.contains(&arguments[0]) && has_selector(&arguments[0]),
            _ => are_children_pinned,
        };
        if is_pinned {
            self.0.insert(address(expr));
        }
        is_pinned
    }
}

fn has_selector(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Selector(_)) || expr.children().into_iter().any(has_selector)
}
