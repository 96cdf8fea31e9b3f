//! Random expressions, and random changes of them.

use crate::parsed;
use fastrand::Rng;
use tenantstore_promql::syntax::{Features, parse};

const SEED: u64 = 15;

/// The forms of a vector, range vector, scalar, modifier and duration. The first of each ends the recursion.
fn forms(symbol: char) -> &'static [&'static str] {
    match symbol {
        'V' => &[
            "a",
            "by{c=~'é|\\n'}M",
            "{'x.y'}M",
            "sum smoothed M",
            "(V)",
            "-V",
            "V + V",
            "V ^ S",
            "S / V",
            "V >/ S",
            "V unless on (on) V",
            "V <= bool ignoring ('a-b') group_right () fill_left (-1) V",
            "topk(S, V) without (a)",
            "rate(R)",
            "label_join(V, '\\t', `\\`)",
        ],
        'R' => &["a[1m]", "a[D] anchored M", "(V)[1h:D]M"],
        'S' => &["2", "inf", "-0.5", "(S)", "S ^ S", "S - S", "scalar(V)", "max_of(S, step())"],
        'M' => &[" ", " offset -1h1ms", " offset +(D)", " offset -(D) @ end()", " offset (D) @ 1.5"],
        'D' => &["90s", "1.5", "range()", "(D)", "-step()", "D * D", "D - D", "D ^ D", "min_of(D, D)"],
        _ => &[],
    }
}

fn generate(rng: &mut Rng, symbol: char, depth: u32) -> String {
    match forms(symbol) {
        [] if symbol == ' ' => [" ", " ", "\n\t"][rng.usize(..3)].to_owned(),
        [] => symbol.to_string(),
        [simplest, ..] if depth == 0 => (*simplest).to_owned(),
        forms => forms[rng.usize(..forms.len())].chars().map(|inner| generate(rng, inner, depth - 1)).collect(),
    }
}

#[test]
fn both_printed_forms_parse_to_the_same_tree() {
    let mut rng = Rng::with_seed(SEED);
    for _ in 0..1500 {
        let text = generate(&mut rng, 'V', 6);
        let expr = parsed(&text);
        for printed in [expr.to_string(), expr.pretty()] {
            assert_eq!(parsed(&printed).to_json(), expr.to_json(), "seed {SEED}: {text}");
        }
    }
}

#[test]
fn a_changed_expression_is_refused_within_its_text_or_prints_stably() {
    let (mut rng, mut accepted) = (Rng::with_seed(SEED), 0);
    for _ in 0..10_000 {
        let mut letters = Vec::from_iter(generate(&mut rng, 'V', 3).chars());
        let place = rng.usize(..letters.len());
        letters.splice(place..place + rng.usize(..2), rng.choice("(){}[]:,@#'\\-+^ 0.e_é".chars().collect::<Vec<_>>()));
        let text = String::from_iter(letters);
        match parse(&text, Features::ALL).map(|expr| expr.to_string()) {
            Ok(line) => {
                assert_eq!(parsed(&line).to_string(), line, "seed {SEED}: {text}");
                accepted += 1;
            }
            Err(error) => assert!(text.get(error.span.start..error.span.end).is_some(), "seed {SEED}: {text}"),
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
