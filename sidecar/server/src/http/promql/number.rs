//! Values and times in the JSON of a query's answer. Most of a large answer is written here.

use std::io::Write;
use tenantstore_chunks::append_short;
use tenantstore_promql::Point;
use tenantstore_promql::syntax::Float;

/// Up to here, every whole number is a float of its own, and so is its own shortest form.
const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// From here to [`MAX_EXACT`], `zmij` writes no exponent.
const MIN_PLAIN: f64 = 1e-5;

/// Writes what [`Float::json`] displays.
#[inline]
pub(super) fn put_float(out: &mut Vec<u8>, value: f64) {
    let (whole, magnitude) = (value as i64, value.abs());
    if (whole as f64).to_bits() == value.to_bits() && magnitude < MAX_EXACT {
        append_short(out, [itoa::Buffer::new().format(whole).as_bytes()]);
    } else if (MIN_PLAIN..MAX_EXACT).contains(&magnitude) {
        append_short(out, [zmij::Buffer::new().format_finite(value).as_bytes()]);
    } else {
        put_rare_float(out, value);
    }
}

#[cold]
fn put_rare_float(out: &mut Vec<u8>, value: f64) {
    write!(out, "{}", Float::json(value)).expect("a vector takes any bytes");
}

/// Writes seconds, with no decimals or with three.
pub(super) fn put_time(out: &mut Vec<u8>, time_ms: i64) {
    let (seconds, ms) = (time_ms.unsigned_abs() / 1000, time_ms.unsigned_abs() % 1000);
    out.extend((time_ms < 0).then_some(b'-'));
    out.extend_from_slice(itoa::Buffer::new().format(seconds).as_bytes());
    if ms != 0 {
        out.push(b'.');
        out.extend([ms / 100, ms / 10 % 10, ms % 10].map(|digit| b'0' + digit as u8));
    }
}

/// The text before a value, such as `[1760000000.250,"`.
#[derive(Clone, Copy)]
struct Opening {
    time_ms: i64,
    len: u8,
    text: [u8; Self::MAX_BYTES],
}

impl Opening {
    const MAX_BYTES: usize = 24;
}

/// Writes the points of a matrix. Its series mostly have the same times, so the text of a time is kept by its position
/// in the series.
pub(super) struct PointWriter {
    openings: Vec<Option<Opening>>,
}

impl PointWriter {
    /// One more than the most steps.
    const MAX_POSITIONS: usize = 11_001;

    /// For series of up to `points` points.
    pub(super) fn new(points: usize) -> Self {
        Self { openings: vec![None; points.min(Self::MAX_POSITIONS)] }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.openings[..])
    }

    /// Writes each point and a comma. The first is at `position` in its series.
    pub(super) fn put(&mut self, out: &mut Vec<u8>, position: usize, points: &[Point<f64>]) {
        let mut openings = self.openings.get_mut(position..).unwrap_or_default().iter_mut();
        for point in points {
            let start = out.len();
            match openings.next() {
                Some(Some(opening)) if opening.time_ms == point.time_ms => {
                    // A copy of a fixed size needs no call.
                    out.extend_from_slice(&opening.text);
                    out.truncate(start + usize::from(opening.len));
                }
                kept => {
                    out.push(b'[');
                    put_time(out, point.time_ms);
                    out.extend_from_slice(b",\"");
                    if let Some(kept) = kept {
                        let (len, mut text) = (out.len() - start, [0; Opening::MAX_BYTES]);
                        text[..len].copy_from_slice(&out[start..]);
                        *kept = Some(Opening { time_ms: point.time_ms, len: len as u8, text });
                    }
                }
            }
            put_float(out, point.value);
            out.extend_from_slice(b"\"],");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(put: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        put(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_quick_paths_write_what_the_slow_one_does() {
        let edges = [0.0, 1.0, 0.1, 1e-6, MIN_PLAIN, 1e15, MAX_EXACT, 1e16, 1e21, i64::MAX as f64, f64::INFINITY];
        let edges = edges.into_iter().flat_map(|edge| [edge.next_down(), edge, edge.next_up()]);
        let mut random = fastrand::Rng::with_seed(7);
        let others = (0..20_000)
            .map(|_| (random.f64() * 10_f64.powi(random.i32(0..18))).round() / 10_f64.powi(random.i32(0..12)));
        for value in edges.chain(others).chain([f64::NAN]).flat_map(|value| [value, -value]) {
            let (quick, slow) = (text(|out| put_float(out, value)), Float::json(value).to_string());
            // Where two texts are equally near, `zmij` takes the even one as Go does, and the standard library may not.
            let is_twin = quick.len() == slow.len() && quick.parse() == Ok(value);
            assert!(quick == slow || is_twin, "{quick} {slow}");
        }
    }

    #[test]
    fn a_kept_time_is_used_only_for_the_same_time() {
        let mut writer = PointWriter::new(2);
        let mut put =
            |times: [i64; 3]| text(|out| writer.put(out, 0, &times.map(|time_ms| Point { time_ms, value: 1.5 })));
        for _ in 0..2 {
            assert_eq!(put([-1, 1000, 2050]), r#"[-0.001,"1.5"],[1,"1.5"],[2.050,"1.5"],"#);
        }
        for _ in 0..2 {
            assert_eq!(put([i64::MIN, 1000, 0]), r#"[-9223372036854775.808,"1.5"],[1,"1.5"],[0,"1.5"],"#);
        }
    }
}
