//! Makes, publishes and rotates the webhook's certificate.
//!
//! The certificate signs itself and lives in a Secret that all replicas share; when two write at once, the API server
//! lets one win. A new certificate is first added to the webhook configuration's bundle, beside its predecessors, and
//! served only after that, so no call fails during a rotation.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Secret},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::sync::watch;
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use crate::{
    api::{Cluster, as_text, secret_text},
    children::credentials::{CERTIFICATE, PRIVATE_KEY},
    options::Options,
};

/// The TLS settings to serve with, once there are any.
pub type ServingConfig = watch::Receiver<Option<Arc<ServerConfig>>>;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME_DAYS: i32 = 365;
const RENEW_BEFORE_DAYS: i32 = 120;
const PREDECESSORS_TRUSTED: usize = 2;

pub async fn keep_certificate(
    cluster: Cluster,
    options: Arc<Options>,
    serving: watch::Sender<Option<Arc<ServerConfig>>>,
) {
    let mut served = None;
    loop {
        let next =
            if options.external_certificate { read(&cluster, &options).await } else { renew(&cluster, &options).await };
        match next.and_then(|pair| pair.map(|pair| Ok((pair.server_config()?, pair.certificate))).transpose()) {
            Ok(Some((config, certificate))) if served.as_ref() != Some(&certificate) => {
                tracing::info!("serving a new webhook certificate");
                serving.send_replace(Some(Arc::new(config)));
                served = Some(certificate);
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot update the webhook certificate"),
        }
        tokio::time::sleep(if served.is_some() { CHECK_INTERVAL } else { Duration::from_secs(1) }).await;
    }
}

fn secret_name(options: &Options) -> String {
    format!("{}-webhook", options.name)
}

async fn read(cluster: &Cluster, options: &Options) -> anyhow::Result<Option<PemPair>> {
    let name = secret_name(options);
    let secret = cluster.namespaced::<Secret>(&options.namespace).get(&name).await?;
    Ok(Some(
        secret.as_ref().and_then(PemPair::from_secret).with_context(|| format!("{name} holds no certificate yet"))?,
    ))
}

/// Takes one step towards a fresh, published certificate, and returns it if no step was left.
async fn renew(cluster: &Cluster, options: &Options) -> anyhow::Result<Option<PemPair>> {
    let configurations = cluster.all::<MutatingWebhookConfiguration>();
    let mut configuration = configurations.get(&options.name).await?.context("the webhook is not registered")?;
    let (secrets, name) = (cluster.namespaced::<Secret>(&options.namespace), secret_name(options));
    let secret = secrets.get(&name).await?;
    let (host, now) = (format!("{}.{}.svc", options.name, options.namespace), Timestamp::now());

    let pair = match secret.as_ref().and_then(PemPair::from_secret) {
        Some(pair) if pair.is_good_for(&host, now) => pair,
        _ => {
            let pair = PemPair::generate(&host, now)?;
            let metadata = ObjectMeta {
                name: Some(name.clone()),
                // With this owner, the Secret is deleted when the chart is uninstalled.
                owner_references: configuration.owner_ref(&()).map(|owner| vec![owner]),
                resource_version: secret.as_ref().and_then(Secret::resource_version),
                ..Default::default()
            };
            let entries = [(CERTIFICATE, &pair.certificate), (PRIVATE_KEY, &pair.key)];
            let data = Some(entries.map(|(key, pem)| (key.to_owned(), ByteString(pem.clone().into_bytes()))).into());
            let renewed = Secret { metadata, type_: Some("kubernetes.io/tls".into()), data, ..Default::default() };
            match secret {
                Some(_) => secrets.merge(&name, &renewed).await?,
                None => secrets.create(&renewed).await?,
            }
            pair
        }
    };

    let mut published = true;
    for webhook in configuration.webhooks.iter_mut().flatten() {
        let field = &mut webhook.client_config.ca_bundle;
        if let Some(bundle) = extend_bundle(&field.as_ref().and_then(as_text).unwrap_or_default(), &pair.certificate) {
            *field = Some(ByteString(bundle.into_bytes()));
            published = false;
        }
    }
    if !published {
        configuration.metadata =
            ObjectMeta { resource_version: configuration.resource_version(), ..Default::default() };
        configurations.merge(&options.name, &configuration).await?;
    }
    Ok(published.then_some(pair))
}

/// The bundle with `certificate` in front and the oldest dropped, or `None` if it is already there.
fn extend_bundle(bundle: &str, certificate: &str) -> Option<String> {
    let earlier = bundle.split_inclusive("-----END CERTIFICATE-----").take(PREDECESSORS_TRUSTED);
    let lines = std::iter::once(certificate).chain(earlier).map(str::trim).filter(|text| !text.is_empty());
    (!bundle.contains(certificate.trim())).then(|| lines.flat_map(|text| [text, "\n"]).collect())
}

/// A certificate and its key, in PEM.
struct PemPair {
    certificate: String,
    key: String,
}

impl PemPair {
    fn generate(host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        let in_days = |days: i32| {
            let date = (now + DAY * days).to_zoned(TimeZone::UTC).date();
            rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
        };
        let mut params = rcgen::CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(rcgen::DnType::CommonName, "tenantstore webhook");
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        // The day before allows for an API server whose clock is behind.
        (params.not_before, params.not_after) = (in_days(-1), in_days(LIFETIME_DAYS));
        let key = rcgen::KeyPair::generate()?;
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    fn from_secret(secret: &Secret) -> Option<Self> {
        Some(Self { certificate: secret_text(secret, CERTIFICATE)?, key: secret_text(secret, PRIVATE_KEY)? })
    }

    fn server_config(&self) -> anyhow::Result<ServerConfig> {
        let chain = CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        Ok(builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?)
    }

    fn is_good_for(&self, host: &str, now: Timestamp) -> bool {
        let Ok(der) = CertificateDer::from_pem_slice(self.certificate.as_bytes()) else { return false };
        let Ok((_, parsed)) = parse_x509_certificate(&der) else { return false };
        let Ok(Some(names)) = parsed.subject_alternative_name() else { return false };
        names.value.general_names.contains(&GeneralName::DNSName(host))
            && parsed.validity().not_after.timestamp() > (now + DAY * RENEW_BEFORE_DAYS).as_second()
            && self.server_config().is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "tenantstore.system.svc";

    #[test]
    fn a_certificate_is_replaced_well_before_it_expires() {
        let now: Timestamp = "2030-02-28T12:00:00Z".parse().unwrap();
        let pair = PemPair::generate(HOST, now).unwrap();
        assert!(pair.is_good_for(HOST, now + DAY * 240));
        assert!(!pair.is_good_for(HOST, now + DAY * 250));
    }

    #[test]
    fn a_certificate_for_another_name_or_key_is_replaced() {
        let now = Timestamp::now();
        let (pair, other) = (PemPair::generate(HOST, now).unwrap(), PemPair::generate(HOST, now).unwrap());
        assert!(!pair.is_good_for("other.system.svc", now));
        assert!(!PemPair { key: other.key, ..pair }.is_good_for(HOST, now));
        assert!(!PemPair { certificate: "damaged".into(), key: String::new() }.is_good_for(HOST, now));
    }

    #[test]
    fn the_bundle_keeps_trusting_what_other_replicas_may_still_serve() {
        let certificates: Vec<String> =
            (0..4).map(|_| PemPair::generate(HOST, Timestamp::now()).unwrap().certificate).collect();
        let bundle = certificates.iter().fold(String::new(), |bundle, next| extend_bundle(&bundle, next).unwrap());
        assert_eq!(bundle, [3, 2, 1].map(|index| certificates[index].as_str()).concat());
        assert_eq!(extend_bundle(&bundle, &certificates[3]), None);
    }
}
