//! Resolves the symbol references of remote write 2.0, and says what is wrong with them.

use std::fmt::{self, Display};

use super::{Label, MAX_LABELS};
use crate::protobuf::decode::{Cause, Field, WireFault};

/// How much of a metric name a problem repeats.
const QUOTED_BYTES: usize = 100;

/// What makes an entry or an exemplar unusable, although it is valid protobuf. The text lacks its subject.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum BadEntry {
    #[error("refers to symbol {reference}, but the table has {symbols} symbols")]
    Reference { reference: u32, symbols: usize },
    #[error("has an odd number of label references")]
    OddReferences,
    #[error("has no sample, histogram or exemplar")]
    Empty,
}

impl BadEntry {
    /// The problem as a sentence about the entry that has these labels.
    pub(super) fn of(self, labels: &[Label<'_>]) -> impl Display {
        fmt::from_fn(move |f| match labels.iter().find(|(name, _)| *name == b"__name__") {
            Some((_, metric)) => {
                write!(f, "an entry of {:?} {self}", String::from_utf8_lossy(&metric[..metric.len().min(QUOTED_BYTES)]))
            }
            None => write!(f, "an entry {self}"),
        })
    }
}

#[inline(always)]
pub(super) fn look_up<'a>(table: &[&'a [u8]], reference: u32) -> Result<&'a [u8], BadEntry> {
    table.get(reference as usize).copied().ok_or(BadEntry::Reference { reference, symbols: table.len() })
}

/// Pairs up references, which may be spread over several fields, into labels.
pub(super) struct LabelResolver<'s, 'a> {
    table: &'s [&'a [u8]],
    labels: &'s mut Vec<Label<'a>>,
    /// A name that waits for its value.
    name: Option<&'a [u8]>,
    problem: Option<BadEntry>,
}

impl<'s, 'a> LabelResolver<'s, 'a> {
    pub(super) fn new(table: &'s [&'a [u8]], labels: &'s mut Vec<Label<'a>>) -> Self {
        labels.clear();
        Self { table, labels, name: None, problem: None }
    }

    pub(super) fn add(&mut self, references: &Field<'_>) -> Result<(), WireFault> {
        let mut too_many = false;
        references.varints(|reference| {
            let symbol = look_up(self.table, reference as u32).unwrap_or_else(|problem| {
                self.problem.get_or_insert(problem);
                &[]
            });
            match self.name.take() {
                None => self.name = Some(symbol),
                Some(_) if self.labels.len() == MAX_LABELS as usize => too_many = true,
                Some(name) => self.labels.push((name, symbol)),
            }
        })?;
        if too_many { Err(references.fault(Cause::TooManyLabels(MAX_LABELS))) } else { Ok(()) }
    }

    pub(super) fn finish(self) -> Result<(), BadEntry> {
        self.problem.or(self.name.map(|_| BadEntry::OddReferences)).map_or(Ok(()), Err)
    }
}
