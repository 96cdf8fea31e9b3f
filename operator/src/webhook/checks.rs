//! Finds mistakes in a store's `pod` options before they reach a pod.
//!
//! The API server validates a pod after the webhook has answered. A bad value that was patched in would get the user's
//! pod refused, whatever the webhook's failure policy.

use tenantstore_crds::{Amount, PodOptions};

use crate::children::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, limit};

/// Under a lower limit, no container starts.
const MIN_LIMIT_BYTES: u64 = 16 << 20;

/// An option that Kubernetes would refuse in a pod, or with which the pod would not run.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("spec.pod.{0}")]
pub struct BadPodOption(String);

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), BadPodOption> {
    if holds { Ok(()) } else { Err(BadPodOption(message())) }
}

/// Finds limits that the API server accepts but that no pod runs under, such as `512m` for `512Mi`. A Standalone store
/// needs no other check, since the API server validates its StatefulSet.
pub fn check_limits(pod: &PodOptions) -> Result<(), BadPodOption> {
    for name in [MEMORY, EPHEMERAL_STORAGE] {
        let Some(limit) = limit(pod.resources.as_ref(), name) else { continue };
        // Kubernetes takes 0 for no limit.
        let valid = Amount::of(limit).is_none_or(|bytes| bytes == Amount::ZERO || bytes.whole() >= MIN_LIMIT_BYTES);
        let hint = "write a size such as 512Mi, since m means thousandths of a byte";
        require(valid, || format!("resources.limits.{name}: {:?} is under 16Mi; {hint}", limit.0))?;
    }
    Ok(())
}

pub fn check(pod: &PodOptions) -> Result<(), BadPodOption> {
    check_limits(pod)?;
    for (key, value) in pod.labels.iter().flatten() {
        let valid = is_key(key) && (value.is_empty() || is_word(value));
        require(valid, || format!("labels: {key:?}: {value:?} is not a valid label"))?;
    }
    for key in pod.annotations.iter().flat_map(|annotations| annotations.keys()) {
        require(is_key(&key.to_lowercase()), || format!("annotations: {key:?} is not a valid key"))?;
    }
    require(pod.image.as_ref().is_none_or(|image| !image.contains(char::is_whitespace)), || {
        "image: must hold no space".into()
    })?;

    let resources = pod.resources.clone().unwrap_or_default();
    for (list, quantities) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, quantity) in quantities.iter().flatten() {
            let known = [CPU, MEMORY, EPHEMERAL_STORAGE].contains(&name.as_str());
            require(known, || format!("resources.{list}: {name:?} is not one of cpu, memory, ephemeral-storage"))?;
            let (amount, text) = (Amount::of(quantity), &quantity.0);
            let valid = amount >= Some(Amount::ZERO);
            require(valid, || format!("resources.{list}.{name}: {text:?} is not a quantity such as 100m or 2Gi"))?;
            let within_limit = limit(Some(&resources), name).and_then(Amount::of).is_none_or(|max| amount <= Some(max));
            require(within_limit, || format!("resources.{list}.{name}: must not exceed its limit"))?;
        }
    }

    for variable in pod.env.iter().flatten() {
        let name = &variable.name;
        let valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'=');
        require(valid, || format!("env: {name:?} is not a valid name"))?;
        let one_source = variable.value_from.is_none() || variable.value.as_ref().is_none_or(String::is_empty);
        require(one_source, || format!("env: {name} has both value and valueFrom"))?;
    }

    let Some(security) = &pod.security_context else { return Ok(()) };
    for (field, id) in [("runAsUser", security.run_as_user), ("runAsGroup", security.run_as_group)] {
        let valid = id.is_none_or(|id| (0..=i32::MAX.into()).contains(&id));
        require(valid, || format!("securityContext.{field}: must be from 0 to {}", i32::MAX))?;
    }
    let profile = security.seccomp_profile.as_ref().map(|profile| profile.type_.as_str());
    require(profile.is_none_or(|profile| ["RuntimeDefault", "Localhost", "Unconfined"].contains(&profile)), || {
        "securityContext.seccompProfile.type: must be RuntimeDefault, Localhost or Unconfined".into()
    })
}

/// At most 63 letters, digits, `-`, `_` and `.`, with a letter or a digit at each end.
fn is_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

/// A word, perhaps after a DNS name and `/`.
fn is_key(key: &str) -> bool {
    let Some((domain, name)) = key.split_once('/') else { return is_word(key) };
    let is_dns_label = |part: &str| is_word(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    domain.len() <= 253 && domain.split('.').all(is_dns_label) && is_word(name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn outcome(options: Value) -> Result<(), BadPodOption> {
        check(&serde_json::from_value(options).unwrap())
    }

    #[test]
    fn usual_options_pass() {
        let options = json!({
            "labels": {"app.kubernetes.io/Part_of": "a-b.c", "empty": ""},
            "annotations": {"Example.com/note": "any text at all"},
            "resources": {"requests": {"cpu": 1, "memory": "1024Mi"}, "limits": {"memory": "1Gi"}},
            "env": [{"name": "A.b", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "securityContext": {"runAsUser": 0, "seccompProfile": {"type": "RuntimeDefault"}},
        });
        assert_eq!(outcome(options), Ok(()));
    }

    #[test]
    fn each_mistake_is_named_by_its_field() {
        for options in [
            json!({"labels": {"not a label": "x"}}),
            json!({"labels": {"a": "two words"}}),
            json!({"labels": {"Upper.case/a": "x"}}),
            json!({"annotations": {"a/b/c": "x"}}),
            json!({"image": "store:1 "}),
            json!({"resources": {"requests": {"memory": "3Gi"}, "limits": {"memory": "2Gi"}}}),
            json!({"resources": {"limits": {"memory": "2GB"}}}),
            json!({"resources": {"limits": {"memory": "512m"}}}),
            json!({"resources": {"limits": {"ephemeral-storage": 20}}}),
            json!({"resources": {"limits": {"cpu": "-1"}}}),
            json!({"resources": {"limits": {"mem": "2Gi"}}}),
            json!({"env": [{"name": "A=B"}]}),
            json!({"env": [{"name": "A", "value": "b", "valueFrom": {}}]}),
            json!({"securityContext": {"runAsUser": -1}}),
            json!({"securityContext": {"seccompProfile": {"type": "Default"}}}),
        ] {
            let field = options.as_object().unwrap().keys().next().unwrap().clone();
            let error = outcome(options).expect_err(&field).to_string();
            assert!(error.starts_with(&format!("spec.pod.{field}")), "{error}");
        }
    }
}
