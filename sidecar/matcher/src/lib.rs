//! Label matchers, with the meaning that they have in Prometheus.
//!
//! A regular expression has Go's syntax, is anchored at both ends, and its `.` matches a newline. `syntax` parses it,
//! `shortcut` recognises the forms that need no automaton, and `automaton` runs the rest. `rewrite` also asks what
//! the groups matched.

mod automaton;
mod classes;
mod fold;
mod rewrite;
mod shortcut;
mod syntax;
#[cfg(test)]
mod tests;

use automaton::Automaton;
pub use rewrite::Rewrite;
use shortcut::Shortcut;
use std::fmt;
use std::sync::Arc;

/// How much of a refused pattern its error repeats.
const QUOTED_CHARS: usize = 100;

/// How a matcher compares a label's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MatchKind {
    /// `=`
    Equal,
    /// `!=`
    NotEqual,
    /// `=~`
    Regex,
    /// `!~`
    NotRegex,
}

impl MatchKind {
    /// How it is written in a selector.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Regex => "=~",
            Self::NotRegex => "!~",
        }
    }
}

/// A regular expression that Go would refuse, or that is too large to compile.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid regular expression {pattern:?}: {problem}")]
pub struct InvalidMatcher {
    pattern: String,
    problem: syntax::Problem,
}

impl InvalidMatcher {
    fn new(text: &str, problem: syntax::Problem) -> Self {
        let mut pattern: String = text.chars().take(QUOTED_CHARS).collect();
        if pattern.len() < text.len() {
            pattern.push('…');
        }
        Self { pattern, problem }
    }

    /// Whether the pattern was refused for its size alone, so far as it was read.
    pub fn is_too_large(&self) -> bool {
        self.problem == syntax::Problem::TooLarge
    }
}

/// A condition on the value of one label. A series that lacks the label has the value `""`. Cloning is cheap.
#[derive(Clone)]
pub struct Matcher(Arc<Compiled>);

struct Compiled {
    kind: MatchKind,
    name: Box<str>,
    value: Box<str>,
    pattern: Pattern,
}

/// The values that a matcher names, before any negation.
#[derive(Debug)]
pub struct Pattern {
    test: Test,
    prefix: String,
}

#[derive(Debug)]
enum Test {
    Shortcut(Shortcut),
    Automaton(Automaton),
}

impl Matcher {
    /// How large the compiled form of a pattern may be under [`Self::new`].
    pub const MAX_PATTERN_BYTES: usize = 16 << 20;

    /// Compiles a matcher. Only a regular expression can be invalid.
    pub fn new(kind: MatchKind, name: &str, value: &str) -> Result<Self, InvalidMatcher> {
        Self::within(Self::MAX_PATTERN_BYTES, kind, name, value)
    }

    /// As [`Self::new`], with another bound on a pattern's compiled form. The work takes up to six times as much.
    pub fn within(max_bytes: usize, kind: MatchKind, name: &str, value: &str) -> Result<Self, InvalidMatcher> {
        let pattern = match kind {
            MatchKind::Equal | MatchKind::NotEqual => Pattern::literal(value),
            MatchKind::Regex | MatchKind::NotRegex => {
                Pattern::regex(value, max_bytes).map_err(|problem| InvalidMatcher::new(value, problem))?
            }
        };
        Ok(Self(Arc::new(Compiled { kind, name: name.into(), value: value.into(), pattern })))
    }

    /// The operator.
    pub fn kind(&self) -> MatchKind {
        self.0.kind
    }

    /// The name of the label.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The value or the regular expression, as given.
    pub fn value(&self) -> &str {
        &self.0.value
    }

    /// Whether a label with this value meets the condition.
    pub fn matches(&self, value: &str) -> bool {
        self.0.pattern.matches(value) == matches!(self.0.kind, MatchKind::Equal | MatchKind::Regex)
    }

    /// About how much heap it takes. A short pattern can take megabytes.
    pub fn heap_bytes(&self) -> usize {
        let Compiled { name, value, pattern, .. } = &*self.0;
        let test_bytes = match &pattern.test {
            Test::Shortcut(shortcut) => shortcut.heap_bytes(),
            Test::Automaton(automaton) => automaton.heap_bytes(),
        };
        size_of::<Compiled>() + name.len() + value.len() + pattern.prefix.len() + test_bytes
    }

    /// What an index can use to find the values, rather than test each.
    pub fn pattern(&self) -> &Pattern {
        &self.0.pattern
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{:?}", self.name().escape_debug(), self.kind().symbol(), self.value())
    }
}

impl Pattern {
    fn literal(value: &str) -> Self {
        Self { test: Test::Shortcut(Shortcut::OneOf(vec![value.to_owned()])), prefix: String::new() }
    }

    fn regex(text: &str, max_bytes: usize) -> Result<Self, syntax::Problem> {
        let tree = syntax::parse(text, max_bytes)?;
        let test = match Shortcut::find(&tree, max_bytes.saturating_mul(4).min(Matcher::MAX_PATTERN_BYTES)) {
            Some(shortcut) => Test::Shortcut(shortcut),
            None => Test::Automaton(Automaton::compile(&tree, max_bytes)?),
        };
        Ok(Self { test, prefix: shortcut::required_prefix(&tree) })
    }

    /// Whether the value is one of them.
    pub fn matches(&self, value: &str) -> bool {
        match &self.test {
            Test::Shortcut(shortcut) => shortcut.matches(value),
            Test::Automaton(automaton) => automaton.matches(value),
        }
    }

    /// All values that match, sorted, if they are few enough to list.
    pub fn values(&self) -> Option<&[String]> {
        match &self.test {
            Test::Shortcut(Shortcut::OneOf(values)) => Some(values),
            _ => None,
        }
    }

    /// Text that every matching value starts with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Whether every value that a label can have, which is any but `""`, is known to match.
    pub fn matches_every_value(&self) -> bool {
        matches!(self.test, Test::Shortcut(Shortcut::Anything | Shortcut::NonEmpty))
    }
}
