//! An `eval` command: a query, and what is expected of it.

use super::series::{self, Reading};
use super::{duration_ms, first_word, unquote};
use anyhow::{Result, bail, ensure};
use regex_automata::meta::Regex;
use tenantstore_promql::{Labels, Timing};

pub(crate) struct Eval {
    /// The expression.
    pub text: String,
    pub timing: Timing,
    /// The error, if it must fail.
    pub failure: Option<Pattern>,
    pub warnings: Annotations,
    pub infos: Annotations,
    /// Whether the series must come in the order of the script.
    pub is_ordered: bool,
    /// The times of the points, if an instant query gives a range vector.
    pub grid: Option<Grid>,
    pub scalar: Option<f64>,
    pub string: Option<String>,
    pub series: Vec<(Labels, Vec<Option<Reading>>)>,
}

/// Evenly spaced times.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub start_ms: i64,
    pub end_ms: i64,
    pub step_ms: i64,
}

/// What is expected of the warnings, or of the infos.
pub(crate) enum Annotations {
    Unchecked,
    /// Each pattern matches one, and each matches a pattern.
    Exactly(Vec<Pattern>),
}

/// What is expected of a message.
pub(crate) enum Pattern {
    Any,
    Text(String),
    Regex(Regex),
}

/// Whether another command may follow this line of an eval at once.
pub(super) fn is_last_line(line: &str) -> bool {
    line.parse::<f64>().is_ok() || line.starts_with("expected_fail_")
}

impl Eval {
    pub(super) fn parse(verb: &str, rest: &str, body: &[&str]) -> Result<Self> {
        let (timing, text) = match first_word(rest) {
            ("instant", rest) => {
                let (time_ms, text) = duration_after("at", rest)?;
                (Timing::Instant { time_ms }, text)
            }
            ("range", rest) => {
                let (Grid { start_ms, end_ms, step_ms }, text) = Grid::parse(rest)?;
                (Timing::Range { start_ms, end_ms, step_ms }, text)
            }
            _ => bail!("an eval is `instant` or `range`"),
        };
        let mut eval = Self {
            text: text.to_owned(),
            timing,
            failure: None,
            warnings: Annotations::Unchecked,
            infos: Annotations::Unchecked,
            is_ordered: false,
            grid: None,
            scalar: None,
            string: None,
            series: Vec::new(),
        };
        match verb.strip_prefix("eval_") {
            Some(kind) => eval.expect(kind)?,
            None => ensure!(verb == "eval", "`{verb}` is no command"),
        }
        body.iter().try_for_each(|line| eval.read(line).map_err(|error| error.context(format!("in `{line}`"))))?;
        Ok(eval)
    }

    fn read(&mut self, line: &str) -> Result<()> {
        match (first_word(line), line.parse()) {
            (_, Ok(number)) => self.scalar = Some(number),
            (("expect", rest), _) => self.expect(rest)?,
            (("expected_fail_message", text), _) => self.failure = Some(Pattern::Text(text.to_owned())),
            (("expected_fail_regexp", regex), _) => self.failure = Some(Pattern::Regex(Regex::new(regex)?)),
            _ => {
                let (labels, values) = series::split_labels(line)?;
                let readings = series::readings(values)?;
                let is_vector = matches!(self.timing, Timing::Instant { .. }) && self.grid.is_none();
                ensure!(!is_vector || readings.len() == 1, "without `expect range vector`, a series has one value");
                self.series.retain(|earlier| earlier.0 != labels);
                self.series.push((labels, readings));
            }
        }
        Ok(())
    }

    fn expect(&mut self, what: &str) -> Result<()> {
        match first_word(what) {
            ("fail", pattern) => {
                ensure!(self.failure.replace(Pattern::parse(pattern)?).is_none(), "a query fails only once");
            }
            ("warn", pattern) => self.warnings.require(Pattern::parse(pattern)?)?,
            ("info", pattern) => self.infos.require(Pattern::parse(pattern)?)?,
            ("no_warn", "") => self.warnings.forbid()?,
            ("no_info", "") => self.infos.forbid()?,
            ("ordered", "") => self.is_ordered = true,
            ("string", quoted) => self.string = Some(unquote(quoted)?),
            ("range", rest) if first_word(rest).0 == "vector" => {
                let (grid, _) = Grid::parse(first_word(rest).1)?;
                // The format has the query run at the end of the grid, whatever the first line says.
                (self.grid, self.timing) = (Some(grid), Timing::Instant { time_ms: grid.end_ms });
            }
            _ => bail!("`{what}` cannot be expected"),
        }
        Ok(())
    }
}

impl Grid {
    /// Reads `from A to B step C`, and returns what follows too.
    fn parse(text: &str) -> Result<(Self, &str)> {
        let (start_ms, text) = duration_after("from", text)?;
        let (end_ms, text) = duration_after("to", text)?;
        let (step_ms, text) = duration_after("step", text)?;
        ensure!(start_ms <= end_ms && step_ms > 0, "a range needs a step, and an end that is not before its start");
        Ok((Self { start_ms, end_ms, step_ms }, text))
    }
}

fn duration_after<'t>(keyword: &str, text: &'t str) -> Result<(i64, &'t str)> {
    let (word, rest) = first_word(text);
    ensure!(word == keyword, "`{keyword}` is missing before `{text}`");
    let (duration, rest) = first_word(rest);
    Ok((duration_ms(duration)?, rest))
}

impl Annotations {
    fn require(&mut self, pattern: Pattern) -> Result<()> {
        match self {
            Self::Unchecked => *self = Self::Exactly(vec![pattern]),
            Self::Exactly(patterns) if patterns.is_empty() => bail!("it contradicts an earlier line"),
            Self::Exactly(patterns) => patterns.push(pattern),
        }
        Ok(())
    }

    fn forbid(&mut self) -> Result<()> {
        ensure!(!matches!(self, Self::Exactly(patterns) if !patterns.is_empty()), "it contradicts an earlier line");
        *self = Self::Exactly(Vec::new());
        Ok(())
    }
}

impl Pattern {
    fn parse(text: &str) -> Result<Self> {
        Ok(match text.split_once(':') {
            None if text.is_empty() => Self::Any,
            Some(("msg", message)) => Self::Text(message.trim().to_owned()),
            Some(("regex", regex)) => Self::Regex(Regex::new(regex.trim())?),
            _ => bail!("`{text}` starts with neither `msg:` nor `regex:`"),
        })
    }

    pub fn matches(&self, message: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Text(text) => text == message,
            Self::Regex(regex) => regex.is_match(message),
        }
    }
}
