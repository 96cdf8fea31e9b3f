//! Pure builders of the objects that a store owns, and of its container.
//!
//! Nothing is copied from the store's own labels or annotations: a deploy tool that found its tracking label on a
//! child would think that it owned it, and prune it.

pub mod config_map;
mod connection;
pub mod container;
pub mod credentials;
pub mod disruption_budget;
pub mod resources;
pub mod secrets;
pub mod service;
pub mod sidecar_env;
pub mod stateful_set;
pub mod token_files;

use serde_json::{Value, json};

use crate::{
    api::Kind,
    names::{APPLIED_ANNOTATION, MANAGER, STORE_LABEL, digest},
    store::Store,
};

/// An object as the operator wants it.
#[derive(Clone)]
pub struct Child {
    pub kind: Kind,
    pub name: String,
    pub object: Value,
}

impl Child {
    /// Completes `body` with its type and metadata.
    fn new(store: &Store, kind: Kind, name: String, mut body: Value) -> Self {
        let resource = kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        let metadata = &mut body["metadata"];
        metadata["name"] = name.as_str().into();
        metadata["namespace"] = store.namespace.as_str().into();
        metadata["ownerReferences"] = json!([store.owner_reference(true)]);
        overlay(&mut metadata["labels"], &labels(store));
        drop_nulls(&mut body);
        // A field that is no longer wanted shows only in this digest. A Secret's values stay out of it, since an
        // annotation is not kept secret.
        let applied = match body["data"].as_object() {
            Some(data) if kind == Kind::Secret => digest(json!(data.keys().collect::<Vec<_>>())),
            _ => digest(&body),
        };
        body["metadata"]["annotations"] = json!({APPLIED_ANNOTATION: applied});
        Self { kind, name, object: body }
    }
}

fn labels(store: &Store) -> Value {
    json!({STORE_LABEL: store.name, "app.kubernetes.io/name": "tenantstore", "app.kubernetes.io/managed-by": MANAGER})
}

/// Sets each field of `top` in `base`.
fn overlay(base: &mut Value, top: &Value) {
    for (name, value) in top.as_object().into_iter().flatten() {
        base[name] = value.clone();
    }
}

/// Removes the fields that a builder filled from a `None`.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON can be written as YAML")
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{
        apps::v1::StatefulSet,
        core::v1::{ConfigMap, Secret, Service},
        policy::v1::PodDisruptionBudget,
    };

    use super::{credentials::Credentials, *};
    use crate::{
        fixtures::{assert_is, defaults, store},
        topology::{Shard, Topology},
    };

    fn all_children() -> Vec<Child> {
        let store = store(json!({}));
        let credentials = Credentials::resolve(&store, &Default::default()).unwrap();
        let files = token_files::build(&store, &credentials, None, jiff::Timestamp::UNIX_EPOCH);
        let mut children = vec![
            secrets::connection(&store, &Topology::new(&store, []), &defaults(), &credentials),
            secrets::admin(&store, &credentials, &files, credentials.admin_token.clone()),
        ];
        children.extend([config_map::build(&store), service::build(&store)]);
        for shard in [Shard { number: 0, pods: 1 }, Shard { number: 1, pods: 2 }] {
            children.push(stateful_set::build(&store, shard, &defaults()));
            children.extend(disruption_budget::build(&store, shard));
        }
        children
    }

    #[test]
    fn children_are_valid_objects_with_the_documented_names() {
        let children = all_children();
        let names: Vec<&str> = children.iter().map(|child| child.name.as_str()).collect();
        assert_eq!(names, ["a-connection", "a-admin", "a-config", "a", "a-s0", "a-s1", "a-s1"]);
        assert_is::<Secret>(&children[0].object);
        assert_is::<Secret>(&children[1].object);
        assert_is::<ConfigMap>(&children[2].object);
        assert_is::<Service>(&children[3].object);
        assert_is::<StatefulSet>(&children[4].object);
        assert_is::<PodDisruptionBudget>(&children[6].object);
        assert_eq!(children[6].object["spec"]["selector"], children[5].object["spec"]["selector"]);
    }

    #[test]
    fn children_are_owned_and_labelled_but_carry_no_tracking_label_or_finalizer() {
        for Child { name, object, .. } in all_children() {
            assert_eq!(object["metadata"]["labels"][STORE_LABEL], "a", "{name}");
            assert_eq!(object["metadata"]["ownerReferences"][0]["uid"], "1234", "{name}");
            for unwanted in ["tracked", "app.kubernetes.io/instance", "finalizers", "blockOwnerDeletion"] {
                assert!(!object.to_string().contains(unwanted), "{name} has {unwanted}");
            }
        }
    }

    #[test]
    fn a_secrets_annotation_says_nothing_about_its_tokens() {
        let (first, second) = (all_children().remove(0).object, all_children().remove(0).object);
        assert_ne!(first["data"], second["data"]);
        assert_eq!(first["metadata"], second["metadata"]);
    }
}
