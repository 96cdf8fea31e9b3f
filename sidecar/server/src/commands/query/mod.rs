//! `tenantstore query`. A running store and a folder give the same JSON, which the table is made from.

mod folder;
mod remote;
mod table;

use super::Finding;
use crate::cli::{OutputFormat, QueryOptions};
use crate::syntax;
use anyhow::{Context, Result, ensure};
use std::io::{self, BufWriter, Write};
use std::time::Duration;
use tenantstore_promql::Timing;

/// A range without `--step` has about this many steps, of whole seconds.
const DEFAULT_STEPS: u64 = 60;

pub(crate) fn query(options: &QueryOptions) -> Result<Finding> {
    let timing = timing(options)?;
    let (json, finding) = match &options.data_dir {
        Some(dir) => folder::evaluate(dir, options, timing)?,
        None => (remote::evaluate(options, timing)?, Finding::Sound),
    };
    let answer = table::Answer::parse(&json)?;
    for note in answer.notes() {
        let _ = writeln!(io::stderr(), "{note}");
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match options.output {
        OutputFormat::Table => answer.print(&mut out),
        OutputFormat::Json => out.write_all(&json).and_then(|()| writeln!(out)),
    };
    match written.and_then(|()| out.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written.context("cannot write the answer")?,
    }
    Ok(finding)
}

fn timing(options: &QueryOptions) -> Result<Timing> {
    let end_ms = options.time.or(options.end).unwrap_or_else(syntax::now_ms);
    let before_end = options.last.map(|length| end_ms.saturating_sub(length.as_millis() as i64));
    let Some(start_ms) = options.start.or(before_end) else { return Ok(Timing::Instant { time_ms: end_ms }) };
    ensure!(start_ms <= end_ms, "--end, which is now by default, is before --start");
    let default_step = Duration::from_secs(end_ms.abs_diff(start_ms).div_ceil(1000 * DEFAULT_STEPS).max(1));
    syntax::steps(start_ms, end_ms, options.step.unwrap_or(default_step)).context("cannot use this --step")
}
