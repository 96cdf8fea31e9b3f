//! Binary operators and their modifiers.

use super::{Feature, Keyword, Kind, Parser, Result, Tree};
use crate::syntax::{Binary, BinaryOp, Cardinality, Expr, ExprKind, Matching};

/// What stands between two operands.
struct Operator {
    op: BinaryOp,
    returns_bool: bool,
    matching: Matching,
}

impl Parser<'_> {
    /// Reads operands for as long as the operators between them have at least this precedence.
    pub(super) fn expression(&mut self, min_precedence: u8) -> Result<Tree<Expr>> {
        self.nesting = self.above(self.nesting)?;
        let mut left = self.operand()?;
        while let Kind::Operator(op) = self.token.kind
            && op.precedence() >= min_precedence
        {
            let operator = self.operator(op)?;
            let right = self.expression(op.right_precedence())?;
            left = self.binary(left, operator, right)?;
        }
        self.nesting -= 1;
        Ok(left)
    }

    /// Every operation gets a matching here. The type check takes it from those that have a scalar.
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "the box keeps it out of the frame that recurses")]
    fn binary(&self, left: Tree<Expr>, operator: Box<Operator>, right: Tree<Expr>) -> Result<Tree<Expr>> {
        let Operator { op, returns_bool, matching } = *operator;
        let (span, height) = (left.root.span.to(right.root.span), self.above(left.height.max(right.height))?);
        if matching.fill_left.or(matching.fill_right).is_some() {
            self.require(Feature::Fill, span, "binop fill modifiers are experimental and not enabled")?;
        }
        let binary = Binary { op, left: left.root, right: right.root, returns_bool, matching: Some(matching) };
        Ok(Tree { root: Expr { kind: ExprKind::Binary(Box::new(binary)), span }, height })
    }

    #[inline(never)]
    fn operator(&mut self, op: BinaryOp) -> Result<Box<Operator>> {
        self.advance();
        let returns_bool = self.eat_keyword(Keyword::Bool);
        let mut matching = Matching { is_on: self.eat_keyword(Keyword::On), ..Matching::default() };
        if op.is_set_operator() {
            matching.cardinality = Cardinality::ManyToMany;
        }
        if matching.is_on || self.eat_keyword(Keyword::Ignoring) {
            matching.labels = self.labels()?;
            self.group(&mut matching)?;
        }
        if let Some(value) = self.fill(Keyword::Fill)? {
            (matching.fill_left, matching.fill_right) = (Some(value), Some(value));
        } else {
            matching.fill_left = self.fill(Keyword::FillLeft)?;
            matching.fill_right = self.fill(Keyword::FillRight)?;
            if matching.fill_left.is_none() {
                matching.fill_left = self.fill(Keyword::FillLeft)?;
            }
        }
        Ok(Box::new(Operator { op, returns_bool, matching }))
    }

    /// Reads `group_left` or `group_right`, if one is next. A parenthesis after it always opens its labels.
    fn group(&mut self, matching: &mut Matching) -> Result<()> {
        let sides = [(Keyword::GroupLeft, Cardinality::ManyToOne), (Keyword::GroupRight, Cardinality::OneToMany)];
        if let Some((_, cardinality)) = sides.into_iter().find(|&(keyword, _)| self.eat_keyword(keyword)) {
            matching.cardinality = cardinality;
            if self.is_at('(') || !self.is_at_operand() {
                matching.included = self.labels()?;
            }
        }
        Ok(())
    }

    fn fill(&mut self, keyword: Keyword) -> Result<Option<f64>> {
        if !self.eat_keyword(keyword) {
            return Ok(None);
        }
        self.expect('(')?;
        let value = self.signed_number()?;
        self.expect(')').map(|()| Some(value))
    }
}
