//! The JSON patch that adds a store to a pod.
//!
//! The pod must not come to depend on the store. So the container has no probe, its ConfigMap is optional, and it runs
//! with `--stay-up`.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};
use tenantstore_crds::Mode;

use super::checks::{self, BadPodOption};
use crate::{
    api::{items, named},
    children::{
        container::{self, StoreContainer},
        drop_nulls, resources,
    },
    names::{CONTAINER, POD_REVISION_ANNOTATION, STORE_LABEL, digest},
    options::StoreDefaults,
    store::Store,
};

const EPHEMERAL_VOLUME: &str = "tenantstore-data";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CannotInject {
    #[error("the TenantStore is not in Sidecar mode")]
    NotASidecar,
    #[error("the pod has no volume {0}, which the TenantStore's storage.volumeName names")]
    NoDataVolume(String),
    #[error("the pod already has a container or a volume named {0}")]
    NameTaken(String),
    #[error("the TenantStore has a mistake in {0}")]
    BadOption(BadPodOption),
}

/// What an up-to-date pod is annotated with.
pub fn pod_revision(store: &Store, defaults: &StoreDefaults) -> String {
    let StoreContainer { container, volumes } = container::build(store, defaults, data_volume(store));
    // The digest travels in the patch. The store's UID does not, and keeps others from testing guesses at the values.
    let salt = store.spec.pod.env.as_ref().map(|_| &store.uid);
    digest(json!([container, volumes, store.spec.pod, store.start_up_settings(), salt]))
}

/// Empty if the pod already has the sidecar.
pub fn patch(store: &Store, defaults: &StoreDefaults, pod: &Value) -> Result<Patch, CannotInject> {
    let spec = &pod["spec"];
    if named(&spec["initContainers"], CONTAINER).is_some() {
        return Ok(Patch::default());
    }
    if store.spec.mode != Mode::Sidecar {
        return Err(CannotInject::NotASidecar);
    }
    if named(&spec["containers"], CONTAINER).is_some() {
        return Err(CannotInject::NameTaken(CONTAINER.to_owned()));
    }
    checks::check(&store.spec.pod).map_err(CannotInject::BadOption)?;
    let data = data_volume(store);
    let StoreContainer { mut container, mut volumes } = container::build(store, defaults, data);
    if store.spec.storage.ephemeral {
        volumes.push(json!({"name": data, "emptyDir": {}}));
    } else if named(&spec["volumes"], data).is_none() {
        return Err(CannotInject::NoDataVolume(data.to_owned()));
    }
    container["restartPolicy"] = "Always".into();
    set_identity(&mut container["securityContext"], store, defaults, spec);
    resources::match_quality_of_service(&mut container["resources"], spec);
    drop_nulls(&mut container);
    // A missing Secret or ConfigMap would keep the container from starting, and with it the pod.
    for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
        for source in ["/valueFrom/secretKeyRef", "/valueFrom/configMapKeyRef"] {
            if let Some(reference) = variable.pointer_mut(source) {
                reference["optional"] = true.into();
            }
        }
    }

    let mut additions = Additions { pod: pod.clone(), operations: Vec::new() };
    // After the init containers that prepare the volume. Before other sidecars, so that it stops after them too.
    let position = items(&spec["initContainers"]).iter().position(|other| other["restartPolicy"] == "Always");
    additions.insert("initContainers", position, container);
    for volume in volumes {
        let name = volume["name"].as_str().unwrap_or_default();
        if named(&spec["volumes"], name).is_some() {
            return Err(CannotInject::NameTaken(name.to_owned()));
        }
        additions.insert("volumes", None, volume);
    }
    let options = &store.spec.pod;
    for secret in options.image_pull_secrets.iter().flatten() {
        if named(&spec["imagePullSecrets"], &secret.name).is_none() {
            additions.insert("imagePullSecrets", None, json!(secret));
        }
    }
    additions.set_if_absent("labels", STORE_LABEL, &store.name);
    additions.set_if_absent("annotations", POD_REVISION_ANNOTATION, &pod_revision(store, defaults));
    for (map, entries) in [("labels", &options.labels), ("annotations", &options.annotations)] {
        entries.iter().flatten().for_each(|(key, value)| additions.set_if_absent(map, key, value));
    }
    Ok(Patch(additions.operations))
}

fn data_volume(store: &Store) -> &str {
    store.spec.storage.volume_name.as_deref().unwrap_or(EPHEMERAL_VOLUME)
}

/// Unless the store says otherwise, the sidecar runs as whoever already writes to the volume.
fn set_identity(security: &mut Value, store: &Store, defaults: &StoreDefaults, pod_spec: &Value) {
    let own = json!(store.spec.pod.security_context);
    let mounts_data = |container: &&Value| named(&container["volumeMounts"], data_volume(store)).is_some();
    let neighbour = items(&pod_spec["containers"]).iter().find(mounts_data).unwrap_or(&Value::Null);
    let mut fallback = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    if own.is_null() {
        fallback["runAsUser"] = defaults.run_as_user.into();
    }
    let sources = [&own, &neighbour["securityContext"], &pod_spec["securityContext"], &fallback];
    for field in ["runAsUser", "runAsGroup", "seccompProfile"] {
        security[field] = sources.iter().map(|source| &source[field]).find(|value| !value.is_null()).cloned().into();
    }
    // Claiming otherwise for root would make the kubelet refuse to start the container, and with it the pod.
    security["runAsNonRoot"] = (security["runAsUser"] != 0).into();
}

/// Collects `add` operations, and keeps the pod as they leave it.
struct Additions {
    pod: Value,
    operations: Vec<PatchOperation>,
}

impl Additions {
    fn add(&mut self, path: &[&str], value: Value) {
        let path = PointerBuf::from_tokens(path.iter().copied());
        self.operations.push(PatchOperation::Add(AddOperation { path, value }));
    }

    fn ensure(&mut self, parent: &str, field: &str, empty: Value) {
        if self.pod[parent][field].is_null() {
            self.pod[parent][field] = empty.clone();
            self.add(&[parent, field], empty);
        }
    }

    /// Inserts into a list of the spec, by default at its end.
    fn insert(&mut self, list: &str, position: Option<usize>, item: Value) {
        self.ensure("spec", list, json!([]));
        self.add(&["spec", list, &position.map_or("-".to_owned(), |index| index.to_string())], item);
    }

    fn set_if_absent(&mut self, map: &str, key: &str, value: &str) {
        self.ensure("metadata", map, json!({}));
        if self.pod["metadata"][map][key].is_null() {
            self.pod["metadata"][map][key] = value.into();
            self.add(&["metadata", map, key], value.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;
    use crate::fixtures::{assert_is, defaults, sidecar_store, store};

    fn prometheus_pod() -> Value {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"labels": {"tenantstore.dev/inject": "a", "team": "mine"}},
            "spec": {
                "containers": [{"name": "prometheus", "volumeMounts": [{"name": "db", "mountPath": "/prometheus"}]}],
                "volumes": [{"name": "db", "emptyDir": {}}],
            },
        })
    }

    fn injected(store: &Store, mut pod: Value) -> Value {
        let patch = patch(store, &defaults(), &pod).unwrap();
        assert!(patch.iter().all(|operation| matches!(operation, PatchOperation::Add(_))));
        json_patch::patch(&mut pod, &patch).unwrap();
        assert_is::<Pod>(&pod);
        pod
    }

    #[test]
    fn the_sidecar_is_native_and_cannot_hold_up_its_pod() {
        let pod = injected(&sidecar_store(), prometheus_pod());
        let sidecar = &pod["spec"]["initContainers"][0];
        assert_eq!([&sidecar["name"], &sidecar["restartPolicy"]], ["tenantstore", "Always"]);
        assert!(!sidecar.to_string().contains("Probe"));
        assert!(items(&sidecar["args"]).contains(&json!("--stay-up")));
        assert_eq!(sidecar["volumeMounts"][0], json!({"name": "db", "mountPath": "/data"}));
        assert_eq!(pod["spec"]["volumes"][1]["configMap"], json!({"name": "a-config", "optional": true}));
        assert_eq!(pod["metadata"]["labels"][STORE_LABEL], "a");
        assert_eq!(
            pod["metadata"]["annotations"][POD_REVISION_ANNOTATION],
            pod_revision(&sidecar_store(), &defaults())
        );
    }

    #[test]
    fn injection_only_adds_and_a_second_pass_does_nothing() {
        let options =
            json!({"labels": {"team": "theirs", "a/b": "c"}, "imagePullSecrets": [{"name": "x"}, {"name": "y"}]});
        let store = store(json!({"mode": "Sidecar", "storage": {"ephemeral": true}, "pod": options}));
        let mut before = prometheus_pod();
        before["spec"]["imagePullSecrets"] = json!([{"name": "y"}]);
        let pod = injected(&store, before.clone());
        assert_eq!(pod["spec"]["containers"], before["spec"]["containers"]);
        assert_eq!([&pod["metadata"]["labels"]["team"], &pod["metadata"]["labels"]["a/b"]], ["mine", "c"]);
        assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "y"}, {"name": "x"}]));
        assert_eq!(pod["spec"]["volumes"][2], json!({"name": "tenantstore-data", "emptyDir": {}}));
        assert_eq!(patch(&store, &defaults(), &pod), Ok(Patch::default()));
    }

    #[test]
    fn it_starts_after_set_up_and_stops_after_other_sidecars() {
        let mut pod = prometheus_pod();
        pod["spec"]["initContainers"] = json!([{"name": "chown"}, {"name": "agent", "restartPolicy": "Always"}]);
        let pod = injected(&sidecar_store(), pod);
        let names: Vec<&Value> =
            items(&pod["spec"]["initContainers"]).iter().map(|container| &container["name"]).collect();
        assert_eq!(names, ["chown", "tenantstore", "agent"]);
    }

    #[test]
    fn it_runs_as_whoever_writes_to_the_volume() {
        let identity = |own: Value, of_container: Value, of_pod: Value| {
            let spec = json!({"mode": "Sidecar", "storage": {"volumeName": "db"}, "pod": {"securityContext": own}});
            let mut pod = prometheus_pod();
            pod["spec"]["securityContext"] = of_pod;
            pod["spec"]["containers"][0]["securityContext"] = of_container;
            let security = injected(&store(spec), pod)["spec"]["initContainers"][0]["securityContext"].take();
            (security["runAsUser"].as_u64(), security["runAsNonRoot"] == true)
        };
        let user = |id: u32| json!({"runAsUser": id});
        assert_eq!(identity(user(1), user(2), user(3)), (Some(1), true));
        assert_eq!(identity(Value::Null, user(2), user(3)), (Some(2), true));
        assert_eq!(identity(Value::Null, json!({}), user(0)), (Some(0), false));
        assert_eq!(identity(Value::Null, json!({}), json!({})), (Some(65532), true));
        assert_eq!(identity(json!({}), json!({}), json!({})), (None, true));
    }

    #[test]
    fn a_pod_that_would_become_invalid_is_left_alone() {
        let refusal = |store: &Store, pod: &Value| patch(store, &defaults(), pod).unwrap_err();
        let mut pod = prometheus_pod();
        assert_eq!(refusal(&store(json!({})), &pod), CannotInject::NotASidecar);
        pod["spec"]["volumes"] = json!([{"name": "db"}, {"name": "tenantstore-config"}]);
        assert_eq!(refusal(&sidecar_store(), &pod), CannotInject::NameTaken("tenantstore-config".into()));
        pod["spec"]["volumes"] = json!([]);
        assert_eq!(refusal(&sidecar_store(), &pod), CannotInject::NoDataVolume("db".into()));
    }

    #[test]
    fn a_mistake_in_the_stores_options_cannot_stop_the_pod() {
        let with = |options| store(json!({"mode": "Sidecar", "storage": {"volumeName": "db"}, "pod": options}));
        let refused = patch(&with(json!({"labels": {"not a label": "x"}})), &defaults(), &prometheus_pod());
        assert!(matches!(refused, Err(CannotInject::BadOption(_))));
        for source in ["secretKeyRef", "configMapKeyRef"] {
            let env = json!([{"name": "A", "valueFrom": {source: {"name": "absent", "key": "k"}}}]);
            let pod = injected(&with(json!({"env": env})), prometheus_pod());
            assert_eq!(pod["spec"]["initContainers"][0]["env"][1]["valueFrom"][source]["optional"], true);
        }
    }

    #[test]
    fn no_value_of_a_variable_travels_in_the_patch() {
        let env = json!([{"name": "A", "value": "private"}, {"name": "B", "value": "private:$(A)@private"}]);
        let store = store(json!({"mode": "Sidecar", "storage": {"volumeName": "db"}, "pod": {"env": env}}));
        let pod = injected(&store, prometheus_pod());
        assert!(!pod.to_string().contains("private"), "{pod}");
        let variables = &pod["spec"]["initContainers"][0]["env"];
        assert_eq!(named(variables, "A").unwrap()["valueFrom"]["secretKeyRef"]["name"], "a-sidecar-env");
        assert!(named(variables, "B").unwrap()["value"].as_str().unwrap().contains(")$(A)$("));
    }

    #[test]
    fn only_fields_that_need_a_restart_change_the_revision() {
        let revision = |field: &str, value: Value| {
            pod_revision(&store(json!({"mode": "Sidecar", "storage": {"volumeName": "db"}, field: value})), &defaults())
        };
        let plain = pod_revision(&sidecar_store(), &defaults());
        assert_eq!(revision("coalescing", json!({"maxBatchRequests": 1})), plain);
        assert_ne!(revision("bucket", json!({"url": "s3://b"})), plain);
        assert_ne!(revision("port", json!(2000)), plain);
        assert_ne!(revision("pod", json!({"securityContext": {"runAsUser": 1}})), plain);
    }
}
