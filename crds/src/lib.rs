//! The TenantStore resource.
