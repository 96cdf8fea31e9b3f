//! Parses PromQL within the budget of a request.

use super::{Compiler, SyntaxError};
use tenantstore_engine::Matcher;
use tenantstore_promql::syntax::{self, Expr, ExprKind, Features, ParseError, selects_by_value};

/// About how much of its stack a thread touches for each level of a tree, to parse and evaluate it.
const STACK_BYTES_PER_LEVEL: usize = 2 << 10;

/// Matchers that must all hold.
pub type Selector = Vec<Matcher>;

impl From<ParseError> for SyntaxError {
    fn from(error: ParseError) -> Self {
        Self(error.to_string())
    }
}

/// Parses text that is one selector and nothing else.
pub fn parse_selector(text: &str) -> Result<Selector, SyntaxError> {
    Ok(syntax::parse_selector(text)?)
}

/// As [`parse_selector`], for one of the selectors of a request.
pub fn parse_selector_with(text: &str, compiler: &Compiler<'_>) -> Result<Selector, SyntaxError> {
    Ok(syntax::parse_selector_with(text, &|kind, name, value| compiler.compile(kind, name, value).map_err(|it| it.0))?)
}

/// Parses an expression. Its tree is charged to the compiler before it is built, its matchers as they come, and then
/// the stack that it takes.
pub fn parse_expression(text: &str, features: Features, compiler: &Compiler<'_>) -> Result<Expr, SyntaxError> {
    compiler.add_tree(syntax::max_tree_bytes(text))?;
    let expr = syntax::parse_with(text, features, &|kind, name, value| {
        compiler.compile(kind, name, value).map_err(|it| it.0)
    })?;
    compiler.add_tree(height(&expr) * STACK_BYTES_PER_LEVEL).map(|()| expr)
}

fn height(expr: &Expr) -> usize {
    expr.children().into_iter().map(|child| 1 + height(child)).max().unwrap_or(0)
}

/// The selectors of series in an expression. Nothing is evaluated, so experimental syntax need not be turned on.
pub fn selectors_in(expression: &str, compiler: &Compiler<'_>) -> Result<Vec<Selector>, SyntaxError> {
    let root = parse_expression(expression, Features::ALL, compiler)?;
    let (mut selectors, mut unvisited) = (Vec::new(), vec![&root]);
    while let Some(expr) = unvisited.pop() {
        match &expr.kind {
            // The second argument of `info` may lack such a matcher, and would then select every series.
            ExprKind::Selector(selector) if selects_by_value(&selector.matchers) => {
                selectors.push(selector.matchers.clone())
            }
            _ => unvisited.extend(expr.children().into_iter().rev()),
        }
    }
    Ok(selectors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_selectors_of_an_expression_are_found_in_order() {
        for (expression, selectors) in [
            ("1 + 2", "[]"),
            (r#"topk(scalar(a), -(rate(b{c="d"}[5m])))"#, r#"[[__name__="a"], [c="d", __name__="b"]]"#),
            (r#"max_over_time((a or {b="c"})[1h:])"#, r#"[[__name__="a"], [b="c"]]"#),
            (r#"info(a smoothed, {b=~".*"})"#, r#"[[__name__="a"]]"#),
        ] {
            assert_eq!(format!("{:?}", selectors_in(expression, &Compiler::new(|| false)).unwrap()), selectors);
        }
    }

    #[test]
    fn a_tree_is_charged_even_if_it_has_no_matcher() {
        let parse = |terms| {
            let compiler = Compiler::new(|| false).within(0, 0, |bytes| bytes <= 100_000);
            parse_expression(&vec!["1"; terms].join("+"), Features::ALL, &compiler).map(|_| compiler.used_bytes())
        };
        assert!(parse(30).unwrap() > 60_000);
        assert_eq!(parse(100).unwrap_err().to_string(), "there is no room for the expression");
        assert_eq!(parse(900).unwrap_err().to_string(), "there is no room for the expression");
    }
}
