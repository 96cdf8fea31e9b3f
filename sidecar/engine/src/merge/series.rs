//! Merges sorted lists of series by their labels.

use crate::labels::LabelSet;
use crate::query::Order;
use std::cmp::Ordering;
use std::mem;

/// One source's share of a series.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SeriesPart {
    /// The position of the source, in order of precedence.
    pub(crate) source: u32,
    /// The id of the series there.
    pub(crate) series: u32,
}

#[derive(Debug, Default)]
pub(crate) struct MergedSeries {
    pub(crate) labels: LabelSet,
    /// In order of precedence. Added labels can make two series of one source equal, so a source may have several.
    pub(crate) parts: Vec<SeriesPart>,
}

/// Sources that stand at the same labels share one entry. So a step takes one comparison for each source that has the
/// series, and none for the sources that lack it.
#[derive(Debug, Default)]
pub(crate) struct SeriesMerge {
    /// The sources that have yet to give their first series.
    unstarted: u32,
    /// The series at which sources stand, the lowest last.
    #[expect(clippy::vec_box, reason = "each insertion moves the others")]
    waiting: Vec<Box<MergedSeries>>,
    #[expect(clippy::vec_box, reason = "these move into `waiting`")]
    spare: Vec<Box<MergedSeries>>,
    current: Box<MergedSeries>,
    labels: LabelSet,
}

impl SeriesMerge {
    pub(crate) fn new(sources: usize) -> Self {
        Self { unstarted: sources as u32, ..Self::default() }
    }

    /// The next series in `order`. `advance` moves the source at a position to its next series, whose labels it puts in
    /// the set and whose id it returns. After an error the merge is of no use.
    pub(crate) fn next<E>(
        &mut self,
        order: Order<'_>,
        advance: &mut impl FnMut(usize, &mut LabelSet) -> Result<Option<u32>, E>,
    ) -> Result<Option<&mut MergedSeries>, E> {
        for source in 0..mem::take(&mut self.unstarted) {
            if let Some(series) = advance(source as usize, &mut self.labels)? {
                self.enqueue(order, SeriesPart { source, series });
            }
        }
        let Some(lowest) = self.waiting.pop() else { return Ok(None) };
        self.spare.push(mem::replace(&mut self.current, lowest));
        for position in 0..self.current.parts.len() {
            let source = self.current.parts[position].source;
            while let Some(series) = advance(source as usize, &mut self.labels)? {
                if self.labels != self.current.labels {
                    self.enqueue(order, SeriesPart { source, series });
                    break;
                }
                self.current.parts.push(SeriesPart { source, series });
            }
        }
        self.current.parts.sort_unstable();
        Ok(Some(&mut self.current))
    }

    /// Lets a source wait at the series that `self.labels` names.
    fn enqueue(&mut self, order: Order<'_>, part: SeriesPart) {
        let compare = |other: &MergedSeries| match other.labels == self.labels {
            true => Ordering::Equal,
            false => order.compare_final(&self.labels, &other.labels),
        };
        match self.waiting.binary_search_by(|other| compare(other)) {
            Ok(position) => self.waiting[position].parts.push(part),
            Err(position) => {
                let mut entry = self.spare.pop().unwrap_or_default();
                mem::swap(&mut entry.labels, &mut self.labels);
                entry.parts.clear();
                entry.parts.push(part);
                self.waiting.insert(position, entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;
    use std::convert::Infallible;

    #[test]
    fn each_series_comes_once_in_order_with_all_of_its_parts() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut expected = BTreeMap::<LabelSet, Vec<SeriesPart>>::new();
            let mut sources = Vec::from_iter((0..rng.u32(..8)).map(|source| {
                let mut list = Vec::from_iter(
                    (0..rng.usize(..20)).map(|_| LabelSet::from_iter([("n", rng.u8(..30).to_string())])),
                );
                list.sort();
                (0..).zip(&list).for_each(|(series, labels)| {
                    expected.entry(labels.clone()).or_default().push(SeriesPart { source, series })
                });
                (0..).zip(list)
            }));
            let (mut merge, mut merged) = (SeriesMerge::new(sources.len()), Vec::new());
            let mut advance = |source: usize, out: &mut LabelSet| {
                let next = sources[source].next();
                Ok::<_, Infallible>(next.inspect(|(_, labels)| out.clone_from(labels)).map(|(series, _)| series))
            };
            while let Ok(Some(series)) = merge.next(Order::STORED, &mut advance) {
                merged.push((series.labels.clone(), series.parts.clone()));
            }
            assert_eq!(merged, Vec::from_iter(expected), "seed {seed}");
        }
    }
}
