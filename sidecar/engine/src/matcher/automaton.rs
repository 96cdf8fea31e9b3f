//! The general engine, which runs any pattern in time linear in the value.

use super::fold;
use super::syntax::{Node, Problem};
use regex_automata::meta::Regex;
use regex_syntax::hir::{Class, Hir, Look, Repetition};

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
    pub(super) fn compile(tree: &Node, max_bytes: usize) -> Result<Self, Problem> {
        let mut budget = max_bytes / NODE_BYTES;
        let anchored = Hir::concat(vec![Hir::look(Look::Start), lower(tree, &mut budget)?, Hir::look(Look::End)]);
        let cache_bytes = max_bytes.saturating_mul(2).min(MAX_CACHE_BYTES);
        let config = Regex::config().nfa_size_limit(Some(max_bytes)).hybrid_cache_capacity(cache_bytes);
        let config = config.auto_prefilter(false).onepass(false);
        let regex = Regex::builder().configure(config).build_from_hir(&anchored).map_err(|_| Problem::TooLarge)?;
        Ok(Self { regex, cache_bytes })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.regex.memory_usage() + self.cache_bytes
    }

    pub(super) fn matches(&self, value: &str) -> bool {
        self.regex.is_match(value)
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
