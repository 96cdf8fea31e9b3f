//! The commands other than `serve`. Results go to standard output, all else to standard error.

mod completions;
mod dump;
mod export;
mod import;
mod import_bucket;
mod query;
mod sample_text;
mod verify;

use crate::cli::Selection;
use crate::logging::{self, LogFormat};
use crate::syntax;
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use tenantstore_engine::{Engine, Environment, Progress, Query};
use tracing::level_filters::LevelFilter;

pub(crate) use completions::completions;
pub(crate) use dump::dump;
pub(crate) use export::export;
pub(crate) use import::import;
pub(crate) use query::query;
pub(crate) use verify::verify;

/// What a command that ran to its end has seen of the data.
pub(crate) enum Finding {
    Sound,
    Damaged,
    /// An import has left a sound block behind.
    Incomplete,
}

impl Finding {
    /// What the reads of `engine` have met. It has logged each piece of damage.
    fn of(engine: &Engine) -> Self {
        if engine.stats().damage_reports == 0 { Self::Sound } else { Self::Damaged }
    }
}

pub(crate) fn run(command: impl FnOnce() -> Result<Finding>) -> ExitCode {
    logging::start(LogFormat::Text, LevelFilter::WARN);
    match command() {
        Ok(Finding::Sound) => ExitCode::SUCCESS,
        Ok(Finding::Damaged) => ExitCode::from(3),
        Ok(Finding::Incomplete) => ExitCode::from(4),
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A mistyped path must not pass for an empty store.
fn require_folder(path: &Path) -> Result<()> {
    let found = path.metadata().with_context(|| format!("cannot open {}", path.display()))?;
    ensure!(found.is_dir(), "{} is not a folder", path.display());
    Ok(())
}

/// Opens the folder without changing it, and returns the query for the selected samples too.
fn open_selection(selection: Selection) -> Result<(Engine, Query)> {
    let range = syntax::time_range(selection.start, selection.end);
    ensure!(range.min_ms <= range.max_ms, "--end is before --start");
    require_folder(&selection.data.path)?;
    let engine = Engine::open_read_only(&selection.data.path, Environment::default())?;
    Ok((engine, Query::new(selection.selectors, range)))
}

/// A bar that is drawn only on a terminal, and cleared when it is dropped.
fn progress_bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

fn byte_progress(verb: &str) -> impl FnMut(Progress) + use<> {
    let bar = progress_bar(&format!("{verb} {{wide_bar}} {{bytes}} of {{total_bytes}}, {{eta}} left"));
    move |progress| {
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.done_bytes);
    }
}

/// `1 block`, `2 blocks`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
