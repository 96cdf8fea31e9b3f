//! Fast paths: patterns that come down to a list of values, or to a few prefixes, suffixes and substrings.
//!
//! Among 5,000 pod names, the automaton takes 42 times the CPU time for a list of 20 names, 2.5 times for a prefix, and
//! 1.2 to 1.3 times for an infix or a prefix in any case.

use super::syntax::Node;
use super::{classes, fold};
use regex_syntax::hir::{ClassUnicodeRange, Look};

/// How many forms a class or a product of choices may expand to. Branches that are written out are not limited.
const MAX_EXPANSION: usize = 256;
/// With more affixes than this to try in turn, an automaton is faster.
const MAX_AFFIXES: usize = 8;

#[derive(Debug)]
pub(super) enum Shortcut {
    /// `.*`
    Anything,
    /// `.+`
    NonEmpty,
    /// Sorted values.
    OneOf(Vec<String>),
    /// Sorted values in canonical case.
    OneOfAnyCase(Vec<String>),
    Affixes(Vec<Form>),
}

/// What may stand beside a form's text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Gap {
    #[default]
    Nothing,
    /// `.*`
    Anything,
    /// `.+`
    Something,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Case {
    /// The text has no letter.
    #[default]
    Irrelevant,
    Exact,
    /// The text is in canonical case.
    Ignored,
}

/// A text between two gaps. A form without text has at most the gap `before`.
#[derive(Debug, Clone, Default)]
pub(super) struct Form {
    before: Gap,
    text: String,
    case: Case,
    after: Gap,
}

impl Gap {
    fn followed_by(self, next: Gap) -> Option<Gap> {
        match (self, next) {
            (Gap::Something, Gap::Something) => None,
            (only, Gap::Nothing) | (Gap::Nothing | Gap::Anything, only) | (only, Gap::Anything) => Some(only),
        }
    }

    fn admits(self, text: &str) -> bool {
        self == Gap::Anything || text.is_empty() == (self == Gap::Nothing)
    }
}

impl Form {
    fn text(text: &str, ignore_case: bool) -> Self {
        let (text, case) = match (text.chars().any(fold::has_cases), ignore_case) {
            (false, _) => (text.to_owned(), Case::Irrelevant),
            (true, false) => (text.to_owned(), Case::Exact),
            (true, true) => (text.chars().map(fold::canonical).collect(), Case::Ignored),
        };
        Self { text, case, ..Self::default() }
    }

    fn followed_by(&self, next: &Form) -> Option<Form> {
        if self.text.is_empty() {
            return Some(Form { before: self.before.followed_by(next.before)?, ..next.clone() });
        }
        let between = self.after.followed_by(next.before)?;
        if next.text.is_empty() {
            return Some(Form { after: between, ..self.clone() });
        }
        let case = match (self.case, next.case) {
            (Case::Irrelevant, case) | (case, Case::Irrelevant) => case,
            (first, second) => (first == second).then_some(first)?,
        };
        let text = [self.text.as_str(), &next.text].concat();
        (between == Gap::Nothing).then_some(Form { before: self.before, text, case, after: next.after })
    }

    fn is_whole_value(&self) -> bool {
        self.before == Gap::Nothing && self.after == Gap::Nothing
    }

    /// A search for a substring in any case is left to the automaton.
    fn is_fast(&self) -> bool {
        self.case != Case::Ignored || self.before == Gap::Nothing || self.after == Gap::Nothing
    }

    fn matches(&self, value: &str) -> bool {
        let mut rest = value.chars();
        match (self.before, self.after, self.case) {
            (Gap::Nothing, after, Case::Ignored) => {
                self.text.chars().all(|own| rest.next().map(fold::canonical) == Some(own))
                    && after.admits(rest.as_str())
            }
            (before, _, Case::Ignored) => {
                self.text.chars().rev().all(|own| rest.next_back().map(fold::canonical) == Some(own))
                    && before.admits(rest.as_str())
            }
            (Gap::Nothing, after, _) => value.strip_prefix(&self.text).is_some_and(|rest| after.admits(rest)),
            (before, Gap::Nothing, _) => value.strip_suffix(&self.text).is_some_and(|rest| before.admits(rest)),
            (before, after, _) => {
                (before != Gap::Something || rest.next().is_some())
                    && (after != Gap::Something || rest.next_back().is_some())
                    && rest.as_str().contains(&self.text)
            }
        }
    }
}

impl Shortcut {
    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Anything | Self::NonEmpty => 0,
            Self::OneOf(values) | Self::OneOfAnyCase(values) => {
                values.iter().map(|value| size_of::<String>() + value.len()).sum()
            }
            Self::Affixes(forms) => forms.iter().map(|form| size_of::<Form>() + form.text.len()).sum(),
        }
    }

    pub(super) fn find(tree: &Node, max_copied_bytes: usize) -> Option<Self> {
        let forms = expand(tree, Edges { start: true, end: true }, &mut { max_copied_bytes })?;
        let has_case = |case| forms.iter().any(|form| form.case == case);
        let has_bare_gap = |gap| forms.iter().any(|form| form.text.is_empty() && form.before == gap);
        if has_bare_gap(Gap::Anything) {
            Some(Self::Anything)
        } else if has_bare_gap(Gap::Something) {
            Some(if has_bare_gap(Gap::Nothing) { Self::Anything } else { Self::NonEmpty })
        } else if forms.iter().all(Form::is_whole_value) && !(has_case(Case::Exact) && has_case(Case::Ignored)) {
            let list = if has_case(Case::Ignored) { Self::OneOfAnyCase } else { Self::OneOf };
            let mut values: Vec<String> = forms.into_iter().map(|form| form.text).collect();
            values.sort_unstable();
            values.dedup();
            Some(list(values))
        } else {
            (forms.len() <= MAX_AFFIXES && forms.iter().all(Form::is_fast)).then_some(Self::Affixes(forms))
        }
    }

    pub(super) fn matches(&self, value: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::NonEmpty => !value.is_empty(),
            Self::OneOf(values) => values.binary_search_by(|own| own.as_str().cmp(value)).is_ok(),
            Self::OneOfAnyCase(values) => {
                values.binary_search_by(|own| own.chars().cmp(value.chars().map(fold::canonical))).is_ok()
            }
            Self::Affixes(forms) => forms.iter().any(|form| form.matches(value)),
        }
    }
}

/// Whether a node is known to touch the ends of the value, where an anchor says nothing new.
#[derive(Clone, Copy)]
struct Edges {
    start: bool,
    end: bool,
}

/// The forms that together match what `node` matches, if there are such.
fn expand(node: &Node, edges: Edges, budget: &mut usize) -> Option<Vec<Form>> {
    match node {
        Node::Text { text, ignore_case } => Some(vec![Form::text(text, *ignore_case)]),
        Node::Class(class) => {
            let size: usize = class.iter().map(ClassUnicodeRange::len).sum();
            *budget = budget.checked_sub(size * size_of::<Form>()).filter(|_| size <= MAX_EXPANSION)?;
            let members = class.iter().flat_map(|range| range.start()..=range.end());
            Some(members.map(|member| Form::text(member.encode_utf8(&mut [0; 4]), false)).collect())
        }
        Node::Look(Look::Start | Look::StartLF) if edges.start => Some(vec![Form::default()]),
        Node::Look(Look::End | Look::EndLF) if edges.end => Some(vec![Form::default()]),
        Node::Look(_) | Node::Capture { .. } => None,
        Node::Repeat { min: min @ (0 | 1), max: None, body, .. } => {
            let before = if *min == 0 { Gap::Anything } else { Gap::Something };
            matches!(&**body, Node::Class(class) if *class == classes::any())
                .then(|| vec![Form { before, ..Form::default() }])
        }
        Node::Repeat { min: 0, max: Some(1), body, .. } => {
            let mut forms = expand(body, edges, budget)?;
            forms.push(Form::default());
            Some(forms)
        }
        Node::Repeat { .. } => None,
        Node::Sequence(parts) => {
            let mut forms = vec![Form::default()];
            for (position, part) in parts.iter().enumerate() {
                let edges =
                    Edges { start: edges.start && position == 0, end: edges.end && position + 1 == parts.len() };
                forms = product(&forms, &expand(part, edges, budget)?, budget)?;
            }
            Some(forms)
        }
        Node::Choice(branches) => {
            let mut forms = Vec::new();
            for branch in branches {
                forms.append(&mut expand(branch, edges, budget)?);
            }
            Some(forms)
        }
    }
}

fn product(heads: &[Form], tails: &[Form], budget: &mut usize) -> Option<Vec<Form>> {
    if heads.len() > 1 && tails.len() > 1 && heads.len().saturating_mul(tails.len()) > MAX_EXPANSION {
        return None;
    }
    let pairs = heads.iter().flat_map(|head| tails.iter().map(move |tail| (head, tail)));
    pairs
        .map(|(head, tail)| {
            *budget = budget.checked_sub(size_of::<Form>() + head.text.len() + tail.text.len())?;
            head.followed_by(tail)
        })
        .collect()
}

/// Text that every match of `tree` starts with.
pub(super) fn required_prefix(tree: &Node) -> String {
    let mut prefix = String::new();
    extend_prefix(tree, &mut prefix);
    prefix
}

/// Returns whether the node matches nothing but the text that was added.
fn extend_prefix(node: &Node, prefix: &mut String) -> bool {
    match node {
        Node::Text { text, ignore_case } => {
            let fixed = text.find(|letter| *ignore_case && fold::has_cases(letter)).unwrap_or(text.len());
            prefix.push_str(&text[..fixed]);
            fixed == text.len()
        }
        Node::Look(_) => true,
        Node::Sequence(parts) => parts.iter().all(|part| extend_prefix(part, prefix)),
        Node::Choice(branches) => {
            let shared = branches.iter().map(required_prefix).reduce(|shared, next| {
                shared.chars().zip(next.chars()).map_while(|(a, b)| (a == b).then_some(a)).collect()
            });
            prefix.extend(shared);
            false
        }
        Node::Class(_) | Node::Repeat { .. } | Node::Capture { .. } => false,
    }
}
