//! Warnings and infos. Their texts are Prometheus's, since clients match them.

use crate::histogram::classic::Dip;
use crate::histogram::{Combination, FloatHistogram, MixedLayouts, NanEffect};
use crate::syntax::Float;
use crate::syntax::{Aggregator, BinaryOp, Quoted, Span};
use std::collections::BTreeMap;

/// An answer has no more different annotations than this.
const MAX_ANNOTATIONS: usize = 1000;
/// How much of a name or a label's value an annotation quotes.
const MAX_QUOTED_BYTES: usize = 512;
const WARNING: &str = "PromQL warning: ";
const INFO: &str = "PromQL info: ";

/// Something to say about a series, without its name and the position.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Note {
    InvalidRatio(f64),
    /// The bits of the quantile, so that NaN equals itself.
    InvalidQuantile(u64),
    BadBucketLabel(String),
    MixedTypes,
    MixedTypesInAggregation,
    MixedClassicAndNative,
    MixedLayouts,
    MixedLayoutsInOperator(BinaryOp),
    NotCounter,
    NotGauge,
    SortInRangeQuery,
    HintsCollide(Operation),
    StartTimesOverlap,
    MaybeNotCounter,
    NotMonotonic(Dips),
    /// The operator, and whether each operand is a histogram.
    UnfitTypes(BinaryOp, bool, bool),
    IgnoredInAggregation(Aggregator),
    IgnoredInWindow,
    NanObservations(NanEffect),
    LostBounds(Operation),
}

/// What was done to histograms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Addition,
    Subtraction,
    Aggregation,
}

/// The steps at which a classic histogram's counts did not rise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Dips {
    pub(crate) dip: Dip,
    pub(crate) first_ms: i64,
    pub(crate) last_ms: i64,
    pub(crate) steps: usize,
}

impl Dips {
    pub(crate) fn joined(self, other: Self) -> Self {
        Self {
            dip: self.dip.joined(other.dip),
            first_ms: self.first_ms.min(other.first_ms),
            last_ms: self.last_ms.max(other.last_ms),
            steps: self.steps + other.steps,
        }
    }
}

impl Note {
    pub(crate) fn if_invalid_quantile(q: f64) -> Option<Self> {
        (!(0.0..=1.0).contains(&q)).then(|| Self::InvalidQuantile(if q.is_nan() { f64::NAN } else { q }.to_bits()))
    }

    fn text(&self, metric: &str) -> String {
        fn quoted(text: &str) -> Quoted<&str> {
            Quoted(&text[..text.floor_char_boundary(MAX_QUOTED_BYTES)])
        }
        let name = quoted(metric);
        let for_name = if metric.is_empty() { String::new() } else { format!(" for metric name {name}") };
        let type_name = |is_histogram| if is_histogram { "histogram" } else { "float" };
        let noun = |operation| match operation {
            Operation::Addition => "addition",
            Operation::Subtraction => "subtraction",
            Operation::Aggregation => "aggregation",
        };
        match *self {
            Self::InvalidRatio(ratio) => {
                let (ratio, cap) = (Float::compact(ratio), Float::compact(ratio.signum()));
                format!("{WARNING}ratio value should be between -1 and 1, got {ratio}, capping to {cap}")
            }
            Self::InvalidQuantile(q) => {
                format!("{WARNING}quantile value should be between 0 and 1, got {}", Float::compact(f64::from_bits(q)))
            }
            Self::BadBucketLabel(ref value) => {
                let value = quoted(value);
                format!("{WARNING}bucket label \"le\" is missing or has a malformed value of {value}{for_name}")
            }
            Self::MixedTypes => format!("{WARNING}encountered a mix of histograms and floats for metric name {name}"),
            Self::MixedTypesInAggregation => {
                format!("{WARNING}encountered a mix of histograms and floats for aggregation")
            }
            Self::MixedClassicAndNative => {
                format!("{WARNING}vector contains a mix of classic and native histograms{for_name}")
            }
            Self::MixedLayouts => format!(
                "{WARNING}vector contains a mix of histograms with exponential and custom buckets schemas for metric \
                 name {name}"
            ),
            Self::MixedLayoutsInOperator(op) => {
                format!("{WARNING}incompatible bucket layout encountered for binary operator {}", op.symbol())
            }
            Self::NotCounter => format!("{WARNING}this native histogram metric is not a counter: {name}"),
            Self::NotGauge => format!("{WARNING}this native histogram metric is not a gauge: {name}"),
            Self::SortInRangeQuery => {
                format!("{WARNING}sort is ineffective for range queries since results are always ordered by labels")
            }
            Self::HintsCollide(operation) => {
                format!("{WARNING}conflicting counter resets during histogram {}", noun(operation))
            }
            Self::StartTimesOverlap => {
                format!("{WARNING}sample has start time that overlaps with previous sample timestamp for metric {name}")
            }
            Self::MaybeNotCounter => {
                format!("{INFO}metric might not be a counter, name does not end in _total/_sum/_count/_bucket: {name}")
            }
            Self::NotMonotonic(_) => format!(
                "{INFO}input to histogram_quantile needed to be fixed for monotonicity (see \
                 https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile){for_name}"
            ),
            Self::UnfitTypes(op, left, right) => {
                let (op, left, right) = (op.symbol(), type_name(left), type_name(right));
                format!("{INFO}incompatible sample types encountered for binary operator \"{op}\": {left} {op} {right}")
            }
            Self::IgnoredInAggregation(op) => format!("{INFO}ignored histogram in {} aggregation", op.name()),
            Self::IgnoredInWindow => {
                format!(
                    "{INFO}ignored histograms in a range containing both floats and histograms for metric name {name}"
                )
            }
            Self::NanObservations(effect) => {
                let (function, consequence) = match effect {
                    NanEffect::QuantileIsNan => ("quantile", "result is NaN"),
                    NanEffect::QuantileIsHigher => ("quantile", "result is skewed higher"),
                    NanEffect::FractionExcludes => ("fraction", "which are excluded from all fractions"),
                };
                format!("{INFO}input to histogram_{function} has NaN observations, {consequence}{for_name}")
            }
            Self::LostBounds(operation) => {
                format!("{INFO}mismatched custom buckets were reconciled during {}", noun(operation))
            }
        }
    }
}

/// The notes on one series, each with how often it came up. Adding one is cheap enough for every step.
#[derive(Debug, Default)]
pub(crate) struct Notes(Vec<(Note, usize)>);

impl Notes {
    pub(crate) fn add(&mut self, note: Note) {
        // Notes that differ at every step are not searched for ever further back.
        if let Some(known) = self.0.iter_mut().rev().take(8).find(|known| known.0 == note) {
            known.1 += 1;
        } else if self.0.len() < MAX_ANNOTATIONS {
            self.0.push((note, 1));
        }
    }

    pub(crate) fn add_if(&mut self, holds: bool, note: Note) {
        if holds {
            self.add(note);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The result of adding or subtracting the histograms of one series, if there is one.
    pub(crate) fn checked(
        &mut self,
        operation: Operation,
        outcome: Result<Combination, MixedLayouts>,
    ) -> Option<FloatHistogram> {
        let Combination { histogram, lost_bounds } = outcome.map_err(|_| self.add(Note::MixedLayouts)).ok()?;
        self.add_if(lost_bounds, Note::LostBounds(operation));
        Some(histogram)
    }
}

impl From<Note> for Notes {
    fn from(note: Note) -> Self {
        Self(vec![(note, 1)])
    }
}

/// The annotations of a query, by their text. The order in which they are added makes no difference.
#[derive(Debug, Default)]
pub(crate) struct Annotations(BTreeMap<String, Entry>);

#[derive(Debug)]
struct Entry {
    note: Note,
    span: Span,
    occurrences: usize,
}

impl Annotations {
    pub(crate) fn add(&mut self, notes: Notes, metric: &str, span: Span) {
        for (note, occurrences) in notes.0 {
            self.insert(note.text(metric), Entry { note, span, occurrences });
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(text, entry)| self.insert(text, entry));
    }

    fn insert(&mut self, text: String, mut entry: Entry) {
        if let Some(known) = self.0.get(&text) {
            (entry.span, entry.occurrences) = (entry.span.max(known.span), entry.occurrences + known.occurrences);
            if let (Note::NotMonotonic(dips), Note::NotMonotonic(others)) = (&mut entry.note, &known.note) {
                *dips = dips.joined(*others);
            }
        }
        self.0.insert(text, entry);
        if self.0.len() > MAX_ANNOTATIONS {
            // Infos sort first, and so go first.
            self.0.pop_first();
        }
    }

    /// The warnings and the infos, with their positions in `expression`.
    pub(crate) fn into_lists(self, expression: &str) -> (Vec<String>, Vec<String>) {
        let complete = |(text, Entry { note, span, occurrences })| {
            let detail = match note {
                Note::NotMonotonic(dips) => describe(dips),
                Note::StartTimesOverlap if occurrences > 1 => format!(" ({occurrences} occurrences)"),
                _ => String::new(),
            };
            format!("{text}{detail} ({})", span.position(expression))
        };
        self.0.into_iter().map(complete).partition(|text: &String| text.starts_with(WARNING))
    }
}

fn describe(Dips { dip, first_ms, last_ms, steps }: Dips) -> String {
    let time = |ms: i64| jiff::Timestamp::from_second(ms / 1000).map_or(format!("{ms} ms"), |time| time.to_string());
    format!(
        ", from buckets {} to {}, with a max diff of {}, over {steps} samples from {} to {}",
        Float::compact(dip.lowest_bound),
        Float::compact(dip.highest_bound),
        two_digits(dip.depth),
        time(first_ms),
        time(last_ms)
    )
}

/// Like Go's `%.2g`, for a positive number.
fn two_digits(value: f64) -> String {
    let scientific = format!("{value:.1e}");
    let rounded = scientific.parse().unwrap_or(value);
    match scientific.split_once('e') {
        Some((digits, exponent)) if rounded >= 100.0 => format!("{}e+{exponent:0>2}", digits.trim_end_matches(".0")),
        _ => Float::compact(rounded).to_string(),
    }
}
