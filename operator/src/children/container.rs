//! The store's container and its volumes, as far as the two modes share them.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};
use tenantstore_crds::Mode;

use super::{
    config_map,
    credentials::{ADMIN_TOKEN, CA_CERTIFICATE, CERTIFICATE, PRIVATE_KEY, READ_TOKEN, WRITE_TOKEN},
    resources, sidecar_env, token_files,
};
use crate::{
    api::items,
    names::{CONTAINER, DATA_PORT, OPS_PORT, SHARD_LABEL},
    options::StoreDefaults,
    store::Store,
};

const FILES: &str = "/etc/tenantstore";
/// Kubernetes puts it on the pods of a StatefulSet.
const ORDINAL_LABEL: &str = "apps.kubernetes.io/pod-index";

pub struct StoreContainer {
    pub container: Value,
    /// The volumes that it mounts, other than the data volume.
    pub volumes: Vec<Value>,
}

pub fn build(store: &Store, defaults: &StoreDefaults, data_volume: &str) -> StoreContainer {
    let (spec, sidecar) = (&store.spec, store.spec.mode == Mode::Sidecar);
    let data_address = if sidecar { Ipv4Addr::LOCALHOST.into() } else { defaults.bind_address };
    let mut args = vec![
        "serve".to_owned(),
        format!("--config={FILES}/config/{}", config_map::FILE_NAME),
        "--allow-unknown-fields".to_owned(),
        "--data-dir=/data/tenantstore".to_owned(),
        format!("--listen={}", SocketAddr::new(data_address, store.data_port())),
        format!("--ops-listen={}", SocketAddr::new(defaults.bind_address, store.ops_port())),
        "--log-format=json".to_owned(),
    ];
    // The whole volume is mounted. The kubelet would have to create a subPath, and on a full disk that stops the pod.
    let mut mounts = vec![json!({"name": data_volume, "mountPath": "/data"})];
    let mut volumes = Vec::new();
    let mut mount = |folder: &str, mut volume: Value| {
        volume["name"] = format!("tenantstore-{folder}").into();
        mounts.push(json!({"name": volume["name"], "mountPath": format!("{FILES}/{folder}"), "readOnly": true}));
        volumes.push(volume);
    };

    mount("config", json!({"configMap": {"name": store.config_map_name(), "optional": sidecar}}));
    if sidecar {
        args.push("--stay-up".to_owned());
    } else {
        let keys: &[&str] = if spec.needs_tokens() { &[ADMIN_TOKEN, WRITE_TOKEN, READ_TOKEN] } else { &[ADMIN_TOKEN] };
        args.extend(keys.iter().map(|key| format!("--{key}-file={FILES}/tokens/{}", token_files::key_of(key))));
        mount("tokens", json!({"secret": {"secretName": store.admin_secret_name()}}));
    }
    if let Some(name) = &spec.tls.secret_name {
        mount("tls", json!({"secret": {"secretName": name}}));
        args.push(format!("--tls-cert-file={FILES}/tls/{CERTIFICATE}"));
        args.push(format!("--tls-key-file={FILES}/tls/{PRIVATE_KEY}"));
        if spec.tls.require_client_cert {
            args.push(format!("--tls-client-ca-file={FILES}/tls/{CA_CERTIFICATE}"));
        }
    }

    let container = json!({
        "name": CONTAINER,
        "image": spec.pod.image.as_ref().unwrap_or(&defaults.image),
        "imagePullPolicy": spec.pod.image_pull_policy.map_or(json!(defaults.image_pull_policy), |policy| json!(policy)),
        "command": ["/usr/local/bin/tenantstore"],
        "args": args,
        "env": environment(store),
        // Without its Secret a store cannot upload. It must still start, and take writes.
        "envFrom": spec.bucket.secret_name.as_ref().map(|name| json!([{"secretRef": {"name": name, "optional": true}}])),
        "ports": [
            {"name": DATA_PORT, "containerPort": store.data_port(), "protocol": "TCP"},
            {"name": OPS_PORT, "containerPort": store.ops_port(), "protocol": "TCP"},
        ],
        "resources": resources::with_defaults(store),
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    });
    StoreContainer { container, volumes }
}

/// The arguments of a store's container that decide who can reach its data, and how.
pub fn access_flags(container: &Value) -> Vec<String> {
    let concerns_access = |arg: &&str| ["--listen", "--tls-", "--write-token"].iter().any(|flag| arg.starts_with(flag));
    items(&container["args"]).iter().filter_map(Value::as_str).filter(concerns_access).map(str::to_owned).collect()
}

/// The pod's identity, which labels its blocks in a bucket, and the user's variables. An older image would refuse
/// flags that it does not know, and ignores variables.
fn environment(store: &Store) -> Value {
    let label = |name| format!("metadata.labels['{name}']");
    let identity = match store.spec.mode {
        Mode::Standalone => {
            vec![("TENANTSTORE_SHARD", label(SHARD_LABEL)), ("TENANTSTORE_REPLICA", label(ORDINAL_LABEL))]
        }
        Mode::Sidecar => vec![("TENANTSTORE_REPLICA", "metadata.name".to_owned())],
    };
    let from_field =
        |(name, path)| json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}});
    // A store whose Secret is missing must not fall back to the node's identity and the provider's own endpoint.
    let needs_secret = store.spec.bucket.secret_name.is_some().then_some("TENANTSTORE_BUCKET_NEEDS_SECRET");
    let is_open = store.spec.mode == Mode::Standalone && !store.spec.needs_tokens();
    let switches = needs_secret.into_iter().chain(is_open.then_some("TENANTSTORE_NO_AUTH"));
    let own = store.spec.pod.env.as_deref().unwrap_or_default();
    let given = match store.spec.mode {
        Mode::Standalone => own.iter().map(|variable| json!(variable)).collect(),
        Mode::Sidecar => sidecar_env::conceal(store).variables,
    };
    (identity.into_iter().map(from_field).chain(switches.map(|name| json!({"name": name, "value": "true"}))))
        .filter(|ours| own.iter().all(|variable| ours["name"] != variable.name))
        .chain(given)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{defaults, sidecar_store, store};

    fn flags(store: &Store, defaults: &StoreDefaults) -> String {
        build(store, defaults, "data").container["args"].to_string()
    }

    #[test]
    fn tokens_are_required_unless_turned_off_and_then_still_guard_the_admin_routes() {
        let with_tokens = flags(&store(json!({})), &defaults());
        assert!(["write", "read", "admin"].iter().all(|role| with_tokens.contains(&format!("--{role}-token-file="))));
        let without = flags(&store(json!({"auth": {"mode": "None"}})), &defaults());
        assert!(without.contains("--admin-token-file=") && without.matches("-token-file=").count() == 1);
    }

    #[test]
    fn only_a_store_whose_tokens_are_turned_off_is_told_to_serve_without_them() {
        let is_told = |store: &Store| environment(store).to_string().contains("TENANTSTORE_NO_AUTH");
        assert!(is_told(&store(json!({"auth": {"mode": "None"}}))));
        assert!(!is_told(&store(json!({}))) && !is_told(&sidecar_store()));
    }

    #[test]
    fn a_sidecar_takes_data_on_loopback_only() {
        let flags = flags(&sidecar_store(), &defaults());
        assert!(flags.contains("--listen=127.0.0.1:9201") && flags.contains("--ops-listen=0.0.0.0:9202"), "{flags}");
        assert!(!flags.contains("token"), "{flags}");
    }

    #[test]
    fn a_pod_is_told_its_identity_unless_the_user_sets_it() {
        let sources = |store: &Store| -> Vec<String> {
            let source = |variable: &Value| {
                let value = variable.pointer("/valueFrom/fieldRef/fieldPath").unwrap_or(&variable["value"]);
                format!("{}={value}", variable["name"]).replace('"', "")
            };
            environment(store).as_array().unwrap().iter().map(source).collect()
        };
        assert_eq!(sources(&sidecar_store()), ["TENANTSTORE_REPLICA=metadata.name"]);
        assert_eq!(
            sources(&store(json!({"pod": {"env": [{"name": "TENANTSTORE_REPLICA", "value": "east"}]}}))),
            ["TENANTSTORE_SHARD=metadata.labels['tenantstore.dev/shard']", "TENANTSTORE_REPLICA=east"]
        );
    }

    #[test]
    fn a_store_is_told_when_its_bucket_is_to_be_reached_with_a_secret() {
        let with_secret = store(json!({"bucket": {"url": "s3://b", "secretName": "keys"}}));
        let told = json!({"name": "TENANTSTORE_BUCKET_NEEDS_SECRET", "value": "true"});
        assert_eq!(environment(&with_secret)[2], told);
        assert_eq!(environment(&store(json!({"bucket": {"url": "s3://b"}}))), environment(&store(json!({}))));
    }

    #[test]
    fn an_ipv6_cluster_gets_bracketed_addresses() {
        let defaults = StoreDefaults { bind_address: "::".parse().unwrap(), ..defaults() };
        assert!(
            flags(&store(json!({"port": 2000})), &defaults)
                .contains(r#""--listen=[::]:2000","--ops-listen=[::]:2001""#)
        );
    }
}
