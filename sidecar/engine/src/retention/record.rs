//! The file `retention`, by which a hold outlasts a restart. See `docs/formats.md`.
//!
//! An old record or none at all makes retention wait longer, so a store goes on when it cannot write one.

use super::Hold;
use super::cut::Cut;
use super::limit::{Limit, Shortfall};
use crate::SizeLimit;
use crate::codec::{Malformed, Put, RecordReader};
use crate::format::FileKind;
use crate::small_file::SmallFile;
use crate::steady_clock::TOLERANCE_MS;
use std::path::Path;

pub(crate) fn file(dir: &Path) -> SmallFile<'_> {
    let cost_of_loss = "a hold on retention begins again";
    SmallFile { kind: FileKind::Retention, dir, name: "retention", cost_of_loss }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Record {
    /// The steady time of the last review.
    pub(super) reviewed_ms: i64,
    pub(super) cut: Cut,
    pub(super) limit: Limit,
}

impl Record {
    /// Whether more has happened since `saved` than that time has passed.
    pub(super) fn has_news_since(&self, saved: &Self) -> bool {
        let essentials =
            |Self { cut, limit, .. }: &Self| (cut.hold.is_some(), limit.hold.is_some(), limit.setting, limit.shortfall);
        essentials(self) != essentials(saved) || self.cut.at_ms < saved.cut.at_ms.saturating_sub(TOLERANCE_MS)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let Self { reviewed_ms, cut, limit } = *self;
        [reviewed_ms, cut.at_ms, cut.lead_ms].into_iter().for_each(|ms| out.put_varint(ms));
        put_optional(out, cut.hold, |out, hold| {
            out.put_varint(hold.target);
            out.put_varint(hold.waited_ms);
        });
        put_optional(out, cut.guess_ms, Put::put_varint);
        out.put_uvarint(limit.bytes);
        put_optional(out, limit.setting, |out, setting| match setting {
            SizeLimit::Bytes(bytes) => {
                out.push(0);
                out.put_uvarint(bytes);
            }
            SizeLimit::PercentOfVolume(percent) => out.extend([1, percent]),
        });
        put_optional(out, limit.hold, |out, hold| {
            out.put_uvarint(hold.target);
            out.put_varint(hold.waited_ms);
        });
        put_optional(out, limit.shortfall, |out, shortfall| {
            out.put_varint(shortfall.through_ms);
            out.put_varint(shortfall.fits_ms);
            out.put_uvarint(shortfall.limit_bytes);
        });
    }

    pub(super) fn decode(from: &mut RecordReader<'_>) -> Result<Self, Malformed> {
        let reviewed_ms = from.varint()?;
        let cut = Cut {
            at_ms: from.varint()?,
            lead_ms: from.varint()?,
            hold: optional(from, |from| Ok(Hold { target: from.varint()?, waited_ms: from.varint()? }))?,
            guess_ms: optional(from, |from| from.varint())?,
        };
        let limit = Limit {
            bytes: from.uvarint()?,
            setting: optional(from, |from| match from.byte()? {
                0 => from.uvarint().map(SizeLimit::Bytes),
                1 => from.byte().map(SizeLimit::PercentOfVolume),
                _ => Err(Malformed::Record("the kind of size limit is unknown")),
            })?,
            hold: optional(from, |from| Ok(Hold { target: from.uvarint()?, waited_ms: from.varint()? }))?,
            shortfall: optional(from, |from| {
                Ok(Shortfall { through_ms: from.varint()?, fits_ms: from.varint()?, limit_bytes: from.uvarint()? })
            })?,
        };
        Ok(Self { reviewed_ms, cut, limit })
    }
}

fn put_optional<T>(out: &mut Vec<u8>, value: Option<T>, put: impl FnOnce(&mut Vec<u8>, T)) {
    out.push(value.is_some().into());
    if let Some(value) = value {
        put(out, value);
    }
}

fn optional<T>(
    from: &mut RecordReader<'_>,
    take: impl FnOnce(&mut RecordReader<'_>) -> Result<T, Malformed>,
) -> Result<Option<T>, Malformed> {
    (from.byte()? != 0).then(|| take(from)).transpose()
}
