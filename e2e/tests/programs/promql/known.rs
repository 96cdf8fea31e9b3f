//! Where Prometheus 3.5 is known to answer otherwise than the store. `docs/promql-differences.md` lists each case. The
//! others there are kept out of the tests' data and expressions.

use serde_json::Value;

use super::answer::Answer;

/// Annotations that 3.5 never gives.
const NEW_ANNOTATIONS: [&str; 2] = [
    "PromQL warning: conflicting counter resets during histogram",
    "PromQL warning: sort is ineffective for range queries",
];

/// Annotations whose text went on differently in 3.5.
const REWORDED_ANNOTATIONS: [&str; 3] = [
    "PromQL warning: bucket label \"le\" is missing or has a malformed value",
    "PromQL warning: vector contains a mix of classic and native histograms",
    "PromQL info: input to histogram_quantile needed to be fixed for monotonicity",
];

/// Keeps of an answer what both versions have.
pub fn level(mut answer: Answer) -> Answer {
    let old = answer.annotations.iter().filter(|text| !NEW_ANNOTATIONS.iter().any(|new| text.starts_with(new)));
    let shorten = |text: &String| {
        REWORDED_ANNOTATIONS.into_iter().find(|start| text.starts_with(start)).unwrap_or(text).to_owned()
    };
    answer.annotations = old.map(shorten).collect();
    // Times NaN or infinity, an empty bucket gives NaN. Which empty buckets there are depends on where chunks were cut.
    for histogram in answer.series.values_mut().flatten().filter_map(|point| point[1].as_object_mut()) {
        if let Some(Value::Array(buckets)) = histogram.get_mut("buckets") {
            buckets.retain(|bucket| bucket[3] != "NaN");
        }
        histogram.retain(|_, field| field.as_array().is_none_or(|buckets| !buckets.is_empty()));
    }
    answer
}

/// What explains a difference between two answers.
pub fn excuse(expr: &str, ours: &Answer, theirs: &Answer) -> Option<&'static str> {
    let has_any = |parts: &[&str]| parts.iter().any(|part| expr.contains(part));
    match (ours.status, theirs.status) {
        (422, 200) if has_any(&[" == ", " != ", " < ", " > ", " <= ", " >= "]) => {
            ours.error.starts_with("multiple matches for labels").then_some("a comparison checks what it filters out")
        }
        (200, 422) if has_any(&["-(", "label_replace(", "label_join("]) => {
            theirs.error.ends_with("the same labelset").then_some("relabelled series that never meet are joined")
        }
        _ if differ_only_among(&["encountered for binary operator"], ours, theirs) => {
            ours.annotations.is_superset(&theirs.annotations).then_some("an operator reports each mismatch of a step")
        }
        _ if has_any(&["sum ", "avg "]) => {
            let mixtures = ["histograms and floats for aggregation", "exponential and custom buckets schemas"];
            differ_only_among(&mixtures, ours, theirs).then_some("the order of series decides which mix is reported")
        }
        _ => None,
    }
}

/// Whether both have an annotation with one of these parts, and differ in nothing but such annotations.
fn differ_only_among(parts: &[&str], ours: &Answer, theirs: &Answer) -> bool {
    let is_meant = |text: &String| parts.iter().any(|part| text.contains(part));
    [ours, theirs].iter().all(|answer| answer.annotations.iter().any(is_meant))
        && ours.annotations.symmetric_difference(&theirs.annotations).all(is_meant)
        && Answer { annotations: theirs.annotations.clone(), ..ours.clone() }.difference(theirs, false).is_none()
}
