//! The requests and limits of the store's container.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use tenantstore_crds::Amount;

use crate::store::ParsedStore;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const STORAGE: &str = "storage";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

const DEFAULT_REQUESTS: [(&str, &str); 2] = [(CPU, "50m"), (MEMORY, "128Mi")];
const DEFAULT_MEMORY_LIMIT: &str = "2Gi";
/// Only a sidecar in a Guaranteed pod needs a limit on CPU.
const GUARANTEED_CPU: &str = "500m";

pub fn limit<'a>(resources: Option<&'a ResourceRequirements>, name: &str) -> Option<&'a Quantity> {
    resources?.limits.as_ref()?.get(name)
}

/// The user's resources, with defaults for what they leave out.
pub fn with_defaults(store: &ParsedStore) -> ResourceRequirements {
    let mut resources = store.spec.pod.resources.clone().unwrap_or_default();
    let (requests, limits) = (resources.requests.get_or_insert_default(), resources.limits.get_or_insert_default());
    for (name, default) in DEFAULT_REQUESTS {
        // As in Kubernetes, a limit without a request is also the request.
        requests.entry(name.into()).or_insert(limits.get(name).cloned().unwrap_or(Quantity(default.into())));
    }
    fill_limit(limits, MEMORY, &requests[MEMORY], DEFAULT_MEMORY_LIMIT);
    resources
}

/// Keeps a pod's QoS class Guaranteed, by having the sidecar request its limits. `resources` have their defaults.
pub fn match_quality_of_service(resources: &mut ResourceRequirements, pod: &PodSpec) {
    let is_guaranteed = |container: &Container| {
        let Some(ResourceRequirements { requests, limits, .. }) = &container.resources else { return false };
        [CPU, MEMORY].into_iter().all(|name| {
            let [request, limit] = [requests, limits].map(|list| Amount::of(list.as_ref()?.get(name)?));
            limit > Some(Amount::ZERO) && request.or(limit) == limit
        })
    };
    if pod.init_containers.iter().flatten().chain(&pod.containers).all(is_guaranteed) {
        let (requests, limits) = (resources.requests.get_or_insert_default(), resources.limits.get_or_insert_default());
        fill_limit(limits, CPU, &requests[CPU], GUARANTEED_CPU);
        requests.extend([CPU, MEMORY].map(|name| (name.to_owned(), limits[name].clone())));
    }
}

/// Sets a missing limit to `default`, or to the request if that is more.
fn fill_limit(limits: &mut BTreeMap<String, Quantity>, name: &str, request: &Quantity, default: &str) {
    let larger = if Amount::of(request) > Amount::parse(default) { request.clone() } else { Quantity(default.into()) };
    limits.entry(name.into()).or_insert(larger);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{object, store};

    fn filled(resources: Value) -> Value {
        json!(with_defaults(&store(json!({"pod": {"resources": resources}}))))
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
            let mut resources = object(filled(own));
            match_quality_of_service(&mut resources, &object(pod_spec));
            json!(resources)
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
