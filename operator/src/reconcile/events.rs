//! The Events that tell of a change in a store's conditions.

use jiff::Timestamp;
use k8s_openapi::{
    api::events::v1::Event,
    apimachinery::pkg::apis::meta::v1::{Condition, MicroTime},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use tenantstore_crds::TenantStoreStatus;

use super::status::{DEGRADED, is_good};
use crate::{names::MANAGER, store::RawStore};

/// One Event for each condition that has a new reason, and for each new cause of degradation.
///
/// kube's recorder is not used: it folds Events of one reason into the first, and would drop the names of later pods.
pub fn for_changes(
    store: &RawStore,
    before: &TenantStoreStatus,
    after: &TenantStoreStatus,
    identity: &str,
    now: Timestamp,
) -> Vec<Event> {
    let is_news = |condition: &&Condition| match before.conditions.iter().find(|old| old.type_ == condition.type_) {
        Some(old) => {
            old.reason != condition.reason || (condition.type_ == DEGRADED && old.message != condition.message)
        }
        None => condition.type_ != DEGRADED || !is_good(condition),
    };
    let event = |condition: &Condition| Event {
        metadata: ObjectMeta { generate_name: Some(format!("{}-", store.name_any())), ..Default::default() },
        type_: Some(if condition.type_ == DEGRADED && !is_good(condition) { "Warning" } else { "Normal" }.into()),
        action: Some("Reconcile".into()),
        reason: Some(condition.reason.clone()),
        note: Some(condition.message.clone()),
        event_time: Some(MicroTime(now)),
        regarding: Some(store.object_ref(&())),
        reporting_controller: Some(MANAGER.into()),
        reporting_instance: Some(identity.into()),
        ..Default::default()
    };
    after.conditions.iter().filter(is_news).map(event).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
            events.into_iter().map(|event| format!("{} {}", event.type_.unwrap(), event.note.unwrap())).collect()
        };
        let (none, healthy) = (TenantStoreStatus::default(), degraded("False", "Healthy", "well"));
        let (one, two) = (degraded("True", "SidecarMissing", "p"), degraded("True", "SidecarMissing", "p, q"));
        assert!(events(&none, &healthy).is_empty() && events(&one, &one).is_empty());
        assert_eq!(events(&healthy, &one), ["Warning p"]);
        assert_eq!(events(&one, &two), ["Warning p, q"]);
        assert_eq!(events(&two, &healthy), ["Normal well"]);
    }
}
