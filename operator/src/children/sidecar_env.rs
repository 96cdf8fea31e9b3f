//! The Secret that holds the values of a Sidecar store's `pod.env`.
//!
//! The webhook cannot tell the API server from any other pod that posts a review. So its patch holds no value, only
//! references to this Secret, which nothing outside the store's namespace can follow.

use k8s_openapi::api::core::v1::EnvVar;
use serde_json::{Map, Value, json};
use tenantstore_crds::Mode;

use super::Child;
use crate::{
    api::{Kind, encode_bytes},
    names::digest,
    store::Store,
};

/// A Sidecar store's variables, apart from their values.
#[derive(Default)]
pub struct Concealed {
    /// What the container gets.
    pub variables: Vec<Value>,
    /// The Secret's `data`.
    pub data: Map<String, Value>,
}

/// `None` if no variable has a value of its own.
pub fn build(store: &Store) -> Option<Child> {
    let data = conceal(store).data;
    (store.spec.mode == Mode::Sidecar && !data.is_empty()).then(|| {
        Child::new(store, Kind::Secret, store.sidecar_env_secret_name(), json!({"type": "Opaque", "data": data}))
    })
}

pub fn conceal(store: &Store) -> Concealed {
    let mut concealed = Concealed::default();
    for variable in store.spec.pod.env.iter().flatten() {
        concealed.add(store, variable);
    }
    concealed
}

impl Concealed {
    fn add(&mut self, store: &Store, variable: &EnvVar) {
        let name = &variable.name;
        // A variable's name need not be valid as a key.
        let key = |position: usize| format!("TENANTSTORE_ENV_{}_{position}", digest(name));
        match split(variable.value.as_deref().unwrap_or_default()).as_slice() {
            [] => self.variables.push(json!(variable)),
            [Part::Text(text)] => self.add_text(store, name, key(0), text),
            // The kubelet expands no reference in a Secret's value, so each text between two becomes a variable.
            parts => {
                let mut value = String::new();
                for (position, part) in parts.iter().enumerate() {
                    let referred = match part {
                        Part::Reference(other) => (*other).to_owned(),
                        Part::Text(text) => {
                            self.add_text(store, &key(position), key(position), text);
                            key(position)
                        }
                    };
                    value.extend(["$(", &referred, ")"]);
                }
                self.variables.push(json!({"name": name, "value": value}));
            }
        }
    }

    fn add_text(&mut self, store: &Store, name: &str, key: String, text: &str) {
        let reference = json!({"name": store.sidecar_env_secret_name(), "key": key});
        self.variables.push(json!({"name": name, "valueFrom": {"secretKeyRef": reference}}));
        self.data.insert(key, encode_bytes(text));
    }
}

#[derive(Debug, PartialEq)]
enum Part<'a> {
    Text(String),
    /// `$(NAME)`.
    Reference(&'a str),
}

/// Reads a value as the kubelet does, for which `$$` is a `$` that starts no reference.
fn split(value: &str) -> Vec<Part<'_>> {
    let (mut parts, mut rest) = (Vec::new(), value);
    while let Some(first) = rest.chars().next() {
        if let Some((name, after)) = rest.strip_prefix("$(").and_then(|inner| inner.split_once(')')) {
            parts.push(Part::Reference(name));
            rest = after;
            continue;
        }
        match parts.last_mut() {
            Some(Part::Text(text)) => text.push(first),
            _ => parts.push(Part::Text(first.into())),
        }
        rest = rest.strip_prefix("$$").unwrap_or(&rest[first.len_utf8()..]);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{sidecar_store, store};

    #[test]
    fn references_and_escapes_are_read_as_the_kubelet_reads_them() {
        let text = |text: &str| Part::Text(text.into());
        assert_eq!(split("é$$(A)$x$(B"), [text("é$(A)$x$(B")]);
        assert_eq!(split("$(A)://$$$(B)"), [Part::Reference("A"), text("://$"), Part::Reference("B")]);
    }

    #[test]
    fn only_a_sidecar_store_with_values_has_the_secret() {
        let pod = json!({"env": [{"name": "A", "value": "private"}]});
        assert!(build(&sidecar_store()).is_none() && build(&store(json!({"pod": pod}))).is_none());
        let secret = build(&store(json!({"mode": "Sidecar", "storage": {"ephemeral": true}, "pod": pod}))).unwrap();
        assert_eq!(Vec::from_iter(secret.object["data"].as_object().unwrap().values()), [&encode_bytes("private")]);
    }
}
