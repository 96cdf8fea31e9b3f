use super::*;
use crate::admission::{Charge, Timeouts};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use std::io::{BufReader, Read};
use std::net::TcpStream;
use std::time::Duration;

struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
struct Identity {
    cert: String,
    key: String,
}

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self) -> Identity {
        self.issue_for("localhost", &[])
    }

    fn issue_for(&self, host: &str, usages: &[ExtendedKeyUsagePurpose]) -> Identity {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([host.to_owned()]).unwrap());
        params.extended_key_usages = usages.to_vec();
        let cert = params.signed_by(&key, &self.0).unwrap();
        Identity { cert: cert.pem(), key: key.serialize_pem() }
    }

    fn serving(&self) -> Setup {
        let identity = self.issue();
        Setup::default().file("tls-cert-file", &identity.cert).file("tls-key-file", &identity.key)
    }

    /// A client that trusts this authority alone.
    fn connect(
        &self,
        server: &TestServer,
        own: Option<&Identity>,
    ) -> Connection<StreamOwned<ClientConnection, TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let builder = builder.with_root_certificates(roots);
        let config = match own {
            None => builder.with_no_client_auth(),
            Some(own) => {
                let chain = vec![CertificateDer::from_pem_slice(own.cert.as_bytes()).unwrap()];
                builder
                    .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap())
                    .unwrap()
            }
        };
        let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        Connection(BufReader::new(StreamOwned::new(session, server.socket())))
    }

    fn can_push(&self, server: &TestServer, own: Option<&Identity>) -> bool {
        self.connect(server, own).call(&push()).is_ok_and(|response| response.status == 204)
    }
}

fn push() -> Request {
    Request::push([floats("a", &[(at(0), 1.0)])])
}

#[test]
fn silent_and_plain_clients_hold_up_no_handshake() {
    let authority = Authority::new("servers");
    let server = authority.serving().start();
    let mut silent = server.connect();
    assert!(server.connect().call(&push()).is_err());
    assert!(authority.can_push(&server, None));
    assert!(silent.stays_silent(), "the push was served only after the silent client had timed out");
}

#[test]
fn the_certificate_rotates_and_a_mismatched_pair_keeps_the_last_good_one() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let server = old.serving().start();
    let mut open = old.connect(&server, None);
    open.call(&push()).unwrap().expect(204);

    let identity = new.issue();
    server.files.write("tls-cert-file", &identity.cert);
    wait_until("the mismatch shows", || server.store.status().problems.concat().contains("tls-key-file"));
    assert!(old.can_push(&server, None));

    server.files.write("tls-key-file", &identity.key);
    wait_until("the fault is gone", || server.store.status().problems.is_empty());
    assert!(new.can_push(&server, None) && !old.can_push(&server, None));
    open.call(&push()).unwrap().expect(204);
}

#[test]
fn client_certificates_are_required_and_their_authority_rotates() {
    let [servers, old, new] = ["servers", "old", "new"].map(Authority::new);
    let server = servers.serving().file("tls-client-ca-file", &old.0.pem()).start();
    let clients = [None, Some(old.issue()), Some(new.issue())];
    let admitted = || clients.each_ref().map(|own| servers.can_push(&server, own.as_ref()));
    assert_eq!(admitted(), [false, true, false]);

    server.files.write("tls-client-ca-file", &new.0.pem());
    wait_until("only the new authority counts", || admitted() == [false, false, true]);

    server.files.write("tls-client-ca-file", "");
    wait_until("the fault shows", || server.store.status().problems.concat().contains("tls-client-ca-file"));
    assert_eq!(admitted(), [false, false, true]);
}

#[test]
fn a_store_that_stays_up_without_a_certificate_serves_nothing_in_the_clear() {
    let server = Setup::default().flag("--stay-up").path("tls-cert-file").path("tls-key-file").start();
    assert!(server.connect().call(&push()).is_err());
    assert_eq!(server.store.state(), tenantstore_crds::StoreState::Failed);

    let authority = Authority::new("servers");
    let identity = authority.issue();
    server.files.write("tls-cert-file", &identity.cert);
    server.files.write("tls-key-file", &identity.key);
    wait_until("TLS works", || authority.can_push(&server, None));
}

#[test]
fn a_handshake_that_stalls_is_given_up() {
    let mut setup = Authority::new("servers").serving();
    setup.api =
        |store| Api::with_timeouts(store, Timeouts { handshake: Duration::from_millis(300), ..Timeouts::default() });
    let server = setup.start();
    for start in [&[][..], &[0x16, 0x03, 0x01]] {
        let mut connection = server.connect();
        connection.send(start).unwrap();
        assert_eq!(connection.0.read(&mut [0]).unwrap(), 0);
    }
    assert_eq!(server.store.admission.push_sessions.used(), 0);
}

#[test]
fn long_requests_and_answers_pass_on_one_connection() {
    let authority = Authority::new("servers");
    let server = authority.serving().start();
    let mut connection = authority.connect(&server, None);
    for bytes in [100, 30_000, 3_000_000, 100] {
        connection.call(&limits::push_of("a", bytes)).unwrap().expect(204);
        let read = Request::read(tenantstore_remote::messages::ReadRequest::SAMPLES, [query(&[("__name__", "a")])]);
        assert!(connection.call(&read).unwrap().expect(200).body.len() > bytes / 3);
    }
}

const ONLY_SERVER: &[ExtendedKeyUsagePurpose] = &[ExtendedKeyUsagePurpose::ServerAuth];

/// Two shards that share `identity`, and that require client certificates from `users`.
fn pods_under_mutual_tls(identity: &Identity, users: &Authority) -> [TestServer; 2] {
    let pods = [0, 1].map(|shard| {
        let setup = Setup::default().spec("{}").flag(&format!("--shard={shard}")).path("tls-peer-ca-file");
        let setup = setup.file("tls-cert-file", &identity.cert).file("tls-key-file", &identity.key);
        setup.file("tls-client-ca-file", &users.0.pem()).start()
    });
    let entry = |shard: usize| serde_json::json!({"shard": shard, "replica": 0, "url": format!("https://localhost:{}", pods[shard].0.port())});
    pods.iter().for_each(|pod| pod.list("{}", &[entry(0), entry(1)]));
    pods.iter().for_each(|pod| pod.await_list(2));
    pods
}

/// Whether `from` gets an answer from `to`. A new runtime has none of the earlier connections.
fn reaches(from: &TestServer, to: &TestServer) -> bool {
    let url = format!("https://localhost:{}/", to.0.port());
    transport::runtime().block_on(from.store.to_pods.ping(&url)).is_ok()
}

#[test]
fn users_who_hold_all_buffers_hold_up_no_handshake_of_a_pod() {
    let [servers, users] = ["servers", "users"].map(Authority::new);
    let [a, b] = pods_under_mutual_tls(&servers.issue_for("localhost", ONLY_SERVER), &users);
    let admission = &b.store.admission;
    let _held = [&admission.push_sessions, &admission.read_sessions, &admission.peer_sessions].map(|budget| {
        let mut charge = Charge::on(budget.clone());
        charge.force(budget.capacity());
        charge
    });
    assert!(reaches(&a, &b));
}

fn rotate(pod: &TestServer, identity: &Identity, issuer: &Authority, user: &Identity) {
    pod.files.write("tls-cert-file", &identity.cert);
    pod.files.write("tls-key-file", &identity.key);
    wait_until("the certificate is in force", || {
        issuer.connect(pod, Some(user)).call(&Request::get("/-/healthy")).is_ok()
    });
}

#[test]
fn pods_admit_each_other_by_a_server_certificate_and_admit_no_other_one() {
    let [servers, users, strangers] = ["servers", "users", "strangers"].map(Authority::new);
    let identity = servers.issue_for("localhost", ONLY_SERVER);
    let [a, b] = pods_under_mutual_tls(&identity, &users);
    assert!(reaches(&a, &b) && reaches(&b, &a) && a.store.status().problems.is_empty());
    let tsdb = servers.connect(&a, Some(&users.issue())).call(&Request::get("/api/v1/status/tsdb")).unwrap();
    assert_eq!(tsdb.data()["headStats"]["numSeries"], 0);

    let sibling = servers.issue_for("localhost", ONLY_SERVER);
    assert!(!servers.can_push(&a, Some(&sibling)));
    a.files.write("tls-peer-ca-file", &servers.0.pem());
    wait_until("the authority is in force", || servers.can_push(&a, Some(&sibling)));
    for other in [
        servers.issue_for("elsewhere", &[]),
        servers.issue_for("localhost", &[ExtendedKeyUsagePurpose::ClientAuth]),
        users.issue_for("elsewhere", ONLY_SERVER),
        strangers.issue(),
    ] {
        assert!(!servers.can_push(&a, Some(&other)));
    }
    assert!(!servers.can_push(&a, None));

    a.files.write("tls-peer-ca-file", "no certificate");
    wait_until("the fault shows", || a.store.status().problems.concat().contains("tls-peer-ca-file"));
    assert!(servers.can_push(&a, Some(&sibling)));
    a.files.remove("tls-peer-ca-file");
    wait_until("the authority is gone", || !servers.can_push(&a, Some(&sibling)));
}

#[test]
fn pods_reach_each_other_while_their_certificate_rotates() {
    let [old, new, users] = ["old", "new", "users"].map(Authority::new);
    let pods = pods_under_mutual_tls(&old.issue_for("localhost", ONLY_SERVER), &users);
    let ([a, b], user, next) = (&pods, users.issue(), new.issue_for("localhost", ONLY_SERVER));

    rotate(a, &next, &new, &user);
    assert!(!reaches(b, a) && !reaches(a, b), "nothing tells the second pod that the new certificate is the store's");
    // The first pod has no such file, and knows the old certificate as its own.
    b.files.write("tls-peer-ca-file", &new.0.pem());
    wait_until("the authority is in force", || reaches(b, a));
    assert!(reaches(a, b));

    b.files.remove("tls-peer-ca-file");
    rotate(b, &next, &new, &user);
    assert!(reaches(a, b) && reaches(b, a));
}

#[test]
fn a_pod_sends_nothing_to_a_certificate_for_another_host() {
    let authority = Authority::new("servers");
    let pod = authority.serving().file("tls-peer-ca-file", &authority.0.pem()).start();
    let identity = authority.issue_for("elsewhere", &[]);
    let other = Setup::default().file("tls-cert-file", &identity.cert).file("tls-key-file", &identity.key).start();
    assert!(!reaches(&pod, &other) && reaches(&pod, &authority.serving().start()));
}

#[test]
fn any_request_may_follow_small_pushes() {
    let authority = Authority::new("servers");
    let server = authority.serving().start();
    lanes::mix_requests(&server, authority.connect(&server, None));
}
