//! TLS settings from PEM files. Errors name the file and never quote it.

use super::reload::FileContents;
use anyhow::{Context, Result, anyhow};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use std::sync::Arc;

pub(super) fn settings(
    cert: &FileContents<'_>,
    key: &FileContents<'_>,
    client_ca: Option<&FileContents<'_>>,
) -> Result<ServerConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(file) => {
            let mut authorities = RootCertStore::empty();
            for certificate in certificates(file)? {
                authorities.add(certificate).with_context(|| format!("cannot use {}", file.path.display()))?;
            }
            WebPkiClientVerifier::builder_with_provider(authorities.into(), provider.clone()).build()?
        }
    };
    let private_key = PrivateKeyDer::from_pem_slice(key.bytes)
        .map_err(|_| anyhow!("{} holds no unencrypted private key in PEM", key.path.display()))?;
    let mut settings = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(certificates(cert)?, private_key)
        .with_context(|| format!("cannot use {} with the key {}", cert.path.display(), key.path.display()))?;
    settings.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(settings)
}

fn certificates(file: &FileContents<'_>) -> Result<Vec<CertificateDer<'static>>> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(file.bytes).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| anyhow!("{} holds no valid PEM certificate", file.path.display()))
}
