//! The kinds of token, and the words that are reserved.

use crate::syntax::{Aggregator, BinaryOp, Extension, Quoted, Span};
use tenantstore_matcher::MatchKind;

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One of `(){}[],:@`, or a `=` outside braces.
    Symbol(char),
    Operator(BinaryOp),
    /// An operator within braces.
    Match(MatchKind),
    Aggregator(Aggregator),
    Keyword(Keyword),
    Builtin(Builtin),
    Identifier,
    /// An identifier with a colon, which cannot be a function.
    MetricName,
    Number,
    Duration,
    String,
    End,
    /// No token can be read here. The lexer knows why.
    Invalid,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keyword {
    Bool,
    By,
    Extension(Extension),
    Fill,
    FillLeft,
    FillRight,
    GroupLeft,
    GroupRight,
    Ignoring,
    Offset,
    On,
    Without,
}

/// A function that may also stand after `@` or in a duration.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Start,
    End,
    Step,
    Range,
    MaxOf,
    MinOf,
}

const WORDS: [(&str, Kind); 21] = [
    ("anchored", Kind::Keyword(Keyword::Extension(Extension::Anchored))),
    ("bool", Kind::Keyword(Keyword::Bool)),
    ("by", Kind::Keyword(Keyword::By)),
    ("end", Kind::Builtin(Builtin::End)),
    ("fill", Kind::Keyword(Keyword::Fill)),
    ("fill_left", Kind::Keyword(Keyword::FillLeft)),
    ("fill_right", Kind::Keyword(Keyword::FillRight)),
    ("group_left", Kind::Keyword(Keyword::GroupLeft)),
    ("group_right", Kind::Keyword(Keyword::GroupRight)),
    ("ignoring", Kind::Keyword(Keyword::Ignoring)),
    ("inf", Kind::Number),
    ("max_of", Kind::Builtin(Builtin::MaxOf)),
    ("min_of", Kind::Builtin(Builtin::MinOf)),
    ("nan", Kind::Number),
    ("offset", Kind::Keyword(Keyword::Offset)),
    ("on", Kind::Keyword(Keyword::On)),
    ("range", Kind::Builtin(Builtin::Range)),
    ("smoothed", Kind::Keyword(Keyword::Extension(Extension::Smoothed))),
    ("start", Kind::Builtin(Builtin::Start)),
    ("step", Kind::Builtin(Builtin::Step)),
    ("without", Kind::Keyword(Keyword::Without)),
];

/// How much of a number or a string a message repeats.
const QUOTED_CHARS: usize = 10;

impl Kind {
    /// What a word is outside braces. Case does not matter in reserved words.
    pub fn of_word(word: &str) -> Self {
        let is = |name: &str| name.eq_ignore_ascii_case(word);
        let reserved = WORDS.iter().find(|(name, _)| is(name)).map(|&(_, kind)| kind);
        reserved
            .or_else(|| Aggregator::ALL.into_iter().find(|op| is(op.name())).map(Self::Aggregator))
            .or_else(|| BinaryOp::ALL.into_iter().find(|op| is(op.symbol())).map(Self::Operator))
            .unwrap_or(if word.contains(':') { Self::MetricName } else { Self::Identifier })
    }

    /// Whether it can be the metric name before a selector's braces.
    pub fn can_name_metric(self) -> bool {
        use Keyword::{Bool, GroupLeft, GroupRight, Ignoring, On};
        match self {
            Self::Keyword(Bool | GroupLeft | GroupRight | Ignoring | On) | Self::Operator(BinaryOp::Atan2) => false,
            Self::Keyword(Keyword::Without) => true,
            _ => self.can_name_label(),
        }
    }

    /// Whether it can stand without quotes in a list of labels.
    pub fn can_name_label(self) -> bool {
        match self {
            Self::Identifier | Self::MetricName | Self::Aggregator(_) | Self::Builtin(_) => true,
            Self::Keyword(keyword) => keyword != Keyword::Without,
            Self::Operator(op) => op.is_set_operator() || op == BinaryOp::Atan2,
            _ => false,
        }
    }

    /// How a message names a token of this kind.
    pub fn describe(self, text: &str) -> String {
        let shortened = |what: &str| {
            let start: String = text.chars().take(QUOTED_CHARS).collect();
            format!("{what} {}{}", Quoted(start), if text.len() > QUOTED_CHARS { "..." } else { "" })
        };
        match self {
            Self::End | Self::Invalid => "end of input".to_owned(),
            Self::Match(MatchKind::Equal) => Quoted(text).to_string(),
            Self::Operator(_) | Self::Match(_) | Self::Symbol('@') => format!("<op:{text}>"),
            Self::Symbol(_) | Self::Builtin(_) => Quoted(text).to_string(),
            Self::Aggregator(_) => format!("<aggr:{text}>"),
            Self::Keyword(_) => format!("<{text}>"),
            Self::Identifier => format!("identifier {}", Quoted(text)),
            Self::MetricName => format!("metric identifier {}", Quoted(text)),
            Self::Number => shortened("number"),
            Self::Duration => shortened("duration"),
            Self::String => shortened("string"),
        }
    }
}
