//! A line that describes a series: `name{label="value"} 1 2+3x4 _ stale {{count:1}}`.

use super::histogram::WrittenHistogram;
use super::{duration_ms, unquote};
use anyhow::{Context, Result, bail};
use tenantstore_chunks::STALE_NAN_BITS;
use tenantstore_promql::{Labels, METRIC_NAME};

/// The value of a sample.
#[derive(Clone)]
pub(crate) enum Reading {
    Float(f64),
    Histogram(Box<WrittenHistogram>),
}

/// The labels at the start of a line, and the rest.
pub(super) fn split_labels(line: &str) -> Result<(Labels, &str)> {
    let mut rest = line;
    let mut labels = vec![(METRIC_NAME.to_owned(), take_name(&mut rest).to_owned())];
    if !rest.trim_start().starts_with("{{") && skip(&mut rest, '{') {
        while !skip(&mut rest, '}') {
            let name = take_text(&mut rest)?;
            labels.push(if skip(&mut rest, '=') { (name, take_text(&mut rest)?) } else { (METRIC_NAME.into(), name) });
            skip(&mut rest, ',');
        }
    }
    Ok((labels.iter().map(|(name, value)| (&**name, &**value)).collect(), rest))
}

fn skip(rest: &mut &str, sign: char) -> bool {
    rest.trim_start().strip_prefix(sign).map(|after| *rest = after).is_some()
}

fn take_name<'t>(rest: &mut &'t str) -> &'t str {
    let after = rest.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || "_:".contains(letter));
    let name = &rest[..rest.len() - after.len()];
    *rest = after;
    name
}

/// A name or a string.
fn take_text(rest: &mut &str) -> Result<String> {
    *rest = rest.trim_start();
    let Some(quote) = rest.chars().next().filter(|first| "\"'`".contains(*first)) else {
        return Some(take_name(rest).to_owned()).filter(|name| !name.is_empty()).context("the labels are malformed");
    };
    let mut letters = rest.char_indices().skip(1);
    while let Some((position, letter)) = letters.next() {
        if letter == quote {
            let quoted;
            (quoted, *rest) = rest.split_at(position + 1);
            return unquote(quoted);
        } else if letter == '\\' && quote != '`' {
            letters.next();
        }
    }
    bail!("a string has no end")
}

/// The value at each step, if there is one.
pub(super) fn readings(text: &str) -> Result<Vec<Option<Reading>>> {
    let reading = |text: &str| {
        Ok(match text.strip_prefix("{{").and_then(|text| text.strip_suffix("}}")) {
            Some(fields) => Reading::Histogram(Box::new(WrittenHistogram::parse(fields)?)),
            None if text == "stale" => Reading::Float(f64::from_bits(STALE_NAN_BITS)),
            None => Reading::Float(text.parse().with_context(|| format!("`{text}` is no value"))?),
        })
    };
    sequence(text, reading, |value, sign, increment| match (value, increment) {
        (Reading::Float(value), Reading::Float(increment)) => Ok(Reading::Float(value + f64::from(sign) * increment)),
        (Reading::Histogram(value), Reading::Histogram(increment)) => {
            Ok(Reading::Histogram(Box::new(value.plus(f64::from(sign), increment)?)))
        }
        _ => bail!("a float and a histogram cannot be added"),
    })
}

/// Like [`readings`], for signed durations.
pub(super) fn offsets_ms(text: &str) -> Result<Vec<Option<i64>>> {
    let offset_ms = |text: &str| match text.strip_prefix('-') {
        Some(length) => Ok(-duration_ms(length)?),
        None => duration_ms(text.strip_prefix('+').unwrap_or(text)),
    };
    sequence(text, offset_ms, |value, sign, increment| Ok(value + i64::from(sign) * increment))
}

/// Expands `a`, `axN`, `a+bxN`, `a-bxN`, `_` and `_xN`. A value comes `N` more times, but a gap `N` times in all.
fn sequence<T: Clone>(
    text: &str,
    parse: impl Fn(&str) -> Result<T>,
    add: impl Fn(&T, i8, &T) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let mut all = Vec::new();
    for item in items(text) {
        let repeated = item.rsplit_once('x').and_then(|(item, times)| Some((item, Some(times.parse::<usize>().ok()?))));
        let (item, times) = repeated.unwrap_or((item, None));
        if item == "_" {
            all.resize(all.len() + times.unwrap_or(1), None);
            continue;
        }
        let operator = item.match_indices(['+', '-']).find_map(|(position, sign)| {
            let first = parse(&item[..position]).ok().filter(|_| times.is_some())?;
            Some((first, if sign == "+" { 1 } else { -1 }, &item[position + 1..]))
        });
        match operator {
            None => all.resize(all.len() + 1 + times.unwrap_or(0), Some(parse(item)?)),
            Some((mut value, sign, increment)) => {
                let increment = parse(increment)?;
                for _ in 0..times.unwrap_or(0) {
                    let next = add(&value, sign, &increment)?;
                    all.push(Some(std::mem::replace(&mut value, next)));
                }
                all.push(Some(value));
            }
        }
    }
    Ok(all)
}

/// Splits at the spaces that are in no histogram.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |letter: char| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        depth == 0 && letter.is_whitespace()
    };
    text.split(separates).filter(|item| !item.is_empty())
}
