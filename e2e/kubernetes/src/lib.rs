//! What the cluster tests share. They use the product as a person would, through `helm`, `kubectl` and `curl`.
//!
//! The cluster is the one that `E2E_KUBECONFIG` names, and never the current context.

mod client;
mod commands;
mod guide;
mod namespace;
mod prometheus;
pub mod release;
mod waiting;

pub use client::{Client, metric};
pub use commands::{helm, kubectl, repository_path, run, setting, try_run};
pub use guide::Guide;
pub use namespace::{Namespace, condition, items};
pub use prometheus::Prometheus;
pub use waiting::{eventually, expect_eq, now_seconds, within};
