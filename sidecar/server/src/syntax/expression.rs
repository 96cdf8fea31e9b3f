//! Finds the selectors in a PromQL expression, which is all that a query for exemplars uses of it.
//!
//! This reads words and brackets, not the grammar, so functions and operators need not be known.

use super::scanner::Scanner;
use super::selector::{Selector, finish_selector, selects_by_value};
use super::{Compiler, SyntaxError};

/// Keywords that may have a list of label names after them.
const GROUPINGS: [&str; 6] = ["by", "without", "on", "ignoring", "group_left", "group_right"];

/// The other words that are neither a metric nor followed by a parenthesis.
const KEYWORDS: [&str; 10] = ["and", "or", "unless", "atan2", "bool", "offset", "anchored", "smoothed", "inf", "nan"];

const AGGREGATIONS: [&str; 14] = [
    "avg",
    "bottomk",
    "count",
    "count_values",
    "group",
    "limit_ratio",
    "limitk",
    "max",
    "min",
    "quantile",
    "stddev",
    "stdvar",
    "sum",
    "topk",
];

/// The selectors in a PromQL expression.
pub fn selectors_in(expression: &str, compiler: &Compiler<'_>) -> Result<Vec<Selector>, SyntaxError> {
    let mut scanner = Scanner::new(expression, compiler);
    if scanner.peek().is_none() {
        return Err(scanner.expected("an expression"));
    }
    let (mut selectors, mut depth) = (Vec::new(), 0_usize);
    while let Some(next) = scanner.peek() {
        let word = scanner.word();
        if word.is_some_and(|word| is_one_of(word, &GROUPINGS)) && scanner.take("(") {
            skip_label_list(&mut scanner)?;
        } else if word.map_or(next == '{', |word| is_metric(word, scanner.peek())) {
            let selector = finish_selector(&mut scanner, word)?;
            if !selects_by_value(&selector) {
                return Err(scanner.error("a selector needs a matcher that an absent label fails"));
            }
            selectors.push(selector);
        } else if word.is_none() && scanner.string()?.is_none() {
            skip_symbol(&mut scanner, &mut depth)?;
        }
    }
    if depth == 0 { Ok(selectors) } else { Err(scanner.expected("')'")) }
}

fn is_one_of(word: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

fn is_metric(word: &str, following: Option<char>) -> bool {
    match following {
        Some('(') => false,
        // `a or {b="c"}` has no metric called `or`.
        _ if is_one_of(word, &KEYWORDS) || is_one_of(word, &GROUPINGS) => false,
        // The start of `by` or `without`. No binary operator starts so.
        Some('b' | 'B' | 'w' | 'W') => !is_one_of(word, &AGGREGATIONS),
        _ => true,
    }
}

fn skip_label_list(scanner: &mut Scanner<'_>) -> Result<(), SyntaxError> {
    while !scanner.take(")") {
        if scanner.string()?.is_none() && scanner.word().is_none() && !scanner.take(",") {
            return Err(scanner.expected("a label name or ')'"));
        }
    }
    Ok(())
}

/// Skips a number, a duration, a range, a parenthesis or a character of an operator.
fn skip_symbol(scanner: &mut Scanner<'_>, depth: &mut usize) -> Result<(), SyntaxError> {
    match scanner.peek() {
        Some('0'..='9' | '.') => {
            scanner.take_while(|c| c.is_ascii_alphanumeric() || c == '.' || c == '_');
            return Ok(());
        }
        Some('[') => {
            scanner.take_while(|c| c != ']');
            return if scanner.take("]") { Ok(()) } else { Err(scanner.expected("']'")) };
        }
        Some('(') => *depth += 1,
        Some(')') if *depth > 0 => *depth -= 1,
        Some(c) if "+-*/%^=!<>,@".contains(c) => {}
        _ => return Err(scanner.expected("a selector, a number, a function or an operator")),
    }
    scanner.next_char();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::parse_selector;
    use super::super::selector::tests::describe;
    use super::*;

    fn selectors_in(expression: &str) -> Result<Vec<Selector>, SyntaxError> {
        super::selectors_in(expression, &Compiler::new(|| false))
    }

    #[test]
    fn selectors_are_told_from_functions_keywords_labels_and_strings() {
        for (expression, selectors) in [
            ("1 + 2e-3 * 0x1f - Inf", ""),
            (r#"histogram_quantile(0.9, sum by (le, "a)b") (rate(h{job="api"}[5m])))"#, "__name__=h job=api"),
            ("SUM WITHOUT (x) (a) / on (b) group_left (c) d > bool 1", "__name__=a; __name__=d"),
            ("sum(a) by (b) * ignoring () group_right e", "__name__=a; __name__=e"),
            (r#"a or {b="c"} unless count"#, "__name__=a; b=c; __name__=count"),
            (r#"label_replace(a, "x{y", '$1', `z`, "(.*)") # b"#, "__name__=a"),
            ("max_over_time(rate(a[1h30m] offset -5m @ end())[1d:5m] @ 1.5)", "__name__=a"),
            (r#"-{"a.b"} ^ job:c:sum"#, "__name__=a.b; __name__=job:c:sum"),
        ] {
            let found: Vec<String> = selectors_in(expression).unwrap().iter().map(describe).collect();
            assert_eq!(found.join("; "), selectors, "{expression}");
        }
    }

    #[test]
    fn broken_expressions_are_refused() {
        for expression in ["", " # a", "rate(a[5m]", "a)", "a[5m", "a{b=}", r#"{a=""}"#, "sum by (a", "a $ b", "'a"] {
            assert!(selectors_in(expression).is_err(), "{expression}");
        }
    }

    #[test]
    fn any_text_is_parsed_or_refused_and_a_selector_is_an_expression() {
        let pieces =
            ["a", "b", "{", "}", "(", ")", "[", "]", "=", "!", "~", "\"", "\"x\"", "`", "\\", ",", "é", " ", "#"];
        let mut random = fastrand::Rng::with_seed(7);
        let mut selectors = 0;
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let found = selectors_in(&text);
            if let Some(selector) = parse_selector(&text).ok().filter(selects_by_value) {
                assert_eq!(found.unwrap().iter().map(describe).collect::<Vec<_>>(), [describe(&selector)], "{text}");
                selectors += 1;
            }
        }
        assert!(selectors > 100);
    }
}
