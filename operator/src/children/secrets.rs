//! The Secrets `NAME-connection`, for a store's users, and `NAME-admin`, for whoever runs it. The second also holds
//! the token files that the pods mount.

use serde_json::{Value, json};

use super::{
    Child,
    connection::Connection,
    credentials::{ADMIN_TOKEN, CA_CERTIFICATE, Credentials, READ_TOKEN, WRITE_TOKEN},
};
use crate::{
    api::{Kind, encode_bytes},
    options::StoreDefaults,
    store::Store,
    topology::Topology,
};

pub fn accepted_key(token_key: &str) -> String {
    format!("accepted-{token_key}s")
}

pub fn build(store: &Store, topology: &Topology, defaults: &StoreDefaults, credentials: &Credentials) -> Vec<Child> {
    let secret = |name, entries: &[(&str, Option<String>)]| {
        let data: Value = entries.iter().map(|(key, text)| (*key, text.as_deref().map(encode_bytes))).collect();
        Child::new(store, Kind::Secret, name, json!({"type": "Opaque", "data": data}))
    };
    let connection = Connection { store, topology, defaults, credentials };
    let mut secrets = vec![secret(
        store.connection_secret_name(),
        &[
            (WRITE_TOKEN, credentials.write_token.clone()),
            (READ_TOKEN, credentials.read_token.clone()),
            (CA_CERTIFICATE, credentials.authority.clone()),
            ("prometheus.yaml", Some(connection.prometheus())),
            ("prometheus-operator.yaml", Some(connection.prometheus_operator())),
            ("writer.yaml", Some(connection.writer())),
            ("reader.yaml", connection.reader()),
        ],
    )];
    if credentials.admin_token.is_some() {
        let files: Vec<_> = credentials.accepted.iter().map(|(key, tokens)| (accepted_key(key), tokens)).collect();
        let mut entries = vec![(ADMIN_TOKEN, credentials.admin_token.clone())];
        entries.extend(files.iter().map(|(key, tokens)| (key.as_str(), Some(tokens.to_string()))));
        secrets.push(secret(store.admin_secret_name(), &entries));
    }
    secrets
}
