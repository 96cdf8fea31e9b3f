//! Seeded pushes that collide often: few series, few timestamps, few values, and every kind of verdict.

use crate::support::*;
use fastrand::Rng;
use tenantstore_chunks::{Count, FloatEncoding, STALE_NAN_BITS};
use tenantstore_engine::{MetricKind, Push, PushOptions, Settings};

#[derive(Debug, Clone)]
enum Entry {
    Sample(Point),
    Exemplar { time_ms: i64, trace: u8 },
    Metadata(u8),
}

#[derive(Debug, Clone)]
pub struct Request {
    options: PushOptions,
    entries: Vec<(String, Entry)>,
}

impl Request {
    pub fn prepare(&self, rig: &Rig) -> Push {
        rig.build(self.options.clone(), |push| {
            for (series, entry) in &self.entries {
                push.series(&raw_labels(series));
                match entry {
                    Entry::Sample(point) => push.sample(point.sample()),
                    Entry::Exemplar { time_ms, trace } => push.exemplar(&[(b"trace", &[b'a' + trace])], 1.0, *time_ms),
                    Entry::Metadata(length) => {
                        push.metadata(None, MetricKind::Counter, &b"help"[..*length as usize], b"")
                    }
                }
            }
        })
    }
}

pub fn random_settings(rng: &mut Rng) -> Settings {
    let mut settings = [0, 10, 60, 200].get(rng.usize(..5)).map_or_else(Settings::default, |&minutes| window(minutes));
    settings.float_encoding = if rng.bool() { FloatEncoding::Xor } else { FloatEncoding::Xor2 };
    settings.samples_per_chunk = [1, 3, 120][rng.usize(..3)];
    settings.max_exemplars = [3, 1000][rng.usize(..2)];
    settings
}

/// Sets limits that some of the requests go past.
pub fn tighten(settings: &mut Settings, rng: &mut Rng) {
    settings.max_series = [None, Some(2), Some(9)][rng.usize(..3)];
    settings.max_labels_per_series = [3, 256][rng.usize(..2)];
    settings.max_label_bytes = [16, 16 << 10][rng.usize(..2)];
    settings.max_exemplars = [0, 3, 1000][rng.usize(..3)];
    settings.memory.head_bytes = [2 << 10, 6 << 10, 24 << 10, usize::MAX][rng.usize(..4)];
}

/// The times drift upwards from [`T0`], by about ten minutes a request. None is in the future at `T0 + 100 h`.
pub fn random_requests(rng: &mut Rng, count: usize) -> Vec<Request> {
    let mut now_ms = T0;
    let mut request = |_| {
        now_ms += [0, 0, 1, 1, 2, 8][rng.usize(..6)] * 5 * MINUTE;
        let mut options = PushOptions::default();
        (options.discard_out_of_order, options.size_bytes) = (rng.u8(..5) == 0, rng.u64(..100));
        Request { options, entries: (0..rng.usize(..7)).map(|_| random_entry(rng, now_ms)).collect() }
    };
    (0..count).map(&mut request).collect()
}

fn random_entry(rng: &mut Rng, now_ms: i64) -> (String, Entry) {
    let series = match rng.u8(..20) {
        0 => "no=name".to_owned(),
        1 => "z=1,b,a=".to_owned(),
        2 => ["wide,a=1,b=2,c=3", "long,text=0123456789abcdef"][rng.usize(..2)].to_owned(),
        3..6 => format!("rare,n={}", rng.u8(..30)),
        _ => ["a", "b,z=1", "c"][rng.usize(..3)].to_owned(),
    };
    let time_ms = now_ms + [0, 0, 0, 1, -1, -2, -3, -12, -13, -30, 14, 100_000, -100_000][rng.usize(..13)] * 5 * MINUTE;
    let entry = match rng.u8(..16) {
        0..2 => Entry::Exemplar { time_ms, trace: rng.u8(..2) },
        2 => Entry::Metadata(rng.u8(..4)),
        3 => Entry::Sample(float(time_ms, f64::from_bits(STALE_NAN_BITS))),
        4..8 => {
            let mut point = Point { start_ms: [0, T0 - 1][rng.usize(..2)], ..histogram(time_ms, rng.u64(1..4)) };
            if let (Stored::Histogram(histogram), 0) = (&mut point.value, rng.u8(..10)) {
                histogram.count = Count::integer(99);
            }
            Entry::Sample(point)
        }
        _ => Entry::Sample(Point { start_ms: [0, T0 - 1][rng.usize(..2)], ..float(time_ms, rng.u8(..2).into()) }),
    };
    (series, entry)
}

/// Everything that can be read, apart from the metadata that holding a commit leaves.
pub fn contents(rig: &Rig) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut metadata = rig.engine.metadata(None);
    metadata.retain(|entry| entry.family != "plug");
    (
        rig.dump(),
        rig.chunks(),
        rig.engine.exemplars(&everything(), &Default::default()).unwrap(),
        metadata,
        rig.engine.stats().head_series,
    )
}
