//! Duration expressions, in brackets and after `offset`.

use super::{Kind, Parser, Result, Tree};
use crate::syntax::duration::{MAX_SECONDS, OUT_OF_RANGE};
use crate::syntax::lexer::Builtin;
use crate::syntax::{BinaryOp, Duration, DurationKind, Sign, Span};

impl Parser<'_> {
    pub(super) fn positive_duration(&mut self) -> Result<Tree<Duration>> {
        let tree = self.duration(0)?;
        if tree.root.literal().is_some_and(|number| number.value <= 0.0) && self.token.kind != Kind::Invalid {
            return Err(self.error(tree.root.span, "duration must be greater than 0"));
        }
        Ok(tree)
    }

    /// An offset is one term, so `a offset 1m + 1` adds to `a`. But Prometheus reads on into the operators after an
    /// offset that starts with a parenthesis or with two signs.
    pub(super) fn offset_duration(&mut self) -> Result<Tree<Duration>> {
        if self.is_at('(') {
            return self.duration(0);
        }
        let start = self.token.span;
        let Some(sign) = self.sign() else { return self.duration_term() };
        match self.token.kind {
            Kind::Operator(BinaryOp::Add | BinaryOp::Subtract) => {
                let first = self.after_sign(start, sign)?;
                self.duration_chain(first, 0)
            }
            Kind::Builtin(_) => self.duration_term().and_then(|term| self.unary_duration(start, sign, term)),
            Kind::Number | Kind::Duration => {
                let number = self.duration_number(start)?;
                self.signed_duration(start, sign, number)
            }
            _ => self.duration_term().and_then(|term| self.signed_duration(start, sign, term)),
        }
    }

    fn duration(&mut self, min_precedence: u8) -> Result<Tree<Duration>> {
        self.nesting = self.above(self.nesting)?;
        let start = self.token.span;
        let first = match self.sign() {
            Some(sign) => self.after_sign(start, sign),
            None => self.duration_term(),
        };
        let whole = self.duration_chain(first?, min_precedence);
        self.nesting -= 1;
        whole
    }

    fn after_sign(&mut self, start: Span, sign: Sign) -> Result<Tree<Duration>> {
        self.duration(BinaryOp::Power.precedence()).and_then(|inner| self.signed_duration(start, sign, inner))
    }

    #[inline(never)]
    fn duration_chain(&mut self, mut left: Tree<Duration>, min_precedence: u8) -> Result<Tree<Duration>> {
        while let Kind::Operator(op) = self.token.kind
            && op.is_for_durations()
            && op.precedence() >= min_precedence
        {
            let symbol = self.advance().span;
            let right = self.duration(op.right_precedence())?;
            if right.root.literal().is_some_and(|number| number.value == 0.0) {
                match op {
                    BinaryOp::Divide => return Err(self.error(symbol, "division by zero")),
                    BinaryOp::Modulo => return Err(self.error(symbol, "modulo by zero")),
                    _ => {}
                }
            }
            left = self.pair(left, right, |left, right| DurationKind::Binary(op, left, right))?;
        }
        Ok(left)
    }

    fn duration_term(&mut self) -> Result<Tree<Duration>> {
        let start = self.token.span;
        let kind = match self.token.kind {
            Kind::Symbol('(') => {
                self.advance();
                return self.duration(0).and_then(|inner| self.close_duration(start, inner));
            }
            Kind::Builtin(Builtin::MinOf) => return self.extreme(DurationKind::Min),
            Kind::Builtin(Builtin::MaxOf) => return self.extreme(DurationKind::Max),
            Kind::Builtin(Builtin::Step) => DurationKind::Step,
            Kind::Builtin(Builtin::Range) => DurationKind::Range,
            _ => return self.duration_number(start),
        };
        self.empty_call().and_then(|()| self.duration_node(start.to(self.previous), kind, 0))
    }

    /// Steps over a name, and reads `()`.
    pub(super) fn empty_call(&mut self) -> Result<()> {
        self.advance();
        self.expect('(')?;
        self.expect(')')
    }

    #[inline(never)]
    fn extreme(&mut self, kind: fn(Box<Duration>, Box<Duration>) -> DurationKind) -> Result<Tree<Duration>> {
        self.advance();
        self.expect('(')?;
        let left = self.duration(0)?;
        self.expect(',')?;
        let right = self.duration(0)?;
        self.expect(')')?;
        self.pair(left, right, kind)
    }

    #[inline(never)]
    fn duration_number(&mut self, start: Span) -> Result<Tree<Duration>> {
        let number = self.number()?;
        if number.value > MAX_SECONDS {
            return Err(self.error(start, OUT_OF_RANGE));
        }
        self.duration_node(self.previous, DurationKind::Number(number), 0)
    }

    /// As in Prometheus, one pair stands for several, and belongs to the span only around a number.
    #[inline(never)]
    fn close_duration(&mut self, start: Span, inner: Tree<Duration>) -> Result<Tree<Duration>> {
        self.expect(')')?;
        let span = match inner.root.kind {
            DurationKind::Paren(_) => return Ok(inner),
            DurationKind::Number(_) => start.to(self.previous),
            _ => inner.root.span,
        };
        self.duration_node(span, DurationKind::Paren(Box::new(inner.root)), inner.height)
    }

    #[inline(never)]
    fn signed_duration(&self, start: Span, sign: Sign, mut inner: Tree<Duration>) -> Result<Tree<Duration>> {
        if let DurationKind::Number(number) = &mut inner.root.kind {
            number.value = sign.apply(number.value);
            inner.root.span.start = start.start;
        } else if sign == Sign::Minus {
            return self.unary_duration(start, sign, inner);
        }
        Ok(inner)
    }

    fn unary_duration(&self, start: Span, sign: Sign, inner: Tree<Duration>) -> Result<Tree<Duration>> {
        self.duration_node(start.to(inner.root.span), DurationKind::Unary(sign, Box::new(inner.root)), inner.height)
    }

    /// Its span runs from one operand to the other, even in `min_of` and `max_of`.
    #[inline(never)]
    fn pair(
        &self,
        left: Tree<Duration>,
        right: Tree<Duration>,
        kind: impl FnOnce(Box<Duration>, Box<Duration>) -> DurationKind,
    ) -> Result<Tree<Duration>> {
        let (span, height) = (left.root.span.to(right.root.span), left.height.max(right.height));
        self.duration_node(span, kind(Box::new(left.root), Box::new(right.root)), height)
    }

    fn duration_node(&self, span: Span, kind: DurationKind, height_below: usize) -> Result<Tree<Duration>> {
        Ok(Tree { root: Duration { kind, span }, height: self.above(height_below)? })
    }
}
