//! Reads a script: its commands, and the lines that belong to each.

mod classic;
mod eval;
mod histogram;
mod load;
mod series;

pub(crate) use eval::{Annotations, Eval, Grid};
pub(crate) use histogram::WrittenHistogram;
pub(crate) use load::LoadedSeries;
pub(crate) use series::Reading;

use anyhow::{Result, bail, ensure};
use tenantstore_promql::Options;
use tenantstore_promql::syntax::{self, Expr, ExprKind, Features};

pub(crate) enum Command {
    /// Removes all samples.
    Clear,
    /// Chooses the rules of the evals that follow.
    Options(Options),
    Load(Vec<LoadedSeries>),
    Eval(Box<Eval>),
}

/// The trimmed lines of each command, after the number of its first. An empty line or a comment ends a command.
pub(crate) fn paragraphs(text: &str) -> Vec<(usize, Vec<&str>)> {
    let (mut paragraphs, mut is_open) = (Vec::<(usize, Vec<&str>)>::new(), false);
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        match paragraphs.last_mut() {
            _ if line.is_empty() || line.starts_with('#') => is_open = false,
            Some((_, lines)) if is_open => {
                lines.push(line);
                is_open = !(lines[0].starts_with("eval") && eval::is_last_line(line));
            }
            _ => {
                paragraphs.push((number, vec![line]));
                is_open = line.starts_with("load") || line.starts_with("eval");
            }
        }
    }
    paragraphs
}

impl Command {
    pub fn parse(paragraph: &[&str]) -> Result<Self> {
        let ((verb, rest), body) = (first_word(paragraph[0]), &paragraph[1..]);
        Ok(match verb {
            "clear" => Self::Clear,
            "options" => Self::Options(options(rest)?),
            "load" => Self::Load(load::parse(duration_ms(rest)?, body)?),
            "load_with_nhcb" => {
                let mut series = load::parse(duration_ms(rest)?, body)?;
                series.extend(classic::as_native(&series)?);
                Self::Load(series)
            }
            _ if verb.starts_with("eval") => Self::Eval(Box::new(Eval::parse(verb, rest, body)?)),
            _ => bail!("`{verb}` is no command"),
        })
    }
}

fn options(words: &str) -> Result<Options> {
    ensure!(!words.is_empty(), "`options` needs `default`, or the options to turn on");
    let mut options = Options::default();
    for word in words.split_whitespace() {
        match word.split_once('=').unwrap_or((word, "")) {
            ("default", "") => {}
            ("delayed-name-removal", "") => options.delays_name_removal = true,
            ("start-timestamps", "") => options.uses_start_timestamps = true,
            ("replica-labels", names) => options.replica_labels = names.split(',').map(str::to_owned).collect(),
            _ => bail!("`{word}` is no option"),
        }
    }
    Ok(options)
}

/// Parses with all experimental syntax and functions.
pub(crate) fn parse_expr(text: &str) -> Result<Expr> {
    Ok(syntax::parse(text, Features::ALL)?)
}

/// The first word, and what follows the space after it.
fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn duration_ms(text: &str) -> Result<i64> {
    Ok(syntax::parse_duration(text)?.as_millis().try_into()?)
}

/// The text of a PromQL string.
fn unquote(quoted: &str) -> Result<String> {
    match parse_expr(quoted)?.kind {
        ExprKind::String(text) => Ok(text),
        _ => bail!("`{quoted}` is no string"),
    }
}
