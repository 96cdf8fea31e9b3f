//! The admission webhook that gives labelled pods their sidecar.
//!
//! It reads the store from the API server for each pod, so a replica that does not lead needs no cache, and a pod that
//! is created right after its store still finds it.

mod certificate;
pub mod checks;
pub mod sidecar;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail, ensure};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{
    ResourceExt,
    api::DynamicObject,
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_rustls::TlsAcceptor;

pub use self::certificate::{ServingConfig, keep_certificate};
use crate::{
    api::Cluster,
    children::sidecar_env,
    names::INJECT_LABEL,
    options::Options,
    store::{ParsedStore, RawStore},
};

const MAX_CONNECTIONS: usize = 256;
/// The API server's limit on an object, plus the review around it.
const MAX_REVIEW_BYTES: usize = 4 << 20;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// How often to check whether the leader has written a Secret. The total wait is well within the webhook's timeout.
const SECRET_ATTEMPTS: u32 = 20;
const SECRET_PAUSE: Duration = Duration::from_millis(250);

pub async fn serve(listener: TcpListener, certificate: ServingConfig, cluster: Cluster, options: Arc<Options>) {
    let routes = Router::new()
        .route("/inject", post(review))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state((cluster, options));
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a webhook connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let Some(tls) = certificate.borrow().clone() else { continue };
        let service = TowerToHyperService::new(routes.clone());
        // One review per connection: a kept one could lead to a replica that has gone, and the pod would lose its
        // sidecar.
        let exchange = async move {
            let stream = TokioIo::new(TlsAcceptor::from(tls).accept(stream).await?);
            anyhow::Ok(http1::Builder::new().keep_alive(false).serve_connection(stream, service).await?)
        };
        tokio::spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_TIMEOUT, exchange).await {
                tracing::debug!(%error, "a webhook connection failed");
            }
            drop(slot);
        });
    }
}

async fn review(
    State((cluster, options)): State<(Cluster, Arc<Options>)>,
    Json(review): Json<AdmissionReview<Pod>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let request: AdmissionRequest<Pod> = match review.try_into() {
        Ok(request) => request,
        Err(error) => return Json(AdmissionResponse::invalid(error).into_review()),
    };
    let (result, response) = match inject(&cluster, &options, &request).await {
        Ok(response) => ("injected", response),
        Err(error) => {
            let message = format!("no tenantstore sidecar was added: {error:#}");
            tracing::warn!(namespace = request.namespace, pod = request.name, message);
            let mut response = AdmissionResponse::from(&request);
            if options.require_injection {
                ("refused", response.deny(message))
            } else {
                response.warnings = Some(vec![message]);
                ("skipped", response)
            }
        }
    };
    cluster.metrics.injections.get_or_create(&[("result", result)]).inc();
    Json(response.into_review())
}

async fn inject(
    cluster: &Cluster,
    options: &Options,
    request: &AdmissionRequest<Pod>,
) -> anyhow::Result<AdmissionResponse> {
    let pod = request.object.as_ref().context("the request holds no pod")?;
    let name = pod.labels().get(INJECT_LABEL).with_context(|| format!("the pod has no label {INJECT_LABEL}"))?;
    let namespace = request.namespace.as_deref().unwrap_or_default();
    // Admission comes before validation, so the label could hold anything, and it is about to become part of a URL.
    let is_name =
        |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    ensure!(is_name(name) && is_name(namespace), "the label {INJECT_LABEL} must be the name of a TenantStore");

    let found = cluster.namespaced::<RawStore>(namespace).get(name).await?;
    let mut store = ParsedStore::parse(&found.with_context(|| format!("the namespace has no TenantStore {name}"))?)?;
    if let Some(name) = &store.spec.bucket.secret_name {
        // If the Secret cannot be read now, the pod still gets its sidecar and merely counts as outdated.
        let secret = cluster.namespaced::<Secret>(namespace).get(name).await.ok().flatten();
        store.set_bucket_secret(secret.as_ref());
    }
    let patch = sidecar::patch(&store, &options.stores, pod)?;
    if !patch.is_empty() {
        await_env_secret(cluster, &store).await?;
    }
    Ok(AdmissionResponse::from(request).with_patch(patch)?)
}

/// A pod that is created right after its store, or after a change to `pod.env`, must not start with other values.
async fn await_env_secret(cluster: &Cluster, store: &ParsedStore) -> anyhow::Result<()> {
    let Some(wanted) = sidecar_env::build(store) else { return Ok(()) };
    let secrets = cluster.namespaced::<Secret>(&store.namespace);
    for _ in 0..SECRET_ATTEMPTS {
        let live = secrets.get(&wanted.name_any()).await?.and_then(|live| live.data).unwrap_or_default();
        if wanted.data.iter().flatten().all(|(key, value)| live.get(key) == Some(value)) {
            return Ok(());
        }
        tokio::time::sleep(SECRET_PAUSE).await;
    }
    bail!("the Secret {} does not hold the values of pod.env yet", wanted.name_any())
}
