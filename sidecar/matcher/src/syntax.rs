//! A parser for the regular expressions of Go's `regexp` package.
//!
//! A matcher asks only whether a whole value matches, so its tree leaves out the groups that capture.

use super::{classes, fold};
use regex_syntax::hir::{ClassUnicode, Look};
use std::mem;

/// Go's limit on a count in `{n,m}`, and on the product of nested counts.
const MAX_COPIES: u32 = 1000;
/// Go's limit on the height of the tree. Here it also bounds open groups, and so every recursion over the tree.
const MAX_DEPTH: usize = 1000;
/// What a node or a range costs of the budget.
const NODE_COST: usize = 64;
const RANGE_COST: usize = 8;

/// Why a pattern is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("a `(` is never closed")]
    OpenGroup,
    #[error("a `)` closes no group")]
    StrayParenthesis,
    #[error("a `[` is never closed")]
    OpenClass,
    #[error("a range in `[...]` runs backwards")]
    BackwardRange,
    #[error("a character class has an unknown name")]
    UnknownClass,
    #[error("a `\\` starts no escape that Go knows; there are no backreferences")]
    Escape,
    #[error("`(?` must be followed by a group name or by flags out of i, m, s and U; there is no look-around")]
    GroupOptions,
    #[error("a group name must consist of ASCII letters, digits and `_`")]
    GroupName,
    #[error("a repetition has nothing to repeat")]
    NothingToRepeat,
    #[error("a repetition follows another; put the first in a group")]
    DoubleRepeat,
    #[error("repetition counts must rise, and be at most {MAX_COPIES} when nested ones are multiplied")]
    RepeatCount,
    #[error("it nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it is too large")]
    TooLarge,
}

/// A parsed expression.
#[derive(Debug)]
pub(super) enum Node {
    Text { text: String, ignore_case: bool },
    Class(ClassUnicode),
    Look(Look),
    Repeat { min: u32, max: Option<u32>, is_greedy: bool, body: Box<Node> },
    Capture { number: usize, body: Box<Node> },
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
}

/// What the limits need to know of a subtree.
#[derive(Clone, Copy, Default)]
struct Extent {
    height: usize,
    /// The largest product of nested repetition counts.
    copies: u32,
}

struct Term {
    node: Node,
    extent: Extent,
    /// Set on a run of plain characters, of which a repetition takes only the last.
    is_run: bool,
}

impl Term {
    fn leaf(node: Node) -> Self {
        Self { node, extent: Extent { height: 1, copies: 1 }, is_run: false }
    }

    fn join(mut terms: Vec<Term>, parent: fn(Vec<Node>) -> Node) -> Self {
        if terms.len() == 1 {
            return Self { is_run: false, ..terms.remove(0) };
        }
        let height = terms.iter().map(|term| term.extent.height).max().unwrap_or(0) + 1;
        let copies = terms.iter().map(|term| term.extent.copies).max().unwrap_or(1);
        let node = parent(terms.into_iter().map(|term| term.node).collect());
        Self { node, extent: Extent { height, copies }, is_run: false }
    }

    fn within_depth(self) -> Result<Self, Problem> {
        if self.extent.height > MAX_DEPTH { Err(Problem::TooDeep) } else { Ok(self) }
    }
}

#[derive(Clone, Copy)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    is_lazy: bool,
}

/// A group, or the whole pattern, as far as it has been read.
struct Group {
    flags: Flags,
    /// Its number, if it captures.
    capture: Option<usize>,
    branches: Vec<Term>,
    terms: Vec<Term>,
}

impl Group {
    fn new(flags: Flags, capture: Option<usize>) -> Self {
        Self { flags, capture, branches: Vec::new(), terms: Vec::new() }
    }

    fn end_branch(&mut self) {
        self.branches.push(Term::join(mem::take(&mut self.terms), Node::Sequence));
    }

    fn finish(mut self, keeps_captures: bool) -> Result<Term, Problem> {
        self.end_branch();
        let mut whole = Term::join(self.branches, Node::Choice);
        whole.extent.height += usize::from(self.capture.is_some());
        if let Some(number) = self.capture.filter(|_| keeps_captures) {
            whole.node = Node::Capture { number, body: Box::new(whole.node) };
        }
        whole.within_depth()
    }
}

struct Parser<'a> {
    rest: &'a str,
    group: Group,
    outer: Vec<Group>,
    budget: usize,
    /// The name of each capturing group so far, which may be empty, if the tree is to keep them.
    names: Option<Vec<&'a str>>,
}

/// Parses a pattern in which `.` starts out matching a newline. One unit of `budget` is about a byte of the tree, so it
/// bounds both time and memory.
pub(super) fn parse(pattern: &str, budget: usize) -> Result<Node, Problem> {
    read(pattern, budget, None).map(|(tree, _)| tree)
}

/// As [`parse`], but keeps the capturing groups, and lists their names by number. Number 0 is the whole match.
pub(super) fn parse_with_captures(pattern: &str, budget: usize) -> Result<(Node, Vec<&str>), Problem> {
    read(pattern, budget, Some(vec![""]))
}

fn read<'a>(pattern: &'a str, budget: usize, names: Option<Vec<&'a str>>) -> Result<(Node, Vec<&'a str>), Problem> {
    let flags = Flags { ignore_case: false, multi_line: false, dot_matches_newline: true, is_lazy: false };
    let mut parser = Parser { rest: pattern, group: Group::new(flags, None), outer: Vec::new(), budget, names };
    parser.spend(pattern.len())?;
    let mut after_repeat = false;
    while !parser.rest.is_empty() {
        let counts = parser.repeat_counts();
        match counts {
            Some(_) if after_repeat => return Err(Problem::DoubleRepeat),
            Some((min, max)) => parser.repeat(min, max)?,
            None => parser.element()?,
        }
        after_repeat = counts.is_some();
    }
    if !parser.outer.is_empty() {
        return Err(Problem::OpenGroup);
    }
    Ok((parser.group.finish(false)?.node, parser.names.unwrap_or_default()))
}

/// Splits off a decimal number without leading zeros. One that overflows is above every limit.
fn split_count(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let well_formed = digits == "0" || digits.starts_with(|first| first != '0');
    well_formed.then(|| (digits.parse().unwrap_or(u32::MAX), rest))
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn spend(&mut self, cost: usize) -> Result<(), Problem> {
        self.budget = self.budget.checked_sub(cost).ok_or(Problem::TooLarge)?;
        Ok(())
    }

    fn push(&mut self, term: Term) -> Result<(), Problem> {
        self.group.terms.push(term);
        self.spend(NODE_COST)
    }

    fn push_leaf(&mut self, node: Node) -> Result<(), Problem> {
        self.push(Term::leaf(node))
    }

    fn push_char(&mut self, letter: char) -> Result<(), Problem> {
        let ignoring = self.group.flags.ignore_case;
        if let Some(Term { node: Node::Text { text, ignore_case }, is_run: true, .. }) = self.group.terms.last_mut()
            && *ignore_case == ignoring
        {
            text.push(letter);
            return Ok(());
        }
        self.push(Term { is_run: true, ..Term::leaf(Node::Text { text: letter.into(), ignore_case: ignoring }) })
    }

    /// Reads a repetition operator, if one is next. A `{` that starts no well-formed count is a plain character.
    fn repeat_counts(&mut self) -> Option<(u32, Option<u32>)> {
        let (operator, rest) = self.rest.split_at_checked(1)?;
        let (min, max, rest) = match operator {
            "*" => (0, None, rest),
            "+" => (1, None, rest),
            "?" => (0, Some(1), rest),
            "{" => {
                let (min, rest) = split_count(rest)?;
                let (max, rest) = match rest.strip_prefix(',') {
                    Some(rest) => split_count(rest).map_or((None, rest), |(max, rest)| (Some(max), rest)),
                    None => (Some(min), rest),
                };
                (min, max, rest.strip_prefix('}')?)
            }
            _ => return None,
        };
        self.rest = rest;
        Some((min, max))
    }

    fn repeat(&mut self, min: u32, max: Option<u32>) -> Result<(), Problem> {
        let mut body = self.group.terms.pop().ok_or(Problem::NothingToRepeat)?;
        if let Term { node: Node::Text { text, ignore_case }, is_run: true, .. } = &mut body
            && let Some((last @ 1.., _)) = text.char_indices().next_back()
        {
            let last = Term::leaf(Node::Text { text: text.split_off(last), ignore_case: *ignore_case });
            self.push(mem::replace(&mut body, last))?;
        }
        let copies = if max == Some(0) { 1 } else { body.extent.copies.saturating_mul(max.unwrap_or(min).max(1)) };
        if copies > MAX_COPIES || max.is_some_and(|max| max < min) {
            return Err(Problem::RepeatCount);
        }
        let extent = Extent { height: body.extent.height + 1, copies };
        let is_greedy = self.eat("?") == self.group.flags.is_lazy;
        let node = Node::Repeat { min, max, is_greedy, body: Box::new(body.node) };
        self.push(Term { node, extent, is_run: false }.within_depth()?)
    }

    /// Reads anything but a repetition operator.
    fn element(&mut self) -> Result<(), Problem> {
        let flags = self.group.flags;
        if let Some(class) = self.escaped_class()? {
            return self.push_leaf(Node::Class(class));
        }
        let Some(next) = self.next() else { return Ok(()) };
        match next {
            '(' => self.open_group(),
            ')' => {
                let parent = self.outer.pop().ok_or(Problem::StrayParenthesis)?;
                let closed = mem::replace(&mut self.group, parent).finish(self.names.is_some())?;
                self.push(closed)
            }
            '|' => {
                self.group.end_branch();
                self.spend(NODE_COST)
            }
            '^' => self.push_leaf(Node::Look(if flags.multi_line { Look::StartLF } else { Look::Start })),
            '$' => self.push_leaf(Node::Look(if flags.multi_line { Look::EndLF } else { Look::End })),
            '.' => {
                let mut class = classes::any();
                if !flags.dot_matches_newline {
                    class.difference(&ClassUnicode::new(classes::range('\n'.into(), '\n'.into())));
                }
                self.push_leaf(Node::Class(class))
            }
            '[' => {
                let class = self.bracketed_class()?;
                self.push_leaf(Node::Class(class))
            }
            '\\' => self.escape(),
            plain => self.push_char(plain),
        }
    }

    /// Reads what follows a `(`.
    fn open_group(&mut self) -> Result<(), Problem> {
        let mut inner = Group::new(self.group.flags, Some(self.names.as_ref().map_or(0, Vec::len)));
        let mut name = "";
        if self.rest.starts_with("?<=") || self.rest.starts_with("?<!") {
            return Err(Problem::GroupOptions);
        } else if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            (name, self.rest) =
                self.rest.split_once('>').filter(|(name, _)| is_name(name)).ok_or(Problem::GroupName)?;
        } else if self.eat("?") {
            inner = Group::new(self.flags()?, None);
            if self.eat(")") {
                self.group.flags = inner.flags;
                return Ok(());
            }
            self.next();
        }
        if let Some(names) = self.names.as_mut().filter(|_| inner.capture.is_some()) {
            names.push(name);
        }
        self.outer.push(mem::replace(&mut self.group, inner));
        if self.outer.len() > MAX_DEPTH { Err(Problem::TooDeep) } else { Ok(()) }
    }

    /// Reads `on-off`, up to the `:` or `)` that ends it.
    fn flags(&mut self) -> Result<Flags, Problem> {
        let letters;
        (letters, self.rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(Problem::GroupOptions)?);
        let (on, off) = match letters.split_once('-') {
            Some((_, "")) => return Err(Problem::GroupOptions),
            Some(both) => both,
            None => (letters, ""),
        };
        let mut flags = self.group.flags;
        for (letter, state) in on.chars().map(|letter| (letter, true)).chain(off.chars().map(|letter| (letter, false)))
        {
            match letter {
                'i' => flags.ignore_case = state,
                'm' => flags.multi_line = state,
                's' => flags.dot_matches_newline = state,
                'U' => flags.is_lazy = state,
                _ => return Err(Problem::GroupOptions),
            }
        }
        Ok(flags)
    }

    /// Reads what follows a `\` outside brackets.
    fn escape(&mut self) -> Result<(), Problem> {
        let looks = [("A", Look::Start), ("z", Look::End), ("b", Look::WordAscii), ("B", Look::WordAsciiNegate)];
        if let Some((_, look)) = looks.into_iter().find(|(letter, _)| self.eat(letter)) {
            return self.push_leaf(Node::Look(look));
        }
        if self.eat("Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            return quoted.chars().try_for_each(|letter| self.push_char(letter));
        }
        match char::from_u32(self.escaped_code_point()?) {
            Some(letter) => self.push_char(letter),
            None => self.push_leaf(Node::Class(ClassUnicode::empty())),
        }
    }

    /// Reads what follows a `\` and stands for one code point.
    fn escaped_code_point(&mut self) -> Result<u32, Problem> {
        let octal_digits = self.rest.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        let (digits, radix);
        // A lone digit other than 0 would be a backreference.
        if octal_digits > 1 || self.rest.starts_with('0') {
            ((digits, self.rest), radix) = (self.rest.split_at(octal_digits), 8);
        } else if self.eat("x{") {
            ((digits, self.rest), radix) = (self.rest.split_once('}').ok_or(Problem::Escape)?, 16);
        } else if self.eat("x") {
            ((digits, self.rest), radix) = (self.rest.split_at_checked(2).ok_or(Problem::Escape)?, 16);
        } else {
            return Ok(u32::from(match self.next().ok_or(Problem::Escape)? {
                'a' => '\x07',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                sign if sign.is_ascii() && !sign.is_ascii_alphanumeric() => sign,
                _ => return Err(Problem::Escape),
            }));
        }
        let number = u32::from_str_radix(digits, radix).ok();
        number.filter(|&number| number <= char::MAX.into() && !digits.starts_with('+')).ok_or(Problem::Escape)
    }

    /// Applies `(?i)` and then a negation, in that order: `(?i)[^k]` does not match `K`.
    fn finish_class(&mut self, mut class: ClassUnicode, negated: bool) -> Result<ClassUnicode, Problem> {
        let folded = if self.group.flags.ignore_case { fold::add_cases(&mut class) } else { 0 };
        if negated {
            // `ClassUnicode::negate` mistakes the gap of the surrogates for a range.
            let members = mem::replace(&mut class, classes::any());
            class.difference(&members);
        }
        self.spend(NODE_COST + (class.ranges().len() + folded) * RANGE_COST)?;
        Ok(class)
    }

    /// Reads `\d`, `\pL` or their like, if one is next.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>, Problem> {
        let &[b'\\', letter, ..] = self.rest.as_bytes() else { return Ok(None) };
        let mut negated = letter.is_ascii_uppercase();
        let class = if let Some(class) = classes::perl(letter.to_ascii_lowercase().into()) {
            self.rest = &self.rest[2..];
            class
        } else if letter.eq_ignore_ascii_case(&b'p') {
            self.rest = &self.rest[2..];
            let split = if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(1) };
            let name;
            (name, self.rest) = split.ok_or(Problem::UnknownClass)?;
            negated ^= name.starts_with('^');
            classes::unicode(name.strip_prefix('^').unwrap_or(name)).ok_or(Problem::UnknownClass)?
        } else {
            return Ok(None);
        };
        self.finish_class(class, negated).map(Some)
    }

    /// Reads `[:alpha:]` or its like, if one is next.
    fn posix_class(&mut self) -> Result<Option<ClassUnicode>, Problem> {
        let Some(inside) = self.rest.strip_prefix("[:") else { return Ok(None) };
        let Some((name, rest)) = inside.split_once(":]") else {
            // The search ran to the end of the pattern, and may do so again for each `[:`.
            return self.spend(inside.len()).map(|()| None);
        };
        self.rest = rest;
        let class = classes::posix(name.strip_prefix('^').unwrap_or(name)).ok_or(Problem::UnknownClass)?;
        self.finish_class(class, name.starts_with('^')).map(Some)
    }

    fn class_member(&mut self) -> Result<u32, Problem> {
        match self.next().ok_or(Problem::OpenClass)? {
            '\\' => self.escaped_code_point(),
            plain => Ok(plain.into()),
        }
    }

    /// Reads what follows a `[`. A `]` in first place is a member, and so is a `-` that ends no range.
    fn bracketed_class(&mut self) -> Result<ClassUnicode, Problem> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        loop {
            if let Some(named) = self.posix_class()? {
                ranges.extend(named.iter());
            } else if let Some(named) = self.escaped_class()? {
                ranges.extend(named.iter());
            } else {
                let first = self.class_member()?;
                let is_range = !self.rest.starts_with("-]") && self.eat("-");
                let last = if is_range { self.class_member()? } else { first };
                if last < first {
                    return Err(Problem::BackwardRange);
                }
                ranges.extend(classes::range(first, last));
                self.spend(RANGE_COST)?;
            }
            if self.eat("]") {
                return self.finish_class(ClassUnicode::new(ranges), negated);
            }
        }
    }
}
