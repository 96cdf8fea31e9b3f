//! Length, depth and memory.

use crate::{parsed, refusal};
use std::cell::Cell;
use tenantstore_matcher::Matcher;
use tenantstore_promql::syntax::{Features, MAX_DEPTH, MAX_EXPRESSION_BYTES, max_tree_bytes, parse_with};

const STACK_BYTES: usize = if cfg!(debug_assertions) { 8 << 20 } else { 2 << 20 };

fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap().join().unwrap();
}

/// Each way to make a tree with this many levels.
fn deep_expressions(levels: usize) -> Vec<String> {
    let nest =
        |times: usize, open: &str, core: &str, close: &str| [&open.repeat(times), core, &close.repeat(times)].concat();
    let outer = [("(", ")"), ("-", ""), ("abs(", ")"), ("sum(", ")"), ("a^", ""), ("", "+1"), ("", " or a")];
    let inner = [("-", ""), ("1^", ""), ("", "+1"), ("min_of(1,", ")"), ("max_of(", ",1)")];
    let mut texts = Vec::from_iter(outer.map(|(open, close)| nest(levels - 1, open, "a", close)));
    texts.extend(inner.map(|(open, close)| format!("a[{}]", nest(levels - 2, open, "step()", close))));
    texts.push(format!("a offset {}", nest(levels / 2 - 1, "-(", "step()", ")")));
    texts.push(nest(levels / 2 - 1, "last_over_time(", "abs(a)", "[1m:])"));
    texts.push(nest(levels / 2, "(", &nest(levels - levels / 2 - 1, "", "1", "+1"), ")"));
    texts
}

#[test]
fn the_deepest_trees_fit_the_stack_and_deeper_ones_are_refused() {
    on_small_stack(|| {
        for text in deep_expressions(MAX_DEPTH) {
            let expr = parsed(&text).clone();
            assert_eq!(parsed(&expr.pretty()).to_string(), expr.to_string());
            assert!(expr.to_json().to_string().len() > text.len());
        }
        for text in [deep_expressions(MAX_DEPTH + 2), deep_expressions(50_000)].concat() {
            assert!(refusal(&text).contains("deeper than the limit of 1000 levels"));
        }
    });
}

#[test]
fn the_deepest_pattern_fits_the_stack_in_the_deepest_tree() {
    let pattern = format!("{}a{}", "(?:b|".repeat(490), ")*".repeat(490));
    let text = format!("{}a{{b=~'{pattern}'}}{}", "sum(".repeat(MAX_DEPTH - 1), ")".repeat(MAX_DEPTH - 1));
    on_small_stack(move || assert_eq!(parsed(&text).span.end, text.len()));
}

#[test]
fn an_expression_may_have_one_mebibyte() {
    let longest = format!("'{}'", "a".repeat(MAX_EXPRESSION_BYTES - 2));
    assert_eq!(parsed(&longest).span.end, longest.len());
    assert!(refusal(&format!("{longest} ")).contains("over the limit of 1048576"));
}

#[test]
fn a_tree_that_is_deep_and_wide_is_not_indented() {
    let expr = parsed(&format!("{}label_join(a{}){}", "(".repeat(200), ",''".repeat(20_000), ")".repeat(200)));
    assert!(expr.pretty() == expr.to_string());
}

#[test]
fn a_tree_takes_no_more_memory_than_was_foretold() {
    let chains =
        ["a", "1", "abs(a)", "-a", "sum(a)", "{'a'}", "last_over_time(a[1:1])"].map(|term| [term; 500].join("+"));
    let lists = [format!("sum by({})(a)", "a,".repeat(1025)), format!("'{}'", "a".repeat(1025))];
    for text in chains.into_iter().chain(lists) {
        // Sharing one matcher keeps their memory out of the count.
        let shared = Cell::new(None);
        let compile = |kind, name: &str, value: &str| {
            let matcher = shared.take().unwrap_or_else(|| Matcher::new(kind, name, value).unwrap());
            shared.set(Some(matcher.clone()));
            Ok(matcher)
        };
        let (_tree, usage) = tenantstore_heap::on_thread(|| parse_with(&text, Features::ALL, &compile).unwrap());
        assert!(usage.kept_bytes > 0 && usage.kept_bytes as usize <= max_tree_bytes(&text), "{usage:?} {text:.20}");
    }
}
