//! The general engine, which runs any pattern in time linear in the value.

use super::fold;
use super::syntax::{Node, Problem};
use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_syntax::hir::{Capture, Class, Hir, Look, Repetition};

/// About what one node of the engine's own tree takes. A letter that ignores case is a node of its own.
const NODE_BYTES: usize = 160;
/// The cache that matching fills may be twice as large as the automaton may, up to this.
const MAX_CACHE_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct Automaton {
    regex: Regex,
    cache_bytes: usize,
}

impl Automaton {
    /// Matches whole values.
    pub(super) fn compile(tree: &Node, max_bytes: usize) -> Result<Self, Problem> {
        let body = Lowering { budget: max_bytes / NODE_BYTES, groups: &[] }.lower(tree)?;
        Self::build(&Hir::concat(vec![Hir::look(Look::Start), body, Hir::look(Look::End)]), max_bytes)
    }

    /// Searches values, and captures the groups with these sorted numbers, which it numbers anew from 1.
    pub(super) fn capturing(tree: &Node, groups: &[usize], max_bytes: usize) -> Result<Self, Problem> {
        let mut automaton = Self::build(&Lowering { budget: max_bytes / NODE_BYTES, groups }.lower(tree)?, max_bytes)?;
        // A search may keep the bounds of every group for every state.
        let bounds_bytes = automaton.regex.memory_usage().saturating_mul(groups.len());
        if bounds_bytes > max_bytes {
            return Err(Problem::TooLarge);
        }
        automaton.cache_bytes += bounds_bytes;
        Ok(automaton)
    }

    fn build(tree: &Hir, max_bytes: usize) -> Result<Self, Problem> {
        let cache_bytes = max_bytes.saturating_mul(2).min(MAX_CACHE_BYTES);
        let config = Regex::config().nfa_size_limit(Some(max_bytes)).hybrid_cache_capacity(cache_bytes);
        let config = config.auto_prefilter(false).onepass(false);
        let regex = Regex::builder().configure(config).build_from_hir(tree).map_err(|_| Problem::TooLarge)?;
        Ok(Self { regex, cache_bytes })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.regex.memory_usage() + self.cache_bytes
    }

    pub(super) fn matches(&self, value: &str) -> bool {
        self.regex.is_match(value)
    }

    pub(super) fn captures(&self, value: &str) -> Option<Captures> {
        let mut captures = self.regex.create_captures();
        self.regex.captures(value, &mut captures);
        captures.is_match().then_some(captures)
    }
}

/// Turns our tree into the engine's.
struct Lowering<'a> {
    budget: usize,
    groups: &'a [usize],
}

impl Lowering<'_> {
    fn lower(&mut self, node: &Node) -> Result<Hir, Problem> {
        let cost = if let Node::Text { text, ignore_case: true } = node { text.len() } else { 1 };
        self.budget = self.budget.checked_sub(cost).ok_or(Problem::TooLarge)?;
        Ok(match node {
            Node::Text { text, ignore_case: false } => Hir::literal(text.as_bytes()),
            Node::Text { text, ignore_case: true } => {
                Hir::concat(text.chars().map(|letter| Hir::class(Class::Unicode(fold::all_cases(letter)))).collect())
            }
            Node::Class(class) => Hir::class(Class::Unicode(class.clone())),
            Node::Look(look) => Hir::look(*look),
            &Node::Repeat { min, max, is_greedy, ref body } => {
                Hir::repetition(Repetition { min, max, greedy: is_greedy, sub: Box::new(self.lower(body)?) })
            }
            Node::Capture { number, body } => match (self.groups.binary_search(number), self.lower(body)?) {
                (Ok(place), body) => Hir::capture(Capture { index: place as u32 + 1, name: None, sub: Box::new(body) }),
                (Err(_), body) => body,
            },
            Node::Sequence(parts) => Hir::concat(self.lower_all(parts)?),
            Node::Choice(branches) => {
                let mut branches = self.lower_all(branches)?;
                // The engine would factor out a start that all branches share, which changes the branch that wins.
                branches.extend((!self.groups.is_empty()).then(Hir::fail));
                Hir::alternation(branches)
            }
        })
    }

    fn lower_all(&mut self, nodes: &[Node]) -> Result<Vec<Hir>, Problem> {
        let mut lowered = Vec::with_capacity(nodes.len());
        for node in nodes {
            lowered.push(self.lower(node)?);
        }
        Ok(lowered)
    }
}
