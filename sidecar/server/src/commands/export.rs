//! `tenantstore export`.

use super::{Finding, byte_progress, counted, open_selection};
use crate::cli::ExportOptions;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::{self, Write};
use tenantstore_engine::ReadContext;

pub(crate) fn export(ExportOptions { destination, selection }: ExportOptions) -> Result<Finding> {
    let (engine, query) = open_selection(selection)?;
    let name = destination.display();
    let created = fs::create_dir_all(&destination).and_then(|()| fs::read_dir(&destination));
    let mut entries = created.with_context(|| format!("cannot create {name}"))?;
    // The root of a new volume has this entry.
    let is_empty = entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "lost+found"));
    ensure!(is_empty, "{name} is not empty; export into a new folder");

    let blocks = engine.export(&query, &ReadContext::new(true), &destination, &mut byte_progress("Exporting"))?;
    writeln!(io::stdout(), "Wrote {} to {name}.", counted(blocks.len() as u64, "block"))?;
    Ok(Finding::of(&engine))
}
