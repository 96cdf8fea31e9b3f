//! What a run found, in words.

use std::fmt;
use tenantstore_promql::{Answer, FloatHistogram, Series, Value};

/// The verdicts on some evals. Each counts once, in however many ways it ran.
#[derive(Debug, Default)]
pub struct Report {
    /// How many passed.
    pub passed: usize,
    /// For each of the others: its place, its text, what is wrong, and what the query gave.
    pub failures: Vec<String>,
}

impl Report {
    pub(crate) fn extend(&mut self, other: Self) {
        self.passed += other.passed;
        self.failures.extend(other.failures);
    }

    pub(crate) fn fail(&mut self, place: &str, paragraph: &[&str], failure: &str) {
        let expected = String::from_iter(paragraph[1..].iter().map(|line| format!("    {line}\n")));
        self.failures.push(format!("{place}: {}\n  expected:\n{expected}  but {}", paragraph[0], failure.trim_end()));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(f, "{failure}\n"))?;
        write!(f, "{} passed, {} failed", self.passed, self.failures.len())
    }
}

/// Indented lines that show all of a query's outcome.
pub(crate) fn describe(outcome: &Result<Answer, String>) -> String {
    let answer = match outcome {
        Ok(answer) => answer,
        Err(error) => return format!("    error: {error}"),
    };
    let lines = match &answer.value {
        Value::Scalar(point) => vec![format!("{:?}", point.value)],
        Value::String(point) => vec![format!("{:?}", point.value)],
        Value::Vector(series) | Value::Matrix(series) => series.iter().map(describe_series).collect(),
    };
    answer.warnings.iter().chain(&answer.infos).chain(&lines).map(|line| format!("    {line}\n")).collect()
}

fn describe_series(series: &Series) -> String {
    let floats = series.floats.iter().map(|point| (point.time_ms, format!("{:?}", point.value)));
    let histograms = series.histograms.iter().map(|point| (point.time_ms, describe_histogram(&point.value)));
    let mut points = Vec::from_iter(floats.chain(histograms));
    points.sort();
    let points = points.iter().map(|(time_ms, value)| format!(" {value}@{}s", *time_ms as f64 / 1000.0));
    format!("{}{}", series.labels, String::from_iter(points))
}

fn describe_histogram(histogram: &FloatHistogram) -> String {
    let FloatHistogram { hint, schema, zero_threshold, zero_count, count, sum, positive, negative, custom_bounds } =
        histogram;
    format!(
        "{{{{schema:{schema} count:{count:?} sum:{sum:?} z_bucket:{zero_count:?} z_bucket_w:{zero_threshold:?} \
         custom_values:{custom_bounds:?} buckets:{positive:?} n_buckets:{negative:?} hint:{hint:?}}}}}"
    )
}
