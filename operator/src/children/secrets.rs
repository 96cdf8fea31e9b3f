//! The Secrets `NAME-connection`, for a store's users, and `NAME-admin`, for whoever runs it.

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
};

pub fn build(store: &Store, defaults: &StoreDefaults, credentials: &Credentials) -> Vec<Child> {
    let secret = |name, entries: &[(&str, Option<String>)]| {
        let data: Value = entries.iter().map(|(key, text)| (*key, text.as_deref().map(encode_bytes))).collect();
        Child::new(store, Kind::Secret, name, json!({"type": "Opaque", "data": data}))
    };
    let connection = Connection::new(store, defaults, credentials);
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
        secrets.push(secret(store.admin_secret_name(), &[(ADMIN_TOKEN, credentials.admin_token.clone())]));
    }
    secrets
}
