//! The StatefulSet of a Standalone store's shard.

use serde_json::{Value, json};

use super::{Child, container, container::StoreContainer, drop_nulls, labels, overlay};
use crate::{
    api::Kind,
    names::{OPS_PORT, POD_REVISION_ANNOTATION, SHARD_LABEL, SPEC_REVISION_ANNOTATION, STORE_LABEL, digest},
    options::StoreDefaults,
    store::Store,
    topology::{Shard, Slot},
};

const DATA_VOLUME: &str = "data";
/// Time to answer the queued pushes and write a checkpoint, on a slow disk.
const GRACE_SECONDS: u32 = 120;
/// Azure gives a workload identity only to pods with this label.
const AZURE_IDENTITY_LABEL: &str = "azure.workload.identity/use";

pub fn build(store: &Store, shard: Shard, defaults: &StoreDefaults) -> Child {
    let mut template = pod_template(store, shard.number, defaults);
    template["metadata"]["annotations"][POD_REVISION_ANNOTATION] = pod_revision(store, defaults).into();
    template["metadata"]["annotations"][SPEC_REVISION_ANNOTATION] = spec_revision(store).into();
    let claims = store.spec.claim_size().map(|size| {
        json!([{
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": DATA_VOLUME},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": store.spec.storage.storage_class_name,
                "resources": {"requests": {"storage": size}},
            },
        }])
    });
    let spec = json!({
        "replicas": shard.pods,
        "serviceName": store.name,
        // Under the default policy, one replica that is not ready keeps the next from being created.
        "podManagementPolicy": "Parallel",
        // The operator replaces the pods: see `reconcile::rollout`.
        "updateStrategy": {"type": "OnDelete"},
        // Claims that are to go with the store are owned by the store, so that deleting this object loses nothing.
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "selector": {"matchLabels": selector(store, shard.number)},
        "template": template,
        "volumeClaimTemplates": claims,
    });
    let body = json!({"metadata": {"labels": selector(store, shard.number)}, "spec": spec});
    Child::new(store, Kind::StatefulSet, store.stateful_set_name(shard.number), body)
}

/// What an up-to-date pod of any shard is annotated with.
pub fn pod_revision(store: &Store, defaults: &StoreDefaults) -> String {
    digest(json!([pod_template(store, 0, defaults), store.start_up_settings()]))
}

/// Changes when the user asks for something that takes a new pod, and not when the operator or its defaults change.
pub fn spec_revision(store: &Store) -> String {
    let spec = &store.spec;
    let mut given = json!([spec.pod, spec.port, spec.tls, spec.needs_tokens(), store.start_up_settings()]);
    drop_nulls(&mut given);
    digest(given)
}

/// The name of a pod's claim.
pub fn claim_of(pod: &str) -> String {
    format!("{DATA_VOLUME}-{pod}")
}

/// The slot of a claim that was made from the store's claim template, and is not just labelled like one that was. A
/// store without a template has none, although an earlier store of its name may have left some.
pub fn slot_of_claim(store: &Store, claim: &str) -> Option<Slot> {
    store.spec.claim_size().and(Slot::of_pod(store, claim.strip_prefix(&claim_of(""))?))
}

/// Kubernetes also puts these labels on the claims.
pub(super) fn selector(store: &Store, shard: u32) -> Value {
    json!({STORE_LABEL: store.name, SHARD_LABEL: shard.to_string()})
}

/// The user's affinity. Unless that says whom to avoid, a shard's replicas avoid each other's node, and then zone.
///
/// A lone pod has the rule too, so that adding a replica restarts nothing. A topology spread constraint would not do:
/// it is ignored on nodes that have no zone.
fn affinity(store: &Store, shard: u32) -> Value {
    let apart = |weight: u32, topology_key: &str| {
        let replicas = json!({"matchLabels": selector(store, shard)});
        json!({"weight": weight, "podAffinityTerm": {"labelSelector": replicas, "topologyKey": topology_key}})
    };
    let terms = [apart(100, "kubernetes.io/hostname"), apart(50, "topology.kubernetes.io/zone")];
    let mut affinity = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}});
    overlay(&mut affinity, &json!(store.spec.pod.affinity));
    affinity
}

/// Nothing in it depends on the number of shards or replicas.
fn pod_template(store: &Store, shard: u32, defaults: &StoreDefaults) -> Value {
    let pod = &store.spec.pod;
    let StoreContainer { mut container, mut volumes } = container::build(store, defaults, DATA_VOLUME);
    if store.spec.storage.ephemeral {
        volumes.push(json!({"name": DATA_VOLUME, "emptyDir": {}}));
    }
    // A store is healthy while it replays, so no replay is too long for the liveness probe.
    let probe = |path: &str, period_seconds: u32| {
        let request = json!({"path": path, "port": OPS_PORT});
        json!({"httpGet": request, "periodSeconds": period_seconds, "timeoutSeconds": 5, "failureThreshold": 6})
    };
    container["livenessProbe"] = probe("/-/healthy", 10);
    // A store that hangs cannot stop by itself, and holds up every query until it is killed.
    container["livenessProbe"]["terminationGracePeriodSeconds"] = 5.into();
    container["readinessProbe"] = probe("/-/ready", 2);

    let mut security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let identity = json!({
        "runAsUser": defaults.run_as_user,
        "runAsGroup": defaults.fs_group,
        "fsGroup": defaults.fs_group,
        "fsGroupChangePolicy": "OnRootMismatch",
    });
    overlay(&mut security, &pod.security_context.as_ref().map_or(identity, |own| json!(own)));

    let mut pod_labels = json!({AZURE_IDENTITY_LABEL: store.uses_azure_identity().then_some("true")});
    overlay(&mut pod_labels, &json!(pod.labels));
    overlay(&mut pod_labels, &labels(store));
    overlay(&mut pod_labels, &selector(store, shard));
    let mut template = json!({
        "metadata": {"labels": pod_labels, "annotations": pod.annotations},
        "spec": {
            "containers": [container],
            "volumes": volumes,
            "securityContext": security,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": pod.image_pull_secrets,
            "nodeSelector": pod.node_selector,
            "tolerations": pod.tolerations,
            "affinity": affinity(store, shard),
            "topologySpreadConstraints": pod.topology_spread_constraints,
            "priorityClassName": pod.priority_class_name,
            "serviceAccountName": pod.service_account_name,
        },
    });
    drop_nulls(&mut template);
    template
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::StatefulSet;

    use super::*;
    use crate::fixtures::{LONE_SHARD, assert_is, defaults, secret, store};

    fn spec_of(spec: Value) -> Value {
        let object = build(&store(spec), LONE_SHARD, &defaults()).object;
        assert_is::<StatefulSet>(&object);
        object["spec"].clone()
    }

    #[test]
    fn live_fields_the_claim_size_and_the_topology_restart_no_pod() {
        let changed = json!({
            "coalescing": {"maxBatchRequests": 7}, "chunks": {"floatEncoding": "xor2"}, "retention": {"time": "1d"},
            "storage": {"size": "1Ti", "whenDeleted": "Delete"}, "auth": {"secretName": "mine"},
            "limits": {"maxSeries": 5}, "shards": 3, "replicas": 2,
        });
        assert_eq!(spec_of(changed)["template"], spec_of(json!({}))["template"]);
    }

    #[test]
    fn pods_are_annotated_with_a_revision_that_follows_their_template() {
        let revision = |spec: Value| pod_revision(&store(spec), &defaults());
        assert_eq!(
            spec_of(json!({}))["template"]["metadata"]["annotations"][POD_REVISION_ANNOTATION],
            revision(json!({}))
        );
        assert_ne!(revision(json!({"pod": {"image": "other:2"}})), revision(json!({})));
    }

    #[test]
    fn any_change_to_the_bucket_or_its_secret_changes_the_revision() {
        let revision = |url: &str, layout: &str, key: &str| {
            let mut store = store(json!({"bucket": {"url": url, "layout": layout, "secretName": "mine"}}));
            store.note_bucket_secret(Some(&secret(&[("AWS_SECRET_ACCESS_KEY", key)])));
            pod_revision(&store, &defaults())
        };
        let first = revision("s3://a", "Thanos", "k");
        assert_eq!(first, revision("s3://a", "Thanos", "k"));
        for (url, layout, key) in [("s3://b", "Thanos", "k"), ("s3://a", "Cortex", "k"), ("s3://a", "Thanos", "l")] {
            assert_ne!(first, revision(url, layout, key));
        }
    }

    #[test]
    fn an_ephemeral_pod_is_not_replaced_for_new_keys() {
        let mut store =
            store(json!({"storage": {"ephemeral": true}, "bucket": {"url": "s3://a", "secretName": "mine"}}));
        let before = pod_revision(&store, &defaults());
        store.note_bucket_secret(Some(&secret(&[("AWS_SECRET_ACCESS_KEY", "k")])));
        assert_eq!(pod_revision(&store, &defaults()), before);
    }

    #[test]
    fn replicas_avoid_their_own_shards_nodes_and_zones_beside_the_users_node_affinity() {
        let store = store(json!({"pod": {"affinity": {"nodeAffinity": {}}}}));
        let spec = build(&store, Shard { number: 3, pods: 2 }, &defaults()).object["spec"].take();
        let affinity = &spec["template"]["spec"]["affinity"];
        assert_eq!(affinity["nodeAffinity"], json!({}));
        for (at, key) in ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].into_iter().enumerate() {
            let term = &affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][at];
            assert_eq!(term["podAffinityTerm"], json!({"labelSelector": spec["selector"], "topologyKey": key}));
        }
    }

    #[test]
    fn the_user_and_group_can_be_left_to_the_platform() {
        let assigned = StoreDefaults { run_as_user: None, fs_group: None, ..defaults() };
        let by_chart = build(&store(json!({})), LONE_SHARD, &assigned).object["spec"].take();
        for spec in [by_chart, spec_of(json!({"pod": {"securityContext": {}}}))] {
            assert_eq!(spec["template"]["spec"]["securityContext"]["runAsNonRoot"], true);
            assert!(
                ["\"runAsUser\"", "\"runAsGroup\"", "\"fsGroup\""]
                    .iter()
                    .all(|field| !spec.to_string().contains(field))
            );
        }
    }

    #[test]
    fn every_pod_option_reaches_the_template_and_cannot_change_the_selector() {
        let scheduling = json!({
            "imagePullSecrets": [{"name": "pull"}], "nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "k"}],
            "affinity": {"podAntiAffinity": {}}, "priorityClassName": "high", "serviceAccountName": "mine",
            "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        });
        let of_container = json!({
            "image": "other:2", "imagePullPolicy": "Never",
            "resources": {"requests": {"cpu": "1", "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
        });
        let mut pod = json!({"labels": {"x": "y", STORE_LABEL: "other"}, "annotations": {"p": "q"}});
        overlay(&mut pod, &scheduling);
        overlay(&mut pod, &of_container);
        let template = spec_of(json!({"pod": pod}))["template"].take();
        for (given, place) in [(scheduling, &template["spec"]), (of_container, &template["spec"]["containers"][0])] {
            given.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&place[name], value, "{name}"));
        }
        let metadata = &template["metadata"];
        assert_eq!(
            [&metadata["labels"]["x"], &metadata["labels"][STORE_LABEL], &metadata["annotations"]["p"]],
            ["y", "a", "q"]
        );
    }

    #[test]
    fn a_pod_asks_for_azures_identity_when_it_has_a_service_account_and_no_key() {
        let label = |url: &str, account: Option<&str>, key: &str| {
            let bucket = json!({"url": url, "secretName": "mine"});
            let mut store = store(json!({"bucket": bucket, "pod": {"serviceAccountName": account}}));
            store.note_bucket_secret(Some(&secret(&[(key, "x")])));
            pod_template(&store, 0, &defaults())["metadata"]["labels"][AZURE_IDENTITY_LABEL].take()
        };
        assert_eq!(label("az://c", Some("s"), "AZURE_STORAGE_ACCOUNT_NAME"), "true");
        assert_eq!(label("az://c", Some("s"), "AZURE_STORAGE_SAS_KEY"), Value::Null);
        assert_eq!(label("az://c", None, "AZURE_STORAGE_ACCOUNT_NAME"), Value::Null);
        assert_eq!(label("s3://b", Some("s"), "AWS_REGION"), Value::Null);
    }

    #[test]
    fn an_ephemeral_store_has_no_claim() {
        assert_eq!(slot_of_claim(&store(json!({})), "data-a-s2-1"), Some(Slot { shard: 2, replica: 1 }));
        assert_eq!(slot_of_claim(&store(json!({"storage": {"ephemeral": true}})), "data-a-s0-0"), None);
        let spec = spec_of(json!({"storage": {"ephemeral": true}}));
        assert!(spec["volumeClaimTemplates"].is_null());
        assert_eq!(spec["template"]["spec"]["volumes"][2], json!({"name": "data", "emptyDir": {}}));
    }
}
