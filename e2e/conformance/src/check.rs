//! Holds the outcome of a query against what an eval expects. An error says what is wrong.

use crate::script::{Annotations, Eval, Grid, Reading, WrittenHistogram};
use std::collections::BTreeSet;
use tenantstore_chunks::STALE_NAN_BITS;
use tenantstore_promql::{Answer, FloatHistogram, Series, Timing, Value};

/// Two numbers agree if their difference is less than this part of their sum.
const TOLERANCE: f64 = 1e-6;

type Verdict = Result<(), String>;

fn require(holds: bool, problem: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(problem()) }
}

pub(crate) fn outcome(eval: &Eval, outcome: &Result<Answer, String>) -> Verdict {
    match (&eval.failure, outcome) {
        (Some(pattern), Err(error)) => require(pattern.matches(error), || format!("it fails otherwise: {error}")),
        (Some(_), Ok(_)) => Err("it does not fail".into()),
        (None, Err(error)) => Err(format!("it fails: {error}")),
        (None, Ok(answer)) => {
            annotations("warning", &eval.warnings, &answer.warnings)?;
            annotations("info", &eval.infos, &answer.infos)?;
            value(eval, &answer.value)
        }
    }
}

/// Judges the second of three steps as the result of an instant query.
pub(crate) fn middle_step(eval: &Eval, timing: Timing, value: &Value) -> Verdict {
    let (Timing::Range { start_ms, step_ms, .. }, Value::Matrix(matrix)) = (timing, value) else {
        return Err("a range query gives no matrix".into());
    };
    sorted(matrix)?;
    let mut vector = matrix.clone();
    vector.retain_mut(|series| {
        series.floats.retain(|point| point.time_ms == start_ms + step_ms);
        series.histograms.retain(|point| point.time_ms == start_ms + step_ms);
        series.floats.len() + series.histograms.len() > 0
    });
    match (eval.scalar, &vector[..]) {
        (None, _) => all_series(eval, &vector, None),
        (Some(_), [Series { floats, .. }]) if floats.len() == 1 => scalar(eval, floats[0].value),
        (Some(_), _) => Err("the step has not exactly one number".into()),
    }
}

fn annotations(kind: &str, expected: &Annotations, got: &[String]) -> Verdict {
    let patterns = match expected {
        Annotations::Unchecked => return Ok(()),
        Annotations::Exactly(patterns) => patterns,
    };
    let all_appear = patterns.iter().all(|pattern| got.iter().any(|text| pattern.matches(text)));
    require(all_appear, || format!("an expected {kind} is missing"))?;
    let stray = got.iter().find(|text| !patterns.iter().any(|pattern| pattern.matches(text)));
    stray.map_or(Ok(()), |text| Err(format!("this {kind} is not expected: {text}")))
}

fn value(eval: &Eval, value: &Value) -> Verdict {
    let expects_series = eval.scalar.is_none() && eval.string.is_none();
    match value {
        Value::Scalar(point) => scalar(eval, point.value),
        Value::String(point) => require(eval.string.as_ref() == Some(&point.value), || "the string differs".into()),
        Value::Vector(vector) if expects_series && eval.grid.is_none() => {
            all_series(eval, vector, None)?;
            let in_order = vector.iter().map(|series| &series.labels).eq(eval.series.iter().map(|series| &series.0));
            require(in_order || !eval.is_ordered, || "the order differs".into())
        }
        Value::Matrix(matrix) if expects_series && !eval.is_ordered => {
            sorted(matrix)?;
            let grid = match eval.timing {
                Timing::Range { start_ms, end_ms, step_ms } => Grid { start_ms, end_ms, step_ms },
                Timing::Instant { time_ms } => Grid { start_ms: time_ms, end_ms: time_ms, step_ms: 1 },
            };
            all_series(eval, matrix, Some(eval.grid.unwrap_or(grid)))
        }
        Value::Vector(_) | Value::Matrix(_) => Err("the result is of another type".into()),
    }
}

fn scalar(eval: &Eval, got: f64) -> Verdict {
    let expected = eval.scalar.ok_or("the result is a scalar")?;
    require(agree(expected, got), || "the number differs".into())
}

fn sorted(matrix: &[Series]) -> Verdict {
    require(matrix.is_sorted_by(|a, b| a.labels <= b.labels), || "the series are not in order of labels".into())
}

/// Without a grid, the times of the points do not count.
fn all_series(eval: &Eval, got: &[Series], grid: Option<Grid>) -> Verdict {
    let mut seen = BTreeSet::new();
    for series in got {
        let labels = &series.labels;
        require(seen.insert(labels), || format!("{labels} appears twice"))?;
        let expected = eval.series.iter().find(|expected| expected.0 == *labels);
        let (_, readings) = expected.ok_or_else(|| format!("{labels} is not expected"))?;
        points(readings, series, grid).map_err(|problem| format!("{labels} {problem}"))?;
    }
    let missing = eval.series.iter().find(|expected| !seen.contains(&expected.0));
    missing.map_or(Ok(()), |(labels, _)| Err(format!("{labels} is missing")))
}

fn points(expected: &[Option<Reading>], got: &Series, grid: Option<Grid>) -> Verdict {
    let (mut floats, mut histograms) = (got.floats.iter(), got.histograms.iter());
    for (step, reading) in (0..).zip(expected) {
        let time_ms = grid.map(|grid| grid.start_ms + step * grid.step_ms);
        require(time_ms <= grid.map(|grid| grid.end_ms), || "is expected to have points after the end".into())?;
        let is_due = |got_ms| time_ms.is_none_or(|time_ms| time_ms == got_ms);
        let agrees = match reading {
            None => true,
            Some(Reading::Float(value)) => {
                floats.next().is_some_and(|got| is_due(got.time_ms) && agree(*value, got.value))
            }
            Some(Reading::Histogram(written)) => {
                histograms.next().is_some_and(|got| is_due(got.time_ms) && histograms_agree(written, &got.value))
            }
        };
        require(agrees, || format!("differs at its point {}", step + 1))?;
    }
    require(floats.len() + histograms.len() == 0, || "has more points".into())
}

fn histograms_agree(written: &WrittenHistogram, got: &FloatHistogram) -> bool {
    let expected = &written.histogram;
    let sides_agree = |expected: &[(i32, f64)], got: &[(i32, f64)]| {
        let [expected, got] = [expected, got].map(|side| Vec::from_iter(side.iter().filter(|bucket| bucket.1 != 0.0)));
        expected.len() == got.len() && expected.iter().zip(got).all(|(a, b)| a.0 == b.0 && agree(a.1, b.1))
    };
    (expected.schema, expected.zero_threshold, &expected.custom_bounds)
        == (got.schema, got.zero_threshold, &got.custom_bounds)
        && (!written.states_hint || expected.hint == got.hint)
        && agree(expected.count, got.count)
        && agree(expected.sum, got.sum)
        && agree(expected.zero_count, got.zero_count)
        && sides_agree(&expected.positive, &got.positive)
        && sides_agree(&expected.negative, &got.negative)
}

fn agree(a: f64, b: f64) -> bool {
    if a.is_nan() && b.is_nan() {
        return (a.to_bits() == STALE_NAN_BITS) == (b.to_bits() == STALE_NAN_BITS);
    }
    a == b || (a - b).abs() < TOLERANCE * (a.abs() + b.abs()).clamp(f64::MIN_POSITIVE, f64::MAX)
}
