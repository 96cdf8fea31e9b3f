//! Decides what to change on a Standalone store's claims: their size, whether they go with the store, and whether one
//! must be made anew.

use kube::ResourceExt;
use serde_json::{Value, json};
use tenantstore_crds::ClaimPolicy;

use super::status::{Finding, Reason};
use crate::{
    api::{Kind, Object, items},
    names::USED_BY_ANNOTATION,
    quantity::amount,
    store::Store,
};

fn requested(claim: &Value) -> Option<f64> {
    amount(&claim["spec"]["resources"]["requests"]["storage"])
}

/// Whether two StatefulSets would make different claims.
pub fn template_differs(live: &Value, wanted: &Value) -> bool {
    let [live, wanted] = [live, wanted].map(|set| &set["spec"]["volumeClaimTemplates"][0]);
    requested(live) != requested(wanted) || live["spec"]["storageClassName"] != wanted["spec"]["storageClassName"]
}

/// The UID of the last store that has run a pod for the claim.
pub fn last_user(claim: &Object) -> Option<&String> {
    claim.annotations().get(USED_BY_ANNOTATION)
}

/// Whether the claim has never had a volume, and was made for other settings, such as a misspelt class. One that names
/// its volume or its source was made by hand, and is left alone.
pub fn needs_replacing(store: &Store, claim: &Object) -> bool {
    let spec = &claim.data["spec"];
    let is_blank = claim.data["status"]["phase"] == "Pending"
        && ["volumeName", "selector", "dataSource", "dataSourceRef"].iter().all(|field| spec[field].is_null());
    let class = &store.spec.storage.storage_class_name;
    is_blank
        && match last_user(claim) {
            Some(uid) => *uid != store.uid,
            None => class.as_ref().is_some_and(|class| spec["storageClassName"] != *class),
        }
}

/// Makes the store an owner of the claim exactly when the claim is to be deleted with it. A paused store takes no
/// claim, but still lets one go: that can only save data.
pub fn ownership_patch(store: &Store, claim: &Object) -> Option<Value> {
    let (stores, others): (Vec<_>, Vec<_>) =
        claim.owner_references().iter().partition(|owner| owner.kind == Kind::TenantStore.name());
    let wanted = (store.spec.storage.when_deleted == ClaimPolicy::Delete).then_some(&store.uid);
    if stores.iter().map(|owner| &owner.uid).eq(wanted) || (store.spec.paused && wanted.is_some()) {
        return None;
    }
    let owners: Value =
        others.iter().map(|owner| json!(owner)).chain(wanted.map(|_| store.owner_reference(false))).collect();
    Some(json!({"metadata": {"resourceVersion": claim.resource_version(), "ownerReferences": owners}}))
}

/// Raises the claim to the store's size. A larger claim is left as it is, and only a bound one can be changed.
pub fn growth_patch(store: &Store, claim: &Object) -> Option<Value> {
    let size = store.spec.claim_size()?;
    (claim.data["status"]["phase"] == "Bound" && requested(&claim.data)? < size.bytes() as f64)
        .then(|| json!({"spec": {"resources": {"requests": {"storage": size}}}}))
}

/// Asking the class first spares the API server a write that it would refuse at every look.
pub fn refused_expansion(claim: &Object, class: Option<&Object>) -> Option<Finding> {
    let cause = match class {
        Some(class) if class.data["allowVolumeExpansion"] == true => return None,
        Some(class) => format!("the StorageClass {} does not set allowVolumeExpansion", class.name_any()),
        None => "it has no StorageClass".to_owned(),
    };
    Some(Finding::new(Reason::VolumeNotExpandable, format!("the claim {} cannot grow: {cause}", claim.name_any())))
}

/// What the storage driver says about an expansion that it could not carry out.
pub fn failed_expansion(claim: &Object) -> Option<Finding> {
    let failure = items(&claim.data["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "ControllerResizeError" || condition["type"] == "NodeResizeError")?;
    let cause = failure["message"].as_str().unwrap_or_default();
    Some(Finding::new(Reason::VolumeNotExpandable, format!("the claim {} failed to grow: {cause}", claim.name_any())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        children::stateful_set,
        fixtures::{LONE_SHARD, defaults, object, store},
    };

    fn claim(size: &str, status: Value, owners: Value) -> Object {
        let metadata = json!({"name": "data-a-s0-0", "resourceVersion": "5", "ownerReferences": owners});
        object(json!({"metadata": metadata, "spec": {"resources": {"requests": {"storage": size}}}, "status": status}))
    }

    #[test]
    fn a_claim_grows_once_bound_and_never_shrinks() {
        let store = store(json!({"storage": {"size": "2Gi"}}));
        let patch = |size, phase| growth_patch(&store, &claim(size, json!({"phase": phase}), json!([])));
        assert_eq!(patch("1Gi", "Bound"), Some(json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}})));
        assert_eq!([patch("1Gi", "Pending"), patch("2048Mi", "Bound"), patch("3G", "Bound")], [None, None, None]);
    }

    #[test]
    fn only_a_change_to_the_claim_template_replaces_the_stateful_set() {
        let set = |spec| stateful_set::build(&store(spec), LONE_SHARD, &defaults()).object;
        assert!(template_differs(&set(json!({})), &set(json!({"storage": {"size": "11Gi"}}))));
        assert!(!template_differs(&set(json!({})), &set(json!({"storage": {"size": "10240Mi"}, "port": 2000}))));
    }

    #[test]
    fn the_store_owns_its_claims_only_when_asked_to_delete_them() {
        let (keeping, deleting) = (store(json!({})), store(json!({"storage": {"whenDeleted": "Delete"}})));
        let other = json!({"apiVersion": "v1", "kind": "Backup", "name": "b", "uid": "9"});
        let owned_by = json!([other, deleting.owner_reference(false)]);
        let (free, owned) = (claim("1Gi", json!({}), json!([other])), claim("1Gi", json!({}), owned_by.clone()));
        assert_eq!([ownership_patch(&keeping, &free), ownership_patch(&deleting, &owned)], [None, None]);
        assert_eq!(ownership_patch(&deleting, &free).unwrap()["metadata"]["ownerReferences"], owned_by);
        assert_eq!(ownership_patch(&keeping, &owned).unwrap()["metadata"]["ownerReferences"], json!([other]));
    }

    #[test]
    fn a_paused_store_lets_a_claim_go_but_takes_none() {
        let paused = |policy| store(json!({"paused": true, "storage": {"whenDeleted": policy}}));
        let owned = claim("1Gi", json!({}), json!([paused("Retain").owner_reference(false)]));
        assert_eq!(ownership_patch(&paused("Retain"), &owned).unwrap()["metadata"]["ownerReferences"], json!([]));
        assert_eq!(ownership_patch(&paused("Delete"), &claim("1Gi", json!({}), json!([]))), None);
    }

    #[test]
    fn only_an_unbound_claim_that_was_made_for_other_settings_is_replaced() {
        let store = store(json!({"storage": {"storageClassName": "right"}}));
        let verdict = |phase: &str, user: Option<&str>, spec: Value| {
            let metadata = json!({"annotations": user.map(|uid| json!({USED_BY_ANNOTATION: uid}))});
            needs_replacing(&store, &object(json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}})))
        };
        let class = |name: &str| json!({"storageClassName": name});
        assert!(verdict("Pending", Some("earlier"), class("right")) && verdict("Pending", None, class("wrong")));
        assert!(!verdict("Pending", None, class("right")) && !verdict("Pending", Some(&store.uid), class("wrong")));
        assert!(!verdict("Bound", Some("earlier"), class("wrong")));
        assert!(!verdict("Pending", Some("earlier"), json!({"dataSource": {"name": "snapshot"}})));
    }

    #[test]
    fn a_drivers_failure_to_expand_is_reported() {
        let status = json!({"conditions": [{"type": "ControllerResizeError", "message": "quota"}]});
        let finding = failed_expansion(&claim("1Gi", status, json!([]))).unwrap();
        assert_eq!(finding.message, "the claim data-a-s0-0 failed to grow: quota");
    }
}
