//! Prometheus's text format for scrapes, version 0.0.4.

use super::{Exposed, Kind, classic_buckets};
use crate::syntax::is_plain_name;
use std::io::{self, Write};
use tenantstore_promql::syntax::Float;

pub(super) fn put_header(out: &mut Vec<u8>, first: &Exposed<'_>) -> io::Result<()> {
    out.extend_from_slice(b"# TYPE ");
    put_name(out, &first.name(), true);
    writeln!(out, " {}", if first.kind() == Kind::Float { "untyped" } else { "histogram" })
}

/// A histogram must have custom buckets, and is written as a classic one.
pub(super) fn put_series(out: &mut Vec<u8>, series: &Exposed<'_>) -> io::Result<()> {
    let Some(histogram) = series.histogram() else { return put_line(out, series, "", None, series.float()) };
    for (bound, count) in classic_buckets(histogram).chain([(f64::INFINITY, histogram.count)]) {
        put_line(out, series, "_bucket", Some(bound), count)?;
    }
    put_line(out, series, "_sum", None, histogram.sum)?;
    put_line(out, series, "_count", None, histogram.count)
}

fn put_line(out: &mut Vec<u8>, series: &Exposed<'_>, suffix: &str, bound: Option<f64>, value: f64) -> io::Result<()> {
    let name = [&series.name(), suffix].concat();
    if is_plain_name(&name, true) {
        write!(out, "{name}{{")?;
    } else {
        out.push(b'{');
        put_quoted(out, &name);
        out.push(b',');
    }
    let bound = bound.map(|bound| Float::compact(bound).to_string());
    let own = series.labels().filter(|(name, _)| bound.is_none() || name != "le");
    for (position, (name, value)) in own.chain(bound.as_deref().map(|bound| ("le".into(), bound))).enumerate() {
        out.extend((position > 0).then_some(b','));
        put_name(out, &name, false);
        out.push(b'=');
        put_quoted(out, value);
    }
    writeln!(out, "}} {} {}", Float::compact(value), series.time_ms())
}

fn put_name(out: &mut Vec<u8>, name: &str, is_metric: bool) {
    if is_plain_name(name, is_metric) { out.extend_from_slice(name.as_bytes()) } else { put_quoted(out, name) }
}

fn put_quoted(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    for byte in text.bytes() {
        match byte {
            b'\n' => out.extend_from_slice(br"\n"),
            b'"' | b'\\' => out.extend([b'\\', byte]),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
