//! Leader election through a Lease.

use std::{pin::pin, time::Duration};

use anyhow::Context as _;
use k8s_openapi::api::coordination::v1::Lease;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};

use crate::{api::Cluster, options::Options};

/// A killed leader is replaced this long after its last renewal.
const LEASE_SECONDS: u64 = 15;
/// The lease is renewed this long before it expires.
const GRACE_SECONDS: u64 = 10;
const RETRY: Duration = Duration::from_secs(2);

/// Runs `work` whenever this replica holds the lease, until `stop`. A lease does not fence, so `work` is dropped as
/// soon as a renewal fails.
pub async fn while_leading<W: Future<Output = ()>>(
    cluster: &Cluster,
    options: &Options,
    stop: impl Future<Output = ()>,
    work: impl Fn() -> W,
) {
    let mut stop = pin!(stop);
    let mut manager = None;
    loop {
        let ended = tokio::select! {
            ended = term(cluster, options, &mut manager, &work) => Some(ended),
            () = &mut stop => None,
        };
        cluster.metrics.stop_leading();
        match ended {
            Some(Ok(())) => tracing::warn!("no longer leading"),
            Some(Err(error)) => tracing::warn!(error = format!("{error:#}"), "not leading"),
            None => break,
        }
        tokio::time::sleep(RETRY).await;
    }
    if let Some(manager) = manager
        && !matches!(tokio::time::timeout(RETRY, manager.release()).await, Ok(Ok(())))
    {
        tracing::warn!("cannot release the lease, so it will expire");
    }
}

/// Waits for the lease, and works until it is lost.
async fn term<W: Future<Output = ()>>(
    cluster: &Cluster,
    options: &Options,
    manager: &mut Option<LeaseManager>,
    work: &impl Fn() -> W,
) -> anyhow::Result<()> {
    let builder = LeaseManagerBuilder::new(cluster.client.clone(), &options.name)
        .with_namespace(&options.namespace)
        .with_identity(&options.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(GRACE_SECONDS);
    let manager = manager.insert(builder.build().await.context("cannot create the lease")?);
    while !manager.changed().await.context("cannot take the lease")? {}
    tracing::info!("leading");
    cluster.metrics.leader.set(1);
    tokio::select! {
        () = work() => Ok(()),
        changed = manager.changed() => changed.map(drop).context("cannot renew the lease"),
        error = overdue(cluster, options) => Err(error),
    }
}

/// Returns once the lease shows no recent renewal by this replica. The manager does not notice a renewal that hangs.
async fn overdue(cluster: &Cluster, options: &Options) -> anyhow::Error {
    let leases = cluster.namespaced::<Lease>(&options.namespace);
    let half_a_lease = Duration::from_secs(LEASE_SECONDS) / 2;
    let mut last_renewal = None;
    loop {
        tokio::time::sleep(half_a_lease + RETRY).await;
        let answer = tokio::time::timeout(half_a_lease - RETRY, leases.get(&options.name)).await;
        let is_renewed = match answer {
            Ok(Ok(Some(Lease { spec: Some(lease), .. }))) => {
                lease.holder_identity.as_ref() == Some(&options.identity)
                    && last_renewal.replace(lease.renew_time) != last_renewal
            }
            _ => false,
        };
        if !is_renewed {
            return anyhow::anyhow!("the lease was not renewed in time");
        }
    }
}
