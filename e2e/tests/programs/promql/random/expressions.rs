//! Draws expressions from a grammar.
//!
//! Two right evaluators may round differently, and `floor`, `==` or a division by nearly nothing would turn that into any
//! difference at all. So such operations take only *exact* operands, whose values involve no rounding.

use fastrand::Rng;
use tenantstore_e2e::seconds;

use super::data::{END_MS, START_MS};
use crate::promql::panel::Times;

/// A symbol, and what it may become. A choice is words, with `<symbol>` for a part. The first choice ends the recursion.
#[rustfmt::skip]
const GRAMMAR: &[(&str, &[&str])] = &[
    ("query", &[
        "<exact>", "<exact>", "<exact>", "<rounded>", "<rounded>", "<rounded>", "<rounded>", "<native>", "<native>",
        "<any>", "<any>", "<scalar>", "<sorted>", "<sensitive>",
    ]),
    ("instant", &["<query>", "<query>", "<query>", "<query>", "<query>", "<query>", "<any-window>", "<exact-window>"]),
    ("sorted", &["sort(<exact>)", "sort_desc(<exact>)", "sort(<any>)", "sort_by_label(heat, 'kiln', 'site')"]),
    // Floats without rounding.
    ("exact", &[
        "<floats><filter><shift>", "<floats><filter><shift>", "<floats><filter><shift>",
        "<exact-over-time>(<exact-window>)",
        "<counting>(<any-window>)",
        "<exact-aggregator> <grouping> (<exact>)",
        "<exact-aggregator> <grouping> (<many>)",
        "<count-or-group> <grouping> (<any>)",
        "count_values <grouping> ('<label>', <exact>)",
        "<ranking> <grouping> (<k>, heat<filter><shift>)",
        // Over an operand that is the same at every step, Prometheus reads such a parameter only once.
        "<ranking> <grouping> (scalar(count(doors) or vector(1)) - 2, heat<filter>)",
        "sum by (site) (<ranking> by (site) (<k>, <exact>))",
        "count(limitk(<k>, <exact>))",
        "<exact-function>(<exact>)",
        "round(<exact>, <grain>)",
        "clamp(<exact>, <scalar>, <scalar>)", "<clamp>(<exact>, <scalar>)",
        "(<exact> <exact-operator> <scalar>)", "(<scalar> <exact-operator> <exact>)",
        "(<exact> <exact-operator> <matching> <exact>)",
        "(<exact> <exact-operator> <to-one> sum by (site) (<exact>))",
        "(max by (site, kiln) (<exact>) <exact-operator> on (site, kiln) group_right <exact>)",
        "(<exact> <set-operator> <set-matching> <exact>)",
        "(-(<exact>))",
        "label_replace(<exact>, '<label>', '<replacement>', '<label>', '<pattern>')",
        "label_join(<exact>, '<label>', '-', '<label>', '<label>')",
        "<date>(<exact> * 86400 + time())", "<date>()",
        "absent(<metric><filter><shift>)", "absent(<exact>)",
        "vector(<scalar>)",
        "<histogram-total>(<histograms><filter><shift>)",
    ]),
    // Floats that are rounded, and what does not magnify that.
    ("rounded", &[
        "<rate>(<floats><filter>[<range>]<shift>)",
        "<rate>(<exact-window>)", "<rate>(<exact-window>)",
        "<rounded-over-time>(<exact-window>)", "<rounded-over-time>(<exact-window>)",
        "quantile_over_time(<quantile>, <exact-window>)",
        "mad_over_time(<numbers><filter>[<range>]<shift>)",
        "predict_linear(<exact-window>, <number>)",
        "double_exponential_smoothing(<exact-window>, 0.5, 0.25)",
        "<rounded-aggregator> <grouping> (<exact>)",
        "<rounded-aggregator> <grouping> (<many>)", "quantile <grouping> (<quantile>, <many>)",
        "quantile <grouping> (<quantile>, <exact>)",
        "<magnitude-aggregator> <grouping> (abs(<rounded>))",
        "<magnitude-aggregator>_over_time(abs(<rounded>)[<range>:<step>]<shift>)",
        "(<rounded> <scaling> <scalar>)", "(<rounded> <scaling> <matching> <exact>)",
        "(<rounded> <set-operator> <set-matching> <rounded>)",
        // Prometheus ignores the offset in `timestamp(a @ 1 offset 1m)`.
        "timestamp(<any> and <any>)", "timestamp(<metric><filter><plain-shift>)",
        "<time-of>(<exact-window>)",
        "histogram_quantile(<quantile>, <buckets>)", "histogram_quantile(<quantile>, <native>)",
        "histogram_fraction(<bounds>, <buckets>)", "histogram_fraction(<bounds>, <native>)",
        "<histogram-spread>(<native>)",
        // For these, Prometheus 3.5 takes the buckets away first, and then cannot tell their kinds apart.
        "<histogram-mean>(<unmixed>)",
    ]),
    // What no further operation could take: its rounding is large, or its sums may cancel out.
    ("sensitive", &[
        "<gauge-rate>(<histograms><filter>[<range>]<shift>)", "irate(queue<filter>[<range>]<shift>)",
        "<transcendental>(<floats><filter><shift>)", "<transcendental>(<floats><filter> / 64)",
        "<exact> <rounded-operator> <scalar>", "<exact> <rounded-operator> <matching> <exact>",
    ]),
    ("buckets", &[
        "delay_bucket<filter><shift>", "sum by (le, site) (delay_bucket<filter>)", "<counter-rate>(delay_bucket[<range>])",
        "sum without (kiln) (<counter-rate>(delay_bucket<filter>[<range>]<shift>))", "<floats>",
    ]),
    ("native", &[
        "<histograms><filter><shift>",
        "<counter-rate>(<counting-histograms><filter>[<range>]<shift>)", "<counter-rate>(<counting-histograms><filter>[<range>]<shift>)",
        "<histogram-over-time>(<histograms><filter>[<range>]<shift>)",
        "<sum-or-avg> <grouping> (<native>)",
        "(<native> <scaling> <grain>)", "(<grain> * <native>)", "(<native> + <matching> <native>)",
    ]),
    ("unmixed", &[
        "<histograms><filter><shift>", "<counter-rate>(<one-kind><filter>[<range>]<shift>)",
        "<sum-or-avg> <grouping> (<counter-rate>(<one-kind>[<range>]))",
    ]),
    // Floats and histograms together, without rounding, and also in operations that refuse histograms.
    ("any", &[
        "<metric><filter><shift>", "<metric><filter><shift>", "{__name__=~'<metric>|<metric>'}", "<exact>",
        "<exact-over-time>(<any-window>)",
        "<exact-aggregator> <grouping> (<any>)",
        "<exact-function>(<any>)", "(-(<any>))",
        "(<any> <exact-operator> <scalar>)", "(<scalar> <exact-operator> <any>)",
        "(<any> <exact-operator> <matching> <any>)",
        "(<any> <set-operator> <set-matching> <any>)",
    ]),
    ("scalar", &[
        "<number>", "<number>", "<number>", "scalar(<exact>)", "scalar(sum(<exact>))",
        "(<scalar> <arithmetic> <scalar>)", "(<scalar> <comparison> bool <scalar>)", "(time() % 64 > bool 20)",
    ]),
    ("exact-window", &[
        "<floats><filter>[<range>]<shift>", "<floats><filter>[<range>]<shift>", "(<exact>)[<range>:<step>]<shift>",
    ]),
    // No subquery: over histograms, Prometheus 3.5 spoils its own buffers, and with them the answers to later queries.
    ("any-window", &["<metric><filter>[<range>]<shift>"]),
    ("many", &["{__name__=~'delay_bucket|<floats>'}<shift>", "<exact-over-time>(delay_bucket[<range>])"]),
    ("numbers", &["firings_total", "heat", "doors"]),
    ("floats", &["<numbers>", "<numbers>", "odd"]),
    ("one-kind", &["wait", "trip", "size"]),
    ("counting-histograms", &["<one-kind>", "<one-kind>", "<one-kind>", "mixed"]),
    ("histograms", &["<counting-histograms>", "<counting-histograms>", "<counting-histograms>", "queue"]),
    ("metric", &["<floats>", "<histograms>"]),
    ("filter", &[
        "", "", "", "", "", "{site='north'}", "{kiln!='a'}", "{kiln=~'c.+|b'}", "{site!~'n.*'}", "{site=''}",
        "{kiln='a', site='south'}", "{kiln='none'}",
    ]),
    ("shift", &["", "", "", "", "", "<plain-shift>", "<plain-shift>", "<plain-shift>", " @ <at> offset <offset>"]),
    ("plain-shift", &["", " offset <offset>", " @ <at>"]),
    ("offset", &["1m", "15s", "7s500ms", "-45s", "10m", "90"]),
    ("at", &["<time>", "<time>", "start()", "end()"]),
    ("range", &["1m", "15s", "30s", "31s", "1m", "2m", "5m", "5m", "17m", "1h", "100", "2 * 45s"]),
    ("step", &["", "15s", "20s", "37s", "1m", "5m"]),
    ("number", &["2", "0", "1", "-1", "3", "0.5", "-2.25", "10", "100", "1m", "NaN", "Inf", "-Inf"]),
    ("grain", &["2", "0.5", "4", "0.25"]),
    ("k", &["1", "2", "3", "0", "100"]),
    ("quantile", &["0.5", "0", "0.1", "0.9", "0.99", "1", "-1", "1.5", "NaN"]),
    ("bounds", &["0.25, 1", "0.5, 3", "-Inf, 1.5", "1, Inf", "-Inf, Inf", "3, 1", "NaN, 1"]),
    ("label", &["kiln", "site", "extra"]),
    ("replacement", &["$1", "x-${1}", "", "same", "$2$1"]),
    ("pattern", &["(.*)", "(.)(.+)", "(a|north)", "", "no"]),
    ("grouping", &["", "by (site)", "by (kiln)", "by (kiln, site)", "without (kiln)", "without ()", "by (__name__)"]),
    ("matching", &["", "", "", "", "on (kiln, site)", "ignoring (extra)", "on (site, kiln) group_left ()", "on (kiln)"]),
    ("to-one", &["on (site) group_left ()", "ignoring (kiln) group_left ()", "on (site) group_left (kiln)"]),
    ("set-matching", &["", "", "on (site)", "ignoring (site)", "on ()"]),
    ("set-operator", &["and", "or", "unless"]),
    ("arithmetic", &["+", "-", "*"]),
    ("comparison", &["==", "!=", "<", ">", "<=", ">="]),
    ("exact-operator", &["<arithmetic>", "<arithmetic>", "<comparison>", "<comparison> bool"]),
    ("rounded-operator", &["/", "%", "^", "atan2"]),
    ("scaling", &["*", "/"]),
    ("exact-aggregator", &["sum", "sum", "min", "max", "count"]),
    ("count-or-group", &["count", "group"]),
    ("rounded-aggregator", &["avg", "stddev", "stdvar"]),
    ("magnitude-aggregator", &["sum", "avg", "min", "max"]),
    ("sum-or-avg", &["sum", "avg"]),
    ("ranking", &["topk", "bottomk"]),
    ("exact-over-time", &["sum_over_time", "min_over_time", "max_over_time", "last_over_time", "idelta"]),
    ("counting", &["count_over_time", "present_over_time", "absent_over_time", "changes", "resets"]),
    ("rounded-over-time", &["avg_over_time", "stddev_over_time", "stdvar_over_time", "deriv"]),
    ("histogram-over-time", &["sum_over_time", "avg_over_time", "last_over_time"]),
    ("time-of", &["ts_of_min_over_time", "ts_of_max_over_time", "ts_of_last_over_time"]),
    ("counter-rate", &["rate", "increase", "irate"]),
    ("gauge-rate", &["delta", "idelta"]),
    ("rate", &["<counter-rate>", "<counter-rate>", "<counter-rate>", "delta"]),
    ("exact-function", &["abs", "ceil", "floor", "round", "sgn"]),
    ("clamp", &["clamp_min", "clamp_max"]),
    ("transcendental", &[
        "sqrt", "exp", "ln", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh",
        "asinh", "acosh", "atanh", "deg", "rad",
    ]),
    ("date", &["minute", "hour", "day_of_week", "day_of_month", "day_of_year", "days_in_month", "month", "year"]),
    ("histogram-total", &["histogram_count", "histogram_sum"]),
    ("histogram-mean", &["<histogram-total>", "histogram_avg"]),
    ("histogram-spread", &["histogram_stddev", "histogram_stdvar"]),
];

/// The symbols that stand for a whole operand.
const OPERANDS: [&str; 5] = ["exact", "rounded", "native", "any", "scalar"];

pub fn draw(rng: &mut Rng, times: Times) -> String {
    let depth = rng.u8(1..=4);
    let expr = expand(rng, if matches!(times, Times::Instant(_)) { "<instant>" } else { "<query>" }, depth);
    // Prometheus may misplace an `@` within nested subqueries, if the inner of them has one too.
    if expr.matches(':').count() > 1 && expr.matches('@').count() > 1 { draw(rng, times) } else { expr }
}

fn expand(rng: &mut Rng, template: &str, depth: u8) -> String {
    let mut parts = template.split('<');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        match part.split_once('>') {
            Some((symbol, rest)) => text += &(choose(rng, symbol, depth) + rest),
            None => text += &format!("<{part}"),
        }
    }
    text
}

fn choose(rng: &mut Rng, symbol: &str, depth: u8) -> String {
    if symbol == "time" {
        return seconds(rng.i64(START_MS..END_MS));
    }
    let (_, choices) = GRAMMAR.iter().find(|rule| rule.0 == symbol).unwrap_or_else(|| panic!("no rule for {symbol}"));
    let is_operand = OPERANDS.contains(&symbol);
    let choice = if is_operand && depth == 0 { choices[0] } else { rng.choice(*choices).unwrap() };
    expand(rng, choice, depth.saturating_sub(is_operand.into()))
}
