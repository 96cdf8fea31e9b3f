//! A data folder remembers its tenant and its last settings. A command without `--config` uses those settings, and
//! another tenant's manifest is refused.

use crate::config::Config;
use anyhow::{Context, Result, bail};
use std::path::Path;
use tenantstore_crds::UnknownFields;
use tenantstore_engine::Owner;

/// The settings that the folder `dir` last ran with, or the defaults if it has never been given a manifest.
pub(crate) fn last_config(dir: &Path, owner: Option<&Owner>) -> Result<Config> {
    let Some(owner) = owner else { return Ok(Config::default()) };
    tracing::info!(tenant = owner.tenant, "there is no --config, so the folder's last settings apply");
    Config::parse(dir, owner.settings.as_bytes(), UnknownFields::Ignore)
        .context("this release cannot use the folder's last settings; give --config")
}

/// Fails if the folder `dir` belongs to another tenant than that of `config`, unless `adopt_from` names that one.
pub(crate) fn check_tenant(dir: &Path, owner: Option<&Owner>, config: &Config, adopt_from: Option<&str>) -> Result<()> {
    let new = &config.manifest.tenant;
    match owner.map(|owner| &owner.tenant).filter(|old| *old != new) {
        None => {}
        Some(old) if adopt_from == Some(old.as_str()) => {
            tracing::warn!(old, new, "the folder passes to another tenant")
        }
        Some(old) => bail!(
            "{} holds the data of the tenant {old:?}, and the manifest is for {new:?}; correct the manifest or the \
             folder, or give the data to {new:?} with --adopt-from={old} (TENANTSTORE_ADOPT_FROM)",
            dir.display()
        ),
    }
    Ok(())
}
