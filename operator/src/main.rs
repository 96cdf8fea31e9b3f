//! The Kubernetes operator for TenantStore resources.

fn main() {}
