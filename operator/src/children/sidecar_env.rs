//! The Secret that holds the values of a Sidecar store's `pod.env`.
//!
//! The webhook cannot tell the API server from any other pod that posts a review. So its patch holds no value, only
//! references to this Secret, which nothing outside the store's namespace can follow.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, Secret, SecretKeySelector};
use tenantstore_crds::Mode;

use super::secrets;
use crate::{names::digest_text, store::ParsedStore};

/// A Sidecar store's variables, with their values moved to the Secret.
#[derive(Default)]
pub struct SplitEnv {
    /// The container's variables, which refer to the Secret.
    pub variables: Vec<EnvVar>,
    /// The Secret's entries.
    values: BTreeMap<String, String>,
}

/// `None` if no variable has a literal value.
pub fn build(store: &ParsedStore) -> Option<Secret> {
    let values = split_off_values(store).values;
    (store.spec.mode == Mode::Sidecar && !values.is_empty())
        .then(|| secrets::opaque(store, store.sidecar_env_secret_name(), values))
}

pub fn split_off_values(store: &ParsedStore) -> SplitEnv {
    let mut env = SplitEnv::default();
    for variable in store.spec.pod.env.iter().flatten() {
        env.add(store, variable);
    }
    env
}

impl SplitEnv {
    fn add(&mut self, store: &ParsedStore, variable: &EnvVar) {
        let name = &variable.name;
        // A variable's name need not be valid as a key.
        let key = |position: usize| format!("TENANTSTORE_ENV_{}_{position}", digest_text(name));
        match split(variable.value.as_deref().unwrap_or_default()).as_slice() {
            [] => self.variables.push(variable.clone()),
            [Part::Text(text)] => self.add_text(store, name, key(0), text),
            // The kubelet expands no reference in a Secret's value, so the text between references
            // goes into variables of its own.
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
                self.variables.push(EnvVar { name: name.clone(), value: Some(value), value_from: None });
            }
        }
    }

    fn add_text(&mut self, store: &ParsedStore, name: &str, key: String, text: &str) {
        let secret_key_ref =
            Some(SecretKeySelector { name: store.sidecar_env_secret_name(), key: key.clone(), optional: None });
        let value_from = Some(EnvVarSource { secret_key_ref, ..Default::default() });
        self.variables.push(EnvVar { name: name.into(), value: None, value_from });
        self.values.insert(key, text.into());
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
    use serde_json::json;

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
        assert_eq!(Vec::from_iter(secret.data.unwrap().into_values().map(|bytes| bytes.0)), [b"private"]);
    }
}
