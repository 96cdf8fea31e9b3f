//! `tenantstore import`.

use super::import_bucket::BucketSource;
use super::{Finding, byte_progress, counted, require_folder};
use crate::cli::ImportOptions;
use crate::config::Config;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::{self, Write};
use tenantstore_engine::{Engine, Environment, LeftBehind, Maintenance};

pub(crate) fn import(options: &ImportOptions) -> Result<Finding> {
    let source = &options.source;
    let config = match &options.config.path {
        None => Config::default(),
        Some(path) => {
            let contents = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            Config::parse(path, &contents, options.config.unknown_fields())?
        }
    };
    let bucket = match source.to_str().filter(|source| source.contains("://")) {
        Some(url) => Some(BucketSource::find(&url.parse()?, &config, &options.identity)?),
        None => require_folder(source).map(|()| None)?,
    };
    // The store may run with a longer retention than this command was told of, so nothing may expire here.
    let environment = Environment { maintenance: Maintenance::Manual, ..Environment::default() };
    let engine = Engine::open(&options.data.path, config.engine_settings(Default::default()), environment)?;
    let report = match &bucket {
        Some(bucket) => bucket.import(&engine)?,
        None => engine.import(source, &mut byte_progress("Importing"))?,
    };
    engine.close()?;

    let (imported, present, left) = (&report.imported, &report.already_present, &report.left_behind);
    ensure!(
        bucket.is_some() || imported.len() + present.len() + left.len() > 0,
        "{} holds no blocks; name the folder that has the block folders directly in it",
        source.display()
    );
    let mut out = io::stdout().lock();
    imported.iter().try_for_each(|block| writeln!(out, "imported: {block}"))?;
    present.iter().try_for_each(|block| writeln!(out, "already present: {block}"))?;
    left.iter().try_for_each(|item| writeln!(out, "left behind: {item}"))?;
    let blocks = counted(imported.len() as u64, "block");
    writeln!(out, "Imported {blocks}; {} already present, {} left behind.", present.len(), left.len())?;
    let has_damage = left.iter().any(|item| matches!(item, LeftBehind::Damaged(..)))
        || bucket.is_some_and(|bucket| bucket.has_damage());
    Ok(if has_damage { Finding::Damaged } else { Finding::Sound })
}
