//! Turns each kind of node but a call into what computes it.

use super::{Planner, Scope};
use crate::error::{Error, Result};
use crate::eval::aggregate::{Aggregation, count_values};
use crate::eval::binary::{self, Operator};
use crate::eval::functions::math::negated;
use crate::eval::memory::Held;
use crate::eval::relabel::{Clash, drop_name};
use crate::eval::row::{Sample, SharedHistogram};
use crate::eval::select::{Instant, Selected, Take};
use crate::eval::steps::Steps;
use crate::eval::vector::{BoxedVector, Repeated, Table, map_rows};
use crate::eval::window::{Origin, Ranges};
use crate::storage::Order;
use crate::syntax::{Aggregate, Aggregator, Binary, Expr, ExprKind, Sign, Span, ValueType};
use tenantstore_matcher::Matcher;

/// The text of an argument that the parser has found to be a string.
pub(super) fn text_of(expr: &Expr) -> &str {
    match &expr.without_parens().kind {
        ExprKind::String(text) => text,
        _ => unreachable!("only a literal is a string"),
    }
}

impl<'q> Planner<'q> {
    pub(super) fn vector(&self, expr: &'q Expr, scope: Scope) -> Result<BoxedVector<'q>> {
        self.context.storage.check()?;
        let steps = scope.steps.count;
        if steps == 0 {
            return Ok(Box::new(Table::new(self.context)));
        }
        if steps > 1 && self.pinned.contains(expr) {
            let once =
                Scope { steps: scope.steps.part(0..1), weight: scope.weight.saturating_mul(steps as u64), ..scope };
            return Ok(Box::new(Repeated(self.vector(expr, once)?)));
        }
        match &expr.kind {
            ExprKind::Paren(inner) | ExprKind::Unary(Sign::Plus, inner) => self.vector(inner, scope),
            ExprKind::Unary(Sign::Minus, inner) => self.negation(inner, scope),
            ExprKind::Selector(selector) => self.instant(
                &selector.matchers,
                self.clock.shifted(scope.steps, &selector.shift)?,
                Take::of(selector),
                expr.span,
                scope,
            ),
            ExprKind::Binary(binary) => self.binary(binary, expr.span, scope),
            ExprKind::Aggregate(aggregate) => self.aggregation(aggregate, expr.span, scope),
            ExprKind::Call(function, arguments) => self.vector_call(*function, arguments, expr.span, scope),
            ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Subquery(_) => {
                unreachable!("the parser has checked the types")
            }
        }
    }

    /// A value for each step.
    pub(super) fn scalar(&self, expr: &'q Expr, scope: Scope) -> Result<Held<'q, Vec<f64>>> {
        self.context.storage.check()?;
        match &expr.kind {
            ExprKind::Number(number) => self.context.filled(scope.steps.count, number.value),
            ExprKind::Paren(inner) | ExprKind::Unary(Sign::Plus, inner) => self.scalar(inner, scope),
            ExprKind::Unary(Sign::Minus, inner) => {
                let mut values = self.scalar(inner, scope)?;
                values.iter_mut().for_each(|value| *value = negated(*value));
                Ok(values)
            }
            ExprKind::Binary(binary) if Operator::new(binary, false).is_trim() => Err(Error::execution(format_args!(
                "operator \"{}\" not allowed for Scalar operations",
                binary.op.symbol()
            ))),
            ExprKind::Binary(binary) => {
                let (mut left, right) = (self.scalar(&binary.left, scope)?, self.scalar(&binary.right, scope)?);
                Operator::new(binary, false).on_floats(&mut left, &right);
                Ok(left)
            }
            ExprKind::Call(function, arguments) => self.scalar_call(*function, arguments, scope),
            _ => unreachable!("the parser has checked the types"),
        }
    }

    pub(super) fn ranges(&self, expr: &'q Expr, is_counter: bool, scope: Scope) -> Result<Ranges<'q>> {
        let (origin, ends, shape) = match &expr.without_parens().kind {
            ExprKind::Selector(selector) => {
                let range = selector.range.as_ref().expect("the parser has checked the types");
                let (ends, shape) =
                    (self.clock.shifted(scope.steps, &selector.shift)?, self.clock.shape(range, selector.extension)?);
                let seen = ends.covered(shape.reach(self.clock.lookback_ms));
                (
                    Origin::Selector(Selected::new(
                        self.context,
                        &selector.matchers,
                        seen,
                        scope.read_options(is_counter),
                    )?),
                    ends,
                    shape,
                )
            }
            ExprKind::Subquery(subquery) => {
                let ends = self.clock.shifted(scope.steps, &subquery.shift)?;
                let steps = self.clock.inner_steps(ends, subquery)?;
                let inner =
                    self.vector(&subquery.input, Scope { steps, weight: 0, is_counter, ..scope.needing_buckets() })?;
                (Origin::Subquery(inner, steps), ends, self.clock.shape(&subquery.range, None)?)
            }
            _ => unreachable!("the parser has checked the types"),
        };
        Ok(Ranges { origin, ends, shape, weight: scope.weight })
    }

    /// `steps` have `offset` and `@` applied.
    pub(super) fn instant(
        &self,
        matchers: &[Matcher],
        steps: Steps,
        take: Take,
        span: Span,
        scope: Scope,
    ) -> Result<BoxedVector<'q>> {
        let options = scope.read_options(scope.is_counter && take == Take::Value);
        let selected =
            Selected::new(self.context, matchers, steps.covered(take.reach(self.clock.lookback_ms)), options)?;
        Ok(Box::new(Instant { selected, steps, take, span, weight: scope.weight }))
    }

    fn negation(&self, inner: &'q Expr, scope: Scope) -> Result<BoxedVector<'q>> {
        let negative = map_rows(self.vector(inner, Scope { is_counter: false, ..scope })?, |row, _, _, _| {
            row.map_samples(|_, sample| match sample {
                Sample::Float(value) => Some(negated(value).into()),
                Sample::Histogram(histogram) => Some(SharedHistogram::unwrap_or_clone(histogram).times(-1.0).into()),
            });
            Ok(())
        });
        drop_name(self.context, negative, Clash::AtOneStep)
    }

    fn binary(&self, binary: &'q Binary, span: Span, scope: Scope) -> Result<BoxedVector<'q>> {
        let scope = Scope {
            is_counter: false,
            ..if Operator::new(binary, false).is_trim() { scope.needing_buckets() } else { scope }
        };
        let Binary { left, right, .. } = binary;
        if let Some(matching) = &binary.matching {
            let operands = [self.vector(left, scope)?, self.vector(right, scope)?];
            return binary::of_vectors(self.context, (binary, matching), operands, scope.steps.count, span);
        }
        let is_swapped = right.value_type() == ValueType::Vector;
        let (vector, scalar) = if is_swapped { (right, left) } else { (left, right) };
        let (vector, scalar) = (self.vector(vector, scope)?, self.scalar(scalar, scope)?);
        binary::with_scalar(self.context, Operator::new(binary, is_swapped), vector, scalar, span)
    }

    fn aggregation(&self, syntax: &'q Aggregate, span: Span, scope: Scope) -> Result<BoxedVector<'q>> {
        // Which series win a tie must not depend on where they are stored.
        let order = match syntax.op {
            Aggregator::Topk | Aggregator::Bottomk | Aggregator::Limitk => Order::ByLabels,
            Aggregator::LimitRatio => scope.order,
            _ => Order::Any,
        };
        let scope = Scope { order, is_counter: false, ..scope };
        let (input, steps) = (self.vector(&syntax.input, scope)?, scope.steps.count);
        let parameter = match &syntax.parameter {
            Some(label) if syntax.op == Aggregator::CountValues => {
                return Ok(Box::new(count_values(self.context, syntax, text_of(label), &*input, steps)?));
            }
            Some(parameter) => self.scalar(parameter, scope)?,
            None => self.context.list(),
        };
        Aggregation::new(self.context, syntax, input, steps, span)?.evaluate(parameter)
    }
}
