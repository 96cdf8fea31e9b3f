//! Places in the text, and what is wrong at them.

use super::Span;
use std::fmt;

/// A place in the text, which displays as `1:5`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in bytes.
    pub column: usize,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

impl Span {
    /// Where it starts in the text that was parsed. This reads the text up to there.
    pub fn position(self, text: &str) -> Position {
        let before = &text.as_bytes()[..self.start.min(text.len())];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        Position { line, column: 1 + before.iter().rev().take_while(|&&byte| byte != b'\n').count() }
    }

    /// From its start to the end of `last`.
    pub(super) fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

/// The first fault of a text. It displays as in Prometheus: `1:5: parse error: unexpected end of input`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    /// The part that is at fault.
    pub span: Span,
    message: Box<str>,
}

impl ParseError {
    #[cold]
    pub(super) fn new(text: &str, span: Span, problem: impl fmt::Display) -> Self {
        match text {
            "" => Self::bare(span, format!("unknown position: parse error: {problem}")),
            _ => Self::bare(span, format!("{}: parse error: {problem}", span.position(text))),
        }
    }

    /// For a fault that Prometheus finds only when it evaluates, and so reports without a position.
    pub(super) fn bare(span: Span, message: String) -> Self {
        Self { span, message: message.into() }
    }
}
