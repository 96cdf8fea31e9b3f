//! Patterns: the fast paths against the automaton, and the translation against Rust's syntax where the two agree.
//!
//! An input is a pattern and then values, with a zero byte between them.

use regex_automata::meta::Regex;
use tenantstore_engine::{MatchKind, Matcher};

use crate::store;

pub(super) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut values = text.split('\0');
    let pattern = values.next().unwrap_or_default();
    let compile = |pattern: &str| Matcher::new(MatchKind::Regex, "job", pattern);
    let Ok(matcher) = compile(pattern) else { return };
    // The first branch matches nothing, and has no fast path.
    let automaton = compile(&format!(r"\b\B|{pattern}")).ok();
    let rust = means_the_same_in_rust(pattern).then(|| Regex::new(&format!("^(?s:{pattern})$")).ok()).flatten();
    for value in values.chain([""]) {
        let matches = matcher.matches(value);
        assert!(automaton.iter().all(|other| other.matches(value) == matches), "{pattern:?} on {value:?}");
        assert!(rust.iter().all(|other| other.is_match(value) == matches), "{pattern:?} on {value:?}, in Rust");
    }
    store::check_selection(vec![matcher]);
}

/// Escapes, nested classes, operations on classes and loosely written counts differ.
fn means_the_same_in_rust(pattern: &str) -> bool {
    let is_plain_count = |rest: &str| {
        let digits = rest.split_once('}').map_or("", |(digits, _)| digits);
        digits.split(',').all(|number| matches!(number.as_bytes(), [b'0'..=b'9']))
    };
    pattern.matches('[').count() <= 1
        && !["\\", "&&", "--", "~~", "[]", "[^]"].iter().any(|part| pattern.contains(part))
        && pattern.split('{').skip(1).all(is_plain_count)
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "api.*|.+e|.*-.*\0api-2\0node\0-",
        "^(?i)(k|straße)?s$\0\u{212a}ſ\0STRAẞES",
        "(?m:a$\n^b)(?-s:.)(?U)c+?\0a\nb-cc",
        "(?P<n>a{2,3}){2}[^b-d]{1,}\0aaaaaé",
        "\\Qa.b\\E\\d\\W\\s\\b\\x41\\x{1F600}\\101\\A\\z\\B\0a.b1- A😀A",
        "[[:alpha:][:^digit:]\\pL\\P{^Greek}\\]-]\\p{Lu}\0αB",
    ];
    seeds.map(Vec::from).into()
}
