//! Sends an expression to a running store.

use super::table::Printable;
use crate::cli::{QueryOptions, StoreAccess};
use crate::tokens::TokenSet;
use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, Identity, StatusCode, redirect};
use std::fs;
use std::path::Path;
use std::time::Duration;
use tenantstore_promql::Timing;

/// For connecting, and for the store's own answer to a `--timeout` that has passed.
const PATIENCE: Duration = Duration::from_secs(10);

/// How much of an answer that is no JSON an error shows.
const MAX_SHOWN_BYTES: usize = 300;

/// The answer as JSON.
pub(super) fn evaluate(options: &QueryOptions, timing: Timing) -> Result<Vec<u8>> {
    let (route, form) = form(options, timing);
    let mut url = options.store.url.clone();
    url.set_path(&format!("{}/api/v1/{route}", url.path().trim_end_matches('/')));
    let mut request = client(&options.store)?.post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    if let Some(path) = &options.store.token_file {
        let tokens = TokenSet::parse(path, &read(path)?)?;
        request = request.bearer_auth(tokens.first().with_context(|| format!("{} holds no token", path.display()))?);
    }
    if let Some(timeout) = options.timeout {
        request = request.timeout(timeout + PATIENCE);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exchange = runtime.block_on(async {
        let response = request.body(form).send().await?;
        Ok((response.status(), response.bytes().await?))
    });
    let (status, body) = exchange.map_err(reqwest::Error::without_url).with_context(|| {
        let origin = options.store.url.origin().ascii_serialization();
        format!("no answer from {origin}; name a running store with --url, or a stopped one with --data-dir")
    })?;
    if status.is_success() { Ok(body.into()) } else { Err(refusal(status, &body)) }
}

fn form(options: &QueryOptions, timing: Timing) -> (&'static str, String) {
    let seconds = |time_ms: i64| (time_ms as f64 / 1000.0).to_string();
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("query", &options.expression);
    form.extend_pairs(options.timeout.map(|timeout| ("timeout", format!("{}ms", timeout.as_millis()))));
    form.extend_pairs(options.partial_response.then_some(("partial_response", "true")));
    match timing {
        Timing::Instant { time_ms } => ("query", form.append_pair("time", &seconds(time_ms)).finish()),
        Timing::Range { start_ms, end_ms, step_ms } => {
            let times = [("start", seconds(start_ms)), ("end", seconds(end_ms)), ("step", format!("{step_ms}ms"))];
            ("query_range", form.extend_pairs(times).finish())
        }
    }
}

fn client(store: &StoreAccess) -> Result<Client> {
    let mut builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(PATIENCE);
    if let Some(path) = &store.ca {
        let authorities = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
        ensure!(!authorities.is_empty(), "{} holds no valid PEM certificate", path.display());
        builder = builder.tls_certs_only(authorities);
    } else if store.url.scheme() == "http" {
        // The system may have no authorities, and this needs none.
        builder = builder.tls_certs_only([]);
    }
    if let Some((cert, key)) = store.cert.as_ref().zip(store.key.as_ref()) {
        let identity = Identity::from_pem(&[read(cert)?, read(key)?].join(&b'\n'))
            .map_err(|_| anyhow!("{} and {} are no certificate and key in PEM", cert.display(), key.display()))?;
        builder = builder.identity(identity);
    }
    builder.build().context("cannot set up TLS")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn refusal(status: StatusCode, body: &[u8]) -> anyhow::Error {
    let envelope: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let text = String::from_utf8_lossy(&body[..body.len().min(MAX_SHOWN_BYTES)]);
    let advice = if status == StatusCode::UNAUTHORIZED { "; give the read token with --token-file" } else { "" };
    anyhow!("{} ({status}){advice}", Printable(envelope["error"].as_str().unwrap_or(text.trim())))
}
