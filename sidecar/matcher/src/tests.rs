use super::syntax::Problem;
use super::*;

fn regex(pattern: &str) -> Result<Matcher, InvalidMatcher> {
    Matcher::new(MatchKind::Regex, "a", pattern)
}

#[test]
fn each_kind_compares_the_whole_value() {
    let verdicts = |kind| ["a.", "ab", "abc", ""].map(|value| Matcher::new(kind, "n", "a.").unwrap().matches(value));
    assert_eq!(verdicts(MatchKind::Equal), [true, false, false, false]);
    assert_eq!(verdicts(MatchKind::NotEqual), [false, true, true, true]);
    assert_eq!(verdicts(MatchKind::Regex), [true, true, false, false]);
    assert_eq!(verdicts(MatchKind::NotRegex), [false, false, true, true]);
}

#[test]
fn patterns_mean_what_they_mean_in_go() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("", &[""], &["a"]),
        ("a.b", &["a\nb", "aéb"], &["ab", "a.b\n"]),
        ("(?-s)a.b", &["a-b"], &["a\nb"]),
        (r"\d\w", &["1_"], &["٣a", "1é"]),
        (r"\s", &[" ", "\x0c"], &["\x0b", "\u{a0}"]),
        ("[[:space:]]", &["\x0b"], &["\u{a0}"]),
        (r"a\b.", &["aé", "a-"], &["ab"]),
        (r".\B.", &["éé", "ab"], &["aé"]),
        (r"\Qa.b\E+", &["a.b", "a.bb"], &["axb", "a.ba.b"]),
        (r"\Qa|(", &["a|("], &["a"]),
        (r"\101\0\08\x41\x{1F600}", &["A\0\08A😀"], &[]),
        (r"\p{^L}\P{^Greek}\pN", &["1α2"], &["aα2", "1a2"]),
        (r"\p{Zl}|\p{Cs}|\x{D800}", &["\u{2028}"], &["\u{fffd}", ""]),
        (r"[^\x00-\x{D7FF}\x{E000}-\x{10FFFF}]", &[], &["\u{d7ff}", "\u{e000}"]),
        ("{a}|a{|a{,2}|a{01}", &["{a}", "a{", "a{,2}", "a{01}"], &["a", "aa"]),
        ("[a[b]", &["[", "b"], &["]"]),
        ("[a&&b]", &["&", "a"], &[]),
        (r"[]a][^]a][\d-z]", &["]b-", "abz"], &["]]-", "abm"]),
        (r"\<a\>\_", &["<a>_"], &["a_"]),
        ("(?i)k", &["k", "K", "\u{212a}"], &["x"]),
        ("(?i)[^k]", &["x"], &["K", "\u{212a}"]),
        (r"(?i)\W", &["-"], &["ſ", "k"]),
        ("(?i)straße.*", &["STRAẞE", "ſtraßen"], &["STRASSE"]),
        ("(?i)i", &["I"], &["İ", "ı"]),
        ("a(?i)b|c", &["aB", "C"], &["Ab"]),
        ("((?i)a)b", &["Ab"], &["AB"]),
        ("ab(?i)*", &["a", "abb"], &["aB", "abab"]),
        ("a$\n^b", &[], &["a\nb"]),
        ("(?m)a$\n^b", &["a\nb"], &[]),
        ("(?P<x>a)(?<x>b)(?)(?U:c+?)", &["abcc"], &["ab"]),
        ("(a{2}){500}|(b{1000}){0}", &[""], &["aa"]),
    ];
    for (pattern, matching, others) in cases {
        let matcher = regex(pattern).unwrap();
        matching.iter().for_each(|value| assert!(matcher.matches(value), "{matcher:?} misses {value:?}"));
        others.iter().for_each(|value| assert!(!matcher.matches(value), "{matcher:?} matches {value:?}"));
    }
}

#[test]
fn what_go_refuses_is_refused_with_its_cause() {
    let cases: &[(Problem, &[&str])] = &[
        (Problem::RepeatCount, &["a{1001}", "a{2,1}", "(a{2}){501}", "a{1,99999999999}", "((a{40})*){40,}"]),
        (Problem::DoubleRepeat, &["a**", "a+*", "a???", "a{2}{3}", "a++"]),
        (Problem::NothingToRepeat, &["*", "a|+", "(*)", "(?i)*", "{2}"]),
        (Problem::GroupOptions, &["(?x)a", "(?=a)", "(?<!a)", "(?i-)", "(?-i-s)", "(?i", "(?P=a)", "(?#a)"]),
        (Problem::GroupName, &["(?P<>a)", "(?P<é>a)", "(?<a"]),
        (Problem::Escape, &[r"\u0041", r"\1", r"\8", r"\C", r"\Z", r"\E", "\\", r"\é", r"[\b]", r"[a-\d]"]),
        (Problem::Escape, &[r"\x4", r"\x+4", r"\x{}", r"\x{110000}", r"\x{41", r"\x4é"]),
        (Problem::StrayParenthesis, &["a)|(b", ")"]),
        (Problem::OpenGroup, &["(a", r"(\Qa)"]),
        (Problem::OpenClass, &["[a", "[]", "[^]", "[a-"]),
        (Problem::BackwardRange, &["[b-a]"]),
        (Problem::UnknownClass, &["[[:nope:]]", r"\p", r"\p{L", r"\p{}", r"\pé", r"\p{Grek}", r"\p{IsGreek}"]),
        (Problem::UnknownClass, &[r"\p{Alphabetic}", r"\p{sc=Greek}"]),
    ];
    for (problem, patterns) in cases {
        for pattern in *patterns {
            assert_eq!(regex(pattern).map(drop).map_err(|error| error.problem), Err(*problem), "{pattern}");
        }
    }
    assert_eq!(regex("a\n(").unwrap_err().to_string(), r#"invalid regular expression "a\n(": a `(` is never closed"#);
}

#[test]
fn size_and_nesting_are_bounded() {
    let nested = |open: &str, close: &str, depth: usize| format!("{}a{}", open.repeat(depth), close.repeat(depth));
    for (open, close, depth) in [("(", ")", 998), ("(?:", ")*", 998), ("(?:b|c", ")", 498), ("(?:b", ")+", 498)] {
        assert!(!regex(&nested(open, close, depth)).unwrap().matches("x"));
        assert_eq!(regex(&nested(open, close, 100_000)).unwrap_err().problem, Problem::TooDeep);
    }
    assert_eq!(regex(&format!("a{}", "*(?i)".repeat(2000))).unwrap_err().problem, Problem::TooDeep);
    for huge in [r"\pL{1000}".repeat(3), "a|".repeat(1 << 20), format!("[{}", "[:a".repeat(1 << 13))] {
        let error = regex(&huge).unwrap_err();
        assert_eq!(error.problem, Problem::TooLarge);
        assert!(error.to_string().len() < 200);
    }
}

#[test]
fn a_tighter_bound_refuses_only_for_size() {
    let within = |bytes, pattern: &str| Matcher::within(bytes, MatchKind::Regex, "a", pattern);
    for pattern in [r"\pL{10}", &"abc|".repeat(1000)] {
        assert!(within(32 << 10, pattern).unwrap_err().is_too_large());
        assert!(within(1 << 20, pattern).unwrap().heap_bytes() < 6 << 20);
    }
    assert!(!within(32 << 10, "(").unwrap_err().is_too_large());
}

#[test]
fn common_patterns_take_a_fast_path() {
    let shortcut = |pattern: &str| format!("{:?}", Shortcut::find(&syntax::parse(pattern, 1 << 20).unwrap(), 1 << 20));
    assert_eq!(shortcut("^(.*)$"), "Some(Anything)");
    assert_eq!(shortcut(".+"), "Some(NonEmpty)");
    assert_eq!(shortcut(r"^(b\.c|a[12]?)$"), r#"Some(OneOf(["a", "a1", "a2", "b.c"]))"#);
    assert_eq!(shortcut("(?i)get|put|404"), r#"Some(OneOfAnyCase(["404", "GET", "PUT"]))"#);
    for pattern in ["api.*", ".+_total", ".*err.*", "(?i)api.+", "(?i).*_total", "(a|b)-.*|c"] {
        assert!(shortcut(pattern).starts_with("Some(Affixes"), "{pattern}");
    }
    let hosts: Vec<String> = (0..100_000).map(|number| format!(r"host-{number}\.example")).collect();
    let matcher = regex(&format!("^({})$", hosts.join("|"))).unwrap();
    assert_eq!(matcher.pattern().values().map(<[String]>::len), Some(100_000));
    assert_eq!(regex(r"^node_(cpu|core)\d+").unwrap().pattern().prefix(), "node_c");
}

#[test]
fn only_the_characters_known_as_cased_have_other_cases() {
    let mut uncased = classes::any();
    uncased.difference(&fold::CASED);
    let mut folded = regex_syntax::hir::ClassUnicode::new(uncased.iter().copied());
    folded.case_fold_simple();
    assert_eq!(folded.ranges(), uncased.ranges());
}

#[test]
fn fast_paths_and_prefixes_agree_with_the_automaton() {
    const LETTERS: [&str; 12] = ["k", "K", "\u{212a}", "s", "ſ", "σ", "ς", "Σ", "1", "-", "\n", "é"];
    const SYNTAX: [&str; 18] = [
        ".*", ".*", ".+", "|", "|", "(", "(?i:", ")", ")", "(?i)", "(?-i)", "?", "^", "$", "[k1]", "(?m)", "(?-s)", ".",
    ];
    let seed = 0x6d61_7463;
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut fast, mut hits) = (0, 0);
    for _ in 0..6000 {
        let letters = &LETTERS[rng.usize(..LETTERS.len() - 3)..][..4];
        let mut pattern = String::from(if rng.u8(..3) == 0 { "(?i)" } else { "" });
        for _ in 0..rng.usize(..7) {
            pattern += if rng.bool() { letters[rng.usize(..4)] } else { SYNTAX[rng.usize(..SYNTAX.len())] };
        }
        let Ok(tree) = syntax::parse(&pattern, 1 << 20) else { continue };
        let (general, shortcut) = (Automaton::compile(&tree, 1 << 20).unwrap(), Shortcut::find(&tree, 1 << 20));
        let prefix = shortcut::required_prefix(&tree);
        fast += usize::from(shortcut.is_some());
        for _ in 0..60 {
            let value: String = (0..rng.usize(..5)).map(|_| letters[rng.usize(..4)]).collect();
            let expected = general.matches(&value);
            hits += usize::from(expected);
            assert!(!expected || value.starts_with(&prefix), "seed {seed}: {pattern:?} on {value:?}");
            if let Some(shortcut) = &shortcut {
                assert_eq!(shortcut.matches(&value), expected, "seed {seed}: {pattern:?} on {value:?}");
            }
        }
    }
    assert!(fast > 2000 && hits > 20_000, "{fast} fast paths, {hits} matches");
}
