//! Prints a tree on one line, as Prometheus does.
//!
//! In a few corners, Prometheus prints text that it would refuse or read differently. There the text here differs, so
//! that formatting a query never breaks it.

mod json;
mod parts;
mod pretty;

use super::{BinaryOp, Expr, ExprKind, Quoted};
use std::fmt::{self, Display, Write};
use std::ops::Range;

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Line::default();
        line.node(self, None);
        f.write_str(&line.text)
    }
}

#[derive(Default)]
struct Line {
    text: String,
}

/// Where a node and its children stand in the line.
struct Layout {
    range: Range<usize>,
    children: Vec<Layout>,
}

impl Line {
    #[inline(never)]
    fn push(&mut self, part: impl Display) {
        // A string takes whatever it is given.
        let _ = write!(self.text, "{part}");
    }

    /// `next` is the operator that will follow the node directly.
    fn node(&mut self, expr: &Expr, next: Option<BinaryOp>) -> Layout {
        let start = self.text.len();
        let mut children = Vec::new();
        match &expr.kind {
            // A sign would apply to the power.
            ExprKind::Number(number) if number.value == f64::INFINITY && next == Some(BinaryOp::Power) => {
                self.push("Inf")
            }
            ExprKind::Number(number) => self.push(parts::number(*number)),
            ExprKind::String(string) => self.push(Quoted(string)),
            ExprKind::Selector(selector) => self.push(parts::selector(selector, next)),
            ExprKind::Unary(sign, inner) => {
                self.push(sign.symbol());
                children.push(self.node(inner, next));
            }
            ExprKind::Binary(binary) => {
                children.push(self.node(&binary.left, Some(binary.op)));
                self.push(parts::operator(binary));
                children.push(self.node(&binary.right, next));
            }
            ExprKind::Subquery(subquery) => {
                children.push(self.node(&subquery.input, None));
                self.push(parts::subquery_suffix(subquery, next));
            }
            ExprKind::Paren(_) => children = self.list("", expr),
            ExprKind::Call(function, _) => children = self.list(function.name(), expr),
            ExprKind::Aggregate(aggregate) => children = self.list(parts::aggregator(aggregate), expr),
        }
        Layout { range: start..self.text.len(), children }
    }

    fn list(&mut self, head: impl Display, parent: &Expr) -> Vec<Layout> {
        self.push(format_args!("{head}("));
        let mut layouts = Vec::new();
        for child in parent.children() {
            self.text.push_str(if layouts.is_empty() { "" } else { ", " });
            layouts.push(self.node(child, None));
        }
        self.text.push(')');
        layouts
    }
}
