//! The general engine, which runs any pattern in time linear in the value.

use super::fold;
use super::syntax::{Node, Problem};
use regex_automata::meta::Regex;
use regex_syntax::hir::{Class, Hir, Look, Repetition};

/// The most heap that an automaton may take.
const MAX_BYTES: usize = 16 << 20;
/// About what one node of the engine's own tree takes. A letter that ignores case is a node of its own.
const NODE_BYTES: usize = 160;
/// An allowance for the cache that matching fills.
const CACHE_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(super) struct Automaton(Regex);

impl Automaton {
    pub(super) fn compile(tree: &Node) -> Result<Self, Problem> {
        let mut budget = MAX_BYTES / NODE_BYTES;
        let anchored = Hir::concat(vec![Hir::look(Look::Start), lower(tree, &mut budget)?, Hir::look(Look::End)]);
        let config = Regex::config().nfa_size_limit(Some(MAX_BYTES)).auto_prefilter(false).onepass(false);
        Regex::builder().configure(config).build_from_hir(&anchored).map(Self).map_err(|_| Problem::TooLarge)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.memory_usage() + CACHE_BYTES
    }

    pub(super) fn matches(&self, value: &str) -> bool {
        self.0.is_match(value)
    }
}

fn lower(node: &Node, budget: &mut usize) -> Result<Hir, Problem> {
    let cost = if let Node::Text { text, ignore_case: true } = node { text.len() } else { 1 };
    *budget = budget.checked_sub(cost).ok_or(Problem::TooLarge)?;
    Ok(match node {
        Node::Text { text, ignore_case: false } => Hir::literal(text.as_bytes()),
        Node::Text { text, ignore_case: true } => {
            Hir::concat(text.chars().map(|letter| Hir::class(Class::Unicode(fold::all_cases(letter)))).collect())
        }
        Node::Class(class) => Hir::class(Class::Unicode(class.clone())),
        Node::Look(look) => Hir::look(*look),
        Node::Repeat { min, max, body } => {
            Hir::repetition(Repetition { min: *min, max: *max, greedy: true, sub: Box::new(lower(body, budget)?) })
        }
        Node::Sequence(parts) => Hir::concat(lower_all(parts, budget)?),
        Node::Choice(branches) => Hir::alternation(lower_all(branches, budget)?),
    })
}

fn lower_all(nodes: &[Node], budget: &mut usize) -> Result<Vec<Hir>, Problem> {
    let mut lowered = Vec::with_capacity(nodes.len());
    for node in nodes {
        lowered.push(lower(node, budget)?);
    }
    Ok(lowered)
}
