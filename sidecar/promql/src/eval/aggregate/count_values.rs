//! `count_values`, whose results have labels that only the samples tell.

use super::key_of;
use crate::error::{Error, Result};
use crate::eval::context::{Context, Worker};
use crate::eval::fold::{Fold, fold_groups};
use crate::eval::grouping::Members;
use crate::eval::row::{Row, StoredSeries};
use crate::eval::vector::{Table, Vector};
use crate::labels::Labels;
use crate::syntax::Float;
use crate::syntax::{Aggregate, Quoted};
use foldhash::HashMap;

/// What an entry takes while its table doubles.
const ENTRY_BYTES: usize = 3 * size_of::<((Value, usize), u32)>();

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Value {
    /// Its bits, with one pattern for every NaN.
    Float(u64),
    /// As it is printed.
    Histogram(Box<str>),
    /// Any, where the result has no label for it.
    Ignored,
}

#[derive(Default)]
struct Tallies {
    /// By value and step.
    counts: HashMap<(Value, usize), u32>,
    text_bytes: usize,
}

impl Tallies {
    fn add(&mut self, value: Value, step: usize, count: u32) {
        let text_bytes = if let Value::Histogram(text) = &value { text.len() } else { 0 };
        let known = self.counts.entry((value, step)).or_default();
        self.text_bytes += if *known == 0 { text_bytes } else { 0 };
        *known += count;
    }
}

struct CountValues<'a, F> {
    /// The label for the value, unless `without` drops it.
    label: Option<&'a str>,
    group_labels: F,
}

impl<'q, F: Fn(usize) -> Result<Labels> + Sync> Fold<'q> for CountValues<'_, F> {
    type State = Tallies;
    type Output = Vec<StoredSeries<'q>>;

    const STEP_BYTES: usize = 0;
    const GROWTH_BYTES: usize = 2 * ENTRY_BYTES;

    fn start(&self, _: usize) -> Tallies {
        Tallies::default()
    }

    fn add(&self, tallies: &mut Tallies, _: usize, row: &mut Row, _: &mut Worker<'q>) -> Result<()> {
        let float = |value: f64| Value::Float(if value.is_nan() { f64::NAN } else { value }.to_bits());
        let floats = row.present_floats().map(|(step, value)| (step, float(value)));
        let histograms =
            row.histograms().map(|(step, histogram)| (step, Value::Histogram(histogram.to_string().into())));
        for (step, value) in floats.chain(histograms) {
            tallies.add(if self.label.is_some() { value } else { Value::Ignored }, step, 1);
        }
        Ok(())
    }

    fn merge(&self, tallies: &mut Tallies, later: Tallies) -> Result<()> {
        later.counts.into_iter().for_each(|((value, step), count)| tallies.add(value, step, count));
        Ok(())
    }

    fn grown_bytes(&self, tallies: &Tallies) -> usize {
        tallies.counts.capacity() * ENTRY_BYTES + tallies.text_bytes
    }

    fn finish(&self, tallies: Tallies, group: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<Self::Output> {
        let (shared, mut counts) = ((self.group_labels)(group)?, Vec::from_iter(tallies.counts));
        counts.sort_unstable();
        let finish = |counts: &[((Value, usize), u32)]| {
            worker.count_work(row.steps())?;
            row.reset(row.steps());
            counts.iter().for_each(|&((_, step), count)| row.floats[step] = count.into());
            let labels = match (self.label, &counts[0].0.0) {
                (Some(label), &Value::Float(bits)) => {
                    shared.with(label, &Float::plain(f64::from_bits(bits)).to_string())
                }
                (Some(label), Value::Histogram(text)) => shared.with(label, text),
                _ => shared.clone(),
            };
            worker.context.store_series(labels, row)
        };
        counts.chunk_by(|a, b| a.0.0 == b.0.0).map(finish).collect()
    }
}

pub(crate) fn count_values<'q>(
    context: &'q Context<'q>,
    syntax: &Aggregate,
    label: &str,
    input: &dyn Vector,
    steps: usize,
) -> Result<Table<'q>> {
    if label.is_empty() {
        return Err(Error::execution(format_args!("invalid label name {}", Quoted(label))));
    }
    let key = key_of(syntax);
    let labels_of = |series| Ok(key.of(&input.labels(series)?).with(label, ""));
    let members = Members::by(context, input.count(), labels_of)?;
    let label = Some(label).filter(|label| !syntax.is_without || key.includes(label));
    let (fold, mut table) =
        (CountValues { label, group_labels: |group| labels_of(members.first_of(group)) }, Table::new(context));
    fold_groups(context, input, steps, &members, &fold, |_, series| {
        series.into_iter().try_for_each(|series| table.push(series))
    })?;
    table.sort_by_labels();
    Ok(table)
}
