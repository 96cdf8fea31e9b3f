//! The requests and limits of the store's container.

use serde_json::{Value, json};

use crate::{api::items, quantity::amount, store::Store};

const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "50m"), ("memory", "128Mi")];
const DEFAULT_MEMORY_LIMIT: &str = "2Gi";
/// Only a sidecar in a Guaranteed pod needs a limit on CPU.
const GUARANTEED_CPU: &str = "500m";

/// The user's resources, with defaults for what they leave out.
pub fn with_defaults(store: &Store) -> Value {
    let mut resources = json!(store.spec.pod.resources);
    for (name, default) in DEFAULT_REQUESTS {
        // Kubernetes takes a limit without a request for both.
        if resources["requests"][name].is_null() {
            let limit = resources.pointer(&format!("/limits/{name}")).cloned();
            resources["requests"][name] = limit.unwrap_or(default.into());
        }
    }
    fill_limit(&mut resources, "memory", DEFAULT_MEMORY_LIMIT);
    resources
}

/// Keeps a Guaranteed pod so: the sidecar then requests all that it may use.
pub fn match_quality_of_service(resources: &mut Value, pod_spec: &Value) {
    let is_guaranteed = |container: &Value| {
        ["cpu", "memory"].iter().all(|name| {
            let [request, limit] = ["requests", "limits"].map(|list| amount(&container["resources"][list][name]));
            limit > Some(0.0) && request.or(limit) == limit
        })
    };
    if ["initContainers", "containers"].iter().flat_map(|list| items(&pod_spec[list])).all(is_guaranteed) {
        fill_limit(resources, "cpu", GUARANTEED_CPU);
        for name in ["cpu", "memory"] {
            resources["requests"][name] = resources["limits"][name].clone();
        }
    }
}

/// Sets a missing limit to `default`, or to the request if that is more.
fn fill_limit(resources: &mut Value, name: &str, default: &str) {
    if resources["limits"][name].is_null() {
        let (request, default) = (resources["requests"][name].clone(), json!(default));
        resources["limits"][name] = if amount(&request) > amount(&default) { request } else { default };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::store;

    fn filled(resources: Value) -> Value {
        with_defaults(&store(json!({"pod": {"resources": resources}})))
    }

    #[test]
    fn defaults_fill_what_is_not_given_and_contradict_nothing_that_is() {
        for (given, requests, limits) in [
            (Value::Null, json!({"cpu": "50m", "memory": "128Mi"}), json!({"memory": "2Gi"})),
            (json!({"requests": {"cpu": "1"}}), json!({"cpu": "1", "memory": "128Mi"}), json!({"memory": "2Gi"})),
            (json!({"requests": {"memory": "4Gi"}}), json!({"cpu": "50m", "memory": "4Gi"}), json!({"memory": "4Gi"})),
            (
                json!({"limits": {"cpu": "20m", "memory": "64Mi"}}),
                json!({"cpu": "20m", "memory": "64Mi"}),
                json!({"cpu": "20m", "memory": "64Mi"}),
            ),
        ] {
            assert_eq!(filled(given), json!({"requests": requests, "limits": limits}));
        }
    }

    #[test]
    fn a_sidecar_is_guaranteed_exactly_where_its_pod_is() {
        let beside = |own: Value, pod_spec: Value| {
            let mut resources = filled(own);
            match_quality_of_service(&mut resources, &pod_spec);
            resources
        };
        let both = |amounts: Value| json!({"requests": amounts, "limits": amounts});
        let guaranteed = json!([{"resources": both(json!({"cpu": "1", "memory": "1Gi"}))}]);
        assert_eq!(
            beside(Value::Null, json!({"containers": guaranteed})),
            both(json!({"cpu": "500m", "memory": "2Gi"}))
        );
        assert_eq!(
            beside(json!({"requests": {"cpu": "2"}, "limits": {"memory": "1Gi"}}), json!({"containers": guaranteed})),
            both(json!({"cpu": "2", "memory": "1Gi"}))
        );
        assert_eq!(beside(Value::Null, json!({"containers": guaranteed, "initContainers": [{}]})), filled(Value::Null));
    }
}
