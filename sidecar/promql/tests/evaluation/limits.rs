//! What a query may take, and how it ends when it asks for more.

use crate::support::*;
use std::sync::atomic::Ordering::Relaxed;
use tenantstore_promql::syntax::{BinaryOp, Features, Function, MAX_DEPTH, ValueType, parse};
use tenantstore_promql::{STACK_BYTES, Timing};

fn fleet(series: usize) -> Memory {
    let mut memory = Memory::new();
    for pod in 0..series {
        memory
            .add(&format!("m_total,job=j{},pod=p{pod}", pod % 4), (0..100).map(|round| (round * 15_000, round as f64)));
    }
    memory
}

#[test]
fn the_memory_of_aggregations_and_joins_follows_the_groups() {
    let (few, many) = (fleet(200), fleet(2000));
    for text in ["sum by (job) (rate(m_total[5m]))", "max(m_total / m_total offset 1m)", "topk(3, m_total)"] {
        let peak = |memory| query(text, between(0, 1500, 1)).with_threads(1).evaluate(memory).unwrap().stats.peak_bytes;
        // A row of one series takes 12,000 bytes.
        assert!(peak(&many) < peak(&few) + 1800 * 300, "{text}: {} and {}", peak(&few), peak(&many));
    }
}

#[test]
fn each_series_is_read_once_for_each_selector() {
    let memory = fleet(40);
    for (text, selectors) in
        [("m_total * on (job) group_left sum by (job) (m_total)", 2), ("m_total > 5 or m_total or -m_total", 3)]
    {
        memory.reads.store(0, Relaxed);
        memory.ask(text, between(0, 600, 60));
        assert_eq!(memory.reads.load(Relaxed), 40 * selectors, "{text}");
    }
}

#[test]
fn what_can_never_fit_is_refused_before_it_is_allocated() {
    let memory = fleet(2);
    for text in [
        "max_over_time(m_total[290y:1ms])",
        "max_over_time(vector(1)[290y:1ms])",
        "max_over_time(sum(m_total)[290y:1ms])",
        "max_over_time((m_total and m_total)[290y:1ms])",
        "max_over_time(absent(none)[290y:1ms])",
        "max_over_time((m_total @ 0)[290y:1ms])",
        "m_total[290y:1ms]",
    ] {
        assert_eq!(memory.try_ask(text, at(0)).unwrap_err().to_string(), "no memory", "{text}");
    }
}

#[test]
fn a_result_counts_against_the_limit() {
    let memory = Memory { limit_bytes: 4 << 20, ..fleet(500) };
    assert_eq!(memory.ask("sum(m_total)", between(0, 1500, 1)).len(), 1);
    for text in
        ["m_total", "quantile(0.5, m_total)", "sum by (pod) (m_total) > Inf", "count_values by (pod) ('v', m_total)"]
    {
        assert_eq!(memory.try_ask(text, between(0, 1500, 1)).unwrap_err().to_string(), "no memory", "{text}");
    }
}

#[test]
fn labels_cannot_double_without_end() {
    let doubled =
        (0..40).fold("m_total".to_owned(), |inner, _| format!("label_join({inner}, 'pod', '', 'pod', 'pod')"));
    let error = fleet(1).try_ask(&doubled, at(0)).unwrap_err().to_string();
    assert_eq!(error, "label_join() could make labels that are longer than 262144 bytes");
}

#[test]
fn long_work_on_one_series_can_be_stopped() {
    for text in ["quantile_over_time(0.5, m_total[10m:10ms])", "sum_over_time(vector(Inf)[10m:10ms])"] {
        let memory = Memory { checks_left: 20.into(), ..fleet(1) };
        assert_eq!(memory.try_ask(text, between(0, 1500, 1)).unwrap_err().to_string(), "stopped", "{text}");
    }
}

#[test]
fn the_deepest_expressions_fit_the_stack() {
    let nested = |levels, open: &str, close: &str| open.repeat(levels) + "m_total" + &close.repeat(levels);
    let (most, half) = (MAX_DEPTH - 1, MAX_DEPTH / 2 - 1);
    let texts = [
        nested(most, "abs(", ")"),
        nested(most, "sum(", ")"),
        nested(most, "", " * 1"),
        nested(half, "last_over_time(", "[1s:1s])"),
        nested(most, "", " ^ on () vector(1)").replacen(" ^ on () vector(1)", "", 1).replace('^', "*"),
    ];
    let evaluate = move || texts.map(|text| fleet(1).ask(&text, at(30))[0].floats[0].value);
    assert_eq!(std::thread::Builder::new().stack_size(STACK_BYTES).spawn(evaluate).unwrap().join().unwrap(), [2.0; 5]);
}

#[test]
fn times_at_the_ends_of_their_range_do_not_overflow() {
    let mut memory = Memory::new();
    memory.add("m_total", [(i64::MIN + 1, 1.0), (i64::MIN + 2, 2.0), (i64::MAX - 1, 3.0), (i64::MAX, 4.0)]);
    let whole = Timing::Range { start_ms: i64::MIN, end_ms: i64::MAX, step_ms: i64::MAX };
    for timing in [whole, Timing::Instant { time_ms: i64::MIN + 2 }, Timing::Instant { time_ms: i64::MAX }] {
        for text in [
            "m_total offset 290y",
            "rate(m_total[290y] offset -290y)",
            "rate(m_total[1m] smoothed)",
            "deriv(m_total[1m])",
            "year(m_total)",
        ] {
            assert!(memory.ask(text, timing).len() <= 1, "{text}");
        }
    }
    assert_eq!(memory.ask("m_total", Timing::Instant { time_ms: i64::MAX })[0].floats[0].value, 4.0);
}

#[test]
fn all_that_parses_has_an_answer_or_an_error() {
    let (memory, operands) = (fleet(2), ["2", "NaN", "time()", "m_total", "vector(-1)"]);
    let pairs = || operands.into_iter().flat_map(|left| operands.map(|right| (left, right)));
    let modifiers = ["", "bool", "on (job) group_left (pod)", "ignoring (pod) group_right", "fill (0)"];
    let mut texts = Vec::new();
    for (op, modifier) in BinaryOp::ALL.into_iter().flat_map(|op| modifiers.map(|modifier| (op.symbol(), modifier))) {
        texts.extend(pairs().map(|(left, right)| format!("{left} {op} {modifier} {right}")));
    }
    for function in Function::all() {
        for (scalar, vector, matrix) in [("0.5", "m_total", "m_total[1m]"), ("NaN", "(vector(1))", "(m_total[1ms:1m])")]
        {
            let arguments = Vec::from_iter(function.signature().arguments.iter().map(|argument| match argument {
                ValueType::Scalar => scalar,
                ValueType::Vector => vector,
                ValueType::Matrix => matrix,
                ValueType::String => "('pod')",
            }));
            texts.extend(
                (0..=arguments.len()).map(|count| format!("{}({})", function.name(), arguments[..count].join(", "))),
            );
        }
    }
    texts.retain(|text| parse(text, Features::ALL).is_ok());
    // The subquery has no step at all.
    let wrapped = texts.iter().flat_map(|text| [text.clone(), format!("last_over_time(({text})[1ms:1h])")]);
    let outcomes = wrapped
        .filter(|text| parse(text, Features::ALL).is_ok())
        .map(|text| memory.try_ask(&text, between(50, 110, 30)));
    let (answered, failed): (Vec<_>, Vec<_>) = outcomes.partition(Result::is_ok);
    assert!(answered.len() > 1000 && !failed.is_empty(), "{} and {}", answered.len(), failed.len());
    assert_eq!(
        memory.try_ask("1 </ 2", at(0)).unwrap_err().to_string(),
        r#"operator "</" not allowed for Scalar operations"#
    );
}
