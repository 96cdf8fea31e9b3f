//! What can stand on either side of a binary operator.

use super::{Keyword, Kind, Parser, Result, Tree};
use crate::syntax::{BinaryOp, Expr, ExprKind, Sign, Span};

impl Parser<'_> {
    pub(super) fn is_at_operand(&self) -> bool {
        let kind = self.token.kind;
        kind.can_name_metric()
            || matches!(kind, Kind::Number | Kind::Duration | Kind::String | Kind::Symbol('(' | '{'))
            || matches!(kind, Kind::Operator(BinaryOp::Add | BinaryOp::Subtract))
    }

    pub(super) fn operand(&mut self) -> Result<Tree<Expr>> {
        let (kind, start) = (self.token.kind, self.token.span);
        let bare = if let Some(sign) = self.sign() {
            // Only `^` binds tighter than a sign.
            return self.expression(BinaryOp::Power.precedence()).and_then(|inner| self.signed(start, sign, inner));
        } else if self.eat('(') {
            self.expression(0).and_then(|inner| self.close_paren(start, inner))
        } else if kind.can_name_metric() {
            self.advance();
            match (kind, self.token.kind) {
                (Kind::Aggregator(op), Kind::Symbol('(') | Kind::Keyword(Keyword::By | Keyword::Without)) => {
                    self.aggregate(op, start)
                }
                (Kind::Identifier | Kind::Builtin(_), Kind::Symbol('(')) => self.call(start),
                _ => self.leaf(Some(start)),
            }
        } else {
            self.leaf(None)
        };
        self.suffixes(bare?)
    }

    /// A node that ends with the token before the next.
    pub(super) fn node(&self, start: Span, kind: ExprKind, height_below: usize) -> Result<Tree<Expr>> {
        Ok(Tree { root: Expr { kind, span: start.to(self.previous) }, height: self.above(height_below)? })
    }

    /// Reads a literal or a selector. The selector's metric name has been read, if there is one.
    #[inline(never)]
    fn leaf(&mut self, name: Option<Span>) -> Result<Tree<Expr>> {
        let start = name.unwrap_or(self.token.span);
        let kind = match self.token.kind {
            Kind::Number | Kind::Duration if name.is_none() => ExprKind::Number(self.number()?),
            Kind::String if name.is_none() => ExprKind::String(self.string()?),
            _ => ExprKind::Selector(Box::new(self.selector(name)?)),
        };
        self.node(start, kind, 0)
    }

    #[inline(never)]
    fn close_paren(&mut self, start: Span, inner: Tree<Expr>) -> Result<Tree<Expr>> {
        self.expect(')')?;
        self.node(start, ExprKind::Paren(Box::new(inner.root)), inner.height)
    }

    #[inline(never)]
    fn signed(&self, start: Span, sign: Sign, mut inner: Tree<Expr>) -> Result<Tree<Expr>> {
        let span = start.to(inner.root.span);
        match &mut inner.root.kind {
            ExprKind::Number(number) => number.value = sign.apply(number.value),
            _ => inner = self.node(start, ExprKind::Unary(sign, Box::new(inner.root)), inner.height)?,
        }
        inner.root.span = span;
        Ok(inner)
    }
}
