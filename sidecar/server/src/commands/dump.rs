//! `tenantstore dump`.

use super::sample_text::ValueText;
use super::{Finding, progress_bar, require_folder};
use crate::cli::DumpOptions;
use crate::syntax;
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;
use tenantstore_engine::{Engine, Environment, Query, ReadContext, ReadScratch, SortedSeries, StorageError};

pub(crate) fn dump(options: DumpOptions) -> Result<Finding> {
    let range = syntax::time_range(options.start, options.end);
    ensure!(range.min_ms <= range.max_ms, "--end is before --start");
    require_folder(&options.data.path)?;
    // Where the samples go to the terminal, they are the progress.
    let progress = match io::stdout().is_terminal() {
        true => ProgressBar::hidden(),
        false => progress_bar("{spinner} {human_pos} series printed"),
    };
    progress.enable_steady_tick(Duration::from_millis(200));
    let engine = Engine::open_read_only(&options.data.path, Environment::default())?;
    match print(engine.select(Query::new(options.selectors, range), &ReadContext::new(true)), &progress)? {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written.context("cannot write the samples")?,
    }
    // The engine has logged each finding.
    Ok(if engine.stats().damage_reports == 0 { Finding::Sound } else { Finding::Damaged })
}

/// The inner result is that of writing.
fn print(mut selection: SortedSeries, progress: &ProgressBar) -> Result<io::Result<()>, StorageError> {
    let (mut out, mut scratch, mut written) = (BufWriter::new(io::stdout().lock()), ReadScratch::default(), Ok(()));
    while written.is_ok()
        && let Some(mut series) = selection.next(&mut scratch)?
    {
        let labels = series.labels.to_string();
        series.samples.for_each(|sample| {
            if written.is_ok() {
                written = writeln!(out, "{labels} {} {}", ValueText(sample.value), sample.time_ms);
            }
        })?;
        progress.inc(1);
    }
    Ok(written.and_then(|()| out.flush()))
}
