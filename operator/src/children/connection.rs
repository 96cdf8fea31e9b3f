//! Prometheus configuration for a store, ready to append.

use serde_json::{Value, json};
use tenantstore_crds::{Endpoint, Mode};

use super::{
    credentials::{CA_CERTIFICATE, CERTIFICATE, Credentials, PRIVATE_KEY, READ_TOKEN, WRITE_TOKEN},
    drop_nulls, overlay, to_yaml,
};
use crate::{names::INJECT_LABEL, options::StoreDefaults, store::Store};

pub struct Connection<'a> {
    store: &'a Store,
    credentials: &'a Credentials,
    endpoints: Vec<Endpoint>,
}

impl<'a> Connection<'a> {
    pub fn new(store: &'a Store, defaults: &StoreDefaults, credentials: &'a Credentials) -> Self {
        Self { store, credentials, endpoints: store.endpoints(defaults) }
    }

    /// For a Prometheus that writes, and reads its own history back. It must filter by its external labels, or it would
    /// see each series twice: once as it holds it, and once with those labels.
    pub fn prometheus(&self) -> String {
        render(json!({"remote_write": self.remote_write(), "remote_read": self.remote_read(true)}))
    }

    /// For a sender that does not read.
    pub fn writer(&self) -> String {
        render(json!({"remote_write": self.remote_write()}))
    }

    /// For a Prometheus that only queries. Its own external labels must not become matchers: no stored series has them.
    pub fn reader(&self) -> Option<String> {
        (self.store.spec.mode == Mode::Standalone).then(|| render(json!({"remote_read": self.remote_read(false)})))
    }

    /// The same as [`Self::prometheus`], as fields of the `spec` of prometheus-operator's `Prometheus` resource.
    pub fn prometheus_operator(&self) -> String {
        let write = json!({"sendExemplars": true, "sendNativeHistograms": true});
        let read = json!({"readRecent": true, "filterExternalLabels": true});
        let sidecar = self.store.spec.mode == Mode::Sidecar;
        render(json!({
            "podMetadata": sidecar.then(|| json!({"labels": {INJECT_LABEL: self.store.name}})),
            "remoteWrite": self.entries(|endpoint| &endpoint.write, &write, &self.access_by_reference(WRITE_TOKEN)),
            "remoteRead": self.entries(|endpoint| &endpoint.read, &read, &self.access_by_reference(READ_TOKEN)),
        }))
    }

    fn remote_write(&self) -> Value {
        let settings = json!({"send_exemplars": true, "send_native_histograms": true});
        self.entries(|endpoint| &endpoint.write, &settings, &self.access(self.credentials.write_token.as_deref()))
    }

    fn remote_read(&self, filter_external_labels: bool) -> Value {
        let settings = json!({"read_recent": true, "filter_external_labels": filter_external_labels});
        self.entries(|endpoint| &endpoint.read, &settings, &self.access(self.credentials.read_token.as_deref()))
    }

    fn entries(&self, url: fn(&Endpoint) -> &String, settings: &Value, access: &Value) -> Value {
        let entry = |endpoint: &Endpoint| {
            let Store { name, namespace, .. } = self.store;
            let name = format!("{name}-s{}-{}.{namespace}", endpoint.shard, endpoint.replica);
            let mut entry = json!({"name": name, "url": url(endpoint)});
            overlay(&mut entry, settings);
            overlay(&mut entry, access);
            entry
        };
        self.endpoints.iter().map(entry).collect()
    }

    /// The Secret in which the user keeps a client certificate. The operator cannot issue one: it has no CA key.
    fn client_secret(&self) -> Option<String> {
        self.store.spec.tls.require_client_cert.then(|| format!("{}-client", self.store.name))
    }

    fn access(&self, token: Option<&str>) -> Value {
        let client_file = |key| self.client_secret().map(|secret| format!("/etc/prometheus/secrets/{secret}/{key}"));
        json!({
            "authorization": token.map(|token| json!({"credentials": token})),
            "tls_config": self.credentials.authority.as_ref().map(|authority| {
                json!({"ca": authority, "cert_file": client_file(CERTIFICATE), "key_file": client_file(PRIVATE_KEY)})
            }),
        })
    }

    fn access_by_reference(&self, token_key: &str) -> Value {
        let own = |key| json!({"name": self.store.connection_secret_name(), "key": key});
        let client = |key| self.client_secret().map(|secret| json!({"name": secret, "key": key}));
        json!({
            "authorization": self.store.spec.needs_tokens().then(|| json!({"credentials": own(token_key)})),
            "tlsConfig": self.credentials.authority.as_ref().map(|_| json!({
                "ca": {"secret": own(CA_CERTIFICATE)},
                "cert": client(CERTIFICATE).map(|secret| json!({"secret": secret})),
                "keySecret": client(PRIVATE_KEY),
            })),
        })
    }
}

fn render(mut configuration: Value) -> String {
    drop_nulls(&mut configuration);
    to_yaml(&configuration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{defaults, sidecar_store, store};

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(text).unwrap()
    }

    fn credentials() -> Credentials {
        Credentials {
            write_token: Some("#w:{'\"".into()),
            read_token: Some("1e3".into()),
            admin_token: Some("admin-secret".into()),
            authority: Some("-----BEGIN\nabc\n".into()),
            ..Credentials::default()
        }
    }

    #[test]
    fn each_use_gets_its_own_token_and_read_settings() {
        let (store, credentials) = (store(json!({"tls": {"secretName": "cert"}})), credentials());
        let connection = Connection::new(&store, &defaults(), &credentials);
        let (both, reader) = (yaml(&connection.prometheus()), yaml(&connection.reader().unwrap()));
        assert_eq!(yaml(&connection.writer()), json!({"remote_write": both["remote_write"]}));
        assert_eq!(both["remote_write"][0]["authorization"]["credentials"], "#w:{'\"");
        assert_eq!(both["remote_read"][0]["filter_external_labels"], true);
        let expected = json!({
            "name": "a-s0-0.team",
            "url": "https://a-s0-0.a.team.svc.cluster.local:9201/api/v1/read",
            "read_recent": true,
            "filter_external_labels": false,
            "authorization": {"credentials": "1e3"},
            "tls_config": {"ca": "-----BEGIN\nabc\n"},
        });
        assert_eq!(reader, json!({"remote_read": [expected]}));
    }

    #[test]
    fn prometheus_operator_users_get_fields_for_their_own_manifest() {
        let (store, credentials) = (sidecar_store(), Credentials::default());
        let connection = Connection::new(&store, &defaults(), &credentials);
        let url = |route| format!("http://127.0.0.1:9201/api/v1/{route}");
        let expected = json!({
            "podMetadata": {"labels": {"tenantstore.dev/inject": "a"}},
            "remoteWrite": [{"name": "a-s0-0.team", "url": url("write"), "sendExemplars": true, "sendNativeHistograms": true}],
            "remoteRead": [{"name": "a-s0-0.team", "url": url("read"), "readRecent": true, "filterExternalLabels": true}],
        });
        assert_eq!(yaml(&connection.prometheus_operator()), expected);
        assert_eq!(connection.reader(), None);
    }

    #[test]
    fn the_fields_for_prometheus_operator_name_secrets_instead_of_holding_them() {
        let (store, credentials) =
            (store(json!({"tls": {"secretName": "cert", "requireClientCert": true}})), credentials());
        let fields = yaml(&Connection::new(&store, &defaults(), &credentials).prometheus_operator());
        let read = &fields["remoteRead"][0];
        assert_eq!(read["authorization"], json!({"credentials": {"name": "a-connection", "key": "read-token"}}));
        let expected = json!({
            "ca": {"secret": {"name": "a-connection", "key": "ca.crt"}},
            "cert": {"secret": {"name": "a-client", "key": "tls.crt"}},
            "keySecret": {"name": "a-client", "key": "tls.key"},
        });
        assert_eq!(read["tlsConfig"], expected);
    }
}
