//! Detects drift: a field that the operator sets, and that has another value in the live object.
//!
//! What others add is not drift: the API server's defaults, a restart annotation, a policy's extra container. A field
//! that the operator stops wanting is caught by the digest that every child is annotated with.

use serde::Serialize;
use serde_json::Value;
use tenantstore_crds::Amount;

use crate::json::to_json;

/// Maps in which an extra entry changes the meaning of the rest.
const EXACT_MAPS: [&str; 2] = ["selector", "nodeSelector"];
/// Maps of quantities, which the API server respells.
const QUANTITY_MAPS: [&str; 2] = ["requests", "limits"];

/// Compares the objects as JSON, so that every field that a builder sets is covered.
pub fn is_as_wanted<K: Serialize>(live: &K, wanted: &K) -> bool {
    satisfies(&to_json(live), &to_json(wanted))
}

fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) => fields.iter().all(|(name, field)| {
            let live = &live[name];
            match field {
                Value::Object(entries) if EXACT_MAPS.contains(&name.as_str()) && !entries.is_empty() => live == field,
                Value::Object(entries) if QUANTITY_MAPS.contains(&name.as_str()) => {
                    entries.iter().all(|(resource, amount)| same_quantity(&live[resource], amount))
                }
                _ => satisfies(live, field),
            }
        }),
        (Value::Array(live), Value::Array(wanted)) if wanted.iter().all(Value::is_object) => {
            let mut rest = live.iter();
            wanted.iter().all(|item| rest.any(|candidate| satisfies(candidate, item)))
        }
        // The API server omits most fields that hold their type's zero.
        (Value::Null, _) => {
            wanted == false || wanted == 0 || wanted == "" || wanted.as_array().is_some_and(Vec::is_empty)
        }
        _ => live == wanted,
    }
}

fn same_quantity(live: &Value, wanted: &Value) -> bool {
    let [live_amount, wanted_amount] = [live, wanted].map(|quantity| Amount::parse(quantity.as_str()?));
    live == wanted || (live_amount.is_some() && live_amount == wanted_amount)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    fn wanted() -> Value {
        json!({
            "selector": {"a": "b"},
            "replicas": 1,
            "containers": [{
                "name": "store", "args": ["serve"], "env": [{"name": "A", "value": ""}], "optional": false,
                "resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}, "limits": {"cpu": "2000m"}},
            }],
        })
    }

    fn stored() -> Value {
        json!({
            "selector": {"a": "b"},
            "replicas": 1,
            "revisionHistoryLimit": 10,
            "containers": [{"name": "proxy"}, {
                "name": "store", "args": ["serve"], "env": [{"name": "A"}], "terminationMessagePath": "/dev/x",
                "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "2"}},
            }],
        })
    }

    #[test]
    fn defaults_additions_and_respelt_quantities_are_not_drift() {
        assert!(satisfies(&stored(), &wanted()));
    }

    #[test]
    fn a_listed_object_that_lacks_its_type_is_not_drift() {
        let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}});
        assert!(is_as_wanted::<ConfigMap>(
            &object(json!({"metadata": {"name": "a"}, "data": {"k": "v"}})),
            &object(wanted)
        ));
    }

    #[test]
    fn an_edit_or_a_removal_is_drift() {
        for (path, value) in [
            ("/replicas", json!(0)),
            ("/replicas", Value::Null),
            ("/selector", json!({"a": "b", "c": "d"})),
            ("/containers", json!([{"name": "proxy"}])),
            ("/containers/1/args", json!(["serve", "--other"])),
            ("/containers/1/env/0", json!({"name": "A", "value": "x"})),
            ("/containers/1/resources/requests/memory", json!("1G")),
            ("/containers/1/resources", json!({})),
        ] {
            let mut live = stored();
            *live.pointer_mut(path).unwrap() = value;
            assert!(!satisfies(&live, &wanted()), "{path}");
        }
    }
}
