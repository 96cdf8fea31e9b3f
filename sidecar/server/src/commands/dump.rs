//! `tenantstore dump`.

use super::sample_text::ValueText;
use super::{Finding, open_selection, progress_bar};
use crate::cli::Selection;
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;
use tenantstore_engine::{ReadContext, ReadScratch, SortedSeries, StorageError};

pub(crate) fn dump(selection: Selection) -> Result<Finding> {
    // Where the samples go to the terminal, they are the progress.
    let progress = match io::stdout().is_terminal() {
        true => ProgressBar::hidden(),
        false => progress_bar("{spinner} {human_pos} series printed"),
    };
    progress.enable_steady_tick(Duration::from_millis(200));
    let (engine, query) = open_selection(selection)?;
    match print(engine.select(query, &ReadContext::new(true)), &progress)? {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written.context("cannot write the samples")?,
    }
    Ok(Finding::of(&engine))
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
