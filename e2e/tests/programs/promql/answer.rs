//! The answer to a query, in a form that leaves out what PromQL does not specify.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tenantstore_e2e::Response;

/// Two numbers agree if they differ by at most this part of the larger.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    /// The type of the result or of the error.
    pub kind: String,
    pub error: String,
    /// Warnings and infos, without their positions: of several that read alike, any one may be reported.
    pub annotations: BTreeSet<String>,
    /// The points of each series. A scalar or a string is a series without labels.
    pub series: BTreeMap<String, Vec<Value>>,
    /// The floats of an instant vector, in its order.
    pub order: Vec<Value>,
}

impl Answer {
    pub fn of(response: &Response) -> Self {
        let body = response.json();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let without_position = |note: String| note.rsplit_once(" (").map_or(note.clone(), |parts| parts.0.to_owned());
        let notes = [list(&body["warnings"]), list(&body["infos"])].concat();
        let mut answer = Self {
            status: response.status,
            kind: text(&body["data"]["resultType"]) + &text(&body["errorType"]),
            error: text(&body["error"]),
            annotations: notes.iter().map(text).map(without_position).collect(),
            series: BTreeMap::new(),
            order: Vec::new(),
        };
        let result = &body["data"]["result"];
        if ["scalar", "string"].contains(&&*answer.kind) {
            answer.series.insert(String::new(), vec![result.clone()]);
            return answer;
        }
        for series in list(result) {
            let single = ["value", "histogram"].into_iter().filter_map(|key| series.get(key).cloned());
            let points = single.chain(list(&series["values"])).chain(list(&series["histograms"])).collect();
            answer.order.extend(series["value"].get(1).cloned());
            let labels = series["metric"].to_string();
            assert!(answer.series.insert(labels, points).is_none(), "a series appears twice in {response:?}");
        }
        answer
    }

    /// Whether it holds a histogram, or a number other than NaN.
    pub fn has_values(&self) -> bool {
        self.series.values().flatten().any(|point| point[1] != "NaN")
    }

    /// The first thing in which this answer differs from Prometheus's.
    pub fn difference(&self, theirs: &Self, is_sorted: bool) -> Option<String> {
        if (self.status, &self.kind) != (theirs.status, &theirs.kind) {
            let [ours, theirs] = [self, theirs].map(|own| format!("{} {} {}", own.status, own.kind, own.error));
            return Some(format!("{ours}, but Prometheus has {theirs}"));
        }
        for labels in self.series.keys().chain(theirs.series.keys()) {
            let [ours, theirs] = [self, theirs].map(|own| own.series.get(labels).map_or(&[][..], Vec::as_slice));
            for index in 0..ours.len().max(theirs.len()) {
                let [ours, theirs] = [ours, theirs].map(|points| points.get(index).unwrap_or(&Value::Null));
                if !agree(ours, theirs) {
                    return Some(format!("{labels} has {ours}, but in Prometheus {theirs}"));
                }
            }
        }
        if is_sorted && !self.order.iter().zip(&theirs.order).all(|(ours, theirs)| agree(ours, theirs)) {
            return Some(format!("the order is {:?}, but in Prometheus {:?}", self.order, theirs.order));
        }
        let (ours, theirs) = (&self.annotations, &theirs.annotations);
        (ours != theirs).then(|| format!("it says {ours:?}, but Prometheus {theirs:?}"))
    }
}

/// Values and bounds are strings, and may differ by rounding. Times are numbers, and may not.
fn agree(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        _ if ours == theirs => true,
        (Value::String(ours), Value::String(theirs)) => match (ours.parse::<f64>(), theirs.parse::<f64>()) {
            (Ok(a), Ok(b)) => (a - b).is_finite() && (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()),
            _ => false,
        },
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys()) && ours.iter().all(|(key, ours)| agree(ours, &theirs[key]))
        }
        _ => false,
    }
}

#[test]
fn only_rounding_is_forgiven() {
    let point = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert!(agree(&point(r#"[5, {"sum": "1"}]"#), &point(r#"[5, {"sum": "1.0000000001"}]"#)));
    for other in [r#"[6, "1"]"#, r#"[5, "1.00000001"]"#, r#"[5, "NaN"]"#, r#"[5, "+Inf"]"#, r#"[5, {}]"#, "null"] {
        assert!(!agree(&point(r#"[5, "1"]"#), &point(other)), "{other}");
    }
}
