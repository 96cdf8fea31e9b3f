//! Which family the metadata of a 2.0 entry describes.
//!
//! The entry names only its series. `x_count` may be a part of the classic histogram or the summary `x`, but it may also
//! be a native histogram, or a quantile of a summary, with that very name.

use super::Label;

const HISTOGRAM: i32 = 3;
const GAUGE_HISTOGRAM: i32 = 4;
const SUMMARY: i32 = 5;

/// The samples of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    Histograms,
    Floats,
    /// Only exemplars or stale markers, which classic and native histograms both have.
    Neither,
}

pub(super) enum Family<'a> {
    /// It follows from the series' name and the type.
    OfSeries,
    Named(&'a [u8]),
    /// The entry does not tell. The series' other entries do.
    Unknown,
}

/// `kind` is the type's number on the wire.
#[inline(always)]
pub(super) fn of<'a>(labels: &[Label<'a>], kind: i32, contents: Contents) -> Family<'a> {
    let value = |name: &[u8]| labels.iter().find(|label| label.0 == name && !label.1.is_empty()).map(|label| label.1);
    let whole_name = || value(b"__name__").map_or(Family::Unknown, Family::Named);
    match (kind, contents) {
        (HISTOGRAM | GAUGE_HISTOGRAM, Contents::Histograms) => whole_name(),
        (HISTOGRAM | GAUGE_HISTOGRAM, Contents::Neither) => Family::Unknown,
        (SUMMARY, _) if value(b"quantile").is_some() => whole_name(),
        _ => Family::OfSeries,
    }
}
