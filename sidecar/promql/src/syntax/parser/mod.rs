//! Builds the tree from tokens, by recursive descent with one token of look-ahead. It stops at the first fault.
//!
//! The functions that recurse are kept small, so that the deepest tree fits the stack of an ordinary thread.

mod binary;
mod call;
mod duration;
mod operand;
mod selector;
mod suffix;

use super::features::Feature;
use super::lexer::{Keyword, Kind, Lexer, Token, number_value};
use super::{BinaryOp, Compile, Expr, Features, MAX_DEPTH, Number, ParseError, Sign, Span, parse_duration};
use selector::WrittenMatcher;
use std::fmt::Display;
use std::mem;
use tenantstore_matcher::Matcher;

type Result<T> = std::result::Result<T, ParseError>;

pub struct Parser<'a> {
    text: &'a str,
    features: Features,
    compile: Compile<'a>,
    lexer: Lexer<'a>,
    /// The token that is next.
    token: Token,
    /// Where the one before it stands.
    previous: Span,
    /// What a message about an unexpected token goes on to say.
    context: &'static str,
    /// How many expressions and durations have begun and not ended.
    nesting: usize,
    /// Those of all selectors so far.
    matchers: Vec<WrittenMatcher>,
}

/// A part of the tree, and how many levels it has. A chain of operators makes it high without any nesting in the text.
struct Tree<T> {
    root: T,
    height: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, features: Features, compile: Compile<'a>) -> Self {
        let mut lexer = Lexer::new(text);
        let token = lexer.next_token();
        Self {
            text,
            features,
            compile,
            lexer,
            token,
            previous: Span::default(),
            context: "",
            nesting: 0,
            matchers: Vec::new(),
        }
    }

    pub fn whole_expression(mut self) -> Result<Expr> {
        if self.token.kind == Kind::End {
            return Err(self.error(Span::default(), "no expression found in input"));
        }
        let mut root = self.expression(0)?.root;
        self.expect_end()?;
        self.fill_selectors(&mut root)?;
        Ok(root)
    }

    pub fn whole_selector(mut self) -> Result<Vec<Matcher>> {
        let name = self.token.kind.can_name_metric().then(|| self.advance().span);
        self.selector(name)?;
        self.expect_end()?;
        self.matchers.iter().map(|written| self.compile(written)).collect()
    }

    fn expect_end(&self) -> Result<()> {
        if self.token.kind == Kind::End { Ok(()) } else { Err(self.unexpected()) }
    }

    fn source(&self, span: Span) -> &'a str {
        &self.text[span.start..span.end]
    }

    /// Steps over the next token, and returns it.
    fn advance(&mut self) -> Token {
        self.previous = self.token.span;
        mem::replace(&mut self.token, self.lexer.next_token())
    }

    fn is_at(&self, symbol: char) -> bool {
        self.token.kind == Kind::Symbol(symbol)
    }

    fn eat_kind(&mut self, kind: Kind) -> bool {
        (self.token.kind == kind).then(|| self.advance()).is_some()
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.eat_kind(Kind::Symbol(symbol))
    }

    fn eat_keyword(&mut self, keyword: Keyword) -> bool {
        self.eat_kind(Kind::Keyword(keyword))
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        self.expect_in(self.context, symbol)
    }

    fn expect_in(&mut self, context: &str, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected_in(context)) }
    }

    /// Runs `parse` with another ending for messages about unexpected tokens.
    fn within<T>(&mut self, context: &'static str, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.context, context);
        let parsed = parse(self);
        self.context = outer;
        parsed
    }

    fn error(&self, span: Span, problem: impl Display) -> ParseError {
        ParseError::new(self.text, span, problem)
    }

    fn unexpected(&self) -> ParseError {
        self.unexpected_in(self.context)
    }

    fn unexpected_in(&self, context: &str) -> ParseError {
        let Token { kind, span } = self.token;
        match kind {
            Kind::Invalid => self.error(span, &self.lexer.problem),
            _ => self.error(span, format_args!("unexpected {}{context}", kind.describe(self.source(span)))),
        }
    }

    fn require(&self, feature: Feature, span: Span, refusal: impl Display) -> Result<()> {
        match self.features.missing(feature) {
            Some(name) => {
                Err(self.error(span, format_args!("{refusal}; add {name} to query.features in the manifest")))
            }
            None => Ok(()),
        }
    }

    /// Checks the level above `levels`, and returns it.
    fn above(&self, levels: usize) -> Result<usize> {
        if levels < MAX_DEPTH {
            return Ok(levels + 1);
        }
        let problem = format!(
            "the expression is deeper than the limit of {MAX_DEPTH} levels, where each operator of a chain is a level"
        );
        Err(self.error(self.previous, problem))
    }

    /// Reads a `+` or a `-`, if one is next.
    fn sign(&mut self) -> Option<Sign> {
        let signs = [(BinaryOp::Add, Sign::Plus), (BinaryOp::Subtract, Sign::Minus)];
        signs.into_iter().find(|&(op, _)| self.eat_kind(Kind::Operator(op))).map(|(_, sign)| sign)
    }

    /// Reads a number or a duration like `5m`.
    fn number(&mut self) -> Result<Number> {
        let Token { kind, span } = self.token;
        let value = match kind {
            Kind::Number => number_value(self.source(span)).map_err(|problem| self.error(span, problem))?,
            Kind::Duration => parse_duration(self.source(span)).map_err(|error| self.error(span, error))?.as_secs_f64(),
            _ => return Err(self.unexpected()),
        };
        self.advance();
        Ok(Number { value, is_duration: kind == Kind::Duration })
    }

    fn signed_number(&mut self) -> Result<f64> {
        let sign = self.sign().unwrap_or(Sign::Plus);
        Ok(sign.apply(self.number()?.value))
    }

    /// Reads the string that is next.
    fn string(&mut self) -> Result<String> {
        let string = String::from_utf8(mem::take(&mut self.lexer.string));
        let span = self.advance().span;
        string.map_err(|_| self.error(span, "the string's escapes are not valid UTF-8"))
    }
}
