//! Breaks a printed expression into indented lines.

use super::{Layout, Line};
use crate::syntax::{Expr, ExprKind, MAX_EXPRESSION_BYTES};

/// A node that is longer than this on one line is broken up.
const MAX_LINE_BYTES: usize = 100;

impl Expr {
    /// The text of `/api/v1/format_query`. Indentation can make a deep tree a thousand times as long, so a text that
    /// would be too long to parse is left on one line.
    pub fn pretty(&self) -> String {
        let mut line = Line::default();
        let layout = line.node(self, None);
        let mut page = Page { line: &line.text, text: String::new() };
        match page.node(self, &layout, 0) {
            Some(()) => page.text,
            None => line.text,
        }
    }
}

struct Page<'a> {
    line: &'a str,
    text: String,
}

impl Page<'_> {
    /// Indents the text if it starts a line. Returns `None` once the page is too long.
    fn push(&mut self, level: usize, text: &str) -> Option<()> {
        if self.text.is_empty() || self.text.ends_with('\n') {
            self.text.extend(std::iter::repeat_n("  ", level));
        }
        self.text.push_str(text);
        (self.text.len() <= MAX_EXPRESSION_BYTES).then_some(())
    }

    fn node(&mut self, expr: &Expr, Layout { range, children }: &Layout, level: usize) -> Option<()> {
        let (line, fits) = (self.line, range.len() <= MAX_LINE_BYTES);
        match (&expr.kind, children.as_slice()) {
            (ExprKind::Unary(sign, inner), [layout]) => {
                self.push(level, sign.symbol())?;
                self.node(inner, layout, level)
            }
            // Prometheus does not indent a short subquery.
            (ExprKind::Subquery(_), _) if fits => self.push(0, &line[range.clone()]),
            (ExprKind::Subquery(subquery), [input]) => {
                self.node(&subquery.input, input, level)?;
                self.push(0, &line[input.range.end..range.end])
            }
            (ExprKind::Binary(binary), [left, right]) if !fits => {
                self.node(&binary.left, left, level + 1)?;
                self.text.push('\n');
                self.push(level, line[left.range.end..right.range.start].trim_ascii())?;
                self.text.push('\n');
                self.node(&binary.right, right, level + 1)
            }
            (_, [first, ..]) if !fits => {
                self.push(level, &line[range.start..first.range.start])?;
                for (index, (child, layout)) in expr.children().into_iter().zip(children).enumerate() {
                    self.text.push_str(if index == 0 { "\n" } else { ",\n" });
                    self.node(child, layout, level + 1)?;
                }
                self.text.push('\n');
                self.push(level, ")")
            }
            _ => self.push(level, &line[range.clone()]),
        }
    }
}
