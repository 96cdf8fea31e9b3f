//! The Secrets `NAME-connection`, for a store's users, and `NAME-admin`, for whoever runs it. The second also holds
//! the token files that the pods mount.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Child,
    connection::Connection,
    credentials::{ADMIN_TOKEN, CA_CERTIFICATE, Credentials, READ_TOKEN, WRITE_TOKEN, next_key},
    token_files::TokenFiles,
};
use crate::{
    api::{Kind, Object, encode_bytes},
    options::StoreDefaults,
    store::Store,
    topology::Topology,
};

fn secret<'a>(store: &Store, name: String, entries: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Child {
    let data: Value = entries.into_iter().map(|(key, text)| (key, text.as_deref().map(encode_bytes))).collect();
    Child::new(store, Kind::Secret, name, json!({"type": "Opaque", "data": data}))
}

pub fn connection(store: &Store, topology: &Topology, defaults: &StoreDefaults, credentials: &Credentials) -> Child {
    let connection = Connection { store, topology, defaults, credentials };
    let entries = [
        (WRITE_TOKEN, credentials.write_token.clone()),
        (READ_TOKEN, credentials.read_token.clone()),
        (CA_CERTIFICATE, credentials.authority.clone()),
        ("prometheus.yaml", Some(connection.prometheus())),
        ("prometheus-operator.yaml", Some(connection.prometheus_operator())),
        ("writer.yaml", Some(connection.writer())),
        ("reader.yaml", connection.reader()),
    ];
    secret(store, store.connection_secret_name(), entries)
}

/// `admin_token` is the one to hand out, which lags behind `credentials` until the pods accept that one.
pub fn admin(store: &Store, credentials: &Credentials, files: &TokenFiles, admin_token: Option<String>) -> Child {
    let next: Vec<_> = credentials.generated.iter().map(|(key, token)| (next_key(key), token.clone())).collect();
    let entries = files.files.iter().chain(&next).map(|(key, text)| (key.as_str(), Some(text.clone())));
    secret(store, store.admin_secret_name(), entries.chain([(ADMIN_TOKEN, admin_token)]))
}

/// Makes the claims owners too. Kubernetes deletes an object with its last owner, so the tokens last as long as the
/// data, and a new store of this name takes over both.
pub fn share_with_claims(secret: &mut Child, claims: &[Arc<Object>]) {
    let owner = |claim: &Arc<Object>| json!({"apiVersion": "v1", "kind": Kind::Claim.name(), "name": claim.name_any(), "uid": claim.uid()});
    if let Some(owners) = secret.object["metadata"]["ownerReferences"].as_array_mut() {
        owners.extend(claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none()).map(owner));
    }
}
