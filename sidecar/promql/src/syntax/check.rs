//! Checks the types in a tree, and the rules that the grammar does not express.

use super::lexer::is_space;
use super::{
    Aggregate, Binary, Cardinality, Expr, ExprKind, Function, METRIC_NAME, Matching, ParseError, Quoted, Selector,
    Span, ValueType, selects_by_value,
};
use std::collections::HashSet;
use std::fmt::Display;

type Result<T> = std::result::Result<T, ParseError>;

/// Also takes the matching from each binary operation that has a scalar operand.
pub fn check(text: &str, expr: &mut Expr) -> Result<()> {
    Checker { text }.check(expr).map(drop)
}

struct Checker<'a> {
    text: &'a str,
}

fn is_numeric(value_type: ValueType) -> bool {
    matches!(value_type, ValueType::Scalar | ValueType::Vector)
}

impl Checker<'_> {
    fn refuse<T>(&self, span: Span, problem: impl Display) -> Result<T> {
        Err(ParseError::new(self.text, span, problem))
    }

    fn check(&self, expr: &mut Expr) -> Result<ValueType> {
        let span = expr.span;
        match &mut expr.kind {
            ExprKind::Number(_) | ExprKind::String(_) => {}
            ExprKind::Paren(inner) => return self.check(inner),
            ExprKind::Unary(_, inner) => return self.check(inner).and_then(|found| self.unary(span, found)),
            ExprKind::Binary(binary) => {
                let types = [self.check(&mut binary.left)?, self.check(&mut binary.right)?];
                return self.binary(span, binary, types);
            }
            ExprKind::Aggregate(aggregate) => self.aggregate(aggregate)?,
            ExprKind::Call(function, arguments) => self.call(span, *function, arguments)?,
            ExprKind::Selector(selector) => self.selector(span, selector)?,
            ExprKind::Subquery(subquery) => match self.check(&mut subquery.input)? {
                ValueType::Vector => {}
                found => {
                    let found = found.name();
                    return self
                        .refuse(span, format_args!("subquery is only allowed on instant vector, got {found} instead"));
                }
            },
        }
        Ok(expr.value_type())
    }

    #[inline(never)]
    fn expect(&self, span: Span, wanted: ValueType, found: ValueType, place: impl Display) -> Result<()> {
        if found == wanted {
            return Ok(());
        }
        self.refuse(
            span,
            format_args!("expected type {} in {place}, got {}", wanted.description(), found.description()),
        )
    }

    #[inline(never)]
    fn unary(&self, span: Span, found: ValueType) -> Result<ValueType> {
        if is_numeric(found) {
            return Ok(found);
        }
        let problem = "unary expression only allowed on expressions of type scalar or instant vector";
        self.refuse(span, format_args!("{problem}, got {}", Quoted(found.description())))
    }

    fn aggregate(&self, Aggregate { op, parameter, input, .. }: &mut Aggregate) -> Result<()> {
        self.expect(input.span, ValueType::Vector, self.check(input)?, "aggregation expression")?;
        match parameter.as_mut().zip(op.parameter()) {
            Some((given, wanted)) => self.expect(given.span, wanted, self.check(given)?, "aggregation parameter"),
            None => Ok(()),
        }
    }

    fn call(&self, span: Span, function: Function, arguments: &mut [Expr]) -> Result<()> {
        self.count(span, function, arguments.len())?;
        let types = function.signature().arguments;
        let place = std::fmt::from_fn(|f| write!(f, "call to function {}", Quoted(function.name())));
        for (index, (argument, &wanted)) in
            arguments.iter_mut().zip(types.iter().chain(types.last().into_iter().cycle())).enumerate()
        {
            if function != Function::Info || index == 0 {
                self.expect(argument.span, wanted, self.check(argument)?, &place)?;
                continue;
            }
            // This is no selector of series, so it may match every one.
            let problem = match &argument.kind {
                ExprKind::Selector(selector) if selector.range.is_none() => match selector.name {
                    Some(_) => "expected label selectors only, got vector selector instead",
                    None => continue,
                },
                _ => {
                    self.expect(span, wanted, self.check(argument)?, &place)?;
                    "expected label selectors only"
                }
            };
            return self.refuse(argument.span, problem);
        }
        Ok(())
    }

    #[inline(never)]
    fn count(&self, span: Span, function: Function, given: usize) -> Result<()> {
        let signature = function.signature();
        let listed = signature.arguments.len();
        let (bound, wanted) = match usize::try_from(signature.variadic) {
            Ok(0) if given != listed => ("", listed),
            _ if given + 1 < listed => ("at least ", listed - 1),
            Ok(repeats @ 1..) if given >= listed + repeats => ("at most ", listed + repeats - 1),
            _ => return Ok(()),
        };
        let name = Quoted(function.name());
        self.refuse(span, format_args!("expected {bound}{wanted} argument(s) in call to {name}, got {given}"))
    }

    #[inline(never)]
    fn selector(&self, span: Span, Selector { name, matchers, .. }: &Selector) -> Result<()> {
        match (name, matchers.split_last()) {
            (Some(name), Some((_, in_braces))) => match in_braces.iter().find(|other| other.name() == METRIC_NAME) {
                Some(other) => {
                    let (name, other) = (Quoted(name), Quoted(other.value()));
                    self.refuse(span, format_args!("metric name must not be set twice: {name} or {other}"))
                }
                None => Ok(()),
            },
            _ if selects_by_value(matchers) => Ok(()),
            _ => self.refuse(span, "vector selector must contain at least one non-empty matcher"),
        }
    }

    #[inline(never)]
    fn binary(&self, span: Span, binary: &mut Binary, types: [ValueType; 2]) -> Result<ValueType> {
        let matching = binary.matching.take().unwrap_or_default();
        let (are_scalars, are_vectors) = (types == [ValueType::Scalar; 2], types == [ValueType::Vector; 2]);
        self.modifiers(binary, &matching, are_scalars)?;
        if let Some((operand, _)) =
            [&binary.left, &binary.right].into_iter().zip(types).find(|(_, it)| !is_numeric(*it))
        {
            return self.refuse(operand.span, "binary expression must contain only scalar and instant vector types");
        }
        let fills = matching.fill_left.or(matching.fill_right).is_some();
        let op = Quoted(binary.op.symbol());
        match (are_vectors, binary.op.is_set_operator()) {
            (false, _) if !matching.labels.is_empty() => {
                self.refuse(span, "vector matching only allowed between instant vectors")
            }
            (false, _) if fills => self.refuse(span, "filling in missing series only allowed between instant vectors"),
            (false, true) => {
                self.refuse(span, format_args!("set operator {op} not allowed in binary scalar expression"))
            }
            (true, true) if matching.cardinality != Cardinality::ManyToMany => {
                self.refuse(span, format_args!("no grouping allowed for {op} operation"))
            }
            (true, true) if fills => self.refuse(span, "filling in missing series not allowed for set operators"),
            _ => {
                binary.matching = are_vectors.then_some(matching);
                Ok(if are_scalars { ValueType::Scalar } else { ValueType::Vector })
            }
        }
    }

    /// Finds the faults that are reported at the operator.
    fn modifiers(&self, binary: &Binary, matching: &Matching, are_scalars: bool) -> Result<()> {
        let refuse = |problem: &str| {
            let (start, end) = (binary.left.span.end, binary.right.span.start);
            let between = self.text[start..end].trim_start_matches(is_space);
            let start = end - between.len();
            self.refuse(Span { start, end: start + between.trim_end_matches(is_space).len() }, problem)
        };
        match (binary.returns_bool, binary.op.is_comparison()) {
            (true, false) => return refuse("bool modifier can only be used on comparison operators"),
            (false, true) if are_scalars => return refuse("comparisons between scalars must use BOOL modifier"),
            _ => {}
        }
        let included: HashSet<_> = matching.included.iter().collect();
        match matching.labels.iter().find(|label| matching.is_on && included.contains(label)) {
            Some(label) => refuse(&format!("label {} must not occur in ON and GROUP clause at once", Quoted(label))),
            None => Ok(()),
        }
    }
}
