//! Cuts the text into tokens. What may come next depends on whether braces or brackets are open.

mod cursor;
mod number;
mod string;
mod token;

pub use cursor::{is_name_char, is_space};
pub use number::number_value;
pub use token::{Builtin, Keyword, Kind, Token};

use super::quoted::quoted_char;
use super::{BinaryOp, Span};
use cursor::Cursor;
use tenantstore_matcher::MatchKind;

pub struct Lexer<'a> {
    text: &'a str,
    cursor: Cursor<'a>,
    /// Where the token that is being read starts.
    start: usize,
    open_parens: usize,
    in_braces: bool,
    brackets: Option<Brackets>,
    /// Whether any brackets so far have held a number. Until then, Prometheus takes no colon in them.
    had_duration: bool,
    /// The value of the latest [`Kind::String`].
    pub string: Vec<u8>,
    /// The reason for a [`Kind::Invalid`].
    pub problem: String,
}

/// What the open brackets have held so far.
#[derive(Clone, Copy, Default)]
struct Brackets {
    has_number: bool,
    has_colon: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            cursor: Cursor { rest: text },
            start: 0,
            open_parens: 0,
            in_braces: false,
            brackets: None,
            had_duration: false,
            string: Vec::new(),
            problem: String::new(),
        }
    }

    pub fn next_token(&mut self) -> Token {
        self.cursor.take_while(is_space);
        while !self.awaits_duration() && self.cursor.eat("#") {
            self.cursor.take_while(|letter| !matches!(letter, '\n' | '\r'));
            self.cursor.take_while(is_space);
        }
        self.start = self.offset();
        let (kind, end) = match if self.in_braces { self.in_selector() } else { self.outside_selector() } {
            Ok(kind) => (kind, self.offset()),
            Err(problem) => {
                self.problem = problem;
                (Kind::Invalid, self.text.len())
            }
        };
        Token { kind, span: Span { start: self.start, end } }
    }

    fn offset(&self) -> usize {
        self.text.len() - self.cursor.rest.len()
    }

    /// Up to their first number, brackets take only what a duration can hold, and not even a comment.
    fn awaits_duration(&self) -> bool {
        self.brackets.is_some_and(|brackets| !brackets.has_number)
    }

    /// Prometheus places some faults after the character that it objects to.
    fn fault_after(&mut self, problem: &str) -> Result<Kind, String> {
        self.start = self.offset();
        Err(problem.to_owned())
    }

    fn string(&mut self, quote: char) -> Result<Kind, String> {
        self.string = string::read(&mut self.cursor, quote)?;
        Ok(Kind::String)
    }

    /// What follows a `!`, for a message.
    fn next_quoted(&self) -> impl std::fmt::Display {
        quoted_char(self.cursor.peek().unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn in_selector(&mut self) -> Result<Kind, String> {
        let operators = [MatchKind::Regex, MatchKind::NotRegex, MatchKind::NotEqual, MatchKind::Equal];
        if let Some(kind) = operators.into_iter().find(|kind| self.cursor.eat(kind.symbol())) {
            return Ok(Kind::Match(kind));
        }
        match self.cursor.next().ok_or("unexpected end of input inside braces")? {
            symbol @ (',' | '}') => {
                self.in_braces = symbol == ',';
                Ok(Kind::Symbol(symbol))
            }
            quote @ ('"' | '\'' | '`') => self.string(quote),
            'a'..='z' | 'A'..='Z' | '_' => {
                self.cursor.take_while(is_name_char);
                Ok(Kind::Identifier)
            }
            '!' => Err(format!("unexpected character after '!' inside braces: {}", self.next_quoted())),
            '{' => Err("unexpected left brace '{'".to_owned()),
            other => Err(format!("unexpected character inside braces: {}", quoted_char(other))),
        }
    }

    fn outside_selector(&mut self) -> Result<Kind, String> {
        let Some(first) = self.cursor.peek() else { return self.end() };
        if number::starts(self.cursor.rest) {
            if let Some(brackets) = &mut self.brackets {
                (brackets.has_number, self.had_duration) = (true, true);
            }
            return number::read(&mut self.cursor);
        }
        if is_name_char(first) || first == ':' {
            return match self.brackets {
                None => Ok(self.word()),
                Some(brackets) if first == ':' => self.colon(brackets),
                Some(_) => self.duration_function(first),
            };
        }
        if self.awaits_duration() && !"()],+-*/%^".contains(first) {
            return Err(not_in_duration(first));
        }
        match BinaryOp::ALL.into_iter().find(|op| self.cursor.eat(op.symbol())) {
            Some(op) => Ok(Kind::Operator(op)),
            None => self.symbol(first),
        }
    }

    fn end(&self) -> Result<Kind, String> {
        match self.brackets {
            _ if self.awaits_duration() => Err("unexpected end of input in duration expression".to_owned()),
            _ if self.open_parens > 0 => Err("unclosed left parenthesis".to_owned()),
            Some(_) => Err("unclosed left bracket".to_owned()),
            None => Ok(Kind::End),
        }
    }

    fn symbol(&mut self, symbol: char) -> Result<Kind, String> {
        self.cursor.next();
        match symbol {
            '"' | '\'' | '`' => return self.string(symbol),
            '=' if self.cursor.eat("~") => return Err("unexpected character after '=': '~'".to_owned()),
            '!' => return Err(format!("unexpected character after '!': {}", self.next_quoted())),
            ')' if self.open_parens == 0 => return self.fault_after("unexpected right parenthesis ')'"),
            '[' if self.brackets.is_some() => return Err("unexpected left bracket '['".to_owned()),
            ']' if self.brackets.is_none() => return Err("unexpected right bracket ']'".to_owned()),
            '(' => self.open_parens += 1,
            ')' => self.open_parens -= 1,
            '[' => self.brackets = Some(Brackets::default()),
            ']' => self.brackets = None,
            '{' => self.in_braces = true,
            ',' | '@' | '=' => {}
            _ => return Err(format!("unexpected character: {}", quoted_char(symbol))),
        }
        Ok(Kind::Symbol(symbol))
    }

    fn word(&mut self) -> Kind {
        let kind = Kind::of_word(self.cursor.take_while(|letter| is_name_char(letter) || letter == ':'));
        let is_fill = matches!(kind, Kind::Keyword(Keyword::Fill | Keyword::FillLeft | Keyword::FillRight));
        if is_fill && !self.cursor.rest.trim_start_matches(is_space).starts_with('(') { Kind::Identifier } else { kind }
    }

    fn colon(&mut self, brackets: Brackets) -> Result<Kind, String> {
        self.cursor.next();
        self.brackets = Some(Brackets { has_colon: true, ..brackets });
        match brackets {
            _ if !self.had_duration => self.fault_after("unexpected colon before duration in duration expression"),
            Brackets { has_colon: false, .. } => Ok(Kind::Symbol(':')),
            Brackets { has_number: true, .. } => Err("unexpected colon ':'".to_owned()),
            _ => self.fault_after("unexpected repeated colon in duration expression"),
        }
    }

    fn duration_function(&mut self, first: char) -> Result<Kind, String> {
        match Kind::of_word(self.cursor.take_while(|letter| letter.is_ascii_alphabetic() || letter == '_')) {
            kind @ Kind::Builtin(Builtin::Step | Builtin::Range | Builtin::MaxOf | Builtin::MinOf) => Ok(kind),
            _ if self.awaits_duration() => Err(not_in_duration(first)),
            _ => Err(format!("unexpected character: {}, expected ':'", quoted_char(first))),
        }
    }
}

fn not_in_duration(letter: char) -> String {
    format!("unexpected character in duration expression: {}", quoted_char(letter))
}
