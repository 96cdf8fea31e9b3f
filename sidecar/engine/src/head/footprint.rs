//! What the head's parts cost in memory.
//!
//! The costs are counted as things come and go, and follow from the contents alone. So a replay arrives at the size
//! that was admitted, whatever the allocator does. Tables count at their average load.

use super::{Data, Index};

/// A series' places in the arrays of the index, the data and the validator, and in the table of series.
pub(crate) const SERIES_SLOT: usize = 12 + 80 + 16 + 32;
/// A label's place in its array and its tables.
pub(super) const PAIR_SLOT: usize = 48 + 20;
/// A bitmap with its first containers, which a label gets with its fourth series.
pub(super) const BITMAP: usize = 208;
/// A series' entry in one bitmap.
const POSTING: usize = 3;
/// The box of a series that has late samples or histograms.
pub(super) const EXTRA: usize = 80;

/// A checkpoint holds this many copies of one slice of series. That counts where one series brings more than
/// [`ORDINARY_BYTES`] to them.
pub(super) const CHECKPOINT_COPIES: usize = 4;
const ORDINARY_BYTES: usize = 2 << 10;

/// What an allocator with four size classes to each doubling takes for `bytes`.
pub(crate) fn allocation(bytes: usize) -> usize {
    match bytes {
        0..=8 => bytes.next_multiple_of(8),
        _ => bytes.next_multiple_of((1 << bytes.ilog2() >> 2).max(16)),
    }
}

/// The part of a series' labels, or of a histogram, that is more than ordinary.
pub(super) fn excess(bytes: usize) -> usize {
    bytes.saturating_sub(ORDINARY_BYTES)
}

/// A series apart from the text of its labels.
pub(super) fn series(labels: usize) -> usize {
    // A page of labels holds up to an eighth more than it needs.
    SERIES_SLOT + labels * 9 / 2 + POSTING * labels
}

pub(super) fn pair(value: &str) -> usize {
    PAIR_SLOT + allocation(value.len())
}

/// A label name, with the bitmap of its values.
pub(super) fn name(name: &str) -> usize {
    allocation(16 + name.len()) + 64 + BITMAP
}

/// The newest histogram of a series, by its packed size. Zero stands for none.
pub(crate) fn histogram(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { EXTRA + allocation(bytes) + CHECKPOINT_COPIES * excess(bytes) }
}

/// No less than what new series cost that have `labels` labels and `text_bytes` in all, or any estimate of it.
pub(crate) fn most_for_series(count: usize, labels: usize, text_bytes: usize) -> usize {
    let label = 5 + POSTING + PAIR_SLOT + 16 + name("") + 32 + BITMAP;
    count * (SERIES_SLOT + 16) + labels * label + text_bytes * (2 + CHECKPOINT_COPIES)
}

/// No less than what `count` histograms of `bytes` in all cost as the newest of their series. It leaves space for one
/// stale marker each.
pub(crate) fn most_for_histograms(count: usize, bytes: usize) -> usize {
    count * (EXTRA + 32) + bytes * (2 + CHECKPOINT_COPIES)
}

/// About what a new series adds. `is_pending` tells the labels that earlier series of the same commit have brought.
pub(crate) fn estimate_series<'l>(
    index: &Index,
    labels: impl Iterator<Item = (&'l str, &'l str)>,
    is_pending: impl Fn((&str, &str)) -> bool,
) -> usize {
    let (pairs, mut count, mut text_bytes, mut bytes) = (index.pairs(), 0, 0, 0);
    for label in labels {
        (count, text_bytes) = (count + 1, text_bytes + label.0.len() + label.1.len());
        bytes += match pairs.find((label.0.as_bytes(), label.1.as_bytes())) {
            Some(known) if pairs.postings(known).is_bitmap() => 0,
            Some(_) => BITMAP / 3,
            None if is_pending(label) => BITMAP / 3,
            None if pairs.has_name(label.0) => pair(label.1),
            None => pair(label.1) + name(label.0),
        };
    }
    bytes + series(count) + CHECKPOINT_COPIES * excess(text_bytes)
}

/// The head's bytes, by what frees them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Footprint {
    /// Labels, postings, state and newest histograms, which go only with their series. Evicted series count until the
    /// next checkpoint, because a restart would bring them back beside those that took their space.
    pub(crate) series: usize,
    /// Places that evicted series and labels have left for new ones.
    pub(crate) vacant: usize,
    /// Open chunks and late samples, which can go to the write queue at any time.
    pub(crate) open: usize,
    /// Exemplars and metadata, whose oldest entries make room.
    annotations: usize,
}

impl Footprint {
    pub(crate) fn of(index: &Index, data: &Data) -> Self {
        Self::of_index(index).and_of(data)
    }

    pub(crate) fn of_index(index: &Index) -> Self {
        let (series, annotations) = (index.bytes() + index.evicted_bytes, index.metadata().bytes());
        Self { series, vacant: index.vacant_bytes(), open: 0, annotations }
    }

    /// Adds the samples to the footprint of an index.
    pub(crate) fn and_of(self, data: &Data) -> Self {
        let (series, annotations) = (self.series + data.histogram_bytes, self.annotations + data.exemplars.bytes());
        Self { series, open: data.open_bytes, annotations, ..self }
    }

    /// Whether more than `bytes` would stay, whatever made room.
    pub(crate) fn exceeds(self, bytes: usize) -> bool {
        self.series.max(self.vacant) > bytes
    }

    pub(crate) fn total(self) -> usize {
        self.series + self.vacant + self.open + self.annotations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_to_the_allocators_classes() {
        let sizes = [0, 1, 8, 9, 17, 128, 129, 160, 1025, 16 << 10];
        assert_eq!(sizes.map(allocation), [0, 8, 8, 16, 32, 128, 160, 160, 1280, 16 << 10]);
    }

    #[test]
    fn the_bounds_hold_at_every_size() {
        for bytes in (1..5000).chain([16 << 10, (16 << 10) + 1, (1 << 20) + 1]) {
            assert!(histogram(bytes) <= most_for_histograms(1, bytes), "{bytes}");
            let text = "x".repeat(bytes);
            for label in [(&*text, "v"), ("n", &*text)] {
                let cost = estimate_series(&Index::new(), [label].into_iter(), |_| false) + BITMAP;
                assert!(cost <= most_for_series(1, 1, bytes + 1), "{bytes}");
            }
        }
    }
}
