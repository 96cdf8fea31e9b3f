//! The Events that tell of a change in a store's conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenantstore_crds::TenantStoreStatus;

use super::status::{DEGRADED, is_good};
use crate::{
    api::{Kind, Object},
    names::MANAGER,
};

/// One Event for each condition that has a new reason, and for each new cause of degradation.
///
/// kube's recorder is not used: it folds Events of one reason into the first, and would drop the names of later pods.
pub fn for_changes(
    store: &Object,
    before: &TenantStoreStatus,
    after: &TenantStoreStatus,
    identity: &str,
    now: Timestamp,
) -> Vec<Object> {
    let is_news = |condition: &&Condition| match before.conditions.iter().find(|old| old.type_ == condition.type_) {
        Some(old) => {
            old.reason != condition.reason || (condition.type_ == DEGRADED && old.message != condition.message)
        }
        None => condition.type_ != DEGRADED || !is_good(condition),
    };
    let event = |condition: &Condition| {
        let mut event = Object::new("", &Kind::Event.resource()).data(json!({
            "type": if condition.type_ == DEGRADED && !is_good(condition) { "Warning" } else { "Normal" },
            "action": "Reconcile",
            "reason": condition.reason,
            "note": condition.message,
            "eventTime": MicroTime(now),
            "regarding": store.object_ref(&Kind::TenantStore.resource()),
            "reportingController": MANAGER,
            "reportingInstance": identity,
        }));
        (event.metadata.name, event.metadata.generate_name) = (None, Some(format!("{}-", store.name_any())));
        event
    };
    after.conditions.iter().filter(is_news).map(event).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::object;

    fn degraded(status: &str, reason: &str, message: &str) -> TenantStoreStatus {
        let time = "2030-01-01T00:00:00Z";
        let condition = json!({"type": DEGRADED, "status": status, "reason": reason, "message": message, "lastTransitionTime": time});
        serde_json::from_value(json!({"conditions": [condition]})).unwrap()
    }

    #[test]
    fn each_new_cause_of_degradation_is_one_warning() {
        let store = object(json!({"metadata": {"name": "a"}}));
        let events = |before, after| -> Vec<String> {
            let events = for_changes(&store, before, after, "me", Timestamp::UNIX_EPOCH);
            events
                .iter()
                .map(|event| format!("{} {}", event.data["type"], event.data["note"]).replace('"', ""))
                .collect()
        };
        let (none, healthy) = (TenantStoreStatus::default(), degraded("False", "Healthy", "well"));
        let (one, two) = (degraded("True", "SidecarMissing", "p"), degraded("True", "SidecarMissing", "p, q"));
        assert!(events(&none, &healthy).is_empty() && events(&one, &one).is_empty());
        assert_eq!(events(&healthy, &one), ["Warning p"]);
        assert_eq!(events(&one, &two), ["Warning p, q"]);
        assert_eq!(events(&two, &healthy), ["Normal well"]);
    }
}
