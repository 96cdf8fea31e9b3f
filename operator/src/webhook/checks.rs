//! Finds mistakes in a store's `pod` options before they reach a pod.
//!
//! The API server validates a pod after the webhook has answered. A bad value that was patched in would get the user's
//! pod refused, whatever the webhook's failure policy.

use serde_json::json;
use tenantstore_crds::PodOptions;

use crate::quantity::amount;

/// Under a lower limit, no container starts.
const LEAST_LIMIT_BYTES: f64 = (16 << 20) as f64;

/// An option that Kubernetes would refuse in a pod, or with which the pod would not run.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("spec.pod.{0}")]
pub struct BadPodOption(String);

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), BadPodOption> {
    if holds { Ok(()) } else { Err(BadPodOption(message())) }
}

/// What the API server lets pass, such as `512m` for `512Mi`. It is all that a Standalone store needs checked.
pub fn check_limits(pod: &PodOptions) -> Result<(), BadPodOption> {
    let limits = &json!(pod.resources)["limits"];
    ["memory", "ephemeral-storage"].into_iter().try_for_each(|name| {
        let limit = &limits[name];
        // Kubernetes takes 0 for no limit.
        require(amount(limit).is_none_or(|bytes| bytes == 0.0 || bytes >= LEAST_LIMIT_BYTES), || {
            format!("resources.limits.{name}: {limit} is under 16Mi; write a size such as 512Mi, since m means thousandths of a byte")
        })
    })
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

    let resources = json!(pod.resources);
    for list in ["requests", "limits"] {
        for (name, quantity) in resources[list].as_object().into_iter().flatten() {
            let known = ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str());
            require(known, || format!("resources.{list}: {name:?} is not one of cpu, memory, ephemeral-storage"))?;
            let valid = amount(quantity).is_some_and(|amount| amount >= 0.0);
            require(valid, || format!("resources.{list}.{name}: {quantity} is not a quantity such as 100m or 2Gi"))?;
            let within_limit = amount(&resources["limits"][name]).is_none_or(|limit| amount(quantity) <= Some(limit));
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

    let security = json!(pod.security_context);
    for field in ["runAsUser", "runAsGroup"] {
        let valid = security[field].as_i64().is_none_or(|id| (0..=i32::MAX.into()).contains(&id));
        require(valid, || format!("securityContext.{field}: must be from 0 to {}", i32::MAX))?;
    }
    let profile = security["seccompProfile"]["type"].as_str();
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
    use serde_json::Value;

    use super::*;

    fn verdict(options: Value) -> Result<(), BadPodOption> {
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
        assert_eq!(verdict(options), Ok(()));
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
            let error = verdict(options).expect_err(&field).to_string();
            assert!(error.starts_with(&format!("spec.pod.{field}")), "{error}");
        }
    }
}
