//! Compiling a regular expression, and trying it on 1,000 pod names.

use criterion::Criterion;
use tenantstore_engine::{MatchKind, Matcher};

use tenantstore_bench::shop;

pub fn bench(criterion: &mut Criterion) {
    let pods: Vec<String> =
        (0..1_000).map(|target| shop::labels(target * shop::SERIES_PER_TARGET).remove(9).1).collect();
    let patterns = [
        ("alternatives", pods[..50].join("|")),
        ("prefix", "checkout-.*".into()),
        ("infix", ".*out-.*".into()),
        ("any case", "(?i)CHECKOUT-.*".into()),
        ("automaton", "(basket|stock)-[0-7][0-9a-f]{7}".into()),
    ];
    let mut group = criterion.benchmark_group("matchers");
    for (name, pattern) in patterns {
        let compile = || Matcher::new(MatchKind::Regex, "pod", &pattern).expect("a valid pattern");
        let matcher = compile();
        let count = || pods.iter().filter(|pod| matcher.matches(pod)).count();
        assert!((1..pods.len()).contains(&count()), "{name} must match some pods and not all");
        group.bench_function(format!("compile {name}"), |timer| timer.iter(compile));
        group.bench_function(format!("match {name}"), |timer| timer.iter(count));
    }
}
