//! Decides what to change on a Standalone store's claims: their size, whether they are deleted with the store, and
//! whether one must be recreated.

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use kube::{ResourceExt, api::ObjectMeta};
use tenantstore_crds::{Amount, ClaimPolicy, TenantStore};

use super::status::{Finding, Reason};
use crate::{
    api::Object,
    children::{resources::STORAGE, stateful_set},
    names::USED_BY_ANNOTATION,
    store::ParsedStore,
};

pub fn requested(claim: &PersistentVolumeClaim) -> Option<Amount> {
    Amount::of(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get(STORAGE)?)
}

pub fn class_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

fn phase(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.status.as_ref()?.phase.as_deref()
}

pub fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    phase(claim) == Some("Bound")
}

pub fn is_pending(claim: &PersistentVolumeClaim) -> bool {
    phase(claim) == Some("Pending")
}

/// Whether two StatefulSets would create different claims.
pub fn template_differs(live: &StatefulSet, wanted: &StatefulSet) -> bool {
    let [live, wanted] = [live, wanted].map(|set| set.spec.as_ref()?.volume_claim_templates.as_ref()?.first());
    live.and_then(requested) != wanted.and_then(requested) || live.and_then(class_name) != wanted.and_then(class_name)
}

/// Gives `set` the claim template of `live`. The API server refuses any change to it.
pub fn keep_template(set: &mut StatefulSet, live: &StatefulSet) {
    let templates = live.spec.as_ref().and_then(|spec| spec.volume_claim_templates.clone());
    set.spec.get_or_insert_default().volume_claim_templates = templates;
}

/// The UID of the last store that has run a pod for the claim.
pub fn last_user(claim: &PersistentVolumeClaim) -> Option<&String> {
    claim.annotations().get(USED_BY_ANNOTATION)
}

/// Whether the claim has never had a volume, and was made for other settings, such as a misspelt class. A claim that
/// names its volume or its source was made by hand, and is left alone.
pub fn needs_replacing(store: &ParsedStore, claim: &PersistentVolumeClaim) -> bool {
    let is_blank = claim.spec.as_ref().is_none_or(|spec| {
        spec.volume_name.is_none()
            && spec.selector.is_none()
            && spec.data_source.is_none()
            && spec.data_source_ref.is_none()
    });
    let has_other_settings = match last_user(claim) {
        Some(uid) => *uid != store.uid,
        None => store.spec.storage.storage_class_name.as_deref().is_some_and(|class| class_name(claim) != Some(class)),
    };
    is_pending(claim) && is_blank && has_other_settings
}

/// Makes the store an owner of the claim exactly when the claim is to be deleted with it. A paused store never becomes
/// an owner, but still stops being one, since that can only save data.
pub fn ownership_patch(store: &ParsedStore, claim: &PersistentVolumeClaim) -> Option<PersistentVolumeClaim> {
    let (stores, mut owners): (Vec<_>, Vec<_>) =
        claim.owner_references().iter().cloned().partition(|owner| owner.kind == TenantStore::kind_name());
    let wanted = (store.spec.storage.when_deleted == ClaimPolicy::Delete).then_some(&store.uid);
    if stores.iter().map(|owner| &owner.uid).eq(wanted) || (store.spec.paused && wanted.is_some()) {
        return None;
    }
    owners.extend(wanted.map(|_| store.owner_reference(false)));
    let metadata =
        ObjectMeta { resource_version: claim.resource_version(), owner_references: Some(owners), ..Default::default() };
    Some(PersistentVolumeClaim { metadata, ..Default::default() })
}

/// Raises the claim to the store's size. A larger claim is left as it is, and only a bound one can be changed.
pub fn growth_patch(store: &ParsedStore, claim: &PersistentVolumeClaim) -> Option<PersistentVolumeClaim> {
    let size = store.spec.claim_size()?;
    (is_bound(claim) && requested(claim)? < size.bytes().into())
        .then(|| PersistentVolumeClaim { spec: Some(stateful_set::claim_requesting(size)), ..Default::default() })
}

/// Checking the class first spares the API server a write that it would refuse in every reconcile.
pub fn refused_expansion(claim: &PersistentVolumeClaim, class: Option<&StorageClass>) -> Option<Finding> {
    let cause = match class {
        Some(class) if class.allow_volume_expansion == Some(true) => return None,
        Some(class) => format!("the StorageClass {} does not set allowVolumeExpansion", class.name_any()),
        None => "it has no StorageClass".to_owned(),
    };
    Some(Finding::new(Reason::VolumeNotExpandable, format!("the claim {} cannot grow: {cause}", claim.name_any())))
}

/// What the storage driver says about an expansion that it could not carry out.
pub fn failed_expansion(claim: &PersistentVolumeClaim) -> Option<Finding> {
    let conditions = claim.status.as_ref()?.conditions.as_ref()?;
    let failure = conditions.iter().find(|it| it.type_ == "ControllerResizeError" || it.type_ == "NodeResizeError")?;
    let cause = failure.message.as_deref().unwrap_or_default();
    Some(Finding::new(Reason::VolumeNotExpandable, format!("the claim {} failed to grow: {cause}", claim.name_any())))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{LONE_SHARD, defaults, object, store};

    fn claim(size: &str, status: Value, owners: Value) -> PersistentVolumeClaim {
        let metadata = json!({"name": "data-a-s0-0", "resourceVersion": "5", "ownerReferences": owners});
        object(json!({"metadata": metadata, "spec": {"resources": {"requests": {"storage": size}}}, "status": status}))
    }

    #[test]
    fn a_claim_grows_once_bound_and_never_shrinks() {
        let store = store(json!({"storage": {"size": "2Gi"}}));
        let patch = |size, phase| growth_patch(&store, &claim(size, json!({"phase": phase}), json!([])));
        assert_eq!(
            patch("1Gi", "Bound"),
            Some(object(json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}})))
        );
        assert_eq!([patch("1Gi", "Pending"), patch("2048Mi", "Bound"), patch("3G", "Bound")], [None, None, None]);
    }

    #[test]
    fn only_a_change_to_the_claim_template_replaces_the_stateful_set() {
        let set = |spec| stateful_set::build(&store(spec), LONE_SHARD, &defaults());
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
        assert_eq!(json!(ownership_patch(&deleting, &free).unwrap())["metadata"]["ownerReferences"], owned_by);
        assert_eq!(json!(ownership_patch(&keeping, &owned).unwrap())["metadata"]["ownerReferences"], json!([other]));
    }

    #[test]
    fn a_paused_store_lets_a_claim_go_but_takes_none() {
        let paused = |policy| store(json!({"paused": true, "storage": {"whenDeleted": policy}}));
        let owned = claim("1Gi", json!({}), json!([paused("Retain").owner_reference(false)]));
        assert_eq!(
            json!(ownership_patch(&paused("Retain"), &owned).unwrap())["metadata"]["ownerReferences"],
            json!([])
        );
        assert_eq!(ownership_patch(&paused("Delete"), &claim("1Gi", json!({}), json!([]))), None);
    }

    #[test]
    fn only_an_unbound_claim_that_was_made_for_other_settings_is_replaced() {
        let store = store(json!({"storage": {"storageClassName": "right"}}));
        let is_replaced = |phase: &str, user: Option<&str>, spec: Value| {
            let metadata = json!({"annotations": user.map(|uid| json!({USED_BY_ANNOTATION: uid}))});
            needs_replacing(&store, &object(json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}})))
        };
        let class = |name: &str| json!({"storageClassName": name});
        assert!(
            is_replaced("Pending", Some("earlier"), class("right")) && is_replaced("Pending", None, class("wrong"))
        );
        assert!(
            !is_replaced("Pending", None, class("right")) && !is_replaced("Pending", Some(&store.uid), class("wrong"))
        );
        assert!(!is_replaced("Bound", Some("earlier"), class("wrong")));
        assert!(!is_replaced("Pending", Some("earlier"), json!({"dataSource": {"name": "snapshot"}})));
    }

    #[test]
    fn a_drivers_failure_to_expand_is_reported() {
        let status = json!({"conditions": [{"type": "ControllerResizeError", "message": "quota"}]});
        let finding = failed_expansion(&claim("1Gi", status, json!([]))).unwrap();
        assert_eq!(finding.message, "the claim data-a-s0-0 failed to grow: quota");
    }
}
