//! PromQL's words and strings.

use super::{Compiler, SyntaxError};
use std::fmt::Display;

pub(super) struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    pub(super) compiler: &'a Compiler<'a>,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, compiler: &'a Compiler<'a>) -> Self {
        Self { text, rest: text, compiler }
    }

    /// An error at the present position.
    pub(super) fn error(&self, problem: impl Display) -> SyntaxError {
        let position = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        SyntaxError(format!("parse error at character {position}: {problem}"))
    }

    pub(super) fn expected(&mut self, wanted: &str) -> SyntaxError {
        match self.peek() {
            Some(found) => self.error(format_args!("expected {wanted}, found {found:?}")),
            None => self.error(format_args!("expected {wanted}, found the end")),
        }
    }

    /// The next character that is no space and no part of a comment.
    pub(super) fn peek(&mut self) -> Option<char> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            if !self.rest.starts_with('#') {
                return self.rest.chars().next();
            }
            self.take_while(|c| c != '\n');
        }
    }

    pub(super) fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// Consumes `symbol` if it comes next.
    pub(super) fn take(&mut self, symbol: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// A metric name, function name or keyword.
    pub(super) fn word(&mut self) -> Option<&'a str> {
        self.name(|c| c.is_ascii_alphanumeric() || c == '_' || c == ':')
    }

    pub(super) fn label_name(&mut self) -> Option<&'a str> {
        self.name(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    fn name(&mut self, allowed: fn(char) -> bool) -> Option<&'a str> {
        self.peek().filter(|&first| allowed(first) && !first.is_ascii_digit()).map(|_| self.take_while(allowed))
    }

    /// A string in double or single quotes, with Go's escapes, or in backticks, without any.
    pub(super) fn string(&mut self) -> Result<Option<String>, SyntaxError> {
        let Some(quote @ ('"' | '\'' | '`')) = self.peek() else { return Ok(None) };
        self.next_char();
        let mut bytes = Vec::new();
        loop {
            match self.next_char() {
                Some(c) if c == quote => break,
                Some('\\') if quote != '`' => self.escape(quote, &mut bytes)?,
                Some(c) if c != '\n' || quote == '`' => push_char(&mut bytes, c),
                _ => return Err(self.error("the string has no closing quote")),
            }
        }
        String::from_utf8(bytes).map(Some).map_err(|_| self.error("the string's escapes are not valid UTF-8"))
    }

    fn escape(&mut self, quote: char, bytes: &mut Vec<u8>) -> Result<(), SyntaxError> {
        let done = if self.rest.starts_with(|c: char| c.is_digit(8)) {
            self.digits(3, 8).and_then(|code| u8::try_from(code).ok()).map(|byte| bytes.push(byte))
        } else {
            match self.next_char() {
                Some('x') => self.digits(2, 16).map(|code| bytes.push(code as u8)),
                Some('u') => self.digits(4, 16).and_then(char::from_u32).map(|c| push_char(bytes, c)),
                Some('U') => self.digits(8, 16).and_then(char::from_u32).map(|c| push_char(bytes, c)),
                Some(c) if c == quote || c == '\\' => Some(c).map(|c| push_char(bytes, c)),
                // These letters stand for the control characters 7 to 13.
                letter => letter.and_then(|c| "abtnvfr".find(c)).map(|index| bytes.push(7 + index as u8)),
            }
        };
        done.ok_or_else(|| self.error(r"invalid escape sequence; a backslash is written \\"))
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        (0..count).try_fold(0, |code, _| Some(code * radix + self.next_char()?.to_digit(radix)?))
    }
}

fn push_char(bytes: &mut Vec<u8>, c: char) {
    bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}
