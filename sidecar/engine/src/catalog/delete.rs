//! Deletes samples: first by tombstones, which hide them, and then by rewriting their blocks.

use super::Catalog;
use crate::block::{Block, Tombstones};
use crate::{Damage, LabelSet, Matcher, StorageError, postings};
use tenantstore_chunks::TimeRange;

impl Catalog {
    /// Durably hides the samples in `range` of the selected series. After an error some blocks may be done, and a
    /// retry does the rest. A block whose index is damaged fails the call, but not before the others are done.
    pub(crate) fn delete(&self, selectors: &[Vec<Matcher>], range: TimeRange) -> Result<(), StorageError> {
        let mut state = self.begin()?;
        let mut outcome = Ok(());
        // Last rank first, so that an interruption never uncovers a sample that another block was hiding.
        for block in self.blocks().iter().rev().filter(|block| block.range().overlaps(range)) {
            match extended_tombstones(block, selectors, range) {
                Ok(tombstones) if tombstones == *block.tombstones() => {}
                Ok(tombstones) => {
                    let changed = block.with_tombstones(self.folder.fs(), tombstones)?;
                    self.replace(&[block.meta().id()], Some(changed));
                    state.unsettled.sync_later(block.dir());
                    self.folder.sync(&mut state.unsettled)?;
                }
                Err(damage) => {
                    self.reports.report(damage.clone());
                    outcome = Err(damage.into());
                }
            }
        }
        outcome
    }

    /// Rewrites every block that has tombstones. A damaged one fails the call, but not before the others are done.
    pub(crate) fn clean_tombstones(&self) -> Result<(), StorageError> {
        let mut state = self.begin()?;
        let mut outcome = Ok(());
        // Each block is let go once it is rewritten, which frees its space for the next.
        let due: Vec<_> = self.blocks().iter().filter(|block| !block.tombstones().is_empty()).cloned().collect();
        for block in due {
            self.ensure_room("rewrite", block.dir(), block.rewrite_bytes())?;
            if let Some(damage) = self.rewrite(&mut state, &[&block])? {
                outcome = Err(damage.into());
            }
        }
        outcome
    }
}

fn extended_tombstones(block: &Block, selectors: &[Vec<Matcher>], range: TimeRange) -> Result<Tombstones, Damage> {
    let selected = postings::resolve(&mut block.postings(), selectors, &LabelSet::default())?;
    let within = TimeRange::new(range.min_ms.max(block.range().min_ms), range.max_ms.min(block.range().max_ms));
    let affected = selected.iter().filter(|&series| block.overlaps(series, range).unwrap_or(true));
    Ok(block.tombstones().iter().chain(affected.map(|series| (series, within))).collect())
}
