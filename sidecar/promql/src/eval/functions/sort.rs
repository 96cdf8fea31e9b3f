//! The functions that order an instant vector.

use crate::eval::vector::Table;
use crate::statistics::nan_first;
use foldhash::HashSet;
use std::cmp::Ordering;

/// Orders a table of one step. NaN comes last in both directions.
pub(crate) fn by_value(table: &mut Table<'_>, is_descending: bool) {
    let sign = if is_descending { 1.0 } else { -1.0 };
    table.0.sort_by(|a, b| nan_first(sign * b.1.float(0), sign * a.1.float(0)));
}

pub(crate) fn by_labels(table: &mut Table<'_>, names: &[&str], is_descending: bool) {
    // A name that comes again, or that no series has, decides nothing and would only make each comparison longer.
    let mut unused = HashSet::from_iter(names.iter().copied());
    let present = HashSet::from_iter(
        table.0.iter().flat_map(|series| series.0.iter()).filter_map(|label| unused.get(label.0).copied()),
    );
    let names = Vec::from_iter(names.iter().filter(|&name| present.contains(name) && unused.remove(name)));
    table.0.sort_unstable_by(|(a, _), (b, _)| {
        let mut by_name = names.iter().map(|name| runs(a.get(name)).cmp(runs(b.get(name))));
        let order = by_name.find(|order| order.is_ne()).unwrap_or_else(|| a.cmp(b));
        if is_descending { order.reverse() } else { order }
    });
}

/// Digits, or text between digits. Numbers order by their value, so that `cpu9` comes before `cpu10`.
#[derive(PartialEq, Eq)]
struct Run<'t>(&'t [u8]);

fn runs(text: &str) -> impl Iterator<Item = Run<'_>> {
    text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(Run)
}

impl Ord for Run<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let number = |&Run(digits): &Self| {
            let significant = &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..];
            digits[0].is_ascii_digit().then_some((significant.len(), significant))
        };
        number(self)
            .zip(number(other))
            .map_or(Ordering::Equal, |(own, other)| own.cmp(&other))
            .then(self.0.cmp(other.0))
    }
}

impl PartialOrd for Run<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
