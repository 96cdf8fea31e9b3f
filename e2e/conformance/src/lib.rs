//! Runs PromQL test scripts on the storage engine. The format is that of Prometheus's `.test` files, and
//! `docs/testing.md` describes what is added to it.

mod check;
mod report;
mod script;
mod stores;
mod variants;

pub use report::Report;

use anyhow::{Context, Result, ensure};
use script::{Command, Eval};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::{fs, thread};
use stores::Stores;
use tenantstore_promql::{Options, STACK_BYTES};

/// Runs every `.test` file of a folder. It is an error if there is none, or if one cannot be read or loaded.
pub fn run_folder(folder: &Path) -> Result<Report> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        files.extend(Some(entry?.path()).filter(|path| path.extension().is_some_and(|ending| ending == "test")));
    }
    ensure!(!files.is_empty(), "{} holds no .test file", folder.display());
    files.sort();
    let mut report = Report::default();
    for file in files {
        let name = file.display().to_string();
        report.extend(run_script(&name, &fs::read_to_string(&file).with_context(|| format!("cannot read {name}"))?)?);
    }
    Ok(report)
}

/// Runs one script on an empty store. Failures and errors start with `name` and a line number.
pub fn run_script(name: &str, text: &str) -> Result<Report> {
    thread::scope(|scope| {
        let runner = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || run(name, text))?;
        runner.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

fn run(name: &str, text: &str) -> Result<Report> {
    let mut options = Options { delays_name_removal: true, uses_start_timestamps: true, ..Options::default() };
    let (mut report, mut stores) = (Report::default(), Stores::open()?);
    for (line, paragraph) in script::paragraphs(text) {
        let place = format!("{name}:{line}");
        match Command::parse(&paragraph).context(place.clone())? {
            Command::Clear => stores = Stores::open()?,
            Command::Options(chosen) => options = chosen,
            Command::Load(series) => stores.load(&series).context(place)?,
            Command::Eval(eval) => match panic::catch_unwind(AssertUnwindSafe(|| judge(&eval, &options, &stores))) {
                Ok(Ok(())) => report.passed += 1,
                Ok(Err(failure)) => report.fail(&place, &paragraph, &failure),
                Err(_) => report.fail(&place, &paragraph, "the evaluation panicked"),
            },
        }
    }
    Ok(report)
}

/// Runs an eval in each of its variants on each store, up to the first that fails.
fn judge(eval: &Eval, options: &Options, stores: &Stores) -> Result<(), String> {
    let expr = match script::parse_expr(&eval.text) {
        Ok(expr) => expr,
        Err(error) => return check::outcome(eval, &Err(error.to_string())),
    };
    for variant in variants::of(eval, expr) {
        for store in stores.both() {
            let outcome = store.evaluate(&eval.text, variant.expr.clone(), variant.timing, options);
            let verdict = match &outcome {
                Ok(answer) if variant.is_widened => check::middle_step(eval, variant.timing, &answer.value),
                _ => check::outcome(eval, &outcome),
            };
            verdict.map_err(|problem| {
                format!("{problem} ({}, {variant})\n  got:\n{}", store.name, report::describe(&outcome))
            })?;
        }
    }
    Ok(())
}
