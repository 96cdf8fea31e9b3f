//! The text of an expression and its tree, each made from the other.
//!
//! `lexer` cuts the text into tokens, `parser` builds the tree, and `check` checks its types. They accept what
//! Prometheus 3.14 accepts, except that a string must be valid UTF-8, and that length and depth have limits. `print`
//! goes the other way.

mod ast;
mod check;
mod duration;
mod error;
mod features;
mod float;
mod function;
mod lexer;
mod operator;
mod parser;
mod print;
mod quoted;
mod signature;

pub use ast::*;
pub use duration::{InvalidDuration, parse_duration};
pub use error::{ParseError, Position};
pub use features::Features;
pub use float::Float;
pub use function::*;
pub use quoted::Quoted;
pub use signature::Signature;

use lexer::{Kind, Lexer};
use parser::Parser;
use tenantstore_matcher::{MatchKind, Matcher};

/// How long an expression may be.
pub const MAX_EXPRESSION_BYTES: usize = 1 << 20;

/// How many levels its tree may have. Each operator of a chain is a level, in a duration too.
pub const MAX_DEPTH: usize = 1000;

/// Enough for the largest node and a matcher that waits to be compiled, in lists that have room to grow.
const TREE_BYTES_PER_TOKEN: usize = 400;

const METRIC_NAME: &str = "__name__";

/// Makes a matcher from an operator, a label's name and a value, or says why it cannot.
pub type Compile<'a> = &'a dyn Fn(MatchKind, &str, &str) -> Result<Matcher, String>;

/// Parses an expression, and checks its types.
pub fn parse(text: &str, features: Features) -> Result<Expr, ParseError> {
    parse_with(text, features, &compile)
}

/// As [`parse`], for a caller that accounts for the memory of matchers.
pub fn parse_with(text: &str, features: Features, compile: Compile<'_>) -> Result<Expr, ParseError> {
    if text.len() > MAX_EXPRESSION_BYTES {
        let message = format!("the expression has {} bytes, over the limit of {MAX_EXPRESSION_BYTES}", text.len());
        return Err(ParseError::new(text, Span { start: 0, end: text.len() }, message));
    }
    let mut expr = Parser::new(text, features, compile).whole_expression()?;
    check::check(text, &mut expr)?;
    Ok(expr)
}

/// The most heap that parsing this expression can take, apart from its matchers. It only counts the tokens.
pub fn max_tree_bytes(text: &str) -> usize {
    if text.len() > MAX_EXPRESSION_BYTES {
        return 0;
    }
    let mut lexer = Lexer::new(text);
    let tokens = (0..).take_while(|_| !matches!(lexer.next_token().kind, Kind::End | Kind::Invalid)).count();
    tokens * TREE_BYTES_PER_TOKEN + 3 * text.len()
}

/// Parses a series selector without a range or modifiers, as in `match[]`. It may select every series.
pub fn parse_selector(text: &str) -> Result<Vec<Matcher>, ParseError> {
    parse_selector_with(text, &compile)
}

/// As [`parse_selector`], for a caller that accounts for the memory of matchers.
pub fn parse_selector_with(text: &str, compile: Compile<'_>) -> Result<Vec<Matcher>, ParseError> {
    Parser::new(text, Features::default(), compile).whole_selector()
}

/// Whether some matcher needs its label to be present. Prometheus refuses other selectors, which a slip of the hand
/// could make match every series.
pub fn selects_by_value(matchers: &[Matcher]) -> bool {
    matchers.iter().any(|matcher| !matcher.matches(""))
}

fn compile(kind: MatchKind, name: &str, value: &str) -> Result<Matcher, String> {
    Matcher::new(kind, name, value).map_err(|invalid| invalid.to_string())
}
