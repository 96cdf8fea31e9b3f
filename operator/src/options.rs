//! The command line. The Helm chart sets it.

use std::{net::IpAddr, num::NonZeroUsize};

use clap::{Args, Parser};

/// Runs TenantStore resources, and injects Sidecar stores into labelled pods.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Options {
    /// The name of the operator's Lease, Service and MutatingWebhookConfiguration. Its certificate is in NAME-webhook.
    #[arg(long, default_value = "tenantstore")]
    pub name: String,
    /// The namespace that the operator runs in.
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// This replica's name in the Lease.
    #[arg(long, env = "POD_NAME")]
    pub identity: String,
    /// Watch only this namespace. Repeat it for more. By default all are watched.
    #[arg(long = "watch-namespace", value_name = "NAMESPACE")]
    pub watch_namespaces: Vec<String>,
    /// The port of the probes and metrics.
    #[arg(long, default_value_t = 8080)]
    pub ops_port: u16,
    /// The port of the webhook.
    #[arg(long, default_value_t = 9443)]
    pub webhook_port: u16,
    /// Only read the webhook's certificate: something else, such as cert-manager, issues and publishes it.
    #[arg(long)]
    pub external_certificate: bool,
    /// Refuse a labelled pod that cannot be given its sidecar, instead of admitting it with a warning.
    #[arg(long)]
    pub require_injection: bool,
    /// How many stores at a time have their pods replaced because the operator or its defaults have changed.
    #[arg(long, default_value = "3")]
    pub max_concurrent_upgrades: NonZeroUsize,
    #[command(flatten)]
    pub stores: StoreDefaults,
}

/// What stores get where their spec is silent.
#[derive(Debug, Clone, Args)]
pub struct StoreDefaults {
    /// The stores' image.
    #[arg(long)]
    pub image: String,
    /// When the stores' image is pulled.
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub image_pull_policy: String,
    /// The stores' user. Leave it out where the platform assigns one.
    #[arg(long)]
    pub run_as_user: Option<u32>,
    /// The group that owns the stores' volumes. Leave it out where the platform assigns one.
    #[arg(long)]
    pub fs_group: Option<u32>,
    /// The address that the operator and the stores listen on: `::` in an IPv6 cluster.
    #[arg(long, default_value = "0.0.0.0")]
    pub bind_address: IpAddr,
    /// The cluster's DNS domain, for the stores' URLs.
    #[arg(long, default_value = "cluster.local")]
    pub cluster_domain: String,
}
